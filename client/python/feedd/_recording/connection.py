"""One worker's renderer in the daemon, and the buffers that they share.

Nothing here raises when the daemon is missing, lost or out of budget. It returns None, and Pillow
or PyTorch does the work.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple, TypeVar

from .. import _native
from ..errors import DaemonError, SpecError
from .buffers import SIZE_STEP, Buffer, make_all_private
from .counts import Counts

_Result = TypeVar("_Result")

MAX_INPUT = 32 << 20
_INPUT, _SCRATCH, _FIRST_POOLED, _BUFFERS = 0, 1, 2, 256
_SPARE_BATCHES = 4  # that the loop and its queues may hold, beyond those that are made ahead
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0  # seconds between tries to reach the daemon
_QUICK_TRIES, _QUICK_PAUSE = 5, 0.02


class Input(NamedTuple):
    """An image's first form."""

    data: bytes
    size: tuple[int, int] | None = None  # of packed RGB; None for a JPEG


class Format(NamedTuple):
    """How a level is written: as level * gain + bias."""

    channels: int
    channels_last: bool
    dtype: str
    gain: tuple[float, ...] = (1, 1, 1)
    bias: tuple[float, ...] = (0, 0, 0)


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def _stop_sharing() -> None:
    with ExitStack() as locks:
        for connection in [*_connections]:
            locks.enter_context(connection.lock)
            connection.drop()
        make_all_private()


def _leave_to_parent() -> None:
    for connection in _connections:
        connection.lock = threading.RLock()
        connection.drop()


os.register_at_fork(before=_stop_sharing, after_in_child=_leave_to_parent)


class Connection:
    """Connects at first use. Hold `lock` around every call, and while using the scratch buffer."""

    def __init__(self, describe_dataset: Callable[[], tuple[str, int]], prefetch: int) -> None:
        self.lock = threading.RLock()
        self.problem = ""  # why the daemon cannot be used
        self.takes_jpeg = False
        self._describe_dataset = describe_dataset
        self._most_batches = prefetch + _SPARE_BATCHES
        self._next_try, self._pause, self._quick_tries = 0.0, _FIRST_PAUSE, 1
        self.drop()
        _connections.add(self)

    def drop(self) -> None:
        """Forgets the buffers too, since a stuck engine may still write to them."""
        self._renderer: _native.Renderer | None = None
        self._buffers: dict[int, Buffer] = {}
        self._input: Input | None = None

    def _note_failure(self, error: DaemonError, began: float) -> None:
        self.drop()
        if self._quick_tries:  # a dead engine is replaced within moments
            self._quick_tries -= 1
            time.sleep(_QUICK_PAUSE)
            return
        now, self.problem = time.monotonic(), str(error)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        # Waiting for a stuck daemon may take a tenth of the time at most.
        self._next_try = now + max(self._pause, 10 * (now - began))

    def is_up(self) -> bool:
        while self._renderer is None and (now := time.monotonic()) >= self._next_try:
            try:
                self._renderer = _native.Renderer(*self._describe_dataset())
                self.takes_jpeg = self._renderer.takes_jpeg()
            except DaemonError as error:
                self._quick_tries *= time.monotonic() - now < _FIRST_PAUSE
                self._note_failure(error, now)
        return self._renderer is not None

    def _call(self, method: Callable[..., _Result], *arguments: Any) -> _Result | None:
        try:
            return method(self._renderer, *arguments)
        except SpecError:  # a refusal, after which the connection goes on
            return None
        except DaemonError as error:
            self._note_failure(error, time.monotonic())
            return None
        except BaseException:  # from a signal's handler, which leaves an answer unread
            self.drop()
            raise

    # Buffers

    def _replace(self, renderer: _native.Renderer, index: int, size: int) -> Buffer:
        size = -(-size // SIZE_STEP) * SIZE_STEP
        sizes = {number: buffer.size for number, buffer in self._buffers.items()} | {index: size}
        renderer.reserve(sum(sizes.values()) + sizes.get(_INPUT, 0))
        try:
            buffer = self._buffers[index] = Buffer(index, size)
        except OSError as error:
            if error.errno is None:  # from a signal's handler
                raise
            raise SpecError(error) from None  # out of descriptors or of addresses
        renderer.map(index, buffer.fd, size)
        return buffer

    def _at_least(self, index: int, size: int) -> Buffer | None:
        buffer = self._buffers.get(index)
        if buffer is not None and buffer.size >= size:
            return buffer
        return self._call(self._replace, index, size + size // 2) if self.is_up() else None

    def scratch(self, size: int) -> Buffer | None:
        """A buffer whose contents the caller copies out at once."""
        return self._at_least(_SCRATCH, size)

    def take_buffer(self, size: int, batch: int) -> Buffer | None:
        """An empty buffer for rows of the batch with this number."""
        if not self.is_up():
            return None
        pooled = [buffer for index, buffer in self._buffers.items() if index >= _FIRST_POOLED]
        free = [buffer for buffer in pooled if buffer.batch != batch and buffer.is_free()]
        fitting = [each for each in free if each.size >= size]
        buffer: Buffer | None
        if fitting:
            buffer = min(fitting, key=lambda each: each.size)
        elif free:  # sizes vary, so leave room for larger ones
            largest = max(free, key=lambda each: each.size)
            buffer = self._call(self._replace, largest.index, size + size // 4)
        else:
            # One kept row holds a whole buffer, so a program that keeps many gets copies.
            is_hoarded = len({each.batch for each in pooled} | {batch}) > self._most_batches
            index = _FIRST_POOLED + len(pooled)
            if is_hoarded or index == _BUFFERS:
                return None
            buffer = self._call(self._replace, index, size)
        if buffer is not None:
            buffer.begin_batch(batch)
        return buffer

    def has(self, buffer: Buffer) -> bool:
        return self._buffers.get(buffer.index) is buffer

    def buffer_at(self, address: int) -> Buffer | None:
        buffers = self._buffers.values()
        return next((each for each in buffers if 0 <= address - each.address < each.size), None)

    # Requests

    def _ask(
        self, image: Input, counts: Counts, steps: Any, output: Any, has_more_views: bool
    ) -> tuple[int, int, int] | None:
        description = None
        if self._input is not image:
            self._input = None
            if (buffer := self._at_least(_INPUT, len(image.data))) is None:
                return None
            buffer.start(len(image.data))[:] = image.data
            description = (len(image.data), 0, 0) if image.size is None else (0, *image.size)
        answer = self._call(_native.Renderer.render, description, steps, output, has_more_views)
        if answer is None:
            return None
        self._input, self._pause, self._quick_tries = image, _FIRST_PAUSE, _QUICK_TRIES
        counts.decode_ns += answer[1]
        counts.transform_ns += answer[2]
        return answer[0]

    def check(self, image: Input, counts: Counts) -> tuple[int, int, int] | None:
        """A JPEG's width, height and channels, if the daemon can decode any part of it."""
        return self._ask(image, counts, (), None, False)

    def render(
        self,
        image: Input,
        steps: tuple[Any, ...],
        output: tuple[Buffer, int, tuple[int, int], Format],
        counts: Counts,
        has_more_views: bool,
    ) -> bool:
        """`output` is a buffer, an offset in it, the size that `steps` give, and a format."""
        place = (output[0].index, *output[1:])
        return (
            self.has(output[0])
            and self._ask(image, counts, steps, place, has_more_views) is not None
        )
