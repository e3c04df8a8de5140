"""Expands braces, globs and folders of Parquet files, with the daemon's own code."""

import os
import re

from .. import _native
from ..errors import SpecError


def visible_names(folder: str) -> list[str]:
    return sorted((name for name in os.listdir(folder) if name[0] != "."), key=os.fsencode)


def _names_in(folder: bytes) -> list[bytes]:
    path = os.fsdecode(folder).rstrip("/") or "/"  # as an error should name it
    return [*map(os.fsencode, os.listdir(path))] if os.path.isdir(path) else []


def expand(pattern: str) -> list[str]:
    try:
        trimmed = os.fsencode(pattern.rstrip("/") or pattern)
        paths = _native.expand_pattern(trimmed, os.path.lexists, _names_in)
    except ValueError as error:
        raise SpecError(str(error)) from None
    for path in paths:
        if not os.path.lexists(path):
            raise SpecError(
                f"{path} does not exist, and matches no file: check the path of the dataset"
            )
    return [re.sub("/+", "/", path) for path in paths]


def choose_parquet_files(folder: str, paths: list[str]) -> list[str]:
    """Those of the folder's Parquet files that a loader of that folder would read."""
    within = [os.fsencode(os.path.relpath(path, folder)) for path in paths]
    try:
        return _native.choose_parquet_files(os.fsencode(folder), within)
    except ValueError as error:
        raise SpecError(str(error)) from None
