"""Wraps the object with which PyTorch fetches and collates a batch, in a worker or the trainer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch.utils.data.dataloader import _DatasetKind

from .counts import Counts


@dataclass
class RecordingCollate:
    """Stands for a loader's `collate_fn`, and asks for its fetches to be recorded.

    A spawned worker imports this module when it unpickles one.
    """

    collate_fn: Callable[[Any], Any]
    prefetch: int  # batches that a worker makes ahead


class Fetched(NamedTuple):
    """A batch in which images were recorded. Any other batch travels bare."""

    batch: Any
    counts: Counts


_create_stock_fetcher: Any = _DatasetKind.create_fetcher


def _create_fetcher(
    kind: int, dataset: Any, auto_collation: bool, collate_fn: Any, drop_last: bool
) -> Any:
    if isinstance(collate_fn, RecordingCollate):
        collate_fn = collate_fn.collate_fn
    return _create_stock_fetcher(kind, dataset, auto_collation, collate_fn, drop_last)


_DatasetKind.create_fetcher = staticmethod(_create_fetcher)
