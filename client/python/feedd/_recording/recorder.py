"""The state of recording: one Recorder for each worker, and one Fetch for each of its batches."""

from __future__ import annotations

import os
import threading
import weakref
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

from .buffers import Buffer
from .connection import Connection
from .counts import Counts

_ROWS_BEFORE_REUSE = 3  # rows, since a step such as erasing replaces only some
_LARGEST_BUFFER = 1 << 30


class _Active(threading.local):
    fetch: Fetch | None = None


active = _Active()  # calls are recorded only during a fetch, and only on its thread
os.register_at_fork(after_in_child=lambda: setattr(active, "fetch", None))


@dataclass
class Recorder:
    connection: Connection
    batches: int = 0
    unrecorded_samples: int = 0  # since the last batch in which anything was recorded
    unrecorded_batches: int = 0
    had_several_views: bool = False  # the last image did, so the next one probably will
    rows_in_last_batch: dict[object, int] = field(default_factory=dict)  # for each column


class Row(NamedTuple):
    """One image's place in a buffer."""

    buffer: Buffer
    offset: int
    size: int
    array: weakref.ref[Any]  # dead once no tensor refers to the row


class Fetch:
    """Lays each column's rows side by side, so that collating them copies nothing."""

    def __init__(self, recorder: Recorder) -> None:
        recorder.batches += 1
        self.recorder, self.connection = recorder, recorder.connection
        self.number = recorder.batches
        self.counts = Counts()
        self.lazy_images: list[weakref.ref[Any]] = []
        self.is_stock: dict[int, bool] = {}  # by the id of each step that has been asked about
        self.runs: dict[object, Any] = {}  # of steps that merge, as compose.py has found them
        self.resizes_as_torch = False  # while steps that were meant for a tensor run on an image
        self.may_stack_in_place = False  # once only default collation will see the samples
        self.rows: dict[int, Row] = {}  # by address
        self.stacked_in_place: list[tuple[Any, list[Row]]] = []
        self._rows_in_column: dict[object, int] = {}
        self._steps: list[object] = []
        self._buffers: dict[object, Buffer | None] = {}

    def note_stock(self, step: object, is_stock: bool) -> bool:
        self._steps.append(step)  # so that no other object gets its id
        self.is_stock[id(step)] = is_stock
        return is_stock

    def has_daemon(self) -> bool:
        with self.connection.lock:
            if self.connection.is_up():
                return True
        self.counts.no_daemon = self.connection.problem
        return False

    def takes_jpeg(self) -> bool:
        return self.has_daemon() and self.connection.takes_jpeg

    def _buffer_for(self, column: object, size: int) -> Buffer | None:
        count = self._rows_in_column.get(column, 0)
        self._rows_in_column[column] = count + 1
        buffer = self._buffers.get(column)
        if buffer is not None and count >= _ROWS_BEFORE_REUSE and buffer.is_free():
            buffer.begin_batch(self.number)  # a later step replaces every row, so one will do
        if not count or (buffer is not None and buffer.used + size > buffer.size):
            expected = max(self.counts.samples, self.recorder.rows_in_last_batch.get(column, 1))
            rows = min(expected - count if expected > count else count, _LARGEST_BUFFER // size)
            with self.connection.lock:
                buffer = self.connection.take_buffer(max(rows, 1) * size, self.number)
            self._buffers[column] = buffer
        return buffer

    def new_row(self, column: object, shape: tuple[int, ...], dtype: Any) -> tuple[Any, Row] | None:
        """An unfilled array in shared memory, or None if there is no room.

        `column` is equal for the rows that will probably be stacked together.
        """
        size = prod(shape) * dtype.itemsize
        if (buffer := self._buffer_for(column, size)) is None:
            return None
        offset, buffer.used = buffer.used, buffer.used + size
        array = buffer.array(offset, shape, dtype)
        row = self.rows[buffer.address + offset] = Row(buffer, offset, size, weakref.ref(array))
        return array, row

    def finish(self) -> None:
        """Call once the samples are collated and dropped."""
        for reference in self.lazy_images:
            if (core := reference()) is not None and core.pixels is None:
                core.real()
        for batch, rows in self.stacked_in_place:
            # The dataset has kept a sample, which must not change when the loop changes the batch.
            if any(row.array() is not None for row in rows):
                batch.set_(batch.clone())
        self.recorder.rows_in_last_batch = self._rows_in_column
