"""Work on rows of numbers and text. The plain ways hold the whole table in memory, decoded."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.feather
import torch

import feedd
from wide.table_files import LABELS, Shape, TableFiles, scalar_columns
from wide.work import Fetch, Way, Work

NARROW, WIDE = Shape(200_000, 32), Shape(2048, 4096)
BATCH_SIZES = {NARROW: 4096, WIDE: 128}


def _gather(array: np.ndarray) -> Fetch:
    return lambda rows: [torch.from_numpy(array.take(rows, axis=0))]


def _flat_lists(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """The values, and where each list starts and ends among them."""
    lists = column.combine_chunks()
    return lists.values.to_numpy(), lists.offsets.to_numpy()


def _arrays(table: pa.Table, shape: Shape) -> Fetch:
    return _gather(table["array"].combine_chunks().values.to_numpy().reshape(shape.rows, -1))


def _matrix(table: pa.Table, shape: Shape) -> Fetch:
    return _gather(np.stack([table[name].to_numpy() for name in scalar_columns(shape)], axis=1))


def _padded(table: pa.Table, shape: Shape) -> Fetch:
    values, offsets = _flat_lists(table["list"])
    lengths = np.diff(offsets).astype(np.int64)
    padded = np.zeros((shape.rows, shape.width), values.dtype)
    padded[np.arange(shape.width) < lengths[:, None]] = values
    return lambda rows: [torch.from_numpy(array.take(rows, axis=0)) for array in (padded, lengths)]


def _multi_hot(table: pa.Table, shape: Shape) -> Fetch:
    values, offsets = _flat_lists(table["labels"])
    vectors = np.zeros((shape.rows, LABELS), np.float32)
    vectors[np.repeat(np.arange(shape.rows), np.diff(offsets)), values] = 1
    return _gather(vectors)


def _strings(table: pa.Table, shape: Shape) -> Fetch:
    column = table["text"].combine_chunks()
    return lambda rows: [column.take(rows).to_numpy(zero_copy_only=False).tolist()]


@dataclass(frozen=True)
class Column:
    unit: str  # what a row holds, with places for its width and its number of scalar columns
    field: Callable[[Shape], Any]
    plain: Callable[[pa.Table, Shape], Fetch]
    library: str = "NumPy"


ARRAYS = Column("{width} floats", lambda _: feedd.Array(key="array"), _arrays)
INTEGERS = Column(
    "{rows} rows",
    lambda _: feedd.Int(key="integer"),
    lambda table, _: _gather(table["integer"].to_numpy()),
)
FLOATS = Column(
    "{rows} rows",
    lambda _: feedd.Float(key="float"),
    lambda table, _: _gather(table["float"].to_numpy()),
)
MATRIX = Column("{scalars} columns", lambda s: feedd.Matrix(columns=scalar_columns(s)), _matrix)
PADDED = Column("up to {width}", lambda s: feedd.Array(key="list", length=s.width), _padded)
MULTI_HOT = Column(
    "{rows} rows", lambda _: feedd.MultiHot(key="labels", num_classes=LABELS), _multi_hot
)
STRINGS = Column("up to {width} letters", lambda _: feedd.Str(key="text"), _strings, "pyarrow")


@dataclass(frozen=True, kw_only=True)
class Gathering(Work):
    shape: Shape
    column: Column
    source: Callable[[Path], Any]
    formats: tuple[str, ...]

    @property
    def files(self) -> TableFiles:
        return TableFiles(self.shape)

    @property
    def about(self) -> str:
        rows, width, scalars = self.shape.rows, self.shape.width, scalar_columns(self.shape)
        return self.column.unit.format(rows=f"{rows:,}", width=f"{width:,}", scalars=len(scalars))

    @property
    def batch_size(self) -> int:
        return BATCH_SIZES[self.shape]

    def loader_options(self, folder: Path) -> dict[str, Any]:
        return {"source": self.source(folder), "fields": {"value": self.column.field(self.shape)}}

    def plain_ways(self) -> dict[str, Way]:
        def way(folder: Path) -> Fetch:
            table = pyarrow.feather.read_table(folder / "table.arrow", memory_map=True)
            return self.column.plain(table, self.shape)

        return {f"{self.column.library}, in memory": way}
