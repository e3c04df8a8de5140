"""PyTorch's own iterators, with their samplers, seeds and workers, whose fetches are recorded."""

from __future__ import annotations

import logging
from typing import Any

from torch.utils.data import dataloader

from .._startup import reach_new_processes
from .._stock import is_stock_function
from .fetcher import Fetched, RecordingCollate
from .transport import forget_workers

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


def _unwrapped(data: Any) -> Any:
    if type(data) is not Fetched:
        return data
    if data.counts.no_daemon:
        warn_of_no_daemon(data.counts.no_daemon)
    return data.batch


# These keep PyTorch's names, which its profiler shows.
class _SingleProcessDataLoaderIter(dataloader._SingleProcessDataLoaderIter):
    def _next_data(self) -> Any:
        return _unwrapped(super()._next_data())


class _MultiProcessingDataLoaderIter(dataloader._MultiProcessingDataLoaderIter):
    def _next_data(self) -> Any:
        return _unwrapped(super()._next_data())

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
    if not has_workers:
        return _SingleProcessDataLoaderIter(overlay)
    loader.check_worker_number_rationality()
    return _MultiProcessingDataLoaderIter(overlay)


def install() -> None:
    """Speeds up every PyTorch DataLoader in this process, and in Python processes that it starts.

    The class is changed in place, so loaders that exist already, subclasses and libraries that
    have imported it are all reached.
    """
    if is_stock_function(dataloader.DataLoader._get_iterator, "_get_iterator", ("torch",)):
        dataloader.DataLoader._get_iterator = recording_iterator
    reach_new_processes()
