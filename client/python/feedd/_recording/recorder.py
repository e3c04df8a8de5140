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


class _Active(threading.local):
    fetch: Fetch | None = None


active = _Active()  # calls are recorded only during a fetch, and only on its thread
os.register_at_fork(after_in_child=lambda: setattr(active, "fetch", None))


@dataclass
class Recorder:
    connection: Connection
    batches: int = 0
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

    def __init__(self, recorder: Recorder, samples: int, is_default_collate: bool) -> None:
        recorder.batches += 1
        self.recorder, self.connection, self.number = (
            recorder,
            recorder.connection,
            recorder.batches,
        )
        self.counts = Counts(samples)
        self.is_default_collate = is_default_collate
        self.rows: dict[int, Row] = {}  # by address
        self.rows_in_column: dict[object, int] = {}
        self.stacked_in_place: list[tuple[Any, list[Row]]] = []
        self.is_stock: dict[object, bool] = {}  # of each step that has been asked about
        self.resizes_as_torch = False  # while steps that were meant for a tensor run on an image
        self._buffers: dict[object, Buffer | None] = {}

    def has_daemon(self) -> bool:
        with self.connection.lock:
            if self.connection.is_up():
                return True
        self.counts.no_daemon = self.connection.problem
        return False

    def takes_jpeg(self) -> bool:
        return self.has_daemon() and self.connection.takes_jpeg

    def new_row(self, column: object, shape: tuple[int, ...], dtype: Any) -> tuple[Any, Row] | None:
        """An unfilled array in shared memory. None if there is no room."""
        size = prod(shape) * dtype.itemsize
        count = self.rows_in_column.get(column, 0)
        self.rows_in_column[column] = count + 1
        buffer = self._buffers.get(column)
        if not count or (buffer is not None and buffer.used + size > buffer.size):
            expected = max(self.counts.samples, self.recorder.rows_in_last_batch.get(column, 1))
            rows = expected - count if expected > count else count
            with self.connection.lock:
                buffer = self.connection.take_buffer(rows * size, self.number)
            self._buffers[column] = buffer
        if buffer is None:
            return None
        offset, buffer.used = buffer.used, buffer.used + size
        array = buffer.array(offset, shape, dtype)
        row = self.rows[buffer.address + offset] = Row(buffer, offset, size, weakref.ref(array))
        return array, row

    def finish(self) -> None:
        """Call once the samples are dropped. Lazy images may keep this object, so it empties."""
        for batch, rows in self.stacked_in_place:
            # The dataset has kept a sample, which must not change when the loop changes the batch.
            if any(row.array() is not None for row in rows):
                batch.set_(batch.clone())
        self.recorder.rows_in_last_batch = self.rows_in_column
        self.rows, self.stacked_in_place, self.is_stock, self._buffers = {}, [], {}, {}
