"""Parquet files and folders, against pyarrow."""

import io
import json
import shutil

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from loading import augmented, contents, epochs, ids, load
from PIL import Image
from pyarrow import types

import feedd

ROWS = 300
NUMBERS = pa.table({"n": range(5)})


def write(path, table=NUMBERS, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)
    return path


def field_for(kind):
    """The field that gives all of a column's values, or None if feedd refuses the type."""
    item = kind
    while types.is_list(item) or types.is_large_list(item) or types.is_fixed_size_list(item):
        item = item.value_type
    if types.is_integer(item) or types.is_boolean(item) or types.is_floating(item):
        return feedd.Array(dtype=np.dtype(item.to_pandas_dtype()).name)
    if "binary" in str(kind) and not types.is_nested(kind):
        return feedd.Bytes()
    others = ("binary", "decimal", "date", "time", "duration", "map<", "uuid")
    leaves = [kind.field(i).type for i in range(kind.num_fields)] if types.is_nested(kind) else None
    if (
        types.is_map(kind)
        or types.is_null(kind)
        or (leaves is None and str(kind).startswith(others))
    ):
        return None
    inner = [field_for(leaf) for leaf in leaves or () if not types.is_null(leaf)]
    return None if any(f is None or isinstance(f, feedd.Bytes) for f in inner) else feedd.Str()


def is_array(value):
    """Whether a field can deliver it: it has no null, and is rectangular."""
    try:
        return np.array(value).dtype != object or isinstance(value, int)
    except ValueError:
        return False


def delivered(path, name, field, rows, batch_size):
    with load(path, batch_size, fields={name: field}, sampler=rows) as loader:
        return [value for batch in loader for value in np.asarray(batch[0], object).tolist()]


def check_column(path, name, column):
    field, expected = field_for(column.type), column.to_pylist() if field_for(column.type) else []
    if field is None:
        with pytest.raises(feedd.SpecError, match=f"'{name}' cannot be delivered: .*Arrow type"):
            delivered(path, name, feedd.Str(), [0], 1)
        return
    if not isinstance(field, feedd.Array):
        found = delivered(path, name, field, range(len(column)), min(len(column), 256))
        if types.is_nested(column.type):
            found = [text and json.loads(text) for text in found]
        assert found == expected, name
        return
    shapes = {}
    for row, value in enumerate(expected):
        shapes.setdefault(np.shape(value) if is_array(value) else None, []).append(row)
    for shape, rows in shapes.items():
        if shape is None:
            with pytest.raises(feedd.DataError, match=r"null|not rectangular"):
                delivered(path, name, field, rows[:1], 1)
        elif all(shape):
            sized = feedd.Array(dtype=field.dtype, length=shape[0] if shape else None)
            found = delivered(path, name, sized, rows, min(len(rows), 256))
            assert repr(found) == repr([expected[row] for row in rows]), name


def check(path, table=None):
    table = pq.read_table(path) if table is None else table
    for name in table.column_names:
        check_column(path, name, table[name])


def test_the_files_of_other_writers(data):
    paths = sorted((data / "parquet").glob("*.parquet"))
    assert paths
    for path in paths:
        table = pq.read_table(path)
        check(path, table.select(range(min(table.num_columns, 3))))


@pytest.fixture(scope="module")
def mixed():
    random = np.random.default_rng(0)
    words = [None if i % 7 == 0 else "word" * (i % 4) + str(i % 50) for i in range(ROWS)]
    chat = [[{"role": w, "scores": [i, None][: i % 3]}] * (i % 3) for i, w in enumerate(words)]
    return pa.table(
        {
            "wide": random.integers(-(2**63), 2**63 - 1, ROWS),
            "narrow": random.integers(-128, 127, ROWS, np.int8),
            "unsigned": random.integers(0, 2**32, ROWS, np.uint32),
            "real": random.random(ROWS, np.float32),
            "flag": random.random(ROWS) < 0.5,
            "text": words,
            "grid": random.integers(0, 99, (ROWS, 2, 3)).tolist(),
            "chat": [None, *chat[1:]],
        }
    )


DELTAS = dict.fromkeys(["wide", "narrow", "unsigned"], "DELTA_BINARY_PACKED")
SPLIT = {"real": "BYTE_STREAM_SPLIT", "wide": "BYTE_STREAM_SPLIT", "flag": "RLE"}
LAYOUTS = [
    {"compression": "snappy", "dictionary_pagesize_limit": 100},
    {"compression": "none", "use_dictionary": False, "write_page_checksum": True},
    {"compression": "gzip", "column_encoding": {**DELTAS, "text": "DELTA_BYTE_ARRAY"}},
    {"compression": "brotli", "column_encoding": {**SPLIT, "text": "DELTA_LENGTH_BYTE_ARRAY"}},
    {"compression": "zstd", "store_schema": False},
    {"compression": "lz4"},
]


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout["compression"])
def test_codecs_and_encodings(tmp_path, mixed, layout, version):
    small = {"data_page_size": 200, "write_batch_size": 140, "row_group_size": 290}
    options = {"use_dictionary": "column_encoding" not in layout, **small, **layout}
    path = write(tmp_path / "a.parquet", mixed, data_page_version=version, **options)
    fields = {name: field_for(mixed[name].type) for name in mixed.column_names}
    with load(path, ROWS, fields=fields) as loader:
        (batch,) = loader
    found = {name: np.asarray(batch[name], object).tolist() for name in fields}
    found["chat"] = [text and json.loads(text) for text in found["chat"]]
    assert found == mixed.to_pydict()


def test_types_that_only_arrow_has(tmp_path):
    tensors = np.arange(24, dtype=np.float16).reshape(4, 2, 3)
    table = pa.table(
        {
            "fixed": pa.array([[1, 2], [3, None], [5, 6], [7, 8]], pa.list_(pa.int16(), 2)),
            "wait": pa.array(range(4), pa.duration("s")),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors),
        }
    )
    path = write(tmp_path / "a.parquet", table)
    check(path, table.drop_columns("tensor"))
    assert delivered(path, "tensor", feedd.Array(), range(4), 4) == tensors.tolist()


def cached_bytes(cache):
    return sum(path.stat().st_size for path in (cache / "shards").iterdir())


@pytest.fixture
def own_cache(tmp_path, monkeypatch, start_daemon):
    monkeypatch.setenv("FEEDD_CACHE_DIR", str(tmp_path / "cache"))
    start_daemon()
    return tmp_path / "cache"


def test_large_values_are_read_in_place_where_the_codec_allows(tmp_path, own_cache):
    random = np.random.default_rng(0)
    blobs = [random.bytes(size // 2) + bytes(size // 2) for size in range(20_000, 200_000, 9001)]
    values = [*blobs, None, b"", b"small", blobs[0]]
    table = pa.table({"blob": values})
    size = sum(map(len, blobs))
    for number, codec in enumerate(["none", "snappy"] * 2):
        options = {"compression": codec, "use_dictionary": number < 2, "write_batch_size": 8}
        check(write(tmp_path / f"{number}.parquet", table, **options))
    assert cached_bytes(own_cache) < size / 20
    for codec in ("zstd", "lz4"):
        check(write(tmp_path / f"{codec}.parquet", table, compression=codec))
    assert cached_bytes(own_cache) > 2 * size


def test_only_the_columns_that_are_read_are_decoded(tmp_path, own_cache):
    path = write(tmp_path / "a.parquet", pa.table({"n": [1, 2], "text": ["x" * 9000] * 2}))
    assert delivered(path, "text", feedd.Int(key="n"), [1], 1) == [2]
    assert cached_bytes(own_cache) < 9000


def test_snappy_blocks_that_refer_to_earlier_ones(tmp_path):
    """The format allows it. Here a page's last literal becomes a copy from the block before."""
    blob = np.random.default_rng(0).bytes(2**16 - 4) + b"abcd"
    table = pa.table({"blob": [blob]}, pa.schema([pa.field("blob", pa.binary(), False)]))
    options = {"use_dictionary": False, "write_statistics": False, "data_page_version": "1.0"}
    path = write(tmp_path / "a.parquet", table, **options)
    stored = path.read_bytes()
    assert stored.count(b"\x0cabcd") == 1
    path.write_bytes(stored.replace(b"\x0cabcd", b"\x0f" + (1000).to_bytes(4, "little")))
    assert pq.read_table(path)["blob"][0].as_py() == blob[:-4] + blob[-1004:-1000]
    check(path)


def jpeg(number):
    pixels = np.random.default_rng(number).integers(0, 255, (150, 200, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """An image folder, and the same as a Hub repository. One image is stored as its path."""
    root = tmp_path_factory.mktemp("photos")
    images = []
    for number in range(12):
        path = root / "folder" / "ab"[number // 6] / f"{number:02}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(jpeg(number))
        images.append({"bytes": jpeg(number) if number else None, "path": str(path)})
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=[*"ab"]))
    table = pa.table({"image": images, "label": [0] * 6 + [1] * 6}, features.arrow_schema)
    data = root / "hub" / "data"
    write(data / "train-00000-of-00002.parquet", table[:5], compression="none")
    write(data / "train-00001-of-00002.parquet", table[5:])
    data.mkdir(exist_ok=True)
    datasets.Dataset(table[3:7]).to_parquet(data / "test-00000-of-00001.parquet")
    return root


def test_photos_equal_those_of_a_folder(photos):
    train = feedd.ParquetFolder(photos / "hub", "train")
    expected = epochs(augmented(photos / "folder", 4))
    assert epochs(augmented(train, 4)) == expected
    with augmented(train, 4) as first, augmented(photos / "hub/data/train-*", 4) as second:
        assert first.dataset.classes == ["a", "b"]
        next(iter(first))
        second.load_state_dict(first.state_dict())
        assert contents(second) == expected[0][1:]
    with augmented(feedd.ParquetFolder(photos / "hub", "test")) as loader:
        assert sorted(ids(loader)) == [0, 1, 2, 3]


def test_splits_are_never_joined_by_guess(photos):
    with pytest.raises(feedd.SpecError, match=r"several.*data/test-\*.parquet, data/train-\*"):
        len(load(photos / "hub"))
    with pytest.raises(feedd.SpecError, match="has no split 'dev'"):
        len(load(feedd.ParquetFolder(photos / "hub", "dev")))


def test_a_partitioned_folder(tmp_path):
    for number, name in enumerate(["y=1/part-0", "y=2/part-0", "y=2/part-1", "_temporary/part-2"]):
        write(tmp_path / f"{name}.parquet", pa.table({"n": [number]}))
    write(tmp_path / "y=1/part-1.parquet", NUMBERS[:0])
    with load(tmp_path) as loader:
        assert [batch["n"].tolist() for batch in loader] == [[0, 1, 2]]


def test_an_image_folder_may_hold_a_parquet_file(photos, tmp_path):
    write(shutil.copytree(photos / "folder", tmp_path / "folder") / "labels.parquet")
    with augmented(tmp_path / "folder") as loader:
        assert len(loader.dataset) == 12


@pytest.mark.parametrize("name", ["labels.parquet", "data/labels.parquet"])
def test_a_flat_image_folder_may_hold_a_parquet_file(photos, tmp_path, name):
    write(shutil.copytree(photos / "folder/a", tmp_path / "flat") / name)
    with load(tmp_path / "flat", 1) as loader:
        assert loader.peek().names == ("image",)


def test_a_repository_may_have_pictures_but_folders_of_them_are_not_ignored(photos, tmp_path):
    write(tmp_path / "data/train.parquet")
    (tmp_path / "README.md").touch()
    shutil.copytree(photos / "folder/a", tmp_path, dirs_exist_ok=True)
    with load(tmp_path) as loader:
        assert len(loader.dataset) == len(NUMBERS)
    shutil.copytree(photos / "folder/a", tmp_path / "cats")
    with pytest.raises(feedd.SpecError, match="both Parquet files and media, such as cats/"):
        len(load(tmp_path))
    with load(feedd.ParquetFolder(tmp_path, "train")) as loader:
        assert len(loader.dataset) == len(NUMBERS)
    with augmented(feedd.ImageFolder(tmp_path, allow_empty=True)) as loader:
        assert loader.dataset.classes == ["cats", "data"]


def test_a_rewritten_file_is_decoded_again(tmp_path):
    check(write(tmp_path / "a.parquet"))
    check(write(tmp_path / "a.parquet", pa.table({"n": range(9, 2, -1)})))


def test_tokens(tmp_path):
    documents = [[1, 2, 3], [], [4, 5, 6, 7, 8, 9]]
    path = write(tmp_path / "a.parquet", pa.table({"text": [*"abc"], "input_ids": documents}))
    with load(feedd.Tokens(path, seq_len=4)) as loader:
        assert [batch[0].tolist() for batch in loader] == [[[1, 2, 3, 4], [5, 6, 7, 8]]]
    write(path, pa.table({"input_ids": documents, "labels": [[-100] * len(d) for d in documents]}))
    with pytest.raises(feedd.SpecError, match="'labels' asks for other targets"):
        len(load(feedd.Tokens(path, seq_len=4)))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:-8] + b"\xff\xff\0\0PAR1", "footer is damaged"),
        (lambda data: b"PARE" + data[4:-4] + b"PARE", "it is encrypted"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda data: data.replace(b"needle", b"noodle", 1), "row 0: 's': .*its checksum"),
        (lambda data: data.replace(b"\x01s\x15\x00", b"\x01s\x15\x06"), "'s': .*with LZO"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, spoil, message):
    options = {"compression": "none", "write_page_checksum": True, "write_statistics": False}
    good = write(tmp_path / "a.parquet", pa.table({"s": ["needle"]}), **options)
    (tmp_path / "b.parquet").write_bytes(spoil(good.read_bytes()))
    with pytest.raises((feedd.SpecError, feedd.DataError), match=rf"b\.parquet: .*{message}"):
        len(load(tmp_path))


def test_errors_name_the_parquet_file(tmp_path):
    write(tmp_path / "a.parquet")
    write(tmp_path / "b.parquet", pa.table({"n": [1, None]}))
    with pytest.raises(feedd.DataError, match=r"b\.parquet: row 1: .*null"):
        list(load(tmp_path))
    write(tmp_path / "b.parquet", pa.table({"n": [0.5]}))
    with pytest.raises(feedd.SpecError, match=r"b\.parquet: its columns differ"):
        len(load(tmp_path))


def test_a_cache_that_cannot_take_the_values_is_named(tmp_path, start_daemon):
    path = write(tmp_path / "a.parquet", pa.table({"n": range(100_000)}))
    start_daemon("--cache-dir", path / "cache")
    with pytest.raises(feedd.Error, match=r"a\.parquet: .*needs a cache folder"):
        len(load(path))
    start_daemon("--cache-dir", tmp_path / "cache", "--cache-size", "300K")
    with pytest.raises(feedd.Error, match=r"a\.parquet: .*--cache-size"):
        len(load(path))
