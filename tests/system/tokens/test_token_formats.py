"""Sound token files of each format, Megatron's against its own reader."""

from itertools import pairwise

import datasets
import numpy as np
import pyarrow as pa
import pytest
import torch
from megatron_library import import_indexed_dataset
from token_files import arrow, arrow_table, counting, flat, joined, llmc, mds, megatron, npy, save
from token_rows import IGNORED, as_lists, documents_in, only, token_rows, tokens_in, windows

import feedd

DOCUMENTS = counting([3, 1, 9, 4, 6])
TOKENS = joined(DOCUMENTS).tolist()


def check_against_megatron(prefix, multimodal=False):
    theirs = import_indexed_dataset().IndexedDataset(str(prefix), multimodal)
    bounds = pairwise(theirs.document_indices.tolist())
    documents = [
        joined(theirs[n][0] if multimodal else theirs[n] for n in range(*sequences))
        for sequences in bounds
    ]
    assert documents_in(prefix) == as_lists(documents)
    rows = token_rows(prefix, seq_len=7, extras=["positions", "loss_mask"])
    assert rows == only(rows[0], windows(documents, documents, 7))
    return len(documents)


@pytest.mark.parametrize("name", ["train/test_text_document", "fim/fim_text_document"])
def test_nvidias_files_read_as_in_megatron(data, name):
    assert check_against_megatron(data / "megatron/nvidia" / name) == 1000


@pytest.mark.parametrize("multimodal", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.uint16, np.int32, np.int64])
def test_what_megatron_writes_reads_as_in_megatron(tmp_path, dtype, multimodal):
    random = np.random.default_rng(0)
    builder = import_indexed_dataset().IndexedDatasetBuilder(f"{tmp_path}/a.bin", dtype, multimodal)
    for sequences in random.integers(0, 4, 30):
        for length in random.integers(0, 9, sequences):
            builder.add_item(torch.from_numpy(random.integers(0, np.iinfo(dtype).max, length)))
        builder.end_document()
    builder.finalize(f"{tmp_path}/a.idx")
    assert check_against_megatron(tmp_path / "a", multimodal=multimodal) == 30


@pytest.mark.parametrize(
    "name", ["v1.5", "v1.5.bin", "v1.5.idx", "*.bin", "*.idx", "*", "v1.{5,5}"]
)
def test_megatron_by_any_of_its_names(tmp_path, name):
    megatron(tmp_path / "v1.5.bin", DOCUMENTS)
    assert documents_in(tmp_path / name) == as_lists(DOCUMENTS) * (2 if "{" in name else 1)


def test_files_differ_in_format_and_dtype_and_are_known_by_content(tmp_path):
    documents = [[1, 2], [70_000, 3], [4], [2**40, 5], [6, 7, 8]]
    paths = [
        llmc(tmp_path / "z.npy", documents[:1], "u2"),
        llmc(tmp_path / "y.bin", documents[1:2], "u4"),
        npy(tmp_path / "x.bin", documents[2:3], "u1"),
        megatron(tmp_path / "w", documents[3:4], "i8"),
        npy(tmp_path / "v", documents[4:], ">i2"),
    ]
    assert tokens_in(paths) == joined(documents).tolist()
    assert tokens_in([paths[2], tmp_path / "{v,y.bin}", paths[2]]) == [4, 6, 7, 8, 70_000, 3, 4]


@pytest.mark.parametrize("write", [flat, llmc, npy, megatron])
def test_a_dtype_that_agrees_reads_no_header_as_tokens(tmp_path, write):
    for dtype in ("uint16", np.uint16, np.dtype("<u2"), torch.uint16):
        assert tokens_in(write(tmp_path / "a.npy", DOCUMENTS), dtype=dtype) == TOKENS


@pytest.mark.parametrize("write", [flat, llmc, npy, megatron])
def test_a_file_without_tokens_among_others(tmp_path, write):
    paths = [write(tmp_path / f"{n}.bin", DOCUMENTS if n % 2 else []) for n in range(5)]
    assert tokens_in(paths, dtype="uint16") == TOKENS * 2


@pytest.mark.parametrize("sentence", [None, 2])
def test_a_megatron_file_of_empty_documents(tmp_path, sentence):
    paths = [megatron(tmp_path / "a", [[], []], sentence=sentence), megatron(tmp_path / "b", [[5]])]
    assert documents_in(paths) == [[], [], [5]]


@pytest.mark.parametrize(
    "start", [b"\x1f\x8b\x08\0", b"\x28\xb5\x2f\xfd", b"BZh9", b"\xff" * 4, b"{\n", b"PK", b"a,"]
)
def test_flat_tokens_may_start_as_other_files_do(tmp_path, start):
    tokens = [*np.frombuffer(start, "u2").tolist(), *range(600)]
    assert tokens_in(flat(tmp_path / "a.bin", [tokens]), dtype="uint16") == tokens


@pytest.mark.parametrize("dtype", ["u1", ">u2", "<i4", "<u8"])
def test_each_row_of_an_npy_is_a_document(tmp_path, dtype):
    arrays = np.arange(12).reshape(3, 4), np.arange(10).reshape(2, 5)
    paths = [save(tmp_path / f"{n}.npy", array.astype(dtype)) for n, array in enumerate(arrays)]
    assert documents_in(paths) == arrays[0].tolist() + arrays[1].tolist()
    assert tokens_in(paths) == [*range(12), *range(10)]


@pytest.mark.parametrize("write", [arrow, mds])
@pytest.mark.parametrize("names", [["a", "tokens", "input_ids"], ["a", "tokens"], ["ids"]])
def test_the_default_column(tmp_path, write, names):
    columns = {name: [[99]] * len(DOCUMENTS) for name in names} | {names[-1]: DOCUMENTS}
    assert documents_in(write(tmp_path / "data", columns)) == as_lists(DOCUMENTS)


@pytest.mark.parametrize(
    ("encoding", "options"),
    [("ndarray", {}), ("ndarray:uint16", {}), ("ndarray:uint16:4", {}), ("bytes", {"dtype": "u2"})],
)
@pytest.mark.parametrize("compression", [None, "zstd"])
def test_mds_encodings(tmp_path, encoding, options, compression):
    documents = counting([4] * 200)
    path = mds(
        tmp_path, {"ids": documents}, "u2", encoding, compression=compression, size_limit=999
    )
    options = {name: np.dtype(dtype) for name, dtype in options.items()}
    assert documents_in(path, **options) == as_lists(documents)


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, lambda item: pa.list_(item, 4)])
def test_arrow_lists_in_several_files(tmp_path, kind):
    documents = counting([4] * 30)
    for number in range(3):
        arrow(tmp_path / f"{number}.arrow", {"ids": documents[10 * number :][:10]}, "u2", kind=kind)
    assert documents_in(tmp_path / "*.arrow") == as_lists(documents)


def test_an_arrow_column_of_bytes(tmp_path):
    table = pa.table({"tokens": [document.astype("u4").tobytes() for document in DOCUMENTS]})
    path = arrow_table(tmp_path / "a.arrow", table)
    assert documents_in(path, dtype="uint32") == as_lists(DOCUMENTS)


def test_a_hugging_face_dataset_for_fine_tuning(tmp_path):
    rows = {
        "text": ["a", "b"],
        "input_ids": [[1, 2, 3, 4], [5, 6]],
        "labels": [[IGNORED, IGNORED, 3, 4], [IGNORED, 6]],
        "answer": [[False, False, True, True], [False, True]],
        "completion_mask": [[0, 0, 1, 1], [0, 1]],
    }
    datasets.Dataset.from_dict(rows).save_to_disk(tmp_path, num_shards=2)
    options = {"seq_len": 3, "layout": "padded", "column": "input_ids", "extras": []}
    for parallel in (
        {"labels": "labels"},
        {"mask": "answer"},
        {"mask": "completion_mask"},
    ):
        assert token_rows(tmp_path, **options, **parallel) == [
            {"inputs": [1, 2, 3], "targets": [IGNORED, 3, 4]},
            {"inputs": [5, 0, 0], "targets": [6, IGNORED, IGNORED]},
        ]


@pytest.mark.parametrize(
    ("write", "dtype", "options"),
    [(flat, "?", {"labels_dtype": "bool"}), (npy, "?", {}), (npy, ">i8", {}), (llmc, "u2", {})],
)
def test_masks_of_any_type(tmp_path, write, dtype, options):
    mask = write(tmp_path / "mask", [[1, 0, 2, 1]], dtype)
    rows = token_rows(npy(tmp_path / "a", [[5, 6, 7, 8]]), seq_len=3, mask=mask, **options)
    assert rows == [{"inputs": [5, 6, 7], "targets": [IGNORED, 7, 8]}]


def test_a_large_vocabulary_is_never_narrowed(tmp_path):
    path = flat(tmp_path / "a.bin", [[1, 65_536, 70_000]], "u4")
    for output in ("int32", "int64"):
        options = {"dtype": "uint32", "vocab_size": 119_547, "output_dtype": output}
        assert tokens_in(path, **options) == [1, 65_536, 70_000]
    with pytest.raises(feedd.SpecError, match=r"output_dtype.*int64"):
        tokens_in(path, dtype="uint32", output_dtype="uint16")
    with pytest.raises(feedd.SpecError, match=r"a\.bin.*(119,?547.*uint16|uint16.*119,?547)"):
        tokens_in(path, dtype="uint16", vocab_size=119_547)


def test_a_vocabulary_may_fill_its_dtype(tmp_path):
    path = npy(tmp_path / "a.npy", [[0, 65_535]])
    assert tokens_in(path, vocab_size=65_536) == [0, 65_535]
    with pytest.raises(feedd.SpecError, match=r"65,?537"):
        tokens_in(path, vocab_size=65_537)
