"""Tells kinds of dataset folders apart by their files, as the daemon will when it opens them."""

import os
from contextlib import suppress


def _has(folder: bytes, name: bytes) -> bool:
    return os.path.isfile(os.path.join(folder, name))


def _mentions(folder: bytes, name: bytes, word: bytes, within_bytes: int) -> bool:
    if _has(folder, name):
        with suppress(OSError), open(os.path.join(folder, name), "rb") as file:
            return word in file.read(within_bytes)
    return False


def holds_files(path: bytes) -> bool:
    """Whether it is a folder whose images are files of their own, and not rows of shards."""
    is_hugging_face = _has(path, b"state.json") and _has(path, b"dataset_info.json")
    is_mds = _mentions(path, b"index.json", b'"shards"', 512)
    return os.path.isdir(path) and not is_hugging_face and not is_mds


def has_metadata(folder: bytes) -> bool:
    names = b"metadata.csv", b"metadata.jsonl"
    return any(_mentions(folder, name, b"file_name", 65536) for name in names)


def has_classes(folder: bytes) -> bool:
    with os.scandir(folder) as entries:
        return any(entry.is_dir() and not entry.name.startswith(b".") for entry in entries)
