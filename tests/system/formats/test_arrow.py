"""Arrow IPC streams and files, against pyarrow."""

import json
import math
import random
import shutil
import struct
from itertools import cycle, permutations

import numpy as np
import pyarrow as pa
import pytest
from loading import ids, load

import feedd

ROWS = 37
WRITERS = {"stream": pa.ipc.new_stream, "file": pa.ipc.new_file}


def write(path, table, kind="stream", rows=10, **options):
    batches = table if isinstance(table, list) else table.to_batches(rows)
    with WRITERS[kind](path, batches[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as out:
        for batch in batches:
            out.write_batch(batch)
    return path


def read(source, field, batch_size=16, **options):
    """The values of one field, in the order of their ids."""
    found = {}
    with load(source, batch_size, fields={"x": field}, **options) as loader:
        for batch in loader:
            values = batch["x"] if isinstance(batch["x"], list) else batch["x"].tolist()
            if "x_length" in batch.names:
                values = [row[:n] for row, n in zip(values, batch["x_length"], strict=True)]
            found.update(zip(batch.ids.tolist(), values, strict=True))
    return [found[index] for index in range(len(found))]


def numbers(count=ROWS, start=0):
    return pa.table({"n": pa.array(range(start, start + count), pa.int64())})


def awkward_columns():
    """Every way in which a column that cannot be delivered lays out its buffers."""
    ints, words = pa.array(range(ROWS)), pa.array([f"a word longer than {n}" for n in range(ROWS)])
    kinds = pa.array([n % 2 for n in range(ROWS)], pa.int8())
    return {
        "null": pa.nulls(ROWS),
        "timestamp": ints.cast(pa.timestamp("s")),
        "union": pa.UnionArray.from_sparse(kinds, [ints, words]),
        "dense": pa.UnionArray.from_dense(kinds, ints.cast(pa.int32()), [ints, words]),
        "map": pa.array([[("k", 1)]] * ROWS, pa.map_(pa.string(), pa.int8())),
        "run_end_encoded": pa.RunEndEncodedArray.from_arrays([ROWS], [1]),
        "list_view": pa.array([[1]] * ROWS, pa.list_view(pa.int8())),
        "list of binary_view": pa.array([[b"more than twelve"]] * ROWS, pa.list_(pa.binary_view())),
        "dictionary of int": ints.dictionary_encode(),
    }


def mixed():
    words = [f"wörd {n % 5}" * (n % 4) for n in range(ROWS)]
    blobs = [bytes(range(n)) for n in range(ROWS)]
    views_of_each = [pa.array([blob or None], pa.binary_view()) for blob in blobs]
    grids = [[[n, 1, 2], [3, 4, -n]] for n in range(ROWS)]
    lists = [list(range(n % 7)) for n in range(ROWS)]
    flags = [[(n + i) % 3 == 0 for i in range(11)] for n in range(ROWS)]
    return {
        "int64": (feedd.Int, pa.array([(-3) ** n for n in range(ROWS)])),
        "int8": (feedd.Int, pa.array(range(-20, ROWS - 20), pa.int8())),
        "uint32": (feedd.Int, pa.array([2**32 - 1 - n for n in range(ROWS)], pa.uint32())),
        "bool": (feedd.Int, pa.array([n % 3 == 0 for n in range(ROWS)])),
        "half": (feedd.Float, pa.array(np.arange(ROWS, dtype=np.float16) / 4)),
        "double": (feedd.Float, pa.array(np.arange(ROWS) / -8)),
        "string": (feedd.Str, pa.array(words)),
        "large_string": (feedd.Str, pa.array(words, pa.large_string())),
        "dictionary": (feedd.Str, pa.array(words).dictionary_encode()),
        "string_view": (feedd.Str, pa.array(words, pa.string_view())),
        "viewed_dictionary": (feedd.Str, pa.array(words, pa.string_view()).dictionary_encode()),
        "optional": (feedd.Str, pa.array([word or None for word in words[:-1]] + [""])),
        "optional_dictionary": (
            feedd.Str,
            pa.array([w or None for w in words]).dictionary_encode(),
        ),
        "binary": (feedd.Bytes, pa.array(blobs)),
        "binary_view": (feedd.Bytes, pa.concat_arrays(views_of_each)),
        "large_binary": (feedd.Bytes, pa.array(blobs, pa.large_binary())),
        "fixed_binary": (feedd.Bytes, pa.array([b"%03d" % n for n in range(ROWS)], pa.binary(3))),
        "grid": (feedd.Array, pa.array(grids, pa.list_(pa.list_(pa.int16())))),
        "fixed_grid": (feedd.Array, pa.array(grids, pa.list_(pa.list_(pa.float32(), 3), 2))),
        "flags": (feedd.Array, pa.array(flags)),
        "list": (padded, pa.array(lists, pa.list_(pa.int32()))),
        "large_list": (padded, pa.array(lists, pa.large_list(pa.uint8()))),
    }


def padded(key):
    return feedd.Array(key=key, length=8)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("stream", {}),
        ("file", {}),
        ("stream", {"compression": "zstd"}),
        ("file", {"compression": "lz4"}),
        ("stream", {"use_legacy_format": True, "metadata_version": pa.ipc.MetadataVersion.V4}),
    ],
)
def test_every_type_gives_pyarrows_values(tmp_path, kind, options):
    columns = mixed()
    table = pa.table(awkward_columns() | {key: array for key, (_, array) in columns.items()})
    path = write(tmp_path / "no-extension", table, kind, **options)
    for key, (field, array) in columns.items():
        assert read(path, field(key=key), shuffle=True) == array.to_pylist(), key


def test_other_types_are_refused_only_when_asked_for(tmp_path):
    columns = awkward_columns()
    path = write(tmp_path / "a.arrow", pa.table(columns | {"n": range(ROWS)}))
    assert read(path, feedd.Int(key="n")) == list(range(ROWS))
    for key in columns.keys() - {"dense"}:
        with pytest.raises(feedd.SpecError, match=f"cannot be delivered: its Arrow type is {key}"):
            read(path, feedd.Int(key=key))


def nested():
    def chat(n):
        return [
            {"role": "ab"[i % 2], "content": f'{i} "é"\\\n\0\t' * (i % 5)} for i in range(n * 9)
        ]

    def turns(kind):
        return pa.list_(pa.struct({"role": pa.dictionary(pa.int8(), pa.string()), "content": kind}))

    reals = [0.1, 2.0, -1e300, 5e-324, math.inf, -math.inf, math.nan, 1 / 3, None]
    return {
        "chat": pa.array([chat(n) for n in range(9)], turns(pa.string())),
        "viewed": pa.array([chat(n) for n in range(9)], turns(pa.string_view())),
        "words": pa.array([[["a", None], None, []], None, []] * 3),
        "reals": pa.array([{"x": real, "never": None} for real in reals]),
        "narrow": pa.array(
            [{"x": [0.1, n]} for n in range(9)], pa.struct({"x": pa.list_(pa.float32(), 2)})
        ),
        "wide": pa.array([{"x": 2**64 - 1 - n} for n in range(9)], pa.struct({"x": pa.uint64()})),
        "deep": pa.array(
            [{"a": {"b": [{"c": n > 3, "d": -n}]} if n % 3 else None} for n in range(9)]
        ),
    }


@pytest.mark.parametrize("compression", [None, "lz4"])
def test_nested_columns_give_pyarrows_values_as_json(tmp_path, compression):
    table = pa.table(nested())
    path = write(tmp_path / "a.arrow", table, rows=5, compression=compression)
    for key in table.column_names:
        found = [text and json.loads(text) for text in read(path, feedd.Str(key=key))]
        # By repr, which tells 2 from 2.0 and from True, and has NaN equal itself.
        assert repr(found) == repr(table[key].to_pylist()), key


def test_a_struct_whose_members_need_many_reads(tmp_path):
    members = {f"m{n}": np.arange(3000) + n for n in range(80)}
    structs = pa.StructArray.from_arrays([*members.values()], [*members])
    path = write(tmp_path / "a.arrow", pa.table({"s": structs}), rows=3000)
    with load(path, sampler=[2999]) as loader:
        assert json.loads(next(iter(loader))["s"][0]) == structs[2999].as_py()


def test_a_struct_that_json_cannot_hold_is_refused(tmp_path):
    path = write(tmp_path / "a.arrow", pa.table({"s": [{"a": 1, "b": b"c"}]}))
    with pytest.raises(feedd.SpecError, match="cannot hold its 'b', whose Arrow type is binary"):
        read(path, feedd.Str(key="s"))


def test_a_cached_null_reaches_only_fields_that_deliver_nulls(tmp_path):
    path = write(tmp_path / "a.arrow", pa.table({"w": ["1", None]}))
    for _ in range(2):
        assert read(path, feedd.Str(key="w"), cache="encoded") == ["1", None]
    with pytest.raises(feedd.DataError, match=r"row 1: .*it is null"):
        read(path, feedd.Int(key="w"), cache="encoded")


def test_a_table_of_plain_columns_needs_no_fields(tmp_path):
    columns = {"n": [1, 2], "label": [0, 1], "x": [0.5, 1.5], "w": ["a", None], "v": [[1], [2]]}
    with load(write(tmp_path / "a.arrow", pa.table(columns))) as loader:
        (batch,) = loader
    assert [(name, list(batch[name])) for name in batch.names] == list(columns.items())
    dated = pa.table(columns | {"t": pa.array([1, 2], pa.timestamp("s"))})
    with pytest.raises(feedd.SpecError, match=r"choose fields= from .*t \(unsupported\)"):
        len(load(write(tmp_path / "b.arrow", dated)))


def test_a_name_that_two_columns_have_is_refused(tmp_path):
    path = write(tmp_path / "a.arrow", pa.table([[1], [2]], names=["n", "n"]))
    with pytest.raises(feedd.SpecError, match="several columns have that name"):
        read(path, feedd.Int(key="n"))


def test_files_and_batches_may_be_empty(tmp_path):
    empty = pa.record_batch([pa.array([], pa.int64())], names=["n"])
    write(tmp_path / "0.arrow", [empty])
    write(tmp_path / "1.arrow", [empty, *numbers(5).to_batches(2), empty], "file")
    pa.ipc.new_stream(tmp_path / "2.arrow", empty.schema).close()
    write(tmp_path / "3.arrow", [*numbers(4, 5).to_batches(3), empty], compression="lz4")
    for shuffle in False, True:
        assert read(tmp_path / "*.arrow", feedd.Int(key="n"), shuffle=shuffle) == list(range(9))
    with pytest.raises(feedd.SpecError, match="has no samples"):
        read(tmp_path / "2.arrow", feedd.Int(key="n"))


def test_files_must_have_the_same_columns(tmp_path):
    write(tmp_path / "0.arrow", numbers())
    write(tmp_path / "1.arrow", pa.table({"n": [1.5]}))
    with pytest.raises(feedd.SpecError, match=r"1\.arrow: its columns differ .* at 'n'"):
        read(tmp_path / "*.arrow", feedd.Int(key="n"))


def test_dictionaries_grow_and_are_replaced(tmp_path):
    def batch(keys, words):
        return pa.record_batch({"w": pa.DictionaryArray.from_arrays(pa.array(keys, "int8"), words)})

    growing = [batch([1, 0], ["a", "b"]), batch([2, 0], [*"abc"]), batch([3, 1, 2], [*"abcd"])]
    path = write(tmp_path / "file", growing, "file", emit_dictionary_deltas=True)
    assert read(path, feedd.Str(key="w")) == list("bacadbc")
    path = write(tmp_path / "stream", [*growing, batch([0], ["z"])], emit_dictionary_deltas=True)
    assert read(path, feedd.Str(key="w")) == list("bacadbcz")


def test_a_damaged_buffer_spoils_only_its_rows_when_shuffled(tmp_path):
    path = write(tmp_path / "a.arrow", pa.table({"n": [7] * 300}), rows=100, compression="lz4")
    path.write_bytes(path.read_bytes().replace(b"\x04\x22\x4d\x18", bytes(4), 1))
    with load(path, 300, shuffle=True, on_error="skip", max_errors=1000) as loader:
        (batch,) = loader
    assert sorted(batch.ids[batch.valid]) == list(range(100, 300))


def test_more_compressed_data_than_is_kept_unpacked(tmp_path):
    words = [f"{n:04}" * 1000 for n in range(250)]
    batches = [pa.record_batch({"w": [str(n), *words]}) for n in range(80)]
    path = write(tmp_path / "a.arrow", batches, compression="zstd")
    assert read(path, feedd.Str(key="w"), 251) == [w for n in range(80) for w in [str(n), *words]]


@pytest.mark.parametrize(
    ("values", "field", "cause"),
    [
        ([1] * 12 + [None], "Int", "it is null"),
        (["1"] * 12 + [None], "Float", "it is null"),
        ([[1, 2]] * 12 + [[1, None]], "Array", "it holds a null"),
        ([[[1], [2]]] * 12 + [[[1], [2, 3]]], "Array", "it is not rectangular"),
    ],
)
def test_a_bad_row_is_named_within_its_file(tmp_path, values, field, cause):
    table = pa.table({"v": values})
    paths = [write(tmp_path / "good.arrow", table[:5]), write(tmp_path / "bad.arrow", table)]
    with pytest.raises(feedd.DataError, match=rf"bad\.arrow: row 12: .*{cause}"):
        read(paths, getattr(feedd, field)(key="v"))


@pytest.mark.parametrize("end", [2, -1, 4000])
def test_offsets_that_do_not_add_up(tmp_path, end):
    path = write(tmp_path / "a.arrow", pa.table({"w": ["abc", "de"]}))
    path.write_bytes(
        path.read_bytes().replace(struct.pack("<3i", 0, 3, 5), struct.pack("<3i", 0, 3, end))
    )
    with pytest.raises(feedd.DataError, match=r"a\.arrow: row 1: .*offsets do not add up"):
        read(path, feedd.Str(key="w"))


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_cut_anywhere_is_refused(tmp_path, kind):
    whole = write(tmp_path / "whole.arrow", numbers(4), kind, rows=2).read_bytes()
    for size in range(0, len(whole), 8):
        (path := tmp_path / f"{size}.arrow").write_bytes(whole[:size])
        with pytest.raises(feedd.DataError, match=f"{path}: .*cut short"):
            read(path, feedd.Int(key="n"))


def test_a_stream_that_was_never_closed_is_read_only_if_asked_for(tmp_path):
    path = write(tmp_path / "a.arrow", numbers())
    path.write_bytes(path.read_bytes()[:-8])
    unclosed = feedd.ArrowFiles(path, allow_unclosed=True)
    assert read(unclosed, feedd.Int(key="n")) == list(range(ROWS))
    with pytest.raises(feedd.DataError, match=r"row 37: .*no end marker.*allow_unclosed=True"):
        read(path, feedd.Int(key="n"))
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(feedd.DataError, match="cut short"):
        read(unclosed, feedd.Int(key="n"))


def tensors(shape, dtype="int16", **options):
    size = math.prod(shape)
    items = (np.arange(ROWS * size) % 251).astype(dtype)
    kind = pa.fixed_shape_tensor(pa.from_numpy_dtype(items.dtype), shape, **options)
    return pa.ExtensionArray.from_storage(kind, pa.FixedSizeListArray.from_arrays(items, size))


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_a_tensor_has_pyarrows_shape(tmp_path, compression):
    columns = {"plain": tensors([2, 3]), "named": tensors([5], dim_names=["x"])}
    wanted = {key: column.to_numpy_ndarray() for key, column in columns.items()}
    # By NumPy, since to_numpy_ndarray() gives wrong strides for the two rotations.
    for order, dtype in zip(permutations(range(3)), cycle(["uint8", "float32", "int64"])):
        columns[f"{order}"] = tensors([2, 3, 4], dtype, permutation=order)
        stored = tensors([2, 3, 4], dtype).to_numpy_ndarray()
        wanted[f"{order}"] = stored.transpose(0, *np.add(order, 1))
    assert np.array_equal(wanted["(2, 1, 0)"], columns["(2, 1, 0)"].to_numpy_ndarray())
    pairs = pa.FixedSizeListArray.from_arrays(pa.concat_arrays([columns["(1, 2, 0)"]] * 2), 2)
    table = pa.table(columns | {"pairs": pairs})
    path = write(tmp_path / "a.arrow", table, compression=compression)
    wanted["pairs"] = np.tile(wanted["(1, 2, 0)"], (2, 1, 1, 1)).reshape(ROWS, 2, 3, 4, 2)
    for key, array in wanted.items():
        assert read(path, feedd.Array(key=key)) == array.tolist(), key


def test_tensors_that_cannot_be_delivered(tmp_path):
    path = write(tmp_path / "0.arrow", pa.table({"t": tensors([2, 3]), "deep": tensors([1] * 8)}))
    with pytest.raises(feedd.SpecError, match="over 7 dimensions"):
        read(path, feedd.Array(key="deep"))
    write(tmp_path / "1.arrow", pa.table({"t": tensors([3, 2]), "deep": tensors([1] * 8)}))
    with pytest.raises(feedd.SpecError, match=r"1\.arrow: its columns differ .* at 't'"):
        read(tmp_path / "*.arrow", feedd.Array(key="t"))
    path.write_bytes(path.read_bytes().replace(b"[2,3]", b"[2,4]"))
    with pytest.raises(feedd.DataError, match="shape of a fixed_shape_tensor is damaged"):
        read(path, feedd.Array(key="t"))


@pytest.mark.parametrize("listed", [0, 3])
def test_a_footer_that_lists_too_few_batches(tmp_path, listed):
    path = write(tmp_path / "a.arrow", numbers(), "file")
    whole = path.read_bytes()
    first_batch = 16 + struct.unpack_from("<I", whole, 12)[0]
    counts = (struct.pack("<IQ", count, first_batch) for count in (4, listed))
    path.write_bytes(whole.replace(*counts))
    with pytest.raises(feedd.DataError, match="the footer leaves out a batch"):
        read(path, feedd.Int(key="n"))


def test_two_streams_in_one_file_are_refused(tmp_path):
    path = write(tmp_path / "a.arrow", numbers())
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(feedd.DataError, match="before the file does"):
        read(path, feedd.Int(key="n"))


@pytest.mark.parametrize(("kind", "codec"), [("stream", None), ("file", "lz4"), ("stream", "zstd")])
def test_flipped_bytes_give_an_error_or_a_value(tmp_path, kind, codec):
    keys = "bool", "string", "string_view", "dictionary", "grid", "list"
    columns = {key: mixed()[key] for key in keys}
    table = pa.table({key: array for key, (_, array) in columns.items()})[:8]
    whole = write(tmp_path / "whole.arrow", table, kind, rows=4, compression=codec).read_bytes()
    fields = {key: field(key=key) for key, (field, _) in columns.items()}
    draw, failures, trials = random.Random(1), 0, 150
    for trial in range(trials):
        damaged = bytearray(whole)
        for _ in range(1 + trial % 2):
            damaged[draw.randrange(len(damaged))] ^= draw.choice([1, 8, 0x80, 0xFF])
        (path := tmp_path / f"{trial}.arrow").write_bytes(damaged)
        try:
            # With a sampler, a compressed file is first unpacked to the disk.
            with load(path, fields=fields, sampler=None if trial % 3 else range(8)) as loader:
                assert ids(loader) == list(range(8))
        except (feedd.DataError, feedd.SpecError):
            failures += 1
    assert 0 < failures < trials


def test_the_index_is_small_and_follows_the_file(tmp_path, cache_dir):
    before = set(cache_dir.rglob("*"))
    path = write(tmp_path / "a.arrow", numbers(100_000), rows=1000)
    with load(path, fields={"n": feedd.Int()}) as loader:
        assert len(loader.dataset) == 100_000
    made = [file for file in set(cache_dir.rglob("*")) - before if file.is_file()]
    assert 0 < sum(file.stat().st_size for file in made) < 20_000
    write(path, numbers(3, 7))
    assert read(path, feedd.Int(key="n")) == [7, 8, 9]


def test_a_copy_resumes_from_the_originals_state(tmp_path):
    (tmp_path / "copy").mkdir()
    path = write(tmp_path / "a.arrow", numbers())
    options = {"fields": {"n": feedd.Int()}, "shuffle": True}
    with (
        load(path, **options) as first,
        load(shutil.copy(path, tmp_path / "copy"), **options) as copy,
    ):
        batches = iter(first)
        next(batches)
        copy.load_state_dict(first.state_dict())
        assert [b["n"].tolist() for b in copy] == [b["n"].tolist() for b in batches]


def test_big_endian_is_refused_by_name(data):
    for name in ("generated_nested.stream", "generated_nested.arrow_file"):
        with pytest.raises(feedd.SpecError, match="big-endian"):
            read(data / "arrow" / "1.0.0-bigendian" / name, feedd.Int())


def field_for(kind):
    if pa.types.is_dictionary(kind):
        return feedd.Str if pa.types.is_string(kind.value_type) else None
    if pa.types.is_signed_integer(kind) or pa.types.is_boolean(kind):
        return feedd.Int
    if pa.types.is_float32(kind):
        return feedd.Float
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return feedd.Str
    return feedd.Bytes if "binary" in str(kind) and not kind.num_fields else None


def test_arrows_own_test_files(data):
    compared = 0
    for path in sorted((data / "arrow").glob("*/*")):
        if path.suffix not in (".stream", ".arrow_file") or "bigendian" in str(path):
            continue
        table = (pa.ipc.open_stream if path.suffix == ".stream" else pa.ipc.open_file)(
            path
        ).read_all()
        # Even a file with nothing to deliver must be indexed to its end.
        with pytest.raises(feedd.SpecError, match="no Int called" if len(table) else "no samples"):
            read(path, feedd.Int(key="absent"))
        for key, column in zip(table.column_names, table.columns, strict=True):
            field = field_for(column.type)
            if not field or not len(table) or table.column_names.count(key) > 1:
                continue
            expected = column.to_pylist()
            compared += 1
            if None in expected and field not in (feedd.Str, feedd.Bytes):
                with pytest.raises(feedd.DataError, match=f"row {expected.index(None)}: .*null"):
                    read(path, field(key=key), 1)
            else:
                assert read(path, field(key=key)) == expected, (path, key)
    assert compared > 80
