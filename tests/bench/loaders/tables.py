"""Photos in Parquet, and small rows in several formats, read by feedd and by the usual tools."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import torch
from environments import packages_of
from torch.utils.data import DataLoader, TensorDataset

import feedd
from loaders import Batches, RowTask, Task, list_samples
from loaders.packed import from_datasets_table, import_datasets
from loaders.pytorch import from_feedd, geometry

ROW_WIDTH = 32


# Each writes the table in the file of its first argument again, as its second.
_REWRITERS = {
    "polars": "polars.read_parquet(sys.argv[1]).write_parquet(sys.argv[2])",
    "duckdb": "duckdb.read_parquet(sys.argv[1]).write_parquet(sys.argv[2])",
}


def write_photos(names: list[str], cache: Path, images: Path, root: Path) -> None:
    """With each writer's defaults: pyarrow makes a few huge pages, and `datasets` small groups."""
    datasets, samples = import_datasets(), list_samples(images)
    columns = {"image": [path.read_bytes() for path, _ in samples]}
    columns["label"] = [label for _, label in samples]
    pyarrow.parquet.write_table(pa.table(columns), root / "pyarrow.parquet")
    columns["image"] = [{"bytes": image} for image in columns["image"]]
    features = datasets.Features({"image": datasets.Image(), "label": datasets.Value("int64")})
    datasets.Dataset.from_dict(columns, features).to_parquet(root / "datasets.parquet")
    for writer, call in _REWRITERS.items():
        if f"feedd-{writer}" in names:
            environment = {**os.environ, "PYTHONPATH": str(packages_of(writer, cache))}
            files = root / "pyarrow.parquet", root / f"{writer}.parquet"
            command = [sys.executable, "-c", f"import sys, {writer}; {call}", *files]
            subprocess.run(command, env=environment, check=True)


def _photos_by_feedd(name: str, task: Task) -> Batches:
    fields = {"image": feedd.Image(), "label": feedd.Int()}
    return from_feedd(task, task.scratch / name, geometry(task), fields=fields)


feedd_on_pyarrow_photos = partial(_photos_by_feedd, "pyarrow.parquet")
feedd_on_datasets_photos = partial(_photos_by_feedd, "datasets.parquet")
feedd_on_polars_photos = partial(_photos_by_feedd, "polars.parquet")
feedd_on_duckdb_photos = partial(_photos_by_feedd, "duckdb.parquet")


def photos_by_datasets(task: Task) -> Batches:
    """It first converts the file to Arrow, which is not timed."""
    path, cache = task.scratch / "datasets.parquet", task.scratch / "converted"
    table = import_datasets().Dataset.from_parquet(str(path), cache_dir=str(cache))
    return from_datasets_table(task, table)


def write_rows(root: Path, count: int) -> None:
    """A row's label is its number, which tells a check what the row should hold."""
    features, labels = np.random.default_rng(0).random((count, ROW_WIDTH), "f4"), np.arange(count)
    np.save(root / "x.npy", features)
    np.save(root / "y.npy", labels)
    table = pa.table(
        {"x": pa.FixedSizeListArray.from_arrays(features.ravel(), ROW_WIDTH), "y": labels}
    )
    pyarrow.feather.write_feather(table, root / "rows.arrow", compression="uncompressed")
    pyarrow.feather.write_feather(table, root / "rows.feather", compression="lz4")
    pyarrow.parquet.write_table(table, root / "rows.parquet")


def _rows_by_feedd(name: str, task: RowTask) -> Batches:
    fields = {"x": feedd.Array(), "y": feedd.Int()}
    options = {"batch_size": task.batch_size, "shuffle": True, "drop_last": True}
    with feedd.Loader(task.folder / name, fields=fields, **options) as loader:
        while True:
            for batch in loader:
                yield batch["x"], batch["y"]


feedd_on_npy = partial(_rows_by_feedd, "*.npy")
feedd_on_arrow = partial(_rows_by_feedd, "rows.arrow")
feedd_on_lz4 = partial(_rows_by_feedd, "rows.feather")
feedd_on_parquet = partial(_rows_by_feedd, "rows.parquet")


def _shuffled_batches(count: int, size: int) -> Iterator[np.ndarray]:
    random = np.random.default_rng()
    while True:
        yield from random.permutation(count)[: count - count % size].reshape(-1, size)


def _by_numpy(gather: Any, task: RowTask) -> Batches:
    """Plain views of the maps, since the memmap class only adds cost."""
    arrays = [np.asarray(np.load(task.folder / f"{name}.npy", mmap_mode="r")) for name in "xy"]
    for rows in _shuffled_batches(len(arrays[0]), task.batch_size):
        yield [torch.from_numpy(gather(array, rows)) for array in arrays]


numpy_indexing = partial(_by_numpy, np.ndarray.__getitem__)
numpy_take = partial(_by_numpy, partial(np.take, axis=0))


def tensor_dataset(task: RowTask) -> Batches:
    """Without workers, which is the cheapest in CPU time."""
    tensors = (torch.from_numpy(np.load(task.folder / f"{name}.npy")) for name in "xy")
    loader = DataLoader(TensorDataset(*tensors), task.batch_size, shuffle=True, drop_last=True)
    while True:
        yield from loader
