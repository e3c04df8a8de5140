"""Writes the mask beside a part's tokens, as a .npy file of one byte for each token."""

import struct
from typing import BinaryIO

_MAGIC = b"\x93NUMPY\1\0"
_HEADER_BYTES = 128


class MaskWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.seek(_HEADER_BYTES)

    def add(self, mask: bytes | bytearray) -> None:
        self._file.write(mask)

    def finish(self) -> None:
        count = self._file.tell() - _HEADER_BYTES
        room = _HEADER_BYTES - len(_MAGIC) - 2
        header = repr({"descr": "|u1", "fortran_order": False, "shape": (count,)})
        self._file.seek(0)
        self._file.write(_MAGIC + struct.pack("<H", room) + f"{header:{room - 1}}\n".encode())
        self._file.flush()
