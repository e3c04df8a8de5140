"""Writes Megatron's .bin and .idx files, a token format that keeps document boundaries."""

import struct
from array import array
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

MAX_SEQUENCE = 2**31 - 1
_HEADER = struct.Struct("<9sQBQQ")


class Writer:
    def __init__(self, data: BinaryIO, vocab_size: int) -> None:
        self._data = data
        self._type, self._type_code = ("H", 8) if vocab_size <= 1 << 16 else ("i", 4)
        self._lengths = array("i")  # of sequences
        self._starts = array("q", [0])  # each document's first sequence, and the open one's
        self.tokens = 0

    @property
    def documents(self) -> int:
        return len(self._starts) - 1

    def add(self, ids: list[int]) -> None:
        self._data.write(struct.pack(f"<{len(ids)}{self._type}", *ids))
        self.tokens += len(ids)
        if len(self._lengths) > self._starts[-1] and self._lengths[-1] + len(ids) <= MAX_SEQUENCE:
            self._lengths[-1] += len(ids)
        else:
            self._lengths.append(len(ids))

    def end_document(self) -> None:
        self._starts.append(len(self._lengths))

    def finish(self, index: BinaryIO) -> None:
        width = struct.calcsize(self._type)
        *pointers, _ = accumulate((width * length for length in self._lengths), initial=0)
        counts = len(self._lengths), len(self._starts)
        index.write(_HEADER.pack(b"MMIDIDX\0\0", 1, self._type_code, *counts))
        for code, numbers in ("i", self._lengths), ("q", pointers), ("q", self._starts):
            index.write(struct.pack(f"<{len(numbers)}{code}", *numbers))
        index.flush()
        self._data.flush()


def read_lengths(index: Path) -> tuple[int, ...]:
    """The tokens in each sequence."""
    with open(index, "rb") as file:
        *_, sequences, _ = _HEADER.unpack(file.read(_HEADER.size))
        return struct.unpack(f"<{sequences}i", file.read(4 * sequences))
