"""One iteration over a sampler, which can be replayed to any point and checked by a digest."""

from __future__ import annotations

import struct
import zlib
from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from .._lock import Lock
from ..errors import SpecError
from .variables import GLOBALS, Values, find_variables, get_values, global_variables, set_values

CHUNK = 65536  # bounds the memory that skipping takes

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


@dataclass
class Run:
    """One iteration over a sampler. Items are indices, or with `is_batched` lists of indices."""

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
    _ahead: Any = ()  # read by `rewind`, and not yet taken

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_items": None}

    @property
    def is_open(self) -> bool:
        return self._items is not None

    def digest(self) -> int | None:
        if self._undigested:
            self.crc, self._undigested = zlib.crc32(self._undigested, self.crc or 0), bytearray()
        return self.crc

    def take(self, count: int) -> Any:
        """The next items. Fewer than `count` means that the sampler has ended."""
        with self.lock:
            if not self._ahead:
                return self._read(count)
            items, self._ahead = self._ahead[:count], self._ahead[count:]
            return items if len(items) == count else items + self._read(count - len(items))

    def _read(self, count: int) -> Any:
        is_first = self._items is None
        if self._items is None:
            self._items = iter(self.sampler)
        items: Any = list(islice(self._items, count))
        try:
            indices = pack([*chain.from_iterable(items)] if self.is_batched else items)
        except TypeError as error:
            raise SpecError(f"the batch sampler must give lists of indices: {error}") from None
        self._undigested += indices
        if len(self._undigested) > CHUNK:  # one CRC over many batches is faster than one for each
            self.digest()
        self.asked += count
        self.is_exhausted = len(items) < count
        if is_first:
            self._note_draws()
        return items if self.is_batched else array("q", indices)

    def _note_draws(self) -> None:
        for name, variable in global_variables().items():
            is_in_doubt = name in self.start and name not in self.globals_drawn
            if is_in_doubt and variable.get() != self.start[name]:
                self.globals_drawn.add(name)

    def skip(self, count: int) -> int:
        """Returns the number of indices skipped."""
        skipped = 0
        for done in range(0, count, CHUNK):
            items = self.take(min(count - done, CHUNK))
            skipped += sum(map(len, items)) if self.is_batched else len(items)
            if self.is_exhausted and not self._ahead:
                break
        return skipped

    def rewind(self, delivered: int) -> int:
        """Replays the sampler, so that `take` continues after the first `delivered` items.

        Returns the number of indices in those items. Raises SpecError if the order differs.
        """
        with self.lock:
            asked, digest = self.asked, self.digest()
            try:
                skipped = self._replay(min(delivered, asked))
                if digest not in (None, self.digest()):
                    raise SpecError(_NOT_REPEATED)
            except BaseException:
                self._undigested.clear()
                self.asked, self.crc, self._items = asked, digest, None
                raise
            return skipped + self.skip(delivered - asked)

    def _replay(self, delivered: int) -> int:
        """Rereads all that was read, then restores the generators, which the trainer may share."""
        variables = find_variables(self.sampler)
        generators = {
            name: value
            for name, value in get_values(variables).items()
            if name in GLOBALS or (variables[name].is_generator and value != self.start.get(name))
        }
        ahead = self.asked - delivered
        self.asked, self.crc, self._items, self._ahead = 0, 0, None, ()
        try:
            set_values(variables, self.start)
            skipped = self.skip(delivered)
            self._ahead = self._read(ahead) if ahead else ()
            self.asked = delivered + ahead
        finally:
            set_values(variables, generators)
        return skipped


_NOT_REPEATED = (
    "cannot go on inside this epoch: the sampler did not repeat its order. Build it as it was "
    "built, and have it draw from its epoch or from a generator that it keeps as an attribute. "
    "Otherwise resume from a state that was saved between epochs"
)
