"""Tells the daemon which files a Python dataset lists, through a file in the cache folder.

The dataset's own list is the truth: a script may have filtered, relabelled or reordered it.
daemon/source/file_list/file_list.c describes the format.
"""

from __future__ import annotations

import hashlib
import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy

from .._cache_folder import write_list
from .._drafts import write_once
from ..errors import SpecError

_MAGIC = b"FEEDDLS1"
_INT64_LABELS = {int, numpy.int64}  # the types that PyTorch collates as int64


class FileList:
    """The paths and labels of samples. Named by content, so ranks and runs share its index."""

    def __init__(self, samples: Sequence[Any]) -> None:
        self._samples = [*map(tuple, samples)]
        self._directory = os.path.join(os.getcwd(), "")
        self._path: Path | None = None
        if not {type(label) for _, label in self._samples} <= _INT64_LABELS:
            raise SpecError("the dataset's labels are not all integers")

    def lists(self, samples: Sequence[Any]) -> bool:
        if len(samples) != len(self._samples) or os.path.join(os.getcwd(), "") != self._directory:
            return False
        return all(
            now is before or (now[0] is before[0] and now[1] is before[1])
            for now, before in zip(samples, self._samples, strict=True)
        )

    def _content(self) -> tuple[bytes, str]:
        """The file's bytes, and the folder that holds all the samples."""
        names = (os.fsdecode(path) for path, _ in self._samples)
        paths = [name if name.startswith("/") else self._directory + name for name in names]
        # Unlike commonpath, this leaves the spelling alone: "link/.." need not be ".".
        folder = os.path.commonprefix(paths).rpartition("/")[0]  # noqa: RUF071
        labels = [label for _, label in self._samples]
        numbers = struct.pack(f"<Q{len(labels)}q", len(labels), *labels)
        strings = "\0".join([folder, *(path[len(folder) + 1 :] for path in paths), ""])
        return _MAGIC + numbers + os.fsencode(strings), folder

    def write_beside(self, file: Path) -> Path:
        """Writes a copy beside `file`, named by its content, that outlasts the cache."""
        content, _ = self._content()
        name = f"{file.stem}.{hashlib.sha256(content).hexdigest()[:12]}.files"
        write_once(path := file.with_name(name), content)
        return path

    def write(self) -> Path:
        if self._path is None or not self._path.exists():
            content, folder = self._content()
            self._path = write_list(content, ".files", folder)
        return self._path
