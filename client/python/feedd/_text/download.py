"""An object's bytes, as they come from `feedd-fetch cat`."""

import io
from typing import Any

from .._urls import without_secret
from ..errors import DataError
from .fetcher import MAX_DEATHS, Fetcher, failure

_READ_BYTES = 1 << 20
_KEPT_BYTES = 4 << 20  # more than a bzip2 block, which a look at the first text unpacks
_TAIL_BYTES = 4096


class Download:
    """Keeps its first bytes, so that the looks at an object's start cost no further request."""

    def __init__(self, fetcher: Fetcher, url: str, size: int) -> None:
        self.url, self.size = url, size
        self._fetcher = fetcher
        self._process = fetcher.start("cat", [url])
        self._kept = bytearray()
        self._given = 0
        self._received = 0  # from this process: fewer than were given, if it replaces another
        self._has_ended = False
        self.tail = b""

    @property
    def can_rewind(self) -> bool:
        return len(self._kept) == self._given

    def close(self) -> None:
        with self._process:
            self._process.kill()

    def read(self, offset: int, count: int) -> bytes:
        """`offset` is among the kept bytes, or where the last read ended."""
        if offset < len(self._kept):
            return bytes(self._kept[offset : offset + count])
        block = self._receive(count)
        if self.can_rewind and self._given < _KEPT_BYTES:
            self._kept += block
        self._given += len(block)
        self.tail = (self.tail + block[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return block

    def _receive(self, count: int) -> bytes:
        deaths = 0
        while not self._has_ended:
            assert self._process.stdout and self._process.stderr
            repeated = self._given - self._received
            block = self._process.stdout.read(min(repeated, _READ_BYTES) or count)
            self._received += len(block)
            if block and not repeated:
                return block
            if not block and not self._end(self._process.stderr.read()):
                if (deaths := deaths + 1) == MAX_DEATHS:
                    raise failure(self.url, self._process.returncode, b"")
                self.close()
                self._process, self._received = self._fetcher.start("cat", [self.url]), 0
        return b""

    def _end(self, complaint: bytes) -> bool:
        """False if the fetcher was killed."""
        if (status := self._process.wait()) < 0:
            return False
        if status > 0:
            raise failure(self.url, status, complaint)
        if self._received != self.size:
            url = without_secret(self.url)
            raise DataError(f"{url} gave {self._received:,} bytes, not {self.size:,}", url)
        self._has_ended = True
        return True


class ObjectFile(io.RawIOBase):
    def __init__(self, download: Download) -> None:
        self._download = download
        self._offset = 0

    @property
    def tail(self) -> bytes:
        return self._download.tail if self._offset == self._download.size else b""

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def readinto(self, buffer: Any) -> int:
        """Fills the buffer, as a file does: readers take a short first read for a short file."""
        filled = 0
        while filled < len(buffer):
            if not (block := self._download.read(self._offset, len(buffer) - filled)):
                break
            buffer[filled : filled + len(block)] = block
            filled += len(block)
            self._offset += len(block)
        return filled
