"""Token files and options that are refused, and how each error names its file and place."""

import struct

import numpy as np
import pyarrow as pa
import pytest
from loading import load
from token_files import arrow, arrow_table, counting, flat, llmc, mds, megatron, npy, save
from token_rows import IGNORED, all_rows, delivered, documents_in, token_rows, tokens_in

import feedd

DOCUMENTS = counting([4] * 10)
LENGTHS, POINTERS, BOUNDS = 34, 34 + 4 * 10, 34 + 12 * 10  # in their .idx


def open_tokens(source, **options):
    with load(feedd.Tokens(source, **{"seq_len": 4, **options})) as loader:
        return len(loader)


def resize(path, change):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) + change] + bytes(max(change, 0)))


def patch(path, offset, kind, value):
    content = bytearray(path.read_bytes())
    struct.pack_into(kind, content, offset, value)
    path.write_bytes(content)


@pytest.mark.parametrize("name", ["a.bin", "a.npy"])
def test_a_dtype_is_never_guessed(tmp_path, name):
    paths = [npy(tmp_path / "sound.npy", DOCUMENTS), flat(tmp_path / name, DOCUMENTS)]
    with pytest.raises(feedd.SpecError, match=rf"{name}.*dtype"):
        open_tokens(paths)


@pytest.mark.parametrize("write", [llmc, npy, megatron])
def test_a_dtype_that_disagrees(tmp_path, write):
    with pytest.raises(feedd.SpecError, match=r"a\.(bin|idx)(?=.*uint16)(?=.*uint32)"):
        open_tokens(write(tmp_path / "a.bin", DOCUMENTS), dtype="uint32")


def test_a_size_that_does_not_fit_the_dtype(tmp_path):
    paths = [flat(tmp_path / "a.bin", DOCUMENTS), flat(tmp_path / "b.bin", [range(41)])]
    with pytest.raises(feedd.DataError, match=r"b\.bin(?=.*\b82\b)(?=.*uint32)"):
        open_tokens(paths, dtype="uint32")


@pytest.mark.parametrize("change", [-80, -2, -1, 1, 2])
@pytest.mark.parametrize("write", [llmc, npy, megatron])
def test_a_size_that_does_not_fit_the_header(tmp_path, write, change):
    paths = [write(tmp_path / f"{name}.bin", DOCUMENTS) for name in "ab"]
    resize(paths[1], change)
    with pytest.raises(feedd.DataError, match=r"b\.(bin|idx): .*\d"):
        open_tokens(paths, dtype="uint16")


@pytest.mark.parametrize(("write", "kept"), [(llmc, 8), (llmc, 600), (npy, 8), (npy, 60)])
def test_a_cut_header_does_not_pass_for_flat_tokens(tmp_path, write, kept):
    path = write(tmp_path / "a.bin", DOCUMENTS)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(feedd.DataError, match=r"a\.bin: "):
        open_tokens(path, dtype="uint16", seq_len=1)


@pytest.mark.parametrize(
    ("offset", "value", "cause"), [(0, 20240522, "evaluation"), (4, 3, "version"), (8, -1, r"\d")]
)
def test_other_llmc_headers(tmp_path, offset, value, cause):
    patch(path := llmc(tmp_path / "a.bin", DOCUMENTS), offset, "<i", value)
    with pytest.raises(feedd.Error, match=rf"a\.bin.*{cause}"):
        open_tokens(path, dtype="uint16")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones((3, 4), "u2").T, "Fortran"),
        (np.ones(9, "f4"), "float"),
        (np.ones((2, 3, 4), "u2"), "dimensions"),
        (np.array([[1], [2, 3]], object), "object"),
    ],
)
def test_other_arrays(tmp_path, array, cause):
    with pytest.raises(feedd.SpecError, match=rf"a\.npy.*{cause}"):
        open_tokens(save(tmp_path / "a.npy", array))


@pytest.mark.parametrize(
    ("offset", "kind", "value", "cause"),
    [
        (0, "9s", b"TNTIDX", "TNTIDX"),
        (0, "9s", b"nonsense", ""),
        (9, "<Q", 2, "version"),
        (17, "B", 6, "float"),
        (17, "B", 7, "float"),
        (17, "B", 9, r"\b9\b"),
        (17, "B", 4, r"\d"),
        (18, "<Q", 11, r"\d"),
        (18, "<Q", 2**62 + 10, r"\d"),
        (26, "<Q", 2**61 + 11, r"\d"),
        (LENGTHS + 4 * 9, "<i", 5, r"\d"),
        (POINTERS + 8 * 9, "<q", -(2**31), r"\d"),
    ],
)
def test_an_index_that_is_wrong_at_its_ends(tmp_path, offset, kind, value, cause):
    path = megatron(tmp_path / "a", DOCUMENTS)
    patch(tmp_path / "a.idx", offset, kind, value)
    with pytest.raises(feedd.Error, match=rf"a\.(idx|bin).*{cause}"):
        open_tokens(path)


@pytest.mark.parametrize("change", [-242, -220, -8, -1, 1, 8])
def test_an_index_of_the_wrong_size(tmp_path, change):
    megatron(tmp_path / "a", DOCUMENTS)
    resize(tmp_path / "a.idx", change)
    with pytest.raises(feedd.DataError, match=r"a\.idx"):
        open_tokens(tmp_path / "a")


@pytest.mark.parametrize(
    ("offset", "kind", "value", "place"),
    [
        (LENGTHS + 4 * 5, "<i", 3, "sequence [56]"),
        (LENGTHS + 4 * 5, "<i", -4, "sequence [56]"),
        (POINTERS + 8 * 5, "<q", 41, "sequence [45]"),
        (POINTERS + 8 * 5, "<q", 2**40, "sequence [45]"),
        (BOUNDS + 8 * 5, "<q", 3, "document [45]"),
        (BOUNDS + 8 * 5, "<q", 99, "document [456]"),
        (BOUNDS, "<q", 1, "document"),
        (BOUNDS + 8 * 10, "<q", 9, "document"),
    ],
)
@pytest.mark.parametrize("needs", [{"layout": "packed"}, {"extras": ["positions"]}], ids=str)
def test_an_index_is_checked_throughout_where_it_is_used(
    tmp_path, offset, kind, value, place, needs
):
    path = megatron(tmp_path / "a", DOCUMENTS)
    assert open_tokens(path, **needs)
    patch(tmp_path / "a.idx", offset, kind, value)
    with pytest.raises(feedd.DataError, match=rf"a\.idx.*{place}"):
        open_tokens(path, **needs)


def test_the_pointer_of_an_empty_document_is_checked(tmp_path):
    path = megatron(tmp_path / "a", [[1, 2, 3], [], [4, 5, 6], [7, 8, 9]], sentence=3)
    patch(tmp_path / "a.idx", LENGTHS + 4 * 3 + 8, "<q", 2**40)
    with pytest.raises(feedd.DataError, match=r"a\.idx"):
        list(load(feedd.Split(feedd.Tokens(path, seq_len=1), range=(0, 1))))


def test_litgpt_files_do_not_pass_for_flat_tokens(tmp_path):
    (tmp_path / "a.bin").write_bytes(struct.pack("<7sQB", b"LITPKDS", 1, 8) + bytes(100))
    with pytest.raises(feedd.SpecError, match=r"a\.bin.*LitGPT"):
        open_tokens(tmp_path / "a.bin", dtype="uint16")


@pytest.mark.parametrize("name", ["a", "a.idx"])
def test_an_index_without_its_tokens(tmp_path, name):
    megatron(tmp_path / "a", DOCUMENTS).unlink()
    with pytest.raises(feedd.Error, match=r"a\.bin"):
        open_tokens(tmp_path / name)


BAD_TOKENS = [
    (-3, "i4", {}, feedd.DataError),
    (IGNORED, "i8", {}, feedd.DataError),
    (1000, "i4", {"vocab_size": 1000}, feedd.DataError),
    (2**31, "i8", {"output_dtype": "int32"}, feedd.SpecError),
    (2**32 + 5, "i8", {"output_dtype": "int32"}, feedd.SpecError),
]


@pytest.mark.parametrize("layout", ["windows", "packed", "padded"])
@pytest.mark.parametrize(("token", "dtype", "options", "error"), BAD_TOKENS)
def test_a_bad_token_is_named_at_its_batch(tmp_path, layout, token, dtype, options, error):
    documents = counting([5] * 16)
    documents[13][2] = token
    megatron(tmp_path / "a", documents[:8], dtype), megatron(tmp_path / "b", documents[8:], dtype)
    steps = iter(load(feedd.Tokens(tmp_path / "*.bin", seq_len=5, layout=layout, **options), 1))
    given = []
    with pytest.raises(error, match=rf"b\.bin(?=.*\b27\b)(?=.*{token})") as caught:
        given += (batch.ids[0] for batch in steps)
    assert error is feedd.SpecError or caught.value.path == str(tmp_path / "b.bin")
    assert len(given) == 13 or layout == "packed"
    assert len(given) + len(list(steps)) == (14 if layout == "windows" else 15)


def test_a_token_that_no_output_holds(tmp_path):
    path = save(tmp_path / "a.npy", np.array([1, 2, 2**63 + 1], "u8"))
    with pytest.raises(feedd.Error, match=rf"a\.npy.*{2**63 + 1}"):
        tokens_in(path)


@pytest.mark.parametrize("place", [0, 4])
def test_the_first_input_and_the_last_target_are_checked(tmp_path, place):
    path = npy(tmp_path / "a.npy", [[9 if n == place else 1 for n in range(5)]])
    with pytest.raises(feedd.DataError, match=rf"a\.npy.*\b{place}\b"):
        token_rows(path, seq_len=4, vocab_size=9)


@pytest.mark.parametrize("write", [arrow, mds])
def test_a_bad_token_in_a_column(tmp_path, write):
    path = write(tmp_path / "data", {"ids": [*DOCUMENTS[:8], [1, 2, 777], DOCUMENTS[9]]})
    with pytest.raises(feedd.DataError, match=r"/data.*(row|sample) 8.*777"):
        token_rows(path, seq_len=4, vocab_size=100)


def test_a_row_with_a_bad_token_can_be_skipped(tmp_path, caplog):
    tokens = np.arange(81)
    sound = token_rows(npy(tmp_path / "sound.npy", [tokens]), seq_len=4)
    tokens[22] = 500
    source = feedd.Tokens(npy(tmp_path / "a.npy", [tokens]), seq_len=4, vocab_size=100)
    (batch,) = load(source, 20, on_error="skip")
    assert delivered([batch]) == [(n, row) for n, row in enumerate(sound) if n != 5]
    assert batch["inputs"][5].tolist() == sound[batch.ids[5]]["inputs"] and batch.ids[5] != 5
    assert "a.npy" in caplog.text and "500" in caplog.text


@pytest.mark.parametrize("label", [-1, 100])
def test_a_bad_label_names_its_own_file(tmp_path, label):
    labels = npy(tmp_path / "labels.npy", [[IGNORED, 99, IGNORED, label, 0]], "i4")
    with pytest.raises(feedd.DataError, match=rf"labels\.npy(?=.*\b3\b)(?=.*{label})"):
        token_rows(npy(tmp_path / "a.npy", [range(5)]), seq_len=4, labels=labels, vocab_size=100)


@pytest.mark.parametrize("dtype", ["u2", "u4"])
def test_an_ignored_label_that_has_wrapped(tmp_path, dtype):
    tokens = npy(tmp_path / "a.npy", [range(5)], dtype)
    labels = npy(tmp_path / "labels.npy", [[0, 1, IGNORED, 3, 4]], dtype)
    with pytest.raises(feedd.DataError, match=r"labels\.npy.*token 2.*-100"):
        token_rows(tokens, seq_len=4, labels=labels)
    size = np.iinfo(dtype).max + 1
    (row,) = token_rows(tokens, seq_len=4, labels=labels, vocab_size=size)
    assert row["targets"] == [1, size + IGNORED, 3, 4]


def test_labels_do_not_pass_for_a_mask(tmp_path):
    labels = npy(tmp_path / "labels.npy", [[IGNORED, IGNORED, 2, 3, 4]], "i4")
    with pytest.raises(feedd.DataError, match=r"labels\.npy.*mask is -100"):
        token_rows(npy(tmp_path / "a.npy", [range(5)]), seq_len=4, mask=labels)


@pytest.mark.parametrize("write", [arrow, mds])
@pytest.mark.parametrize(
    ("column", "values", "advice"),
    [
        ("labels", [IGNORED, 2, 3], 'labels="labels"'),
        ("completion_mask", [0, 1, 1], 'mask="completion_mask"'),
        ("attention_mask", [1, 1, 0], 'mask="attention_mask"'),
        ("attention_mask", [1, 1, 1], None),
        ("labels", [1, 2, 3], None),
        ("labels", [1, 2], 'labels="labels"'),
    ],
)
def test_a_column_that_would_change_the_targets_is_not_passed_over(
    tmp_path, write, column, values, advice
):
    """Only the last of more rows than are sampled shows it."""
    tokens = [[1, 2, 3]] * 1100
    harmless = tokens if column == "labels" else [[1, 1, 1]] * 1100
    path = write(tmp_path / "data", {"input_ids": tokens, column: [*harmless[1:], values]})
    options = {"seq_len": 2, "layout": "padded", "extras": ()}
    every_token = [{"inputs": [1, 2], "targets": [2, 3]}] * 1100
    assert token_rows(path, column="input_ids", labels="input_ids", **options) == every_token
    if advice:
        with pytest.raises(feedd.SpecError, match=f'data: .*{advice}.*labels="input_ids"'):
            token_rows(path, **options)
    else:
        assert token_rows(path, **options) == every_token


def test_stored_padding_stays_padding(tmp_path):
    columns = {"input_ids": [[9, 1, 2, 9]], "attention_mask": [[0, 1, 1, 0]]}
    options = {"seq_len": 5, "layout": "padded", "shift": False, "column": "input_ids"}
    (row,) = token_rows(arrow(tmp_path / "a", columns), mask="attention_mask", **options)
    assert row["targets"] == [IGNORED, 1, 2, IGNORED, IGNORED]
    assert row["attention_mask"] == [False, True, True, False, False]


def test_padded_rows_do_not_lose_most_targets_unasked(tmp_path):
    path = megatron(tmp_path / "a", counting([5, 5, 21]))
    assert len(token_rows(path, seq_len=6, layout="padded")) == 3  # half of them
    with pytest.raises(feedd.SpecError, match=r"53\.6% .*needs 20.*max_truncated_share=1"):
        open_tokens(path, seq_len=5, layout="padded")
    with pytest.raises(feedd.SpecError, match=r"3\.6% "):
        open_tokens(path, seq_len=19, layout="padded", max_truncated_share=0)
    rows = token_rows(path, seq_len=5, layout="padded", max_truncated_share=0.6)
    assert rows[2]["targets"] == [12, 13, 14, 15, 16]


@pytest.mark.parametrize(("kind", "ignored"), [("labels", IGNORED), ("mask", 0)])
def test_the_cut_is_judged_by_the_targets_that_are_trained_on(tmp_path, kind, ignored):
    def open_with(parallel, seq_len):
        path = arrow(tmp_path / f"{seq_len}", {"a": [[1] * 11] * 2000, "b": [parallel] * 2000})
        return open_tokens(path, seq_len=seq_len, layout="padded", column="a", **{kind: "b"})

    with pytest.raises(feedd.SpecError, match=r"66\.7% of the targets"):
        open_with([ignored] * 8 + [1] * 3, seq_len=8)
    assert open_with([1] * 3 + [ignored] * 8, seq_len=2)


@pytest.mark.parametrize("kind", ["labels", "mask"])
def test_parallel_files_must_match_one_by_one(tmp_path, kind):
    paths = [npy(tmp_path / f"{size}.npy", [range(size)]) for size in (10, 12, 11)]
    with pytest.raises(feedd.Error, match=r"(?=.*10\.npy)(?=.*11\.npy)"):
        open_tokens(paths[:2], **{kind: [paths[2], paths[2]]})
    with pytest.raises(feedd.SpecError, match=rf"(?=.*{kind})(?=.*\b1\b)(?=.*\b2\b)"):
        open_tokens(paths[:2], **{kind: paths[0]})
    with pytest.raises(feedd.SpecError, match=r"b\.bin.*labels_dtype"):
        open_tokens(paths[0], **{kind: flat(tmp_path / "b.bin", [range(10)])})


@pytest.mark.parametrize("write", [arrow, mds])
def test_parallel_columns_must_match_sample_by_sample(tmp_path, write):
    columns = {"ids": counting([4, 4, 4]), "labels": counting([4, 5, 3])}
    with pytest.raises(feedd.DataError, match=r"/data.*(row|sample) 1"):
        token_rows(write(tmp_path / "data", columns), seq_len=4, column="ids", labels="labels")


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ({"a": [[1]], "b": [[2]]}, {}, r"column.*\ba\b.*\bb\b"),
        ({"ids": [[1]]}, {"column": "words"}, "words.*ids"),
        ({"ids": [[1]]}, {"column": "ids", "labels": "wanted"}, "wanted"),
        ({"ids": [b"ab"]}, {}, "dtype"),
        ({"ids": ["some text!"]}, {}, "ids"),
        ({"ids": [[0.5] * 9]}, {}, "float"),
        ({"ids": [[[1, 2, 3], [4, 5, 6]]]}, {}, "dimension"),
        ({"ids": [b"abcd", b"abc"]}, {"dtype": "uint16"}, r"row 1.*\b3\b"),
        ({"ids": [[1, 2, 3, 4, 5], None]}, {}, "row 1.*null"),
        ({"ids": [[1, 2, 3, 4, 5], [1, None, 3, 4]]}, {}, "row 1.*null"),
    ],
)
def test_columns_that_are_no_tokens(tmp_path, columns, options, cause):
    path = arrow_table(tmp_path / "data.arrow", pa.table(columns))
    with pytest.raises(feedd.Error, match=rf"(?=.*data\.arrow)(?=.*{cause})"):
        token_rows(path, seq_len=4, **options)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("write", [arrow, mds])
def test_a_dataset_has_no_token_files_beside_it(tmp_path, write, order):
    paths = [write(tmp_path / "data", {"ids": DOCUMENTS}), flat(tmp_path / "a.bin", DOCUMENTS)]
    with pytest.raises(feedd.Error, match=r"/data|a\.bin"):
        open_tokens(paths[::order], dtype="int32")


def test_a_folder_of_images_is_no_corpus(folder):
    with pytest.raises(feedd.SpecError, match=str(folder)):
        open_tokens(folder, dtype="uint16")


@pytest.mark.parametrize("layout", ["packed", "padded"])
def test_documents_must_be_stored_or_marked(tmp_path, layout):
    paths = [megatron(tmp_path / "a", DOCUMENTS), npy(tmp_path / "b.npy", DOCUMENTS)]
    with pytest.raises(feedd.SpecError, match=r"(?=.*b\.npy)(?=.*eos_id)"):
        open_tokens(paths, layout=layout)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"seq_len": 0}, "seq_len"),
        ({"seq_len": -1}, "seq_len"),
        ({"seq_len": 2.5}, "seq_len"),
        ({"seq_len": 2**24 + 1, "layout": "padded"}, "seq_len"),
        ({"seq_len": 40}, r"40 tokens.*a\.bin.*seq_len"),
        ({"layout": "ragged"}, "layout.*packed"),
        ({"extras": ["position_ids"]}, "position_ids.*positions|positions.*position_ids"),
        ({"extras": ["positions", "positions"]}, "positions"),
        ({"eos_id": 1, "bos_id": 2}, "eos_id.*bos_id"),
        ({"dtype": "float32"}, "dtype"),
        ({"output_dtype": "float32"}, "output_dtype"),
        ({"pad_id": 2**31, "output_dtype": "int32", "layout": "padded"}, "pad_id"),
        ({"vocab_size": 0}, "vocab_size"),
        ({"max_truncated_share": 50}, "max_truncated_share"),
        ({"column": "ids"}, "column"),
    ],
    ids=str,
)
def test_bad_options(tmp_path, options, cause):
    with pytest.raises(feedd.SpecError, match=cause):
        open_tokens(megatron(tmp_path / "a", DOCUMENTS), **options)


def test_labels_and_a_mask_together(tmp_path):
    path = npy(tmp_path / "a.npy", DOCUMENTS)
    with pytest.raises(feedd.SpecError, match=r"labels.*mask"):
        open_tokens(path, labels=path, mask=path)


@pytest.mark.parametrize("mark", ["eos_id", "bos_id"])
def test_a_mark_must_occur_where_documents_matter(tmp_path, mark):
    tokens = np.ones(1_200_000, "u2")
    tokens[1_100_000] = 50_256
    paths = [save(tmp_path / f"{n}.npy", part) for n, part in enumerate(np.split(tokens, 3))]
    assert open_tokens(paths, extras=["positions"], **{mark: 50_256})
    assert open_tokens(paths, **{mark: 7})
    for needs in {"extras": ["loss_mask"]}, {"layout": "packed"}:
        with pytest.raises(feedd.SpecError, match=f"token 7 is not among .*check {mark}"):
            open_tokens(paths, **needs, **{mark: 7})


@pytest.mark.plain_build_only
def test_a_split_does_not_search_for_a_wrong_mark_without_end(tmp_path):
    with open(tmp_path / "a.bin", "wb") as file:
        file.truncate(2**40)
    tokens = feedd.Tokens(tmp_path / "a.bin", seq_len=4, dtype="uint8", eos_id=7)
    with pytest.raises(feedd.SpecError, match="check eos_id"):
        len(load(feedd.Split(tokens, fraction=(0.5, 1))))


@pytest.mark.parametrize("in_place", [True, False])
def test_a_file_that_is_rewritten_under_busy_workers(tmp_path, in_place):
    path = flat(tmp_path / "a.bin", [np.ones(40_001)])
    steps = iter(load(feedd.Tokens(path, seq_len=4, dtype="uint16"), 50))
    next(steps)
    if in_place:
        with open(path, "r+b") as file:
            file.write(np.full(40_001, 2, "u2").tobytes())
    else:
        flat(tmp_path / "new", [np.full(40_001, 2)]).replace(path)
    with pytest.raises(feedd.DataError, match=r"a\.bin.*written to"):
        for batch in steps:
            assert (batch["inputs"] == 1).all()


def test_a_file_that_is_cut_while_it_is_open(tmp_path):
    path = flat(tmp_path / "a.bin", [np.ones(4001)])
    loader = load(feedd.Tokens(path, seq_len=4, dtype="uint16"), on_error="skip")
    len(loader)
    resize(path, -4000)
    with pytest.raises(feedd.DataError, match=r"a\.bin"):
        list(loader)


def test_an_error_shows_what_to_do_with_a_bare_path(tmp_path):
    with pytest.raises(feedd.SpecError, match=r"a\.bin.*Tokens"):
        all_rows(flat(tmp_path / "a.bin", DOCUMENTS))


def test_a_rewritten_corpus_is_indexed_again(tmp_path):
    for documents in ([[1, 2, 9], [3, 9]], [[1, 9], [2, 3, 9]]):
        assert documents_in(npy(tmp_path / "a.npy", documents), eos_id=9) == documents
        assert documents_in(megatron(tmp_path / "b", documents)) == documents
