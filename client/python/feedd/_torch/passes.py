"""The two ways to turn a pass's indices into batches."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, NamedTuple

import torch
from torch.utils.data.dataloader import DataLoader

from .._ranks import process_share
from .._sampling import DirectFeed
from .._state import moved
from .._transforms.callables import keyed_draws
from ..errors import DataError, StorageError
from ..loader import Loader
from .catalog import View
from .division import Division
from .order import Order


class Lease(NamedTuple):
    """A Loader that one pass has to itself."""

    loader: Loader
    indices: DirectFeed
    purpose: object  # equal for Loaders that would do the same


class ByDaemon(Iterator[Any]):
    """A pass that the daemon loads. Its seed is the Loader's epoch, so no reopening is needed."""

    def __init__(self, lease: Lease, view: View, order: Order, division: Division) -> None:
        loader, indices, _ = lease
        self._loader, self._order, self._finish = loader, order, division.finish
        self._needs_ids = not division.is_whole
        self._has_just_taken = False
        located = chain.from_iterable(map(view.locate, order))
        indices.sampler = chain(repeat(0, order.samples_before), located)
        loader._seek(moved(loader._open().native.save(), order.seed, order.samples_before))
        self._batches = iter(loader)
        self._rows: list[tuple[Any, ...]] = []  # the columns of rows that are not yet given out

    def _count(self) -> int:
        return sum(part[0].shape[0] for part in self._rows)

    def _take(self) -> tuple[Any, ...]:
        """Regroups the daemon's fixed-size batches into the sampler's varying sizes."""
        sizes = self._order.sizes
        self._has_just_taken = False
        while not self._rows or self._count() < sizes[0]:
            try:
                batch = next(self._batches)
            except StorageError:
                raise  # the same batch comes next
            except DataError:
                self._order.count_delivered()
                raise
            self._has_just_taken = True
            taken = (*batch, batch.ids) if self._needs_ids else (*batch,)
            if not self._rows and taken[0].shape[0] == sizes[0]:
                self._order.count_delivered()
                return taken
            self._rows.append(taken)
        size, parts = sizes[0], self._rows
        rows = parts[0] if len(parts) == 1 else tuple(map(torch.cat, zip(*parts, strict=True)))
        self._order.count_delivered()
        if len(rows[0]) == size:
            self._rows = []
            return rows
        self._rows = [tuple(column[size:] for column in rows)]
        return tuple(column[:size] for column in rows)

    def __next__(self) -> Any:
        return self._finish(*self._take())

    def begin_step(self, batch: Any) -> Any:
        """Starts the step timer after collation, unless the batch was made of leftover rows."""
        if self._has_just_taken and self._loader._stream is not None:
            self._loader._stream.native.begin_step()
        return batch


@dataclass
class _SeededWorker:
    """Seeds a worker's generators for each of its batches, so that its draws resume."""

    key: tuple[int, ...]
    batch: int  # the pass's first; in a worker, the one that it makes next
    workers: int
    worker_init_fn: Any
    collate_fn: Any

    def start(self, worker: int) -> None:
        if self.worker_init_fn is not None:
            self.worker_init_fn(worker)
        self._draws = ExitStack()
        self._advance(worker)

    def collate(self, samples: Any) -> Any:
        batch = self.collate_fn(samples)
        self._advance(self.workers)  # which take batches in turns
        return batch

    def _advance(self, batches: int) -> None:
        self.batch += batches
        self._draws.close()
        self._draws.enter_context(keyed_draws((*self.key, self.batch)))


class ByWorkers(Iterator[Any]):
    """A pass that PyTorch's own workers load, when the daemon cannot help."""

    def __init__(self, loader: Any, order: Order) -> None:
        self._order = order
        kept = ("num_workers", "collate_fn", "timeout", "worker_init_fn", "prefetch_factor")
        options = {name: getattr(loader, name) for name in kept}
        if loader.num_workers:
            key, functions = (
                (order.seed, process_share()[0]),
                (loader.worker_init_fn, loader.collate_fn),
            )
            worker = _SeededWorker(key, order.delivered, loader.num_workers, *functions)
            options |= {"worker_init_fn": worker.start, "collate_fn": worker.collate}
        stock = DataLoader(
            loader.dataset,
            batch_sampler=iter(order),
            multiprocessing_context=loader.multiprocessing_context,
            generator=torch.Generator().manual_seed(order.seed),
            **options,
        )
        self._batches = iter(stock)

    def __next__(self) -> Any:
        try:
            return next(self._batches)
        finally:
            if self._order.sizes:
                self._order.count_delivered()
