"""A pass that the daemon loads. Python loads the batches that the daemon cannot."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Iterator
from functools import cache
from itertools import chain, repeat
from typing import Any, NamedTuple

import torch
from torch.utils.data._utils.fetch import _MapDatasetFetcher
from torch.utils.data._utils.pin_memory import pin_memory

from .._lock import Lock
from .._ranks import process_share
from .._recording.iterators import warn_of_no_daemon
from .._state import moved
from .._transforms.callables import keyed_draws
from ..errors import DaemonError, DataError, Error, StorageError
from .leases import Lease, Leases
from .order import Order, Task
from .plan import Plan
from .stand_ins import dataset_for_python
from .workers import start_workers

_log = logging.getLogger("feedd")
_ALWAYS_REDONE = 2  # batches of a pass, before their share is judged


class _Rows(NamedTuple):
    """Rows of one of the daemon's batches."""

    size: int
    columns: tuple[Any, ...] | None  # None if the daemon could not make the batch

    def part(self, start: int, stop: int) -> _Rows:
        columns = self.columns and tuple(column[start:stop] for column in self.columns)
        return _Rows(stop - start, columns)


@cache
def _with_data_error(cls: type[OSError]) -> type[OSError]:
    def reduce(error: OSError) -> object:
        return cls, cls.__reduce__(error)[1]

    members = {"__module__": cls.__module__, "__reduce__": reduce}
    return type(cls.__name__, (cls, DataError), members)


def _as_data_error(error: OSError, path: str | None) -> OSError:
    """A copy of Pillow's error that is a DataError too, since scripts catch either."""
    if type(error).__module__.partition(".")[0] not in ("builtins", "PIL"):
        return error
    both = _with_data_error(type(error))(*error.__reduce__()[1])  # type: ignore[arg-type]
    vars(both)["path"] = path
    return both.with_traceback(error.__traceback__)


class _Feed:
    """Turns a pass's batches into the daemon's one run of indices."""

    def __init__(self, order: Order, plan: Plan) -> None:
        self.sent: deque[tuple[Task, int]] = deque()  # each with its number of rows
        self.position = order.samples_before  # in the daemon's run, after the rows sent
        self.failure: Exception | None = None  # the sampler's, to raise after the earlier batches
        self._tasks, self._folder = order.tasks(), plan.folder

    def __iter__(self) -> Iterator[list[int]]:
        try:
            for task in self._tasks:
                located = self._folder.locate(task.indices)
                self.sent.append((task, len(located)))
                self.position += len(located)
                yield located
        except Exception as error:
            self.failure = error


class NativePass(Iterator[Any]):
    """The pass's seed is the Loader's epoch, so that no pass needs a reopening."""

    def __init__(self, owner: Any, plan: Plan, order: Order, leases: Leases, lease: Lease) -> None:
        self._owner, self._plan, self._order, self._leases = owner, plan, order, leases
        self._lease, self._give_back = lease, leases.lend(lease, self)
        self._lock = Lock()  # threads may share an iterator
        self._feed = _Feed(order, plan)
        self._batches: Iterator[Any] | None = None  # the daemon's
        self._rows: deque[_Rows] = deque()  # taken from the daemon, and not yet given out
        self._position = order.samples_before  # in the daemon's run, after the rows taken
        self._rest: Iterator[Any] | None = None  # once the daemon's part is over
        self._made = self._redone = 0
        self._refused_path: str | None = None  # of the file that the daemon last could not load
        if owner.num_workers:  # PyTorch's workers would begin now
            try:
                self._start()
            except Error as error:
                self._move_to_workers(error)

    def __len__(self) -> int:
        return len(self._order)

    def _start(self) -> Iterator[Any]:
        first = self._order.peek()
        if first and self._leases.learn_batch_size(self._owner, first.indices):
            self._give_back()
            self._lease = self._leases.take(self._owner, self._plan)
            self._give_back = self._leases.lend(self._lease, self)
        loader, indices, order = self._lease.loader, self._lease.indices, self._order
        indices.sampler = chain(repeat(0, order.samples_before), chain.from_iterable(self._feed))
        loader._seek(moved(loader._open().native.save(), order.seed or 0, order.samples_before))
        indices.top_up(loader._open())
        loader._open().native.show_epoch(max(order.epoch, 0))
        self._batches = iter(loader)
        return self._batches

    def __next__(self) -> Any:
        with self._lock:
            try:
                return self._next() if self._rest is None else next(self._rest)
            except StopIteration:
                self._rest = iter(())
                self._give_back()
                failure, self._feed.failure = self._feed.failure, None
                if failure is None:
                    raise
            raise failure

    def _next(self) -> Any:
        try:
            task, columns, is_fresh = self._next_of_daemon()
        except Error as error:
            return next(self._move_to_workers(error))
        if columns is None:
            return self._redo(task)
        batch = self._plan.batch_type(columns)
        if not self._plan.daemon_runs_epilogue:
            batch = self._with_epilogue(batch)
        self._order.deliver(task)
        # Leftover rows come after a step has begun already.
        if is_fresh and (stream := self._lease.loader._stream):
            stream.native.begin_step()
        return batch

    def _next_of_daemon(self) -> tuple[Task, tuple[Any, ...] | None, bool]:
        """A batch, its columns if the daemon made them, and whether the daemon was asked now."""
        batches = self._start() if self._batches is None else self._batches
        sent, is_fresh = self._feed.sent, False
        while not sent or sum(rows.size for rows in self._rows) < sent[0][1]:
            if (rows := self._take(batches)) is None:
                break
            self._rows.append(rows)
            is_fresh = True
        if not sent:
            raise StopIteration
        task, size = sent.popleft()
        self._made += 1
        return task, self._join(size), is_fresh

    def _take(self, batches: Iterator[Any]) -> _Rows | None:
        try:
            batch = next(batches, None)
        except DataError as error:
            lost = min(self._lease.loader.batch_size, self._feed.position - self._position)
            if isinstance(error, StorageError) or not lost:  # the same batch would come next
                raise
            _log.info("Python loads a batch, since the daemon cannot: %s", error)
            self._position, self._refused_path = self._position + lost, error.path
            return _Rows(lost, None)
        if batch is None:
            return None
        if batch._place[1] != self._position:
            raise Error("an error that seemed to be a sample's was not")
        self._position += batch[0].shape[0]
        return _Rows(batch[0].shape[0], (*batch,))

    def _join(self, size: int) -> tuple[Any, ...] | None:
        """Regroups the daemon's batches into the sampler's. None if any of the rows was lost."""
        parts = []
        while size > 0:
            rows = self._rows.popleft()
            if rows.size > size:
                self._rows.appendleft(rows.part(size, rows.size))
                rows = rows.part(0, size)
            parts.append(rows.columns)
            size -= rows.size
        if not parts or any(part is None for part in parts):
            return None
        return parts[0] if len(parts) == 1 else tuple(map(torch.cat, zip(*parts, strict=True)))

    def _with_epilogue(self, batch: Any) -> Any:
        return batch if self._plan.epilogue is None else self._plan.epilogue(batch)

    def _redo(self, task: Task) -> Any:
        """Loads one batch in the trainer, through the script's dataset, and raises as it does."""
        owner = self._owner
        self._redone += 1
        # The trainer does alone what the workers would share, so they are faster from here on.
        if self._redone > _ALWAYS_REDONE and self._redone * (owner.num_workers + 1) >= self._made:
            return next(self._move_to_workers("too many batches need Pillow"))
        fetcher = _MapDatasetFetcher(dataset_for_python(owner), True, owner.collate_fn, False)
        try:
            with keyed_draws((self._order.seed or 0, process_share()[0], task.number)):
                batch = fetcher.fetch(task.indices)
        except OSError as error:
            raise _as_data_error(error, self._refused_path) from None
        finally:
            self._order.deliver(task)
        pins = owner.pin_memory and torch.cuda.is_available()
        return self._with_epilogue(pin_memory(batch) if pins else batch)

    def _move_to_workers(self, reason: object) -> Iterator[Any]:
        if isinstance(reason, DaemonError):
            warn_of_no_daemon(str(reason))
        _log.info("PyTorch's workers load the rest of this pass: %s", reason)
        self._give_back.detach()
        self._lease.loader.close()
        self._rows.clear()
        batches = start_workers(self._owner, self._order, persistent_workers=False)
        self._rest = map(self._with_epilogue, batches)
        return self._rest
