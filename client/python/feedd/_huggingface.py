"""Tells the daemon which files, rows and columns a `datasets.Dataset` has.

A Dataset is Arrow files, the changes that were made to each file's table since it was mapped, and
perhaps a list of rows. The library has no public way to ask for these. Whatever is not recognised
here is refused.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from ._cache_folder import write_list
from .errors import SpecError

_KEEPS_VALUES = ("replace_schema_metadata", "combine_chunks")


def _refuse(reason: str, remedy: str = "save it with save_to_disk() and load that") -> SpecError:
    advice = "use feedd.torch.DataLoader, which takes any dataset"
    advice += f"; or {remedy}" if remedy else ""
    return SpecError(f"feedd.Loader cannot read this dataset from files, since {reason}: {advice}")


def is_dataset(source: object) -> bool:
    """Whether it is one of the library's datasets, or a dict of them."""
    names = "Dataset", "IterableDataset", "DatasetDict", "IterableDatasetDict"
    datasets = sys.modules.get("datasets")  # or a script's own module of that name
    kinds = (getattr(datasets, name, None) for name in names if hasattr(datasets, "arrow_dataset"))
    return any(isinstance(kind, type) and isinstance(source, kind) for kind in kinds)


def _check_kind(dataset: Any) -> None:
    library = sys.modules["datasets"].Dataset
    if isinstance(dataset, dict):
        splits = ", ".join(map(str, dataset))
        raise SpecError(
            f"a {type(dataset).__name__} has several splits: pass one of them ({splits})"
        )
    if not isinstance(dataset, library):
        raise _refuse("it is an IterableDataset", "load it without streaming")
    for name in "__getitem__", "__getitems__", "_getitem", "__len__":
        if getattr(type(dataset), name, None) is not getattr(library, name, None):
            raise _refuse(f"{type(dataset).__name__} has its own {name}", remedy="")
    if dataset.format["type"] == "custom":
        raise _refuse("it has a transform", "give the loader the transform, and with_format(None)")
    if dataset.format["format_kwargs"]:
        raise _refuse("its format has options", "give the loader fields=, and with_format(None)")
    if len(dataset) == 0:
        raise SpecError("the Dataset has no samples")


def _blocks_of(table: Any) -> list[Any]:
    """The tables of single files that make up `table`, one below another."""
    tables = import_module("datasets.table")
    rows = table.blocks if isinstance(table, tables.ConcatenationTable) else [[table]]
    rows = [row for row in rows if row[0].num_rows]
    if not all(type(block) is tables.MemoryMappedTable for row in rows for block in row):
        raise _refuse("all or part of it is in memory")
    if any(len(row) > 1 for row in rows):
        raise _refuse("its columns come from different files")
    return [row[0] for row in rows]


def _find_deleted_mappings() -> list[range]:
    """The addresses at which this process has mapped files that have since lost their names."""
    with suppress(OSError), open("/proc/self/maps", "rb") as maps:
        spans = [line.split()[0].split(b"-") for line in maps if line.endswith(b" (deleted)\n")]
        return [range(int(start, 16), int(stop, 16)) for start, stop in spans]
    return []


def _check_not_replaced(block: Any, deleted: list[range]) -> None:
    """The Dataset would go on with the old file's rows, and the daemon would read the new one's."""
    buffers = (buffer for column in block.table.columns for buffer in column.chunk(0).buffers())
    addresses = [buffer.address for buffer in buffers if buffer is not None and buffer.size]
    is_replaced = any(address in mapping for mapping in deleted for address in addresses)
    if is_replaced or not os.path.exists(block.path):
        raise _refuse(f"{block.path} was removed or replaced after it was loaded", "load it again")


@dataclass
class _Column:
    name: str
    position: int  # in the file
    is_cast: bool = False  # to a type in which its values may differ


class _FileView:
    """The rows and columns of one file that a table has kept."""

    def __init__(self, block: Any) -> None:
        self.path: str = block.path
        self._arrow = import_module("pyarrow")
        with self._arrow.memory_map(self.path) as file:
            is_stream = file.read(6) != b"ARROW1"
            file.seek(0)
            reader = (self._arrow.ipc.open_stream if is_stream else self._arrow.ipc.open_file)(file)
            self.schema = reader.schema
            is_sliced = any(name == "slice" for name, _, _ in block.replays)
            self.file_rows: int = reader.read_all().num_rows if is_sliced else block.num_rows
        self.rows = range(self.file_rows)
        self.columns = [_Column(name, position) for position, name in enumerate(self.schema.names)]
        for name, arguments, keywords in block.replays:
            self._replay(name, [*arguments, *keywords.values()])
        if (len(self.rows), self.names) != (block.num_rows, block.column_names):
            raise _refuse(f"its table is not what {self.path} gives")
        for column in self.columns:
            if column.is_cast:
                raise _refuse(f"its '{column.name}' is stored as another type")

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def _replay(self, name: str, arguments: list[Any]) -> None:
        if name == "slice":
            start, length = arguments
            self.rows = self.rows[start:][:length]
        elif name == "rename_columns":
            (names,) = arguments
            if isinstance(names, dict):
                names = [names.get(old, old) for old in self.names]
            for column, new in zip(self.columns, names, strict=True):
                column.name = new
        elif name == "drop":
            dropped = [arguments[0]] if isinstance(arguments[0], str) else arguments[0]
            self.columns = [column for column in self.columns if column.name not in dropped]
        elif name == "select":
            self.columns = [*map(self._find, arguments[0])]
        elif name == "cast":
            self.columns = [self._find(field.name) for field in arguments[0]]
            for column, field in zip(self.columns, arguments[0], strict=True):
                column.is_cast |= not self.is_stored_as(column, field.type)
        elif name not in _KEEPS_VALUES:
            raise _refuse(f"its table was changed in memory, by {name}")

    def _find(self, key: str | int) -> _Column:
        return self.columns[key if isinstance(key, int) else self.names.index(key)]

    def is_stored_as(self, column: _Column, kind: Any) -> bool:
        stored = self.schema.field(column.position).type
        is_decoded = self._arrow.types.is_dictionary(stored) and stored.value_type == kind
        return bool(stored == kind or is_decoded)


def _choose_rows(dataset: Any, views: list[_FileView]) -> range | Any:
    """The dataset's rows, numbered through all its files: a range, or an array of uint64."""
    numpy = import_module("numpy")
    runs: list[range] = []
    first = 0
    for view in views:
        run = range(first + view.rows.start, first + view.rows.stop)
        if runs and runs[-1].stop == run.start:
            run = range(runs.pop().start, run.stop)
        runs.append(run)
        first += view.file_rows
    if len(runs) == 1 and dataset._indices is None:
        return runs[0]
    rows = numpy.concatenate([numpy.arange(run.start, run.stop, dtype="<u8") for run in runs])
    if dataset._indices is not None:
        rows = rows[dataset._indices.column(0).to_numpy()]
    is_range = (rows[1:] == rows[:-1] + 1).all()
    return range(int(rows[0]), int(rows[-1]) + 1) if is_range else rows


def _describe_columns(dataset: Any, views: list[_FileView]) -> dict[str, Any]:
    first = views[0]
    for view in views:
        is_alike = (view.schema.names, view.schema.types) == (
            first.schema.names,
            first.schema.types,
        )
        if not is_alike or view.columns != first.columns:
            raise _refuse(f"{view.path} and {first.path} store different columns")
    table = dataset.data
    for column in first.columns:
        # Concatenating may widen a type.
        if not first.is_stored_as(column, table.schema.field(column.name).type):
            raise _refuse(f"its '{column.name}' is stored as another type")
    positions = {column.name: column.position for column in first.columns}
    described = {
        "columns": {name: positions[name] for name in table.column_names},
        "features": dataset.features.to_dict(),
    }
    if not dataset.format["output_all_columns"]:
        described["shown"] = dataset.format["columns"]
    return described


def describe(dataset: Any) -> tuple[list[str | os.PathLike[str]], dict[str, Any]]:
    """The paths and the source options. daemon/source/derived/selection.c describes "rows"."""
    _check_kind(dataset)
    blocks, deleted = _blocks_of(dataset.data), _find_deleted_mappings()
    for block in blocks:
        _check_not_replaced(block, deleted)
    views = [*map(_FileView, blocks)]
    paths: list[str | os.PathLike[str]] = [view.path for view in views]
    columns, rows = _describe_columns(dataset, views), _choose_rows(dataset, views)
    selection: dict[str, Any] = {"of": sum(view.file_rows for view in views)}
    if isinstance(rows, range):
        selection["range"] = [rows.start, rows.stop]
    else:
        paths.append(write_list(rows.tobytes(), ".rows", views[0].path))
    return paths, {"dataset": columns, "rows": selection}
