"""Numbers, arrays, text, bytes and raw pixels, against NumPy."""

import io

import numpy as np
import pytest
from members import npy, take, write_tar
from PIL import Image

import feedd
from feedd import transforms

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]


def noise(shape, dtype="uint8", seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape).astype(dtype)


def assert_same(found, wanted):
    np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_in_any_order_and_version(tmp_path, dtype):
    arrays = noise((4, 3, 5, 7), dtype)
    swapped = arrays.astype(arrays.dtype.newbyteorder())
    files = [
        npy(arrays[0], (1, 0)),
        npy(np.asfortranarray(arrays[1]), (2, 0)),
        npy(swapped[2], (3, 0)),
        npy(np.asfortranarray(swapped[3])),
    ]
    assert_same(take(tmp_path, feedd.Array(), files)["x"], arrays)


def test_every_dtype_reaches_torch(tmp_path):
    torch = pytest.importorskip("torch")
    path = write_tar(tmp_path / "a.tar", npy=[npy([0, 1, 1])])
    names = [*DTYPES, "bfloat16"]
    fields = {name: feedd.Array(key="npy", dtype=getattr(torch, name)) for name in names}
    batch = feedd.Loader(path, batch_size=1, fields=fields).peek()
    for name in names:
        assert (batch[name].dtype, batch[name].tolist()) == (getattr(torch, name), [[0, 1, 1]])


@pytest.mark.arm
def test_half_floats_round_as_numpy_does(tmp_path):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    widened = take(tmp_path, feedd.Array(dtype=np.float32), [npy(halves)])["x"][0]
    assert_same(widened, halves.astype(np.float32))
    exact = halves[:0x7C00].astype(np.float64)
    ties = (exact[1:] + exact[:-1]) / 2
    reals = np.concatenate([exact, ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    rounded = take(tmp_path, feedd.Array(dtype="float16"), [npy(reals)])["x"][0]
    assert_same(rounded, reals.astype(np.float16))


def test_int(tmp_path):
    values = [b"7", b" -12\n", b"9223372036854775807", npy(True), npy(np.int8(-3)), npy([5])]
    assert_same(take(tmp_path, feedd.Int(), values)["x"], np.array([7, -12, 2**63 - 1, 1, -3, 5]))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_float(tmp_path, dtype):
    values = [b"0.1\n", b"-2e3", b"1e-400", b"nan", npy(0.3), npy(4097)]
    wanted = np.array([0.1, -2e3, 0, np.nan, 0.3, 4097], dtype)
    assert_same(take(tmp_path, feedd.Float(dtype=dtype), values)["x"], wanted)


def test_raw_bytes_take_the_given_dtype(tmp_path):
    arrays = noise((3, 9), "uint16")
    values = [array.tobytes() for array in arrays]
    assert_same(take(tmp_path, feedd.Array(dtype="uint16"), values)["x"], arrays)


@pytest.mark.parametrize("fill", [0, -100])
def test_padding_and_lengths(tmp_path, fill):
    arrays = [noise((length, 3), "int16", length) for length in (0, 9, 5, 2) * 8]
    path = write_tar(tmp_path / "a.tar", npy=map(npy, arrays), cls=[b"4"] * len(arrays))
    fields = {"x": feedd.Array(key="npy", dtype="int64", length=5, fill=fill), "cls": feedd.Int()}
    # Slots are used again, by rows of other lengths.
    batches = list(feedd.Loader(path, batch_size=3, fields=fields, output="numpy"))
    assert batches[0].names == ("x", "x_length", "cls")
    rows, lengths, labels = map(np.concatenate, zip(*batches, strict=True))
    assert (lengths.tolist(), labels.tolist()) == ([0, 5, 5, 2] * 8, [4] * 32)
    for row, length, array in zip(rows, lengths, arrays, strict=True):
        assert_same(row[:length], array[:5].astype(np.int64))
        assert (row[length:] == fill).all()


def test_text_and_bytes(tmp_path):
    texts = ["", "a\0b\x85", "né 😀" * 5000]
    values = [text.encode() for text in texts]
    assert take(tmp_path, feedd.Str(), values)["x"] == texts
    assert take(tmp_path, feedd.Bytes(), [*values, b"\xff"])["x"] == [*values, b"\xff"]


def test_keys_need_not_be_utf8(tmp_path):
    (tmp_path / "caf\udce9.png").write_bytes(b"unread")
    loader = feedd.Loader(tmp_path, batch_size=1, fields={"path": feedd.Str()}, output="numpy")
    assert loader.peek()["path"] == ["caf\udce9.png"]


@pytest.mark.threads
def test_rows_larger_than_the_ring_survive_peek_copies_and_close(tmp_path):
    # Too few to be among the samples that size the pool.
    long = {2, 5, 6, 301, 302, 599}
    blobs = [noise(1_500_000 if i in long else i % 9, seed=i).tobytes() for i in range(600)]
    texts = [f"{i}é" * (300_000 if i in long else 1) for i in range(600)]
    path = write_tar(tmp_path / "a.tar", bin=blobs, txt=[text.encode() for text in texts])
    fields = {
        "bin": feedd.Bytes(),
        "txt": feedd.Str(),
        "x": feedd.Array(key="bin", dtype="uint8", length=99),
    }
    with feedd.Loader(path, batch_size=8, fields=fields, output="numpy") as loader:
        assert loader.stats()["ring_bytes"] < 1_500_000
        peeked = loader.peek()
        passes = [list(loader), list(loader)]
        assert loader.stats()["copied_batches"] > 0
    assert (peeked["bin"], peeked["txt"]) == (blobs[:8], texts[:8])
    for batches in passes:
        assert [row for batch in batches for row in batch["bin"]] == blobs
        assert [row for batch in batches for row in batch["txt"]] == texts


@pytest.mark.parametrize("channels", [(), (1,), (3,), (4,)])
def test_raw_pixels_give_what_a_png_gives(tmp_path, channels):
    arrays = [noise((40 + i, 57 - i, *channels), seed=i) for i in range(6)]
    files = [io.BytesIO() for _ in arrays]
    for array, file in zip(arrays, files, strict=True):
        Image.fromarray(array.squeeze()).save(file, "png")
    steps = [transforms.RandomResizedCrop(16), transforms.RandomHorizontalFlip()]
    for field, count in ((feedd.Image(transform=steps), 6), (feedd.Image(), 1)):
        wanted = take(tmp_path, field, [file.getvalue() for file in files[:count]])["x"]
        assert_same(take(tmp_path, field, [npy(array) for array in arrays[:count]])["x"], wanted)


@pytest.mark.parametrize(
    ("field", "values", "named"),
    [
        (feedd.Int(), [npy(np.uint64(2**63))], "9223372036854775808 does not fit int64"),
        (feedd.Int(), [npy(1.0)], "one float64, and Int takes one integer"),
        (feedd.Float(), [npy([1, 2])], r"int64 with shape \(2,\), and Float takes one number"),
        (feedd.Float(), [b"1e39"], "does not fit float32"),
        (feedd.Float(dtype="int8"), [b"1"], "cannot be int8"),
        (feedd.Array(dtype="complex64"), [b"1"], "no dtype 'complex64'"),
        (feedd.Array(), [b"1234"], "plain bytes.*dtype="),
        (feedd.Array(), [npy([1]), npy([1, 2])], r"is \(2,\), but .*0000.* gives \(1,\)"),
        (feedd.Array(), [npy(np.float32(1)), npy(0.1)], "does not fit float32"),
        (feedd.Array(dtype="uint8"), [npy([1, -1])], "value -1 does not fit uint8"),
        (feedd.Array(dtype="bool"), [npy([2])], "value 2 does not fit bool"),
        (feedd.Array(dtype="int32"), [npy([0.5])], "0.5 does not fit int32"),
        (feedd.Array(dtype="int64"), [npy([np.nan])], "nan does not fit int64"),
        (feedd.Array(dtype="float32"), [npy([2**24 + 1])], "16777217 does not fit float32"),
        (feedd.Array(dtype="float16"), [npy([65520.0])], "does not fit float16"),
        (feedd.Array(length=2), [npy([[1]]), npy([[1, 2]])], "Only the first dimension"),
        (feedd.Array(length=2), [npy(1)], "one int64"),
        (feedd.Array(length=0), [npy([1])], "length must be"),
        (feedd.Array(length=2, fill=-1), [npy(np.uint8([1]))], "fill.*-1 does not fit uint8"),
        (feedd.Array(fill=1), [npy([1])], "fill needs a length"),
        (feedd.Array(), [npy(np.array([{}]))], "dtype object"),
        (feedd.Array(), [npy(np.zeros(1, "i4,f4"))], "structured"),
        (feedd.Array(), [npy([1j])], "dtype '<c16'"),
        (feedd.Array(), [npy(np.zeros([1] * 8))], "more than 7 dimensions"),
        (feedd.Image(), [npy(noise((4, 4, 3), "float32"))], "float32 with shape"),
        (feedd.Image(), [npy(noise((3, 8, 8)))], r"\(3, 8, 8\), and Image takes"),
    ],
)
def test_values_that_a_field_cannot_take(tmp_path, field, values, named):
    with pytest.raises(feedd.SpecError, match=f"field 'x'.*{named}"):
        take(tmp_path, field, values, on_error="skip")


@pytest.mark.parametrize(
    ("field", "sound", "damaged", "named"),
    [
        (feedd.Int(), b"1", b"9223372036854775808", "not an integer"),
        (feedd.Float(), b"1", b"1,5", "not a number"),
        (feedd.Str(), b"a", b"ab\xe2\x82", "not UTF-8 at byte 2"),
        (feedd.Str(), b"a", b"\xed\xa0\x80", "not UTF-8 at byte 0"),
        (feedd.Array(dtype="int16"), b"12", b"123", "3 bytes are not a whole number"),
        (feedd.Array(), npy([1]), npy([1])[:-1], "7 of 8 bytes"),
        (feedd.Array(), npy([1]), npy([1])[:40], "header is cut short"),
        (feedd.Array(), npy([1]), npy([1]).replace(b"shape", b"descr"), "malformed"),
        (feedd.Image(), npy(noise((2, 2))), npy(noise((0, 2))), "0 high"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_damaged_values(tmp_path, field, sound, damaged, named):
    with pytest.raises(feedd.DataError, match=f"0001.*field 'x'.*{named}"):
        take(tmp_path, field, [sound, damaged])


def test_a_length_output_needs_its_name(tmp_path):
    path = write_tar(tmp_path / "a.tar", npy=[npy([1])])
    fields = {"x_length": feedd.Int(key="npy"), "x": feedd.Array(key="npy", length=2)}
    with pytest.raises(feedd.SpecError, match="two fields are called 'x_length'"):
        feedd.Loader(path, batch_size=1, fields=fields, output="numpy").peek()
