"""Wraps the object with which PyTorch fetches and collates a batch, in a worker or the trainer."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from torch.utils.data import default_collate
from torch.utils.data.dataloader import _DatasetKind

from .connection import Connection
from .counts import Counts
from .hooks import hook_imported_libraries
from .recorder import Fetch, Recorder, active
from .transport import send_in_buffers

# Watching for calls to record costs about 20 µs an image. After this many samples with none, only
# every so many batches are watched.
_SAMPLES_BEFORE_REST = 256
_BATCHES_PER_TRY = 16


class RecordingCollate:
    """Stands for a loader's `collate_fn`, and asks for its fetches to be recorded.

    A spawned worker imports this module when it unpickles one.
    """

    def __init__(self, collate_fn: Callable[[Any], Any], prefetch: int, in_worker: bool) -> None:
        self.collate_fn = collate_fn
        self.prefetch = prefetch  # batches that a worker makes ahead
        self.in_worker = in_worker
        self.recorder: Recorder | None = None  # a persistent worker keeps it for all epochs
        hook_imported_libraries()  # now, so that each forked worker need not

    def __call__(self, samples: Any) -> Any:
        if self.collate_fn is default_collate and active.fetch is not None:
            active.fetch.may_stack_in_place = True
        return self.collate_fn(samples)


class Fetched(NamedTuple):
    """A batch in which images were recorded. Any other batch travels bare."""

    batch: Any
    counts: Counts


def _describe(kind: int, dataset: Any) -> tuple[str, int]:
    """The name and size under which the daemon keeps the dataset's seek tables."""
    samples = 0
    if kind == _DatasetKind.Map:
        with suppress(Exception):  # a sampler of the script's own needs no length
            samples = len(dataset)
    return ascii(type(dataset).__qualname__), samples


class _RecordingFetcher:
    def __init__(self, stock: Any, recorder: Recorder, in_worker: bool) -> None:
        self._stock, self._recorder = stock, recorder
        self._must_set_up_sending = in_worker
        self._unused: Fetch | None = None  # a new one costs as much as a small batch of tensors

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)

    def fetch(self, indices: Any) -> Any:
        stock, recorder = self._stock, self._recorder
        recorder.unrecorded_batches += 1
        is_resting = recorder.unrecorded_samples >= _SAMPLES_BEFORE_REST
        if is_resting and recorder.unrecorded_batches % _BATCHES_PER_TRY and active.fetch is None:
            return stock.fetch(indices)
        hook_imported_libraries()
        samples = len(indices) if stock.auto_collation and type(indices) in (list, tuple) else 0
        fetch, self._unused = self._unused or Fetch(recorder), None
        counts = fetch.counts
        counts.samples, fetch.may_stack_in_place = samples, False
        outer, active.fetch = active.fetch, fetch
        try:
            batch = stock.fetch(indices)
            if not (counts.images or counts.converted or counts.no_daemon):
                self._unused = None if fetch.is_stock or fetch.runs else fetch
                recorder.unrecorded_samples += samples or 1
                return batch
            fetch.finish()
        finally:
            active.fetch = outer
        recorder.unrecorded_samples = recorder.unrecorded_batches = 0
        if self._must_set_up_sending:
            self._must_set_up_sending = False
            send_in_buffers(recorder)
        return Fetched(batch, counts)


_create_stock_fetcher: Any = _DatasetKind.create_fetcher


def _create_fetcher(
    kind: int, dataset: Any, auto_collation: bool, collate_fn: Any, drop_last: bool
) -> Any:
    if not isinstance(marker := collate_fn, RecordingCollate):
        return _create_stock_fetcher(kind, dataset, auto_collation, collate_fn, drop_last)
    if marker.recorder is None:
        connection = Connection(partial(_describe, kind, dataset), marker.prefetch)
        marker.recorder = Recorder(connection)
    stock = _create_stock_fetcher(kind, dataset, auto_collation, marker, drop_last)
    return _RecordingFetcher(stock, marker.recorder, marker.in_worker)


_DatasetKind.create_fetcher = staticmethod(_create_fetcher)
