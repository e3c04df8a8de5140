"""Manifests that need more than their path."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from ._checks import without_none
from .errors import SpecError
from .sources import Path, Paths, Request, SourceSpec, absolute_paths


@dataclass(frozen=True)
class Manifest(SourceSpec):
    """A CSV, text or JSON Lines table with a row for each sample, or several such tables.

    A sample's path is `root`, then the cell in `path_column`, then `suffix`. `columns` names the
    columns of a file that has no header. `label_separator` splits a cell into several labels.
    `exact_names` treats every label as a class name, even one that looks like a number.
    """

    path: Paths
    _: KW_ONLY
    root: Path | None = None
    suffix: str = ""
    columns: Sequence[str] | None = None
    path_column: str | None = None
    label_column: str | None = None
    label_separator: str | None = None
    exact_names: bool = False

    def _request(self) -> Request:
        if isinstance(self.root, list | tuple):
            raise SpecError(f"root must be one folder, not {self.root!r}")
        options = without_none(
            root=None if self.root is None else os.fsdecode(absolute_paths(self.root)[0]),
            suffix=self.suffix,
            columns=self.columns,
            path_column=self.path_column,
            label_column=self.label_column,
            label_separator=self.label_separator,
            exact_names=bool(self.exact_names),
        )
        return Request(absolute_paths(self.path), {"manifest": options})
