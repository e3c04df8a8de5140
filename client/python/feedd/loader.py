"""feedd.Loader, the main entry point."""

from __future__ import annotations

import json
import math
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, Literal, cast

from . import _agreement, _spec, _state
from ._checks import one_of, unsigned
from ._devices import parse_device
from ._frameworks import CONVERTERS
from ._iteration import BatchSamplerView, Pass, SamplerView
from ._lock import Lock
from ._ranks import refuse_unranked, resolve_share, unranked_task
from ._resume import lightning
from ._resume.history import own_share
from ._resume.record import Record
from ._sampling import DirectFeed, SamplerFeed
from ._seeds import SeedCheck
from ._stream import Dataset, Share, Stream, resolve_gpu
from ._transforms.finishing import Delivery, Finishing
from ._transforms.masks import check_masks
from ._transforms.mixing import MixingSwitch, to_batch_steps
from ._transforms.runner import MAX_WORKERS, StepRunner
from ._transforms.steps import to_steps
from .batch import Batch
from .errors import Error, SpecError
from .fields import Field, field_specs
from .mixtures import is_endless
from .sources import Classes, Path, Source, leaves_of, request_of, take_signed_urls, with_classes

_SPLIT, _DROP, _PAD = range(3)  # enum feedd_last_step
_HANDOFFS = ("auto", "ipc", "upload", "gds")  # enum feedd_handoff
_CACHES = (None, "encoded", "decoded")  # enum feedd_cache
_ENDLESS = 1 << 50  # FEEDD_ENDLESS


def _to_json(value: object) -> str | None:
    try:
        return None if value is None else json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise SpecError(f"cannot use {value!r}: {error}") from None


def _seconds(timeout: float | None) -> float:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
        raise SpecError(f"timeout must be a number of seconds, or 0 for none, not {timeout!r}")
    return 0 if timeout is None or math.isinf(timeout) else timeout


class Loader:
    """Yields batches of `source`, prepared by the feedd daemon.

    A pass is one loop over the loader. The loader connects to the daemon at first use, and until
    then it can be pickled or forked freely.
    """

    def __init__(
        self,
        source: Source,
        *,
        batch_size: int,
        shuffle: bool = False,
        shuffle_block: int = 1,
        seed: int = 0,
        drop_last: bool = False,
        pad_last: bool = False,
        sampler: Iterable[Any] | None = None,
        repeats: float = 1,
        epoch_size: int | None = None,
        transform: object = None,
        batch_transform: object = None,
        fields: Mapping[str, Field] | None = None,
        ragged: bool = False,
        classes: Classes | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        device: object = "cpu",
        output: Literal["torch", "numpy", "jax"] = "torch",
        channels_last: bool = False,
        pin_memory: bool = False,
        handoff: Literal["auto", "ipc", "upload", "gds"] = "auto",
        normalize_on_device: bool = False,
        prefetch: int | None = None,
        num_workers: int | None = None,
        timeout: float | None = 300,
        name: str | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        max_errors: int = 100,
        cache: Literal["encoded", "decoded"] | None = None,
        staging: bool = True,
        baseline: str | os.PathLike[str] | None = None,
    ) -> None:
        if drop_last and pad_last:
            raise SpecError("drop_last and pad_last exclude each other: set one")
        self._device = parse_device(device)
        if self._device.is_cuda and output == "numpy":
            raise SpecError('NumPy has no arrays on a GPU: use output="torch" or "jax"')
        if normalize_on_device and output != "torch":
            raise SpecError('normalize_on_device needs output="torch"')
        if handoff in _HANDOFFS[1:] and not (self._device.is_cuda and output == "torch"):
            raise SpecError('handoff= is for device="cuda" with output="torch"')
        if cache not in _CACHES:
            raise SpecError(f'cache must be "encoded", "decoded" or None, not {cache!r}')
        if name is not None and not str(name).isprintable():
            raise SpecError(f"name must be printable text, not {name!r}")
        if not isinstance(repeats, float | numbers.Real):
            raise SpecError(f"repeats must be a number, not {repeats!r}")
        if epoch_size is not None and unsigned("epoch_size", epoch_size, 64) == 0:
            raise SpecError("epoch_size must be at least 1, or None for the size of the dataset")
        if num_workers is not None and unsigned("num_workers", num_workers) > MAX_WORKERS:
            raise SpecError(f"num_workers must be at most {MAX_WORKERS}, not {num_workers}")
        if prefetch is not None and unsigned("prefetch", prefetch) == 0:
            raise SpecError("prefetch must be from 1 to 62, or None to let feedd choose, not 0")
        seed, prefetch = unsigned("seed", seed, 64), int(prefetch or 0)
        self._is_for_jax = output == "jax"
        batch_steps = to_batch_steps(batch_transform)
        if is_endless(source):
            if epoch_size is not None:
                raise SpecError("an endless Mix has no epochs: leave epoch_size or endless out")
            epoch_size = _ENDLESS
        request = with_classes(request_of(source), classes)
        signed_urls = take_signed_urls(request)
        check_masks(leaves_of(request), transform, fields)
        self._finishing = finishing = Finishing(transform, fields, bool(ragged), leaves_of(request))
        self._steps: StepRunner | None = None
        transform, fields = finishing.transform, finishing.fields
        if finishing:
            finishing.refuse(batch_transform=batch_steps)
            finishing.refuse(normalize_on_device=normalize_on_device, handoff=handoff != "auto")
            one_of("output", output, CONVERTERS)
            finishing.delivery = Delivery(output, self._device, channels_last, pin_memory)
            self._device, output = parse_device("cpu"), "torch"
            channels_last = pin_memory = False
            self._steps = StepRunner(finishing, num_workers, seed, _seconds(timeout))
            prefetch = prefetch or _spec.USUAL_PREFETCH
            if self._steps.count:  # a batch for each worker, and two that wait
                prefetch = max(prefetch, self._steps.count + 2)
        self.batch_size = unsigned("batch_size", batch_size)
        self.drop_last = bool(drop_last)
        self._epoch_size = int(epoch_size or 0)
        self._options: dict[str, object] = {
            "sources": request.paths,
            "signed_urls": signed_urls,
            "source_options": _to_json(request.options or None),
            "fields": None if fields is None else _to_json(field_specs(fields)),
            "transform": _to_json(to_steps(transform)),
            "batch_transform": _to_json(batch_steps),
            "repeats": float(repeats),
            "epoch_size": self._epoch_size,
            "name": None if name is None else str(name),
            "seed": seed,
            "batch_size": self.batch_size,
            "last_step": _DROP if drop_last else _PAD if pad_last else _SPLIT,
            "prefetch": prefetch,
            "max_errors": unsigned("max_errors", max_errors),
            "shuffle": bool(shuffle),
            "shuffle_block": unsigned("shuffle_block", shuffle_block),
            "cache": _CACHES.index(cache),
            "staging": bool(staging),
            "baseline": None if baseline is None else os.fsencode(os.path.abspath(baseline)),
            "own_indices": sampler is not None,
            "channels_last": bool(channels_last),
            "ragged": finishing.ragged,
            "skip_damaged": one_of("on_error", on_error, ("raise", "skip")) == "skip",
            "pin_memory": bool(pin_memory),
            "handoff": _HANDOFFS.index(one_of("handoff", handoff, _HANDOFFS)),
            "normalize_on_device": bool(normalize_on_device),
            "timeout": _seconds(timeout),
        }
        self._rank = None if rank is None else unsigned("rank", rank)
        self._world_size = None if world_size is None else unsigned("world_size", world_size)
        self._output = one_of("output", output, CONVERTERS)
        self._feed = (
            sampler if sampler is None or isinstance(sampler, DirectFeed) else SamplerFeed(sampler)
        )
        self._seed_check = SeedCheck()
        self._mixing = MixingSwitch(batch_transform) if batch_steps else None

        self._lock = Lock()  # over opening, closing and seeking; never held while waiting
        self._stream: Stream | None = None
        self._share = 0, 1  # the rank and world size of the last stream
        self._closed = False
        self._pass_number = 0
        self._last_place: tuple[int, int] | None = None  # of the last batch delivered
        self._has_converted_position = False  # a loaded position was scaled to the world size
        # Where to start, while there is no stream to remember it.
        self._state: _state.Numbers | None = None
        self._epoch: int | None = None
        self._order_version = 0  # to open with: the latest, until a state is loaded

    def _suspend(self) -> None:
        if self._steps is not None:
            self._steps.close()
        if self._stream is not None:
            self._state = self._stream.native.save()
            self._stream.close()
            self._stream = None

    def _open(self) -> Stream:
        """Returns an open stream, for queries that do not depend on the rank or world size."""
        with self._lock:
            if self._stream is not None and self._stream.pid == os.getpid():
                return self._stream
            return self._open_share(need_rank=False, asks_jax=False)

    def _open_to_seek(self) -> Stream:
        stream = self._open()
        stream.follow_cuda_stream()
        return stream

    def _open_to_read(self) -> Stream:
        stream = self._open_share(need_rank=True)
        _agreement.check_splits(self, stream.conventions)
        if self._feed is not None:
            self._seed_check.check_sampler(self._feed.sampler)
        elif self._options["shuffle"] and self._share[1] > 1:
            seed = stream.native.save()[2]
            self._seed_check.check(seed, self._share, len(stream.dataset), "feedd.Loader")
        return stream

    def _resolve_share(self, *, need_rank: bool, asks_jax: bool = True) -> tuple[int, int]:
        asks_jax = asks_jax and self._is_for_jax
        rank, world_size = resolve_share(self._rank, self._world_size, asks_jax=asks_jax)
        stream = self._stream  # if it is open unsharded, the launcher's variables were read
        is_alone = stream is not None and (stream.pid, stream.share.world_size) == (os.getpid(), 1)
        task = unranked_task(self._world_size) if world_size == 1 and not is_alone else None
        if task and not (self._feed and own_share(self._feed.sampler)):
            if need_rank:
                raise refuse_unranked(task)
            return task.rank, task.tasks  # as Lightning will, when it sets up its group
        if rank is None and need_rank:
            # Taking 0 would give every process the same samples.
            raise SpecError(f"world_size is {world_size} but the rank is unknown: pass rank=")
        return rank or 0, world_size

    def _open_share(self, *, need_rank: bool, asks_jax: bool = True) -> Stream:
        """Opens the stream, or reopens it if the rank, world size or GPU has since changed."""
        with self._lock:
            if self._closed:
                raise SpecError("the loader is closed")
            rank, world_size = self._resolve_share(need_rank=need_rank, asks_jax=asks_jax)
            gpu = resolve_gpu(self._device, self._output, bool(self._options["pin_memory"]))
            stream, share = self._stream, Share(rank, world_size, gpu)
            if stream is None or (stream.pid, stream.share) != (os.getpid(), share):
                stream = self._reopen(share)
            self._follow_mixing()
            return stream

    def _reopen(self, share: Share) -> Stream:
        self._suspend()
        self._pass_number += 1
        stream = Stream(self._options, share, self._output, self._device, self._order_version)
        try:
            _agreement.register(self, stream.conventions)
        except SpecError:
            stream.close()
            raise
        if self._state is not None:
            epoch, position = self._state[:2]
            if self._has_converted_position:
                position = position // self._share[1] * share.world_size
            stream.load(_state.moved(self._state, epoch, position))
        if self._epoch is not None:
            stream.native.set_epoch(self._epoch)
        self._stream, self._share, self._state, self._epoch = stream, share[:2], None, None
        return stream

    def _follow_mixing(self) -> None:
        if self._mixing is not None and (stream := self._stream) is not None:
            stream.follow_cuda_stream()
            stream.native.set_mixing(self._mixing.enabled)

    def _follow_sampler(self) -> None:
        if self._feed is not None and (epoch := self._feed.epoch_set_by_script()) is not None:
            self.set_epoch(epoch)

    def _begin_pass(self) -> tuple[Stream, int]:
        with self._lock:
            if self._stream is not None and self._stream.pid == os.getpid():
                self._stream.follow_cuda_stream()
                self._stream.native.new_pass()
            stream = self._open_to_read()
            self._follow_sampler()
            self._pass_number += 1
            if self._steps is not None:
                self._steps.begin_pass(self._pass_number)
            return stream, self._pass_number

    def _refuse_endless(self) -> None:
        if self._epoch_size == _ENDLESS:
            raise TypeError("the loader has no length, since its Mix is endless")

    def __bool__(self) -> bool:
        return self._epoch_size == _ENDLESS or len(self) > 0

    def __iter__(self) -> Iterator[Batch]:
        lightning.watch_trainer()
        return Pass(self)

    def __len__(self) -> int:
        """The number of batches in a whole epoch, whatever the current position."""
        self._refuse_endless()
        if self._feed is None:
            return self._open_share(need_rank=False).native.length(0)
        if not isinstance(self._feed.sampler, Sized):
            raise TypeError("the loader has no length, since its sampler has none")
        return self._open().native.length(len(self._feed.sampler))

    def peek(self) -> Batch:
        """Returns a copy of the next batch, without consuming it."""
        stream = self._open_to_read()
        stream.follow_cuda_stream()
        if self._feed is not None:
            self._follow_sampler()
            self._feed.top_up(stream)
        batch = stream.native.peek(stream.recipe)
        if batch is None:
            raise SpecError("there is no batch to peek at")
        return batch if self._steps is None else self._steps.finish_here(stream, batch)

    @property
    def dataset(self) -> Dataset:
        return self._open().dataset

    @property
    def sampler(self) -> SamplerView:
        """A stand-in with `set_epoch`, and the other attributes of any sampler passed in."""
        return SamplerView(self)

    @property
    def batch_sampler(self) -> BatchSamplerView:
        """A stand-in for scripts that call `batch_sampler.sampler.set_epoch`. Not iterable."""
        return BatchSamplerView(self.sampler, self.batch_size, self.drop_last)

    @property
    def epoch(self) -> int:
        """The current epoch. Between loops or after `set_epoch`, the epoch of the next loop."""
        with self._lock:
            if self._stream is not None:
                return self._stream.native.save()[0]
        if self._epoch is not None:
            return self._epoch
        return self._state[0] if self._state else 0

    @property
    def mixup_enabled(self) -> bool:
        """Whether `batch_transform` mixes samples. Labels stay soft when it is off."""
        return self._mixing is not None and self._mixing.enabled

    @mixup_enabled.setter
    def mixup_enabled(self, enabled: bool) -> None:
        if self._mixing is not None:
            self._mixing.enabled = enabled
        elif enabled:
            raise SpecError("the loader has no batch_transform to enable")
        if self._stream is not None and self._stream.pid == os.getpid():
            self._follow_mixing()

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next loop. Setting a loaded state's epoch keeps its position."""
        epoch = unsigned("epoch", epoch, 63)
        if self._epoch_size == _ENDLESS:
            return
        if self._stream is None and not self._closed:
            self._epoch = epoch
        else:
            self._open_to_seek().native.set_epoch(epoch)
        if self._feed is not None:
            self._feed.set_epoch(epoch)

    def state_dict(self, *, before: Batch | None = None) -> dict[str, Any]:
        """Returns the position after the last delivered batch, or just before `before`."""
        if before is not None and getattr(before, "_place", None) is None:
            raise SpecError("before= takes a Batch as the loader gave it")
        checkpoint = lightning.current_checkpoint()
        place = self._last_place if checkpoint.batches_ahead else getattr(before, "_place", None)
        with self._lock:
            kept = self._state if self._closed else None
            save = self._open().native.save if kept is None else lambda: kept

            def read() -> _state.Numbers:
                if place:
                    return _state.moved(save(), *place)
                return self._after_this_pass(save()) if checkpoint.ends_epoch else save()

            if (feed := self._feed) is None:
                saved = _state.State(read())
            else:
                saved = feed.save(read, self._share, steps_back=bool(place))
        if self._mixing is not None:
            saved = saved._replace(mixup_enabled=self._mixing.enabled)
        state = _state.to_dict(saved)
        return checkpoint.completed(state, differs_by_rank=feed is not None)

    def _after_this_pass(self, numbers: _state.Numbers) -> _state.Numbers:
        is_in_pass = self._last_place is not None and self._last_place[0] == numbers[0]
        if is_in_pass and self._epoch_size != _ENDLESS:
            return _state.moved(numbers, numbers[0] + 1, 0)
        return numbers

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop resume from `state`.

        Without a sampler, the rank, world size and batch size may differ from those at the save.
        """
        saved = _state.from_dict(lightning.own_state(state))
        with self._lock:
            stream, order_version = self._stream, self._order_version
            conventions = stream.conventions if stream else None
            before = stream.native.save() if stream else self._state, self._epoch, self._share
            # A first open uses the state's version, since the latest may refuse the dataset.
            self._order_version = saved.numbers[7]
            try:
                self._load(saved)
            except Error:
                self._order_version = order_version
                if self._stream is not None and self._stream.conventions is not conventions:
                    # The dataset was opened for this state, so the next use opens it again.
                    self._suspend()
                    _agreement.forget(self)
                    self._state, self._epoch, self._share = before
                raise

    def _load(self, saved: _state.State) -> None:
        if self._feed is None or saved.sampler is None:
            self._seek(saved.numbers)
        else:
            self._seek_in_sampler(self._feed, saved.numbers, Record.from_json(saved.sampler))
        if saved.mixup_enabled is not None and self._mixing is not None:
            self.mixup_enabled = saved.mixup_enabled

    def _seek(self, numbers: _state.Numbers, record: Record | None = None) -> None:
        stream, epoch = self._open_to_seek(), numbers[0]
        conventions = stream.conventions
        stream.load(numbers)
        self._pass_number += 1
        if stream.conventions is not conventions:  # the dataset was reopened
            _agreement.register(self, stream.conventions)
        self._last_place = None
        self._has_converted_position = record is not None
        if self._feed is not None:
            # Leaving the loaded place and coming back drops any indices that a peek supplied.
            stream.native.set_epoch(epoch + 1)
            stream.native.set_epoch(epoch)
            self._feed.load(record, epoch, self._share)

    def _seek_in_sampler(self, feed: SamplerFeed, numbers: _state.Numbers, record: Record) -> None:
        before = self._open_share(need_rank=False).native.save()
        position = feed.convert(record, numbers[1], self._share)
        number = self._pass_number
        try:
            self._seek(_state.moved(numbers, numbers[0], position), record)
        except SpecError:
            if self._pass_number != number:  # libfeedd took the state, and the sampler did not
                self._open().load(before)
            raise

    def stats(self) -> dict[str, Any]:
        """Counts and times since the loader was opened."""
        return self._open().native.stats()

    def save_spec(self, path: Path) -> None:
        """Writes this loader's options to `path` for `feedctl tune`, without opening it."""
        _spec.save(_spec.describe(self), path)

    def close(self) -> None:
        """Frees the loader's memory. Batches stay valid, and `state_dict` still works."""
        with self._lock:
            self._suspend()
            self._closed = True
            # Plain copies of the paths, so that the disk cache may evict their files.
            self._options["sources"] = [*map(bytes, cast("list[bytes]", self._options["sources"]))]

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        state = self._stream.native.save() if self._stream else self._state
        return {**self.__dict__, "_stream": None, "_state": state}
