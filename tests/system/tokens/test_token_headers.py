"""litdata's chunks, and files whose header or zeroed tail must not pass for tokens."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import shutil
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import safetensors.numpy
import torch
from token_files import arrow, counting, flat, joined, litdata, llmc, mds, megatron, npy, save
from token_rows import as_lists, documents_in, token_rows, tokens_in

import feedd

DOCUMENTS = counting([n * n % 13 for n in range(1, 60)])
TOKENS = joined(DOCUMENTS, "u2")


@pytest.mark.parametrize("dtype", ["u2", "i4", "i8"])
def test_litdata_by_its_folder_or_its_chunks(tmp_path, dtype):
    folder = litdata(tmp_path / "set", DOCUMENTS, dtype, per_chunk=5)
    assert documents_in(folder) == documents_in(tmp_path / "s*") == as_lists(DOCUMENTS)
    assert tokens_in(folder / "chunk-0-{0..11}.bin", dtype=np.dtype(dtype)) == TOKENS.tolist()
    assert documents_in(folder / "*-1.bin") == as_lists(DOCUMENTS[5:10])
    with pytest.raises(feedd.SpecError, match=r"chunk-0-0\.bin: it holds .* but dtype is uint8"):
        tokens_in(folder, dtype="uint8")


@pytest.mark.parametrize(
    ("config", "error", "cause"),
    [
        ({"compression": "zstd"}, feedd.SpecError, "compressed"),
        ({"item_loader": "PyTreeLoader"}, feedd.SpecError, "TokensLoader"),
        ({"data_format": ["no_header_tensor:0"]}, feedd.SpecError, "integers"),
        ({"data_format": ["no_header_numpy:5"]}, feedd.DataError, "tokens of uint16"),
    ],
)
def test_other_litdata(tmp_path, config, error, cause):
    index = litdata(tmp_path / "set", DOCUMENTS) / "index.json"
    content = json.loads(index.read_text())
    index.write_text(json.dumps({**content, "config": content["config"] | config}))
    with pytest.raises(error, match=cause):
        tokens_in(tmp_path / "set/*.bin", dtype="int32")


def test_a_damaged_litdata_chunk(tmp_path):
    chunk = litdata(tmp_path / "set", DOCUMENTS) / "chunk-0-0.bin"
    whole = chunk.read_bytes()
    bad_offset = whole[:20] + bytes(4) + whole[24:]
    for damaged in whole[:-4], whole[:50], b"", bytes(len(whole)), whole + bytes(4), bad_offset:
        chunk.write_bytes(damaged)
        with pytest.raises(feedd.DataError, match=r"chunk-0-0\.bin"):
            documents_in(chunk.parent)
    chunk.unlink()
    with pytest.raises(feedd.SpecError, match=r"chunk-0-0\.bin does not exist"):
        documents_in(chunk.parent)


def in_memory(write):
    write(file := io.BytesIO())
    return file.getvalue()


def as_tar(file):
    with tarfile.open(fileobj=file, mode="w") as tar:
        tar.addfile(tarfile.TarInfo("a"))


def as_arrow_file(file):
    with pa.ipc.new_file(file, pa.schema({"a": pa.uint16()})) as writer:
        writer.write_table(pa.table({"a": TOKENS}))


def old_torch(file):
    torch.save(torch.arange(9), file, _use_new_zipfile_serialization=False)


def lone_chunk(folder):
    return (litdata(folder, DOCUMENTS) / "chunk-0-0.bin").read_bytes()


OTHER_FORMATS = [
    ("zip", lambda _: in_memory(lambda file: torch.save(torch.arange(9), file))),
    ("zip", lambda _: in_memory(lambda file: np.savez(file, TOKENS))),
    ("torch.save", lambda _: in_memory(old_torch)),
    ("pickle", lambda _: pickle.dumps(TOKENS, 3)),
    ("pickle", lambda _: pickle.dumps(TOKENS, 5)),
    ("safetensors", lambda _: safetensors.numpy.save({"a": TOKENS})),
    ("Parquet", lambda _: in_memory(lambda f: pa.parquet.write_table(pa.table({"a": TOKENS}), f))),
    ("Arrow", lambda _: in_memory(as_arrow_file)),
    ("Arrow", lambda path: arrow(path, {"a": DOCUMENTS}).read_bytes()),
    ("MDS", lambda path: (mds(path, {"a": [TOKENS]}) / "shard.00000.mds").read_bytes()),
    ("litdata", lone_chunk),
    ("litdata", lambda path: lone_chunk(path)[:400]),
    ("tar", lambda _: in_memory(as_tar)),
    ("HDF5", lambda _: b"\x89HDF\r\n\x1a\n" + TOKENS.tobytes()),
    ("JSON", lambda _: b'{"input_ids": [1, 2, 3]}'),
    ("Git LFS", lambda _: b"version https://git-lfs.github.com/spec/v1\n\n"),
    *(("compressed", lambda _, c=c: c.compress(TOKENS.tobytes())) for c in (gzip, bz2, lzma)),
    ("compressed", lambda _: pa.compress(TOKENS.tobytes(), "zstd", asbytes=True)),
]


@pytest.mark.parametrize(("name", "make"), OTHER_FORMATS, ids=[n for n, _ in OTHER_FORMATS])
def test_a_header_is_never_tokens(tmp_path, name, make):
    (tmp_path / "a.bin").write_bytes(make(tmp_path / "scratch"))
    with pytest.raises(feedd.SpecError, match=rf"a\.bin: .*{name}"):
        tokens_in(tmp_path / "a.bin", dtype="uint16")


@pytest.mark.parametrize("start", [[1, 12, 13], [2, 16, 16, 90], [9, 44, 3]], ids=str)
def test_tokens_that_start_like_a_table_of_offsets(tmp_path, start):
    tokens = [*start, *range(100, 300)]
    assert tokens_in(flat(tmp_path / "a.bin", [tokens], "u4"), dtype="uint32") == tokens


def test_datatrove(tmp_path):
    path = flat(tmp_path / "0.ds", [range(1, 41)], "u4")
    np.array([15, 40], "u8").tofile(tmp_path / "0.ds.index")
    assert tokens_in(tmp_path / "*.ds", dtype="uint32") == [*range(1, 41)]
    with pytest.raises(feedd.DataError, match=r"80 tokens of uint16, but its \.index counts 40"):
        tokens_in(path, dtype="uint16")
    with pytest.raises(feedd.SpecError, match=r"0\.ds\.index: .*\*\.ds"):
        tokens_in(tmp_path / "*", dtype="uint32")


def in_rows(path, documents):
    return save(path, np.array(documents, "u2"))


def one_chunk(path, documents):
    return litdata(path, documents, "u2", per_chunk=len(documents)) / "chunk-0-0.bin"


@pytest.mark.parametrize("write", [flat, llmc, npy, in_rows, megatron, one_chunk])
def test_a_zeroed_tail(tmp_path, write):
    path = write(tmp_path / "a.bin", counting([100] * 50))
    path.write_bytes(path.read_bytes()[:-3000] + bytes(3000))
    with pytest.raises(feedd.DataError, match=rf"{path.name}: its last 1024 tokens or more are"):
        tokens_in(path, dtype="uint16")


def test_zeros_that_are_padding(tmp_path):
    rows = [range(1, 3001), [7, *[0] * 2999]]
    assert tokens_in(in_rows(tmp_path / "a.npy", rows)) == joined(rows).tolist()
    path = flat(tmp_path / "a.bin", rows)
    assert tokens_in(path, dtype="uint16", allow_zero_tail=True) == joined(rows).tolist()
    assert len(token_rows(path, seq_len=3000, shift=False, dtype="uint16")) == 2
    mask = shutil.copy(path, tmp_path / "mask.bin")
    assert len(tokens_in(path, dtype="uint16", mask=mask, labels_dtype="uint16")) == 6000
