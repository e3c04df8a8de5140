"""Runs a DataLoader's own samplers for one pass."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import torch

from .._resume.runs import Run
from .._resume.variables import nested_samplers
from ..errors import SpecError


def plain_batch_size(batch_sampler: Any) -> int | None:
    """Set if batches are mere slices of the sampler's indices, which resume at any batch size."""
    is_plain = type(batch_sampler) is torch.utils.data.BatchSampler
    return int(batch_sampler.batch_size) if is_plain else None


def fixed_batch_size(batch_sampler: Any) -> int | None:
    """The size of every batch but the last, where that is certain."""
    if not type(batch_sampler).__module__.startswith("accelerate."):
        return plain_batch_size(batch_sampler)
    size = fixed_batch_size(batch_sampler.batch_sampler)
    is_split = size and getattr(batch_sampler, "split_batches", False)
    return size // batch_sampler.num_processes if is_split else size


def epoch_keeper(loader: Any) -> Any:
    keepers = (each for each in nested_samplers(loader.batch_sampler) if hasattr(each, "set_epoch"))
    return next((keeper for keeper in keepers if hasattr(keeper, "epoch")), None)


def sampler_epoch(loader: Any) -> int | None:
    return None if (keeper := epoch_keeper(loader)) is None else int(keeper.epoch)


class Order:
    """The index batches of one pass. Reading runs ahead of delivery."""

    def __init__(
        self, batch_sampler: Any, run: Run, seed: int, batches: int = 0, samples: int = 0
    ) -> None:
        """`batches` and `samples` were delivered before a resume. `run` goes on after them."""
        self.run, self.seed = run, seed
        self.batches_before, self.samples_before = batches, samples
        self.delivered = batches
        self.sizes: deque[int] = deque()  # of the batches read but not yet delivered
        self._total: int | None = None  # the pass's batches, once all are read
        self._size = plain_batch_size(batch_sampler)
        rest = (
            self._batches_of(self._size, batch_sampler.drop_last) if self._size else self._given()
        )
        head = next(rest, None)
        self.first_size = 0 if head is None else len(head)
        self._batches = rest if head is None else chain([head], rest)

    def _batches_of(self, size: int, drop_last: bool) -> Iterator[Sequence[Any]]:
        while len(batch := self.run.take(size)) == size:
            yield batch.tolist()
        if batch and not drop_last:
            yield batch.tolist()

    def _given(self) -> Iterator[Sequence[Any]]:
        for (batch,) in iter(partial(self.run.take, 1), []):
            if len(batch) == 0:
                raise SpecError("the batch sampler gave a batch with no indices")
            yield batch

    def __iter__(self) -> Iterator[Sequence[Any]]:
        count = self.batches_before
        for batch in self._batches:
            self.sizes.append(len(batch))
            count += 1
            yield batch
        self._total = count

    def count_delivered(self) -> None:
        self.sizes.popleft()
        self.delivered += 1

    def is_over_after(self, batches: int) -> bool:
        return not self.first_size or batches == self._total

    def items_in(self, batches: int) -> int:
        """How many of the run's items make the first `batches` of the pass."""
        if self._size is None:
            return batches
        return self.samples_before + (batches - self.batches_before) * self._size
