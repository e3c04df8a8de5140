"""The tables of numbers and text, and the corpora of tokens."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
from token_corpus import document_lengths

from wide.image_files import support_module
from wide.work import Files

LABELS = 80
END_OF_TEXT = 999  # and the largest token
DOCUMENTS = 4000


@dataclass(frozen=True)
class Shape:
    rows: int
    width: int  # the numbers in a row's array, and about the characters in its text


def scalar_columns(shape: Shape) -> list[str]:
    return [f"c{number}" for number in range(min(shape.width // 4, 100))]


def _lists(values: np.ndarray, lengths: np.ndarray) -> pa.ListArray:
    return pa.ListArray.from_arrays(np.cumsum([0, *lengths]), values[: lengths.sum()])


def _table(shape: Shape) -> pa.Table:
    random, rows, width = np.random.default_rng(0), shape.rows, shape.width
    lengths = random.integers(width // 4, width + 1, rows)
    letters = random.integers(ord("a"), ord("z") + 1, rows * width, np.uint8)
    labels = random.integers(0, LABELS, 4 * rows)
    columns = {
        "array": pa.FixedSizeListArray.from_arrays(random.random(rows * width, "f4"), width),
        "integer": np.arange(rows),
        "float": random.random(rows, "f4"),
        "list": _lists(random.integers(0, 50000, rows * width, np.int32), lengths),
        "text": [letters[row * width :][:n].tobytes().decode() for row, n in enumerate(lengths)],
        "labels": _lists(labels, random.integers(1, 5, rows)),
    }
    return pa.table(columns | {name: random.random(rows, "f4") for name in scalar_columns(shape)})


@dataclass(frozen=True)
class TableFiles(Files):
    """The same table in each format, and its numbers as .npy files."""

    shape: Shape

    def write(self, folder: Path, photos: list[Path]) -> None:
        table = _table(self.shape)
        pyarrow.feather.write_feather(table, folder / "table.arrow", compression="uncompressed")
        for codec in "lz4", "zstd":
            pyarrow.feather.write_feather(table, folder / f"{codec}.feather", compression=codec)
        for codec in "snappy", "zstd":
            pyarrow.parquet.write_table(table, folder / f"{codec}.parquet", compression=codec)
        arrays = table["array"].combine_chunks().values.to_numpy()
        np.save(folder / "array.npy", arrays.reshape(self.shape.rows, -1))
        np.save(folder / "integer.npy", table["integer"].to_numpy())


@dataclass(frozen=True)
class TokenFiles(Files):
    """The same documents in each format, and as text in which a word is its token's number."""

    def write(self, folder: Path, photos: list[Path]) -> None:
        random, writers = np.random.default_rng(0), support_module("token_files")
        documents = [
            np.append(random.integers(1, END_OF_TEXT, length - 1), END_OF_TEXT)
            for length in document_lengths(DOCUMENTS)
        ]
        writers.flat(folder / "flat.bin", documents)
        writers.llmc(folder / "llmc.bin", documents)
        writers.npy(folder / "tokens.npy", documents)
        writers.megatron(folder / "megatron", documents)
        writers.litdata(folder / "litdata", documents, per_chunk=1000)
        writers.mds(folder / "mds", {"tokens": documents})
        table = pa.table({"tokens": pa.array(documents, pa.list_(pa.int32()))})
        pyarrow.feather.write_feather(table, folder / "tokens.arrow", compression="uncompressed")
        pyarrow.parquet.write_table(table, folder / "tokens.parquet")
        texts = (" ".join(map(str, document[:-1].tolist())) for document in documents)
        (folder / "text.jsonl").write_text("".join(f"{json.dumps({'text': t})}\n" for t in texts))
