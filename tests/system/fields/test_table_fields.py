"""Many columns as one matrix, and arrays that are padded to a batch's longest."""

import numpy as np
import pyarrow as pa
import pytest
from loading import load
from token_files import arrow_table

import feedd


def assert_same(found, wanted):
    np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("compression", [None, "lz4"])
def test_more_columns_than_a_loader_has_fields(tmp_path, compression):
    """The columns lie too far apart to share reads."""
    values = np.random.default_rng(0).random((3000, 100))
    columns = {f"c{n}": values[:, n] for n in range(100)}
    columns |= {"count": np.arange(3000), "flag": values[:, 0] > 0.5}
    path = arrow_table(tmp_path / "a.arrow", pa.table(columns), 2900, compression)
    with pytest.raises(feedd.SpecError, match="a Matrix makes one field of many columns"):
        len(load(path))
    names, chosen = [*columns][::-1], [2999, 0, 2899, 2900, 17]
    wanted = np.stack([columns[name] for name in names], axis=1)[chosen]
    for dtype in "float32", "float64":
        fields = {"x": feedd.Matrix(columns=names, dtype=dtype), "y": feedd.Int(key="count")}
        with load(path, fields=fields, sampler=chosen, cache="encoded") as loader:
            for _ in range(2):
                (batch,) = loader
                assert_same(batch["x"], wanted.astype(dtype))
                assert batch["y"].tolist() == chosen


def test_a_matrix_of_other_formats(tmp_path):
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", np.arange(3, dtype="int16") + ord(name))
    table = arrow_table(tmp_path / "a.arrow", pa.table({"a": [1], "b": [2]}))
    mix = feedd.Mix([(tmp_path / "*.npy", 1), (table, 1)])
    fields = {"x": feedd.Matrix(columns=["b", "a"], dtype="uint8")}
    with load(mix, fields=fields, epoch_size=8) as loader:
        (batch,) = loader
    assert set(batch.ids) == {0, 1, 2, 3}
    assert_same(batch["x"], np.uint8([[98, 97], [99, 98], [100, 99], [2, 1]])[batch.ids])
    with pytest.raises(feedd.SpecError, match=r"source 1 of the mix: .* called 'b'"):
        len(load(feedd.Mix([(table, 1), (tmp_path / "a.npy", 1)]), fields=fields))


@pytest.mark.parametrize(
    ("column", "kind", "cause"),
    [
        ("absent", feedd.SpecError, "no column of numbers called 'absent'"),
        ("text", feedd.SpecError, "no column of numbers called 'text'"),
        ("null", feedd.DataError, "row 1: field 'x': column 'null': it is null"),
        ("large", feedd.SpecError, "column 'large': its int64 value 300 does not fit int8"),
        ("real", feedd.SpecError, "column 'real': it is one float64"),
    ],
)
def test_a_column_that_does_not_suit_a_matrix_is_named(tmp_path, column, kind, cause):
    columns = {"n": [1, 2], "text": ["1", "2"], "null": [1, None], "large": [1, 300]}
    path = arrow_table(tmp_path / "a.arrow", pa.table(columns | {"real": [0.5, 1]}))
    with pytest.raises(kind, match=cause):
        list(load(path, fields={"x": feedd.Matrix(columns=["n", column], dtype="int8")}))


@pytest.mark.parametrize("columns", [[], "ab", {"a", "b"}, [1]])
def test_a_matrix_needs_names_in_order(columns):
    with pytest.raises(feedd.SpecError, match="must be a list of names"):
        feedd.Matrix(columns=columns)


@pytest.mark.parametrize(("multiple", "widths"), [(1, [5, 1, 12, 6]), (6, [6, 6, 12, 6])])
@pytest.mark.parametrize("inner", [(), (2,)])
def test_a_batch_is_padded_to_its_longest_row(tmp_path, multiple, widths, inner):
    lengths = [2, 5, 1, 0, 0, 0, 3, 20, 7, 6]
    rows = [np.random.default_rng(n).integers(1, 99, (n, *inner)) for n in lengths]
    kind = pa.list_(pa.list_(pa.int32(), *inner) if inner else pa.int32())
    table = pa.table({"x": pa.array([row.tolist() for row in rows], kind)})
    field = feedd.Array(dtype="int64", length=12, fill=-100, pad_to_multiple_of=multiple)
    with load(arrow_table(tmp_path / "a.arrow", table), 3, fields={"x": field}) as loader:
        assert loader.peek()["x"].shape == (3, widths[0], *inner)
        batches = [*loader, *loader]  # more than the ring holds, so some are copies
    for batch, width in zip(batches, widths * 2, strict=True):
        wanted = np.full((len(batch.ids), width, *inner), -100)
        for out, index in zip(wanted, batch.ids, strict=True):
            out[: lengths[index]] = rows[index][:12]
        assert_same(batch["x"], wanted)
        assert batch["x"].flags.c_contiguous
        assert batch["x_length"].tolist() == [min(lengths[index], 12) for index in batch.ids]


@pytest.mark.parametrize(
    ("length", "multiple", "cause"),
    [(None, 8, "needs a length"), (12, 8, "divide the length"), (12, 0, "1 or more")],
)
def test_a_multiple_must_divide_a_length(tmp_path, length, multiple, cause):
    path = arrow_table(tmp_path / "a.arrow", pa.table({"x": [[1]]}))
    with pytest.raises(feedd.SpecError, match=cause):
        len(load(path, fields={"x": feedd.Array(length=length, pad_to_multiple_of=multiple)}))
