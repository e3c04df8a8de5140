"""Feeds a user's sampler to a loader, a few batches ahead, so that it may be endless."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from ._resume.history import SamplerHistory
from ._resume.record import Record
from ._resume.runs import pack
from ._resume.variables import is_stock
from ._state import Numbers, State
from ._stream import Stream
from .errors import SpecError

_INDEX_BYTES = 8
_BULK = 1024  # indices that are read at once, where that cannot change the order


class _OurEpoch(int):
    """An epoch set by the loader, distinguishable from an equal one set by the script."""


class SamplerFeed:
    """Supplies a sampler's indices to the native loader, and saves and restores the sampler.

    `share` is the loader's (rank, world_size). A position counts the indices of all ranks.
    """

    def __init__(self, sampler: Iterable[Any]) -> None:
        if not isinstance(sampler, Iterable) and not hasattr(sampler, "__getitem__"):
            raise SpecError(f"sampler must be an iterable of indices, not {sampler!r}")
        self.sampler = sampler
        self.takes = 0  # calls of next() since the sampler's run began or was loaded
        self._history = SamplerHistory(sampler)
        is_fixed = is_stock(sampler) and getattr(sampler, "generator", None) is None
        self._least_read = _BULK if is_fixed else 0
        self._supplied: int | None = None  # indices supplied in this pass; None after an error
        self._delivered = 0  # indices that were delivered before this pass was resumed
        self._epoch_given = 0
        self._epoch_is_marked = False
        self._script_sets_epoch = False

    def set_epoch(self, epoch: int) -> None:
        if hasattr(self.sampler, "set_epoch"):
            # The mark must stay out of checkpoints: torch.load refuses classes it does not know.
            saves_epoch = hasattr(self.sampler, "state_dict")
            self.sampler.set_epoch(epoch if saves_epoch else _OurEpoch(epoch))
        self._epoch_given = epoch
        self._epoch_is_marked = isinstance(getattr(self.sampler, "epoch", None), _OurEpoch)

    def epoch_set_by_script(self) -> int | None:
        """Scripts call set_epoch on their own DistributedSampler, and the loader must follow."""
        epoch = getattr(self.sampler, "epoch", None)
        if not isinstance(epoch, int) or not hasattr(self.sampler, "set_epoch"):
            return None
        if isinstance(epoch, _OurEpoch):
            return None
        # Without the mark we see only changes, so after the first the script stays in charge.
        self._script_sets_epoch |= self._epoch_is_marked or epoch != self._epoch_given
        # After exactly one batch, assume that the script only looked, and restart its epoch.
        return epoch if self._script_sets_epoch or self.takes == 1 else None

    def top_up(self, stream: Stream) -> None:
        native, history = stream.native, self._history
        with history.lock:
            while True:
                wanted, supplied = native.indices_wanted()
                if not wanted:
                    return
                # An exception leaves this None, and the next call rewinds the sampler.
                expected, self._supplied = self._supplied, None
                if not supplied or supplied != expected:
                    epoch, position = native.save()[:2]
                    self._restart(epoch, position // stream.share.world_size, supplied)
                if supplied < self._delivered:  # libfeedd only counts these
                    count = min(wanted, self._delivered - supplied)
                    native.supply_indices(bytes(count * _INDEX_BYTES), False)
                else:
                    assert history.run is not None
                    wanted = max(wanted, self._least_read)
                    count = len(indices := history.run.take(wanted))
                    native.supply_indices(pack(indices), count < wanted)
                self._supplied = supplied + count

    def _restart(self, epoch: int, delivered: int, supplied: int) -> None:
        # Without an `epoch` to read, we could not tell that we were overruling the script.
        if isinstance(getattr(self.sampler, "epoch", None), int):
            self.set_epoch(epoch)
        self._delivered = max(delivered, supplied)
        run = self._history.run
        if run and (supplied or (run.epoch == epoch and (delivered or self.takes == 0))):
            run.rewind(self._delivered)
        else:
            self.takes = 0
            self._history.begin(epoch).skip(self._delivered)

    def save(
        self, read: Callable[[], Numbers], share: tuple[int, int], *, steps_back: bool
    ) -> State:
        """`read` returns the loader's state, which with `steps_back` is at an earlier batch."""
        history = self._history
        with history.lock:
            # In this order, since another thread may take the pass's first batch meanwhile.
            is_unused, numbers = self.takes == 0, read()
            epoch, position = numbers[:2]
            last, previous = (run and run.epoch for run in (history.run, history.previous_run))
            is_previous = steps_back and last != epoch == previous
            is_inside = is_previous or (last == epoch and (position > 0 or is_unused or steps_back))
            record = history.save(share, previous=is_previous)
        record = replace(record, epoch=epoch if is_inside else None, stride=share[1])
        return State(numbers, sampler=record.to_json())

    def convert(self, record: Record, position: int, share: tuple[int, int]) -> int:
        """Converts a saved position to this loader's world size."""
        return self._history.convert(record, share, position // record.stride) * share[1]

    def load(self, record: Record | None, epoch: int, share: tuple[int, int]) -> None:
        """With no record, the sampler is trusted to repeat its order for the epoch."""
        if record is None:
            self._history.run = None
        else:
            self._history.load(record, share, is_inside=record.epoch == epoch)
        self.takes = 0
        self.set_epoch(epoch)


class DirectFeed(SamplerFeed):
    """The feed of a DataLoader, which saves its own samplers and sets `sampler` for each pass."""

    sampler: Iterator[Any]

    def __init__(self) -> None:
        self.sampler, self.takes, self._supplied = iter(()), 0, 0

    def __iter__(self) -> Iterator[Any]:
        return self.sampler

    def top_up(self, stream: Stream) -> None:
        while wanted := stream.native.indices_wanted()[0]:
            if (supplied := self._supplied) is None:
                raise SpecError("this pass was interrupted in its sampler: begin a new one")
            self._supplied = None
            indices = [*islice(self.sampler, wanted)]
            stream.native.supply_indices(pack(indices), len(indices) < wanted)
            self._supplied = supplied + len(indices)

    def load(self, record: Record | None, epoch: int, share: tuple[int, int]) -> None:
        self._supplied = 0
