"""Shows a loader that PyTorch runs to `feedctl`, as one stream for all of its passes."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from operator import index
from typing import Any

from torch.utils.data import IterableDataset

from .. import _native
from .._dataset_names import dataset_name, printable
from .._ranks import guess_share, process_group
from .._resume.variables import sampler_epoch
from .counts import Counts


def _or_none(function: Callable[[], Any]) -> Any:
    """The user's objects may raise anything, and being watched must not fail a script."""
    with suppress(Exception):
        return function()
    return None


def _stated_epoch(dataset: Any, sampler: Any) -> int | None:
    keeper = dataset if isinstance(dataset, IterableDataset) else sampler
    if hasattr(epoch := getattr(keeper, "epoch", None), "__index__"):
        return index(epoch)  # type: ignore[arg-type]
    return sampler_epoch(sampler)


class _Watched:
    """What outlasts a loader's iterators. It must not refer to the loader, even indirectly."""

    def __init__(self, loader: Any) -> None:
        self.passes = 0
        self.may_state_epoch = True
        self.setup: object = None  # what `native` was made for
        self.native: _native.Monitor
        self.name = printable(_or_none(lambda: str(loader.feedd_name or "")) or "")
        self.dataset = _or_none(lambda: dataset_name(loader.dataset)) or "Dataset"

        # Streams with equal names count as ranks of one loader, so training and evaluation on one
        # class need different ones.
        key, names = id(loader), (self.name, self.dataset)
        taken = _numbers.setdefault(names, set())
        taken.add(number := next(each for each in count(1) if each not in taken))
        self.dataset += f" #{number}" if number > 1 else ""
        forget, forget_names = _watched.pop, _numbers.pop  # at exit, globals may be gone

        def on_loader_gone(_: object) -> None:
            forget(key, None)
            taken.discard(number)
            if not taken:
                forget_names(names, None)

        self.loader = weakref.ref(loader, on_loader_gone)

    def monitor_for(self, loader: Any) -> _native.Monitor:
        """A script may change `num_workers`, or learn its rank, after a first pass."""
        workers = loader.num_workers, loader.prefetch_factor, loader.persistent_workers
        setup = workers, process_group() is None
        if setup != self.setup:
            self.native = _native.Monitor(
                self.name.encode(),
                self.dataset.encode(),
                _or_none(guess_share) or (0, 1),
                _or_none(lambda: index(loader.batch_size or loader.batch_sampler.batch_size)) or 0,
                int(loader.num_workers),
                int(loader.prefetch_factor or 0),
                loader.persistent_workers,
            )
            self.setup = setup
        return self.native

    def next_epoch(self, dataset: Any, sampler: Any) -> int:
        epoch = _or_none(lambda: _stated_epoch(dataset, sampler)) if self.may_state_epoch else None
        # A sampler may get its `epoch` from the first set_epoch(), after a first pass.
        self.may_state_epoch = epoch is not None or self.passes < _PASSES_TO_STATE_EPOCH
        self.passes += 1
        return self.passes - 1 if epoch is None else max(epoch, 0)


_PASSES_TO_STATE_EPOCH = 8  # after which the search, which costs as much as a batch, is given up

# Kept beside the loaders and not in them, since loaders are copied and pickled.
_watched: dict[int, _Watched] = {}  # by the loader's id
_numbers: dict[tuple[str, str], set[int]] = {}  # that loaders with these names have


def _leave_to_parent() -> None:
    _watched.clear()
    _numbers.clear()


os.register_at_fork(after_in_child=_leave_to_parent)


def begin_pass(loader: Any, sampler: Any) -> _native.Monitor:
    """Call before `sampler` is iterated. The trainer then counts as waiting until `give_up()`."""
    watched = _watched.get(id(loader))
    if watched is None or watched.loader() is not loader:
        watched = _watched[id(loader)] = _Watched(loader)
    monitor = watched.monitor_for(loader)
    monitor.begin_pass(watched.next_epoch(loader.dataset, sampler))
    return monitor


def follow_epoch(monitor: _native.Monitor, sampler: Any) -> None:
    """For a sampler with no end, such as timm's, whose one pass runs through all epochs."""
    if (epoch := _or_none(lambda: sampler_epoch(sampler))) is not None:
        monitor.set_epoch(max(epoch, 0))


def add_counts(monitor: _native.Monitor, counts: Counts, rows: int) -> None:
    real = 0
    for site, images in counts.made_real.items():
        call, file = printable(site.call).encode(), printable(site.file).encode()
        monitor.blame(call, file, site.line or 0, images)
        real += images
    monitor.count(
        counts.images,
        counts.recorded,
        real,
        rows if counts.no_daemon else 0,
        counts.bytes_read,
        counts.decode_ns,
        counts.transform_ns,
    )
