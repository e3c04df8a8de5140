"""Tells kinds of dataset folders apart by their files, as the daemon will when it opens them."""

import os
from contextlib import suppress


def _has(folder: bytes, name: bytes) -> bool:
    return os.path.isfile(os.path.join(folder, name))


def _is_mds(folder: bytes) -> bool:
    with suppress(OSError), open(os.path.join(folder, b"index.json"), "rb") as index:
        return b'"shards"' in index.read(512)
    return False


def holds_files(path: bytes) -> bool:
    """Whether it is a folder whose images are files of their own, and not rows of shards."""
    is_hugging_face = _has(path, b"state.json") and _has(path, b"dataset_info.json")
    return os.path.isdir(path) and not is_hugging_face and not _is_mds(path)


def has_metadata(folder: bytes) -> bool:
    return _has(folder, b"metadata.csv") or _has(folder, b"metadata.jsonl")


def has_classes(folder: bytes) -> bool:
    with os.scandir(folder) as entries:
        return any(entry.is_dir() and not entry.name.startswith(b".") for entry in entries)
