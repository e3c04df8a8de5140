"""Runs a DataLoader's own samplers for one pass, and follows which batches were delivered."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

from torch.utils.data import BatchSampler

from .._resume.history import SamplerHistory
from .._resume.variables import sampler_epoch
from .._stock import is_stock_function

_MAX_BATCHES_AHEAD = 4096  # that a wrapper may hold. Accelerate's dispatcher holds two a rank.


def plain_batch_size(sampler: Any) -> int | None:
    """Set if batches are mere slices of the sampler's indices, which resume at any batch size."""
    is_plain = type(sampler) is BatchSampler and is_stock_function(
        BatchSampler.__iter__, "__iter__", ("torch",)
    )
    return int(sampler.batch_size) if is_plain else None


def fixed_batch_size(sampler: Any) -> int | None:
    """The size of every batch but the last, where that is certain."""
    if not type(sampler).__module__.startswith("accelerate."):
        return plain_batch_size(sampler)
    size = fixed_batch_size(getattr(sampler, "batch_sampler", None))
    is_split = size and getattr(sampler, "split_batches", False)
    return size // sampler.num_processes if is_split else size


class Position(NamedTuple):
    """The first batch of a pass that was not delivered."""

    batches: int
    items: int  # indices of a plain BatchSampler's sampler, or batches of any other
    early: Sequence[int] = ()  # later batches that were, as `in_order=False` allows


@dataclass(slots=True, eq=False)
class Task:
    """One batch that has been read from the sampler."""

    indices: Any
    number: int  # in the pass
    items_before: int
    ticket: int | None = None  # its number in the iterator that has taken it, if one has


class Order:
    """Stands for a loader's index sampler during one pass, and reads it at the same moments."""

    def __init__(self, sampler: Any, history: SamplerHistory, resumed: Position | None) -> None:
        """With `resumed`, the history's last run goes on. Raises SpecError if it cannot."""
        self.seed: int | None = None
        self.is_resumed = resumed is not None
        self.pending: deque[Task] = deque()  # read, and not yet delivered
        self.samples_before = 0  # that were delivered before a resume
        self._sampler, self._history = sampler, history
        self._is_plain = plain_batch_size(sampler) is not None
        # A generator's code runs at the first `next`. Any other __iter__ may draw at once.
        self._is_eager = not inspect.isgeneratorfunction(getattr(type(sampler), "__iter__", None))
        self._batches_read, self._items_read, early = resumed or Position(0, 0)
        self._to_skip = {*early}
        self._has_ended = False
        self._latest: deque[Task] = deque(maxlen=_MAX_BATCHES_AHEAD)
        self.delivered = self._batches_read
        if resumed and history.run:
            self.run = history.run
            self.samples_before = self.run.rewind(resumed.items, was_opened=self._is_eager)
        else:
            self.run = history.begin(sampler_epoch(sampler))

    def __len__(self) -> int:
        return len(self._sampler)

    def __iter__(self) -> Iterator[Any]:
        self.open()
        return map(attrgetter("indices"), self.tasks())

    @property
    def epoch(self) -> int:
        """The sampler's epoch if it has one, and otherwise the number of earlier passes."""
        earlier_passes = sum(runs for _, runs in self.run.history)
        return earlier_passes if self.run.epoch is None else self.run.epoch

    def open(self) -> None:
        """Has the effects of `iter(sampler)`, which PyTorch calls twice if it has workers."""
        if self._is_eager and not (self.is_resumed or self.run.asked):
            self._open_run()

    def _open_run(self) -> None:
        self._history.open(self.run, sampler_epoch(self._sampler))

    def peek(self) -> Task | None:
        """The first batch that was not delivered, or None at the end of the pass."""
        return self.pending[0] if self.pending else self._read()

    def tasks(self) -> Iterator[Task]:
        """The batches that were not delivered. Takes them over from any earlier iterator."""
        tickets, left = count(), deque(self.pending)
        for each in left:
            each.ticket = None
        while task := left.popleft() if left else self._read():
            task.ticket = next(tickets)
            yield task

    def _read(self) -> Task | None:
        with self._history.lock:
            if not self.run.is_open:
                self._open_run()
            while not self._has_ended:
                size = self._sampler.batch_size if self._is_plain else 1
                items = self.run.take(size)
                self._has_ended = len(items) < size
                if not items or (self._has_ended and self._sampler.drop_last):
                    break
                indices = items if self._is_plain else items[0]
                task = Task(indices, self._batches_read, self._items_read)
                self._batches_read += 1
                self._items_read += len(items)
                if task.number not in self._to_skip:
                    self.pending.append(task)
                    return task
            return None

    def deliver(self, task: Task) -> None:
        """Counts a batch as delivered, as is one that was lost to an error."""
        with self._history.lock:
            self.pending.remove(task)
            task.indices = None
            self._latest.append(task)
            self.delivered += 1

    def deliver_all_but(self, tickets: Container[int]) -> None:
        """Counts the batches that an iterator took, and no longer waits for, as delivered."""
        for task in [*self.pending]:
            if task.ticket is not None and task.ticket not in tickets:
                self.deliver(task)

    def position(self, batches_ahead: int) -> Position | None:
        """None if the pass is over. The last `batches_ahead` deliveries do not count."""
        waiting = [*self.pending, *([*self._latest][-batches_ahead:] if batches_ahead > 0 else [])]
        if self._has_ended and not waiting:
            return None
        unread = Task(None, self._batches_read, self._items_read)
        first = min(waiting, key=lambda task: task.number, default=unread)
        early = {*range(first.number, unread.number)} - {task.number for task in waiting}
        early |= {number for number in self._to_skip if number >= first.number}
        return Position(first.number, first.items_before, sorted(early))
