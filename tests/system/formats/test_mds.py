"""MosaicML MDS, against its own library."""

import io
import json
import shutil
import struct
from decimal import Decimal

import numpy as np
import pytest
from loading import load
from mosaic import import_streaming
from PIL import Image
from tokenising import BYTES, stored_texts

import feedd

SHARD = "shard.00000.mds"
TEXT = {"text": feedd.Str()}


def write(path, columns, samples, **options):
    with import_streaming().MDSWriter(out=str(path), columns=columns, **options) as writer:
        for sample in samples:
            writer.write(sample)
    return path


def texts(path, count=20, **options):
    samples = [{"n": n, "text": "é" * n} for n in range(count)]
    return write(path, {"n": "int", "text": "str"}, samples, **options)


def theirs(path, key):
    dataset = import_streaming().LocalDataset(str(path))
    return [dataset[index][key] for index in range(len(dataset))]


def ours(path, field):
    return [value for batch in load(path, fields={"x": field}) for value in batch["x"]]


def picture(seed, mode="RGB"):
    pixels = np.random.default_rng(seed).integers(0, 256, (7, 11, 4), np.uint8)
    return Image.frombytes(mode, (11, 7), pixels.tobytes())


def planes(image):
    return np.asarray(image.convert("RGB")).transpose(2, 0, 1)


def patch(path, offset, number):
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, offset, number)
    path.write_bytes(content)


def offset_of(path, sample):
    return struct.unpack_from("<I", path.read_bytes(), 4 + 4 * sample)[0]


def test_numbers_text_and_bytes(tmp_path):
    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    floats = ["float16", "float32", "float64"]
    samples = [
        {name: np.dtype(name).type(n * 9 - 50 * (name[0] != "u")) for name in integers + floats}
        | {"int": -(n << 40), "str_int": -n, "str_float": n / 4, "str_decimal": Decimal(n) / 8}
        | {"str": "ü" * n, "bytes": b"\0\xff" * n, "json": {"a": [n]}}
        for n in range(12)
    ]
    write(tmp_path, {name: name for name in samples[0]}, samples)
    for name in [*integers, "int", "str_int"]:
        assert ours(tmp_path, feedd.Int(key=name)) == theirs(tmp_path, name)
    for name in [*floats, "str_float", "str_decimal"]:
        assert ours(tmp_path, feedd.Float(key=name)) == list(map(float, theirs(tmp_path, name)))
    assert ours(tmp_path, feedd.Str(key="str")) == theirs(tmp_path, "str")
    assert ours(tmp_path, feedd.Bytes(key="bytes")) == theirs(tmp_path, "bytes")
    assert list(map(json.loads, ours(tmp_path, feedd.Str(key="json")))) == theirs(tmp_path, "json")


@pytest.mark.parametrize("encoding", ["ndarray", "ndarray:int16", "ndarray:int16:2,300"])
def test_arrays(tmp_path, encoding):
    samples = [{"a": np.arange(600, dtype=np.int16).reshape(2, 300) - n} for n in range(5)]
    got = np.array(ours(write(tmp_path, {"a": encoding}, samples), feedd.Array(key="a")))
    assert got.dtype == np.int16
    assert np.array_equal(got, theirs(tmp_path, "a"))


@pytest.mark.parametrize(
    ("encoding", "mode"),
    [("jpeg", "RGB"), ("png", "RGBA")]
    + [("pil", mode) for mode in ("1", "L", "LA", "RGB", "RGBA", "CMYK")],
)
def test_an_image_and_a_label_need_no_fields(tmp_path, encoding, mode):
    samples = [{"x": picture(n, mode), "y": n * 3} for n in range(20)]
    write(tmp_path, {"x": encoding, "y": "int"}, samples, size_limit=2000)
    expected = np.array([planes(image) for image in theirs(tmp_path, "x")])
    (batch,) = load(tmp_path / "index.json", 20, shuffle=True)
    assert np.array_equal(batch["image"], expected[batch.ids])
    assert np.array_equal(batch["label"], batch.ids * 3)


@pytest.mark.parametrize("encoding", ["pil", "jpeg", "bytes"])
def test_an_image_file_under_any_encoding(tmp_path, encoding):
    picture(1).save(file := io.BytesIO(), "PNG")
    write(tmp_path, {"x": encoding}, [{"x": file.getvalue()}])
    assert np.array_equal(ours(tmp_path, feedd.Image()), [planes(picture(1))])


RAW_MODES = {"1": 1, "L": 8, "P": 8, "LA": 16, "PA": 16, "I;16": 16, "I;16B": 16, "I": 32, "F": 32}
RAW_MODES |= {"RGB": 24, "RGBA": 32, "CMYK": 32, "YCbCr": 24, "HSV": 24}


@pytest.mark.parametrize("mode", RAW_MODES)
def test_a_raw_image_has_pillows_values_in_each_field(tmp_path, mode):
    noise = np.random.default_rng(0).bytes(5 * -(-11 * RAW_MODES[mode] // 8))
    write(tmp_path, {"x": "pil"}, [{"x": Image.frombytes(mode, (11, 5), noise)}])
    (image,) = theirs(tmp_path, "x")
    values = np.asarray(image)
    (array,) = ours(tmp_path, feedd.Array())
    assert array.dtype.name == values.dtype.name
    np.testing.assert_array_equal(array, values)
    if mode in ("1", "L", "P", "LA", "PA", "I;16", "I;16B", "I"):
        assert np.array_equal(ours(tmp_path, feedd.Mask())[0], np.atleast_3d(values)[..., 0])
    if mode[0] in "IF":
        assert np.array_equal(ours(tmp_path, feedd.Image(to_8_bits="clip")), [planes(image)])
        with pytest.raises(feedd.SpecError, match="to_8_bits"):
            ours(tmp_path, feedd.Image())


def test_an_image_without_its_palette(tmp_path):
    write(tmp_path, {"x": "pil"}, [{"x": picture(0, "P")}])
    with pytest.raises(feedd.DataError, match=r"00\.mds: sample 0: .*palette"):
        ours(tmp_path, feedd.Image())


def test_refused_columns_matter_only_if_asked_for(tmp_path):
    columns = {"p": "pkl", "l": "list[png]", "text": "str"}
    write(tmp_path, columns, [{"p": {1}, "l": [picture(0)], "text": "fine"}])
    assert ours(tmp_path, feedd.Str(key="text")) == ["fine"]
    for key, cause in [("p", "pickle"), ("l", "list of images")]:
        with pytest.raises(feedd.SpecError, match=cause):
            ours(tmp_path, feedd.Str(key=key))


@pytest.mark.parametrize(("name", "key"), [("many-shards", "dummy_text"), ("merged-index", "dept")])
def test_real_datasets(data, name, key):
    assert ours(data / "mds" / name, feedd.Str(key=key)) == theirs(data / "mds" / name, key)


def test_real_compressed_shards(data, tmp_path):
    real = data / "mds/many-shards"
    packed = shutil.copytree(real, tmp_path / "packed", ignore=shutil.ignore_patterns("*.mds"))
    assert ours(packed, feedd.Int(key="id")) == theirs(real, "id")


@pytest.mark.parametrize("compression", ["zstd:3", "gz", "bz2"])
def test_compressed_shards(tmp_path, compression):
    texts(tmp_path, 60, compression=compression, size_limit=1000)
    assert not list(tmp_path.glob("*.mds"))
    assert ours(tmp_path, feedd.Str(key="text")) == ["é" * n for n in range(60)]
    shard = next(tmp_path.glob("shard.00001.*"))
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(feedd.DataError, match=f"{shard.name}: .*cut short"):
        ours(tmp_path, feedd.Str(key="text"))


@pytest.mark.parametrize("compression", ["br", "snappy"])
def test_other_compression_is_refused(tmp_path, compression):
    with pytest.raises(feedd.SpecError, match=f"compressed with {compression}"):
        ours(texts(tmp_path, compression=compression), feedd.Str(key="text"))


def test_shards_may_differ_in_columns(tmp_path):
    paths = [texts(tmp_path / "a", 2), write(tmp_path / "b", {"text": "str"}, [{"text": "b"}])]
    assert ours(paths, feedd.Str(key="text")) == ["", "é", "b"]
    with pytest.raises(feedd.DataError, match=f"b/{SHARD}: sample 0: .*no 'n', only 'text'"):
        ours(paths, feedd.Int(key="n"))


def test_a_large_column_is_not_read_unasked(tmp_path, start_daemon):
    samples = [{"blob": bytes(1 << 20), "text": str(n)} for n in range(8)]
    write(tmp_path, {"blob": "bytes", "text": "str"}, samples)
    daemon = start_daemon("--io", "threads")
    loader = load(tmp_path, fields=TEXT)
    assert [batch["text"] for batch in loader] == [list("01234567")]
    assert daemon.engine.io_counters().read_chars < 1 << 20


def test_a_copy_resumes_and_other_data_does_not(tmp_path):
    state = load(texts(tmp_path / "a"), fields=TEXT).state_dict()
    copy = load(texts(tmp_path / "b", compression="gz"), fields=TEXT)
    copy.load_state_dict(state)
    assert len(list(copy)) == 3
    (tmp_path / "a" / SHARD).rename(tmp_path / "a/renamed.mds")
    index = tmp_path / "a/index.json"
    index.write_text(index.read_text().replace(SHARD, "renamed.mds"))
    with pytest.raises(feedd.SpecError):
        other = load(tmp_path / "a", fields=TEXT)
        other.load_state_dict(state)
        list(other)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: patch(path, 4 + 4 * 6, offset_of(path, 5) - 1), "sample 5: its offsets run"),
        (lambda path: patch(path, 4, 8), "sample 0 starts inside"),
        (lambda path: patch(path, 0, 19), "it has 19 samples, but index.json says 20"),
        (lambda path: patch(path, offset_of(path, 3), 2**32 - 1), "sample 3: .*add up to"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "it is cut short: sample 19"),
        (lambda path: path.write_bytes(path.read_bytes()[:30]), "it is cut short"),
        (lambda path: path.write_bytes(path.read_bytes() + b"x"), "its offsets end at byte"),
    ],
)
def test_a_shard_damaged_after_it_was_indexed(tmp_path, damage, cause):
    assert len(ours(texts(tmp_path), feedd.Str(key="text"))) == 20
    damage(tmp_path / SHARD)
    with pytest.raises(feedd.DataError, match=f"{SHARD}: {cause}"):
        ours(tmp_path, feedd.Str(key="text"))


def test_an_array_whose_shape_is_damaged(tmp_path):
    write(tmp_path, {"x": "ndarray"}, [{"x": np.zeros((2, 3), np.float32)}])
    for header in (0x03030822, 0x0302FF22, 0x03021F22, 0x03020800):
        patch(tmp_path / SHARD, offset_of(tmp_path / SHARD, 0) + 4, header)
        with pytest.raises(feedd.DataError, match=f"{SHARD}: sample 0"):
            ours(tmp_path, feedd.Array())


def test_bad_indexes_and_paths(tmp_path):
    index = texts(tmp_path) / "index.json"
    good = index.read_text()
    for text, cause in [
        (good[:-20], "not JSON"),
        (good.replace('"mds"', '"csv"'), "format 'csv'"),
        (good.replace("[8, null]", "[8]"), "column 1 lacks"),
        (good.replace(SHARD, "gone.mds"), "gone.mds does not exist"),
        ('{"shards": [], "version": 2}', "has no samples"),
    ]:
        index.write_text(text)
        with pytest.raises(feedd.Error, match=cause):
            ours(tmp_path, feedd.Str(key="text"))
    with pytest.raises(feedd.SpecError, match="give the folder"):
        ours(tmp_path / SHARD, feedd.Str(key="text"))


def test_an_image_folder_may_have_another_index_json(tmp_path, folder):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "index.json").write_text('{"classes": 5}')
    assert len(load(copy, 10)) == 5


@pytest.mark.parametrize("encoding", ["ndarray", "ndarray:uint8:7,11,3"])
def test_an_array_of_pixels_is_an_image(tmp_path, encoding):
    write(tmp_path, {"x": encoding}, [{"x": np.asarray(picture(1))}])
    assert np.array_equal(ours(tmp_path, feedd.Image()), [planes(picture(1))])


@pytest.mark.plain_build_only
def test_text_of_a_folder_or_its_index(tmp_path):
    path = texts(tmp_path / "set", 4, compression="zstd")
    sources = [path, path / "index.json"]
    text = feedd.Text(sources, tokenizer=BYTES, seq_len=4, cache_dir=tmp_path / "cache")
    assert stored_texts(text) == ["é", "éé", "ééé"] * 2


def test_a_python_step_takes_images_of_several_sizes(tmp_path):
    images = [picture(0), picture(1).resize((5, 9))]
    samples = [{"photo": image, "label": 3} for image in images]
    path = write(tmp_path / "mds", {"photo": "png", "label": "int"}, samples)
    ((found, labels),) = load(path, transform=lambda image: image.resize((4, 4)))
    assert np.array_equal(found, [planes(image.resize((4, 4))) for image in images])
    assert labels.tolist() == [3, 3]
