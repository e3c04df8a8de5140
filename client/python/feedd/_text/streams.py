"""Reads xz and bzip2 files of any number of streams.

`lzma.open` and `bz2.open` end in silence at a later stream that starts with damage or padding.
"""

import bz2
import io
import lzma
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

_READ_BYTES = 1 << 16
_XZ_MEMORY = 1 << 30


class _Streams(io.RawIOBase):
    def __init__(self, file: BinaryIO, begin: Callable[[], Any], padding: bytes) -> None:
        self._file, self._begin, self._padding = file, begin, padding
        self._stream = begin()

    def readable(self) -> bool:
        return True

    def _after_stream(self) -> bytes:
        """The first bytes of the next stream, or none at the file's end."""
        packed: bytes = self._stream.unused_data.lstrip(self._padding)
        while not packed and (more := self._file.read(_READ_BYTES)):
            packed = more.lstrip(self._padding)
        return packed

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._stream.eof:
                if not (packed := self._after_stream()):
                    return 0
                self._stream = self._begin()
            elif self._stream.needs_input and not (packed := self._file.read(_READ_BYTES)):
                raise EOFError
            if unpacked := self._stream.decompress(packed, len(buffer)):
                buffer[: len(unpacked)] = unpacked
                return len(unpacked)


def open_xz(file: BinaryIO) -> BinaryIO:
    begin = partial(lzma.LZMADecompressor, lzma.FORMAT_XZ, _XZ_MEMORY)
    return io.BufferedReader(_Streams(file, begin, padding=b"\0"), _READ_BYTES)


def open_bzip2(file: BinaryIO) -> BinaryIO:
    return io.BufferedReader(_Streams(file, bz2.BZ2Decompressor, padding=b""), _READ_BYTES)
