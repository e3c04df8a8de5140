"""Opens a file as text, whatever its compression and its byte-order mark."""

from __future__ import annotations

import gzip
import io
import json
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from .. import _frameworks
from ..errors import DataError
from . import storage
from .streams import open_bzip2, open_xz

_COMPRESSED = re.compile(r"\.(gz|gzip|zst|zstd|bz2|xz)$")
_GZIP = b"\x1f\x8b"
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # a frame, or one to be skipped
_XZ = b"\xfd7zXZ\0"
_BZIP2 = re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)")  # a block, or the end of an empty stream
_MAGIC_BYTES = 10
_NOT_TEXT = {
    rb"PAR1[\x00-\x1f]": "it is Parquet: end its name in .parquet",
    rb"PK\x03\x04": "it is a zip archive: unpack it",
    rb"\x04\x22\x4d\x18|\x5d\0\0|\x1f\x9d|7z\xbc\xaf": "it must be plain, gzip, zstd, xz or bzip2",
    rb"\x1f\x8b|\x28\xb5\x2f\xfd|\xfd7zXZ": "it is compressed twice: unpack it once",
    rb"version https://git-lfs": "it is a Git LFS pointer: `git lfs pull` fetches the file",
}
_HEAD_BYTES = 4096
_ZEROED_TAIL = bytes(4096)


def require(module: str) -> ModuleType:
    return _frameworks.require(module, "feedd.Text", "install feedd with its [text] extra")


def extension(path: str) -> str:
    """The path's extension, ignoring that of any compression."""
    return os.path.splitext(_COMPRESSED.sub("", path.lower()))[1]


class _WatchedFile(io.RawIOBase):
    def __init__(self, file: storage.File, size: int, report: Callable[[float], None]) -> None:
        self._file, self._size, self._report = file, max(size, 1), report

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        self._report(self._file.tell() / self._size)
        return self._file.readinto(buffer)


def _zstd() -> ModuleType:
    return require("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def _refuse_zeroed_tail(path: str, file: storage.File) -> None:
    """gzip and xz would take the zeros that follow a whole stream for padding."""
    if storage.last_bytes(file, len(_ZEROED_TAIL)) == _ZEROED_TAIL:
        raise DataError(f"{path} ends in zeros, as an unfinished download does", path)


@contextmanager
def _unpacked(path: str, report: Callable[[float], None]) -> Iterator[Any]:
    damage: tuple[type[Exception], ...] = (OSError, zlib.error, lzma.LZMAError, UnicodeError)
    try:
        with storage.open_bytes(path) as raw:
            file = io.BufferedReader(_WatchedFile(raw, storage.size_of(path), report), 1 << 16)
            magic = file.peek(_MAGIC_BYTES)[:_MAGIC_BYTES]
            if magic.startswith((_GZIP, _XZ)):
                _refuse_zeroed_tail(path, raw)
                yield open_xz(file) if magic.startswith(_XZ) else gzip.GzipFile(fileobj=file)
                _refuse_zeroed_tail(path, raw)  # an object's end comes only now
            elif _BZIP2.match(magic):
                yield open_bzip2(file)
            elif _ZSTD.match(magic):
                zstd = _zstd()
                damage += (zstd.ZstdError,)
                # The default refuses what `zstd --long=31` wrote.
                yield zstd.ZstdFile(file, options={zstd.DecompressionParameter.window_log_max: 31})
            elif len(magic) < _MAGIC_BYTES and _COMPRESSED.search(path.lower()):
                raise EOFError
            else:
                yield file
    except EOFError:
        raise DataError(f"{path} is cut short", path) from None
    except damage as error:
        raise DataError(f"cannot read {path}: {error}", path) from error


def head_of(path: str) -> bytes:
    with _unpacked(path, lambda share: None) as file:
        return bytes(file.read(_HEAD_BYTES))


def encoding_of(path: str, head: bytes) -> str:
    # It gives these two names only for a byte-order mark; its guesses have "-le" or "-be".
    if (encoding := json.detect_encoding(head)) in ("utf-16", "utf-32"):
        return encoding
    for magic, problem in _NOT_TEXT.items():
        if re.match(magic, head):
            raise DataError(f"cannot read {path}: {problem}", path)
    if head.count(0) > max(len(head) // 10, 1):
        problem = "it is binary, or UTF-16 without a byte-order mark: save it as UTF-8"
        raise DataError(f"{path}, line 1: {problem}", path)
    return "utf-8-sig"


@contextmanager
def open_text(
    path: str, encoding: str, report: Callable[[float], None]
) -> Iterator[io.TextIOWrapper]:
    """Bad bytes become surrogates, so that the reader can tell which line has them."""
    errors = "surrogateescape" if encoding == "utf-8-sig" else "surrogatepass"
    with _unpacked(path, report) as file, io.TextIOWrapper(file, encoding, errors) as text:
        yield text
