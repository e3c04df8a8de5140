"""Writes documents in each format of tokens. Each writer gives the path to open."""

import json
import struct

import numpy as np
import pyarrow as pa
from mosaic import import_streaming

MEGATRON_CODES = {"u1": 1, "i1": 2, "i2": 3, "i4": 4, "i8": 5, "f8": 6, "f4": 7, "u2": 8}
LITDATA_FORMATS = {
    "u2": "no_header_numpy:5",
    "i4": "no_header_tensor:16",
    "i8": "no_header_numpy:3",
}
LLMC_HEADERS = {"u2": (20240520, 1), "u4": (20240801, 7)}


def joined(documents, dtype="i8"):
    return np.concatenate([np.zeros(0, "i8"), *documents], dtype=dtype, casting="unsafe")


def counting(lengths, first=1):
    """Documents of those lengths, in which no token comes twice."""
    return np.split(np.arange(first, first + sum(lengths)), np.cumsum(lengths)[:-1])


def flat(path, documents, dtype="u2"):
    joined(documents, dtype).tofile(path)
    return path


def llmc(path, documents, dtype="u2"):
    tokens = joined(documents, dtype)
    header = struct.pack("<3i", *LLMC_HEADERS[dtype], len(tokens)).ljust(1024, b"\0")
    path.write_bytes(header + tokens.tobytes())
    return path


def save(path, array):
    with open(path, "wb") as file:
        np.save(file, array)
    return path


def npy(path, documents, dtype="u2"):
    return save(path, joined(documents, dtype))


def megatron_index(lengths, dtype="u2", bounds=None):
    """`lengths` are the sequences', and `bounds` the numbers of those that start documents."""
    bounds = range(len(lengths) + 1) if bounds is None else bounds
    pointers = np.cumsum([0, *lengths])[:-1] * np.dtype(dtype).itemsize
    header = struct.pack("<9sQB2Q", b"MMIDIDX", 1, MEGATRON_CODES[dtype], len(lengths), len(bounds))
    arrays = np.array(lengths, "i4"), np.array(pointers, "i8"), np.array(bounds, "i8")
    return header + b"".join(array.tobytes() for array in arrays)


def megatron(path, documents, dtype="u2", sentence=None):
    """With `sentence`, documents are stored as sequences of at most that many tokens."""
    lengths, bounds = [], [0]
    for size in map(len, documents):
        starts = range(0, size, sentence) if sentence else [0]
        lengths += [min(sentence or size, size - start) for start in starts]
        bounds.append(len(lengths))
    path.with_suffix(".idx").write_bytes(megatron_index(lengths, dtype, bounds))
    return flat(path.with_suffix(".bin"), documents, dtype)


def litdata(folder, documents, dtype="i4", per_chunk=20):
    folder.mkdir()
    chunks = []
    for first in range(0, len(documents), per_chunk):
        items = documents[first : first + per_chunk]
        tokens, name = joined(items, dtype), f"chunk-0-{len(chunks)}.bin"
        offsets = np.cumsum([4 * len(items) + 8, *(len(item) * tokens.itemsize for item in items)])
        (folder / name).write_bytes(
            np.array([len(items), *offsets], "u4").tobytes() + tokens.tobytes()
        )
        chunks.append({"filename": name, "chunk_size": len(items), "dim": len(tokens)})
    config = {"item_loader": "TokensLoader", "data_format": [LITDATA_FORMATS[dtype]]}
    (folder / "index.json").write_text(json.dumps({"chunks": chunks, "config": config}))
    return folder


def arrow(path, columns, dtype="i4", rows_in_batch=7, compression=None, kind=pa.list_):
    list_type = kind(pa.from_numpy_dtype(np.dtype(dtype)))
    lists = {name: [np.asarray(d).astype(dtype) for d in rows] for name, rows in columns.items()}
    table = pa.table({name: pa.array(rows, list_type) for name, rows in lists.items()})
    return arrow_table(path, table, rows_in_batch, compression)


def arrow_table(path, table, rows_in_batch=7, compression=None):
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_stream(path, table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=rows_in_batch)
    return path


def mds(path, columns, dtype="i4", encoding="ndarray", **options):
    kinds = dict.fromkeys(columns, encoding)
    with import_streaming().MDSWriter(out=str(path), columns=kinds, **options) as writer:
        for sample in zip(*columns.values(), strict=True):
            arrays = [np.asarray(document).astype(dtype) for document in sample]
            values = [array.tobytes() for array in arrays] if encoding == "bytes" else arrays
            writer.write(dict(zip(columns, values, strict=True)))
    return path
