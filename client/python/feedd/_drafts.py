"""Atomic publishing: a file appears whole or not at all, even if the power fails."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def draft(folder: Path, key: str = "") -> Iterator[BinaryIO]:
    """A new file under a temporary name that ends in `key`. It is removed at the end."""
    path = folder / f"{os.urandom(8).hex()}{key}.draft"
    try:
        with open(path, "xb") as file:
            yield file
    finally:
        with suppress(OSError):
            path.unlink()


def publish(file: BinaryIO, path: Path, *, replace: bool = True) -> None:
    """Gives a draft its name. Without `replace`, a file that has the name already stays."""
    file.flush()
    os.fsync(file.fileno())
    file.close()  # a network file system may set the times only now
    with suppress(FileExistsError):
        (os.replace if replace else os.link)(file.name, path)
    with suppress(OSError):  # a folder may be writable but not readable
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_whole(path: Path, content: bytes, *, replace: bool = True) -> None:
    # With the key of a cache entry in its name, the draft shares the entry's hold.
    with draft(path.parent, key=path.stem[-16:]) as file:
        file.write(content)
        publish(file, path, replace=replace)


def write_once(path: Path, content: bytes) -> bool:
    """Writes the file. Returns False if it exists already with this content."""
    with suppress(FileNotFoundError):
        if path.read_bytes() == content:
            return False
        path.unlink()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Ranks race here. The loser must not replace the file, which the daemon may have open.
    write_whole(path, content, replace=False)
    return True


def remove_abandoned(folder: Path) -> None:
    for path in folder.glob("*.draft"):
        path.unlink()
