"""Tells kinds of dataset folders apart by their files, as the daemon will when it opens them."""

import json
import os
from contextlib import suppress
from typing import Any, NamedTuple


class ImageFile(NamedTuple):
    """What a format's own library does to an image file that it has opened."""

    exif_transpose: bool = False
    mode: str | None = None


def _has(folder: bytes, name: bytes) -> bool:
    return os.path.isfile(os.path.join(folder, name))


def _mentions(folder: bytes, name: bytes, word: bytes, within_bytes: int) -> bool:
    if _has(folder, name):
        with suppress(OSError), open(os.path.join(folder, name), "rb") as file:
            return word in file.read(within_bytes)
    return False


def _read_json(folder: bytes, name: bytes) -> Any:
    with open(os.path.join(folder, name), "rb") as file:
        return json.load(file)


def _hugging_face_columns(folder: bytes) -> dict[str, ImageFile | None]:
    return {
        name: ImageFile(True, feature.get("mode"))
        if isinstance(feature, dict) and feature.get("_type") == "Image"
        else None
        for name, feature in _read_json(folder, b"dataset_info.json")["features"].items()
    }


def _mds_columns(folder: bytes) -> dict[str, ImageFile | None]:
    shard = _read_json(folder, b"index.json")["shards"][0]
    return {
        name: ImageFile() if encoding in ("jpeg", "png", "bytes") else None
        for name, encoding in zip(shard["column_names"], shard["column_encodings"], strict=True)
    }


def columns_of(folder: bytes) -> dict[str, ImageFile | None] | None:
    """A Hugging Face or MDS folder's columns, and which hold image files. None for other paths."""
    try:
        if _has(folder, b"state.json") and _has(folder, b"dataset_info.json"):
            return _hugging_face_columns(folder)
        return _mds_columns(folder) if _mentions(folder, b"index.json", b'"shards"', 512) else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}  # the daemon says what is wrong


def image_file_in(path: bytes, column: str) -> ImageFile | None:
    """None unless the column is sure to hold image files."""
    columns = columns_of(path)
    if columns is None:
        return ImageFile() if os.path.isdir(path) else None
    return columns.get(column)


def has_metadata(folder: bytes) -> bool:
    names = b"metadata.csv", b"metadata.jsonl"
    return any(_mentions(folder, name, b"file_name", 65536) for name in names)


def has_classes(folder: bytes) -> bool:
    with os.scandir(folder) as entries:
        return any(entry.is_dir() and not entry.name.startswith(b".") for entry in entries)
