"""Expands braces, globs and folders of Parquet files, with the daemon's own code."""

import os
import re

from .. import _native
from .._urls import is_url
from ..errors import SpecError
from . import storage


def visible_names(folder: str) -> list[str]:
    return sorted((name for name in storage.names_in(folder) if name[0] != "."), key=os.fsencode)


def _exists(path: bytes) -> bool:
    return storage.exists(os.fsdecode(path))


def _names_in(folder: bytes) -> list[bytes]:
    path = os.fsdecode(folder).rstrip("/") or "/"  # as an error should name it
    return [*map(os.fsencode, storage.names_in(path))]


def _expand(pattern: str) -> list[str]:
    try:
        trimmed = os.fsencode(pattern.rstrip("/") or pattern)
        paths = _native.expand_pattern(trimmed, _exists, _names_in)
    except ValueError as error:
        raise SpecError(str(error)) from None
    return [path if is_url(path) else re.sub("/+", "/", path) for path in paths]


def expand(pattern: str) -> list[str]:
    paths = storage.expand_with(_expand, pattern)
    for path in paths:
        if not storage.exists(path):
            raise SpecError(
                f"{path} does not exist, and matches no file: check the path of the dataset"
            )
    return paths


def choose_parquet_files(folder: str, paths: list[str]) -> list[str]:
    """Those of the folder's Parquet files that a loader of that folder would read."""
    within = [os.fsencode(os.path.relpath(path, folder)) for path in paths]
    try:
        return _native.choose_parquet_files(os.fsencode(folder), within)
    except ValueError as error:
        raise SpecError(str(error)) from None
