"""PyTorch's own iterators, with their samplers, seeds and workers, whose fetches are recorded."""

from __future__ import annotations

import logging
from typing import Any

from torch.utils.data import dataloader

from .fetcher import Fetched, RecordingCollate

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


def recording_iterator(loader: Any, **replaced: Any) -> Any:
    """As DataLoader._get_iterator(). `replaced` overrides attributes, such as `_index_sampler`."""
    collate_fn = replaced.get("collate_fn", loader.collate_fn)
    replaced["collate_fn"] = RecordingCollate(collate_fn, loader.prefetch_factor or 0)
    overlay = _Overlay(loader, replaced)
    if overlay.num_workers == 0:
        return _SingleProcessDataLoaderIter(overlay)
    loader.check_worker_number_rationality()
    return _MultiProcessingDataLoaderIter(overlay)
