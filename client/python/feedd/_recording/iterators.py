"""PyTorch's own iterators, with their samplers, seeds and workers, whose fetches are recorded."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable
from typing import Any

from torch.autograd import _profiler_enabled
from torch.utils.data import dataloader

from .._native import Monitor
from .._startup import reach_new_processes
from .._stock import is_stock_function
from .fetcher import Fetched, RecordingCollate
from .monitor import add_counts, begin_pass, follow_epoch
from .transport import forget_workers

_SIZED = (list, tuple, range)

_has_warned = False


def warn_of_no_daemon(reason: str) -> None:
    """Warns once in a process, however many loaders and workers meet the problem."""
    global _has_warned
    if not _has_warned:
        _has_warned = True
        logging.getLogger("feedd").warning("loading goes on without the daemon: %s", reason)


class _Overlay:
    """A loader as an iterator reads it, with some attributes replaced."""

    def __init__(self, loader: Any, replaced: dict[str, Any]) -> None:
        vars(self).update(replaced, _loader=loader)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)


def _rows_of(indices: Any, is_batched: bool) -> int:
    """1 for what has no certain size. An IterableDataset's last batch counts as full."""
    return len(indices) if is_batched and type(indices) in _SIZED else 1


def _unwrapped(fetched: Fetched, monitor: Monitor, rows: int) -> Any:
    add_counts(monitor, fetched.counts, rows)
    if fetched.counts.no_daemon:
        warn_of_no_daemon(fetched.counts.no_daemon)
    return fetched.batch


_stock_next = dataloader._BaseDataLoaderIter.__next__
_is_next_stock = is_stock_function(_stock_next, "__next__", ("torch",))


def _quicker_next(base: Any) -> Callable[[Any], Any]:
    """PyTorch's `__next__`, without the mark for its profiler unless that runs.

    The mark costs more than all that feedd adds to a batch, so a loader in which nothing can be
    recorded loses no speed.
    """

    def __next__(self: Any) -> Any:
        is_plain = _is_next_stock and base.__next__ is _stock_next
        # PyTorch warns of an IterableDataset that outruns its length.
        if not is_plain or _profiler_enabled() or self._IterableDataset_len_called is not None:
            return base.__next__(self)
        data = self._next_data()
        self._num_yielded += 1
        return data

    return __next__


# These keep PyTorch's names, which its profiler shows. A batch of a few tensors takes only tens of
# microseconds, so each `_next_data` makes as few calls as it can.
class _SingleProcessDataLoaderIter(dataloader._SingleProcessDataLoaderIter):
    __next__ = _quicker_next(dataloader._SingleProcessDataLoaderIter)

    def __init__(self, overlay: _Overlay, monitor: Monitor) -> None:
        self._monitor, self._rows = monitor, 0
        super().__init__(overlay)

    def _next_index(self) -> Any:
        indices = super()._next_index()
        self._rows = _rows_of(indices, self._auto_collation)
        return indices

    def _next_data(self) -> Any:
        monitor = self._monitor
        monitor.ask(0)
        try:
            data = super()._next_data()
        except BaseException:
            monitor.give_up()
            raise
        monitor.deliver(self._rows)
        return _unwrapped(data, monitor, self._rows) if type(data) is Fetched else data


class _MultiProcessingDataLoaderIter(dataloader._MultiProcessingDataLoaderIter):
    __next__ = _quicker_next(dataloader._MultiProcessingDataLoaderIter)

    def __init__(self, overlay: _Overlay, monitor: Monitor) -> None:
        self._monitor = monitor
        self._rows: deque[int] = deque()  # of the batches that were asked of the workers
        super().__init__(overlay)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        """Persistent workers begin each later pass here."""
        self._rows.clear()
        self._is_endless = self._auto_collation and not hasattr(self._index_sampler, "__len__")
        if not first_iter:
            self._monitor = begin_pass(loader, self._index_sampler)
        try:
            super()._reset(loader, first_iter)
        finally:
            self._monitor.give_up()

    def _next_index(self) -> Any:
        indices = super()._next_index()
        self._rows.append(_rows_of(indices, self._auto_collation))
        return indices

    def _process_data(self, *arguments: Any) -> Any:
        """PyTorch calls this once for each batch, also for one that raises."""
        rows = self._rows.popleft() if self._rows else 0
        data = super()._process_data(*arguments)
        if self._is_endless:
            follow_epoch(self._monitor, self._index_sampler)
        self._monitor.deliver(rows)
        return _unwrapped(data, self._monitor, rows) if type(data) is Fetched else data

    def _next_data(self) -> Any:
        received = len(self._task_info) - self._tasks_outstanding  # ahead of their turn
        self._monitor.ask(max(received, 0) + self._data_queue.qsize())
        try:
            return super()._next_data()
        except BaseException:
            self._monitor.give_up()
            raise

    def _shutdown_workers(self) -> None:
        try:
            super()._shutdown_workers()
        finally:
            if forget_workers is not None:  # at exit, Python may have cleared this module
                forget_workers(worker.pid for worker in getattr(self, "_workers", ()))


def recording_iterator(loader: Any, **replaced: Any) -> Any:
    """As DataLoader._get_iterator(). `replaced` overrides attributes, such as `_index_sampler`."""
    overlay: Any = _Overlay(loader, replaced)
    has_workers = overlay.num_workers > 0
    overlay.collate_fn = RecordingCollate(
        overlay.collate_fn, overlay.prefetch_factor or 0, has_workers
    )
    monitor = begin_pass(loader, overlay._index_sampler)
    try:
        if not has_workers:
            return _SingleProcessDataLoaderIter(overlay, monitor)
        loader.check_worker_number_rationality()
        return _MultiProcessingDataLoaderIter(overlay, monitor)
    finally:
        monitor.give_up()


def install() -> None:
    """Speeds up every PyTorch DataLoader in this process, and in Python processes that it starts.

    The class is changed in place, so loaders that exist already, subclasses and libraries that
    have imported it are all reached.
    """
    if is_stock_function(dataloader.DataLoader._get_iterator, "_get_iterator", ("torch",)):
        dataloader.DataLoader._get_iterator = recording_iterator
    reach_new_processes()
