"""One iteration over a sampler, which can be replayed to any point and checked by a digest."""

from __future__ import annotations

import struct
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from operator import length_hint
from typing import Any

from .._lock import Lock
from ..errors import SpecError
from .variables import GLOBALS, Values, find_variables, get_values, global_variables, set_values

CHUNK = 65536  # bounds the memory that skipping takes
_SEQUENCES = (list, tuple, range)

# A sampler's earlier runs, run-length encoded as [items asked for, consecutive runs] pairs.
History = list[list[int]]


def discard(sampler: Any, count: int) -> None:
    """Runs `sampler` for `count` items."""
    deque(islice(sampler, count), maxlen=0)


def pack(indices: Sequence[Any]) -> bytes:
    """Packs the indices as int64, three times as fast as `array` does."""
    try:
        return struct.pack(f"{len(indices)}q", *indices)
    except (struct.error, TypeError) as error:
        raise SpecError(f"the sampler must give single dataset indices: {error}") from None


def digestible(keys: Any) -> bytes:
    """The same bytes for equal keys in any process, however they are nested or divided."""
    if isinstance(keys, _SEQUENCES):
        try:
            return struct.pack(f"{len(keys)}q", *keys)
        except (struct.error, TypeError, ValueError):
            return b"".join(map(digestible, keys))
    if hasattr(keys, "tolist") and not isinstance(keys, type):
        return digestible(keys.tolist())
    if isinstance(keys, int) and abs(keys) < 2**63:
        return pack([keys])
    # The text of other objects may hold an address, and reading an iterator would use it up.
    return ascii(keys).encode() if isinstance(keys, int | float | str | bytes | slice) else b""


@dataclass
class Run:
    """One iteration over a sampler. Items are keys, or with `is_batched` whole batches."""

    sampler: Any
    is_batched: bool
    start: Values
    history: History
    lock: Lock
    epoch: int | None = None
    # Items asked for, even beyond the last: some samplers draw once more when they run out.
    asked: int = 0
    crc: int | None = 0  # of the indices read; None if another rank's run gave `asked`
    is_exhausted: bool = False
    # The global generators that the sampler draws from. All of a sampler's runs share the set.
    globals_drawn: set[str] = field(default_factory=set)
    _items: Iterator[Any] | None = None
    _undigested: bytearray = field(default_factory=bytearray)  # indices not yet in `crc`
    _ahead: list[Any] = field(default_factory=list)  # read by `rewind`, and not yet taken

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_items": None}

    @property
    def is_open(self) -> bool:
        return self._items is not None

    def digest(self) -> int | None:
        if self._undigested:
            self.crc, self._undigested = zlib.crc32(self._undigested, self.crc or 0), bytearray()
        return self.crc

    def take(self, count: int) -> list[Any]:
        """The next items. Fewer than `count` means that the sampler has ended."""
        with self.lock:
            if not self._ahead:
                return self._read(count)
            items, self._ahead = self._ahead[:count], self._ahead[count:]
            return items if len(items) == count else items + self._read(count - len(items))

    def open(self) -> Iterator[Any]:
        with self._noting_draws():
            items: Iterator[Any] = iter(self.sampler)
        self._items = items
        return items

    def _read(self, count: int) -> list[Any]:
        source = self.open() if self._items is None else self._items
        if self.asked:
            items = [*islice(source, count)]
        else:
            with self._noting_draws():
                items = [*islice(source, count)]
        self._undigested += digestible(items)
        if len(self._undigested) > CHUNK:  # one CRC over many batches is faster than one for each
            self.digest()
        self.asked += count
        self.is_exhausted = len(items) < count
        return items

    @contextmanager
    def _noting_draws(self) -> Iterator[None]:
        variables = global_variables()
        in_doubt = variables.keys() & self.start.keys() - self.globals_drawn
        before = {name: variables[name].get() for name in in_doubt}
        yield
        self.globals_drawn.update(name for name in before if variables[name].get() != before[name])

    def skip(self, count: int) -> int:
        """Returns the number of indices skipped."""
        skipped = 0
        for done in range(0, count, CHUNK):
            items = self.take(min(count - done, CHUNK))
            skipped += sum(map(length_hint, items)) if self.is_batched else len(items)
            if self.is_exhausted and not self._ahead:
                break
        return skipped

    def rewind(self, delivered: int, *, was_opened: bool = False) -> int:
        """Replays the sampler, so that `take` continues after the first `delivered` items.

        Returns the number of indices in those items. Raises SpecError if the order differs.
        `was_opened` says that `iter(sampler)` was called even if nothing was read.
        """
        with self.lock:
            asked, digest = self.asked, self.digest()
            try:
                skipped = self._replay(min(delivered, asked), was_opened)
                if digest not in (None, self.digest()):
                    raise SpecError(_NOT_REPEATED)
            except BaseException:
                self._undigested.clear()
                self.asked, self.crc, self._items = asked, digest, None
                raise
            return skipped + self.skip(delivered - asked)

    def _replay(self, delivered: int, was_opened: bool) -> int:
        """Rereads all that was read, then restores the generators, which the trainer may share."""
        variables = find_variables(self.sampler)
        generators = {
            name: value
            for name, value in get_values(variables).items()
            if name in GLOBALS or (variables[name].is_generator and value != self.start.get(name))
        }
        ahead = self.asked - delivered
        self.asked, self.crc, self._items, self._ahead = 0, 0, None, []
        try:
            set_values(variables, self.start)
            if was_opened:
                self.open()
            skipped = self.skip(delivered)
            self._ahead = self._read(ahead) if ahead else []
            self.asked = delivered + ahead
        finally:
            set_values(variables, generators)
        return skipped


_NOT_REPEATED = (
    "cannot go on inside this epoch: the sampler did not repeat its order. Build it as it was "
    "built, and have it draw from its epoch or from a generator that it keeps as an attribute. "
    "Otherwise resume from a state that was saved between epochs"
)
