""".npy files, against NumPy."""

import numpy as np
import pytest
from loading import augmented, load
from PIL import Image

import feedd


def save(path, array, version=None):
    with open(path, "wb") as file:
        np.lib.format.write_array(file, array, version)
    return path


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def column(source, field=None):
    options = {"fields": {"x": field}} if field else {}
    return np.concatenate([batch[0] for batch in load(source, **options)])


@pytest.mark.parametrize("channels", [(), (1,), (3,), (4,)])
def test_images_and_labels_side_by_side_need_no_fields(tmp_path, channels):
    images, labels = noise(21, 6, 9, *channels), np.arange(21, dtype=np.int16) - 5
    paths = [save(tmp_path / "y.npy", labels), save(tmp_path / "x.npy", images)]
    rgb = np.broadcast_to(images.reshape(21, 6, 9, -1)[..., :3], (21, 6, 9, 3))
    seen = []
    for batch in load(paths, shuffle=True):
        assert np.array_equal(batch["image"], rgb[batch.ids].transpose(0, 3, 1, 2))
        assert np.array_equal(batch["label"], labels[batch.ids])
        seen += batch.ids.tolist()
    assert sorted(seen) == list(range(21)) != seen


def test_images_are_transformed_as_those_of_a_folder_are(tmp_path, folder):
    images = np.stack([Image.open(path) for path in sorted(folder.glob("*/*"))])
    path = save(tmp_path / "images.npy", images)
    for ours, theirs in zip(augmented(path), augmented(folder), strict=True):
        assert np.array_equal(ours["image"], theirs["image"])


@pytest.mark.parametrize("dtype", ["u1", "i1", ">u2", "<i4", ">i8", "<f2", ">f4", ">f8", "?"])
def test_one_array_alone_keeps_its_values_and_type(tmp_path, dtype):
    array = noise(10, 5).astype(dtype)
    got = column(save(tmp_path / "a.npy", array))
    assert got.dtype == array.dtype.newbyteorder("=")
    assert np.array_equal(got, array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version_is_known_by_content(tmp_path, version):
    array = np.arange(9, dtype=">i8") * -1000
    assert np.array_equal(column(save(tmp_path / "labels", array, version)), array)


def test_columns_are_named_by_stem(tmp_path):
    weights, pixels = np.linspace(0, 1, 8, dtype=np.float32), noise(8, 2, 2)
    save(tmp_path / "w.v2.npy", weights)
    save(tmp_path / "pixels.npy", pixels)
    assert np.array_equal(column(f"{tmp_path}/*.npy", feedd.Float(key="w.v2")), weights)
    assert np.array_equal(column(f"{tmp_path}/*.npy", feedd.Array(key="pixels")), pixels)


def test_a_long_header(tmp_path):
    header = "{'shape': (2,), 'descr': '<i8', 'fortran_order': False}".ljust(2037).encode() + b"\n"
    path = tmp_path / "a.npy"
    path.write_bytes(b"\x93NUMPY\1\0\xf6\x07" + header + np.array([7, 9], "<i8").tobytes())
    assert column(path).tolist() == np.load(path).tolist() == [7, 9]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (noise(3, 4).T, "Fortran order"),
        (np.array([{}, 1], object), "object"),
        (np.array(3), "one number"),
        (np.zeros((0, 3)), "has no samples"),
    ],
)
def test_refusals(tmp_path, array, cause):
    with pytest.raises(feedd.SpecError, match=rf"a\.npy.*{cause}"):
        column(save(tmp_path / "a.npy", array))


def test_files_must_be_columns_of_the_same_samples(tmp_path):
    (tmp_path / "other").mkdir()
    first = save(tmp_path / "a.npy", noise(4))
    with pytest.raises(feedd.SpecError, match=r"b\.npy: it has 5 rows, but .*a\.npy has 4"):
        column([first, save(tmp_path / "b.npy", noise(5))])
    with pytest.raises(feedd.SpecError, match="both be the column 'a'"):
        column([first, save(tmp_path / "other/a.npy", noise(4))])


def test_cut_and_lengthened_files(tmp_path):
    path = save(tmp_path / "a.npy", noise(10, 4))
    whole = path.read_bytes()
    for content, cause in [
        (whole[:-6], "cut short in row 8"),
        (whole[:60], "cut short"),
        (whole[:7], ""),
        (whole[128:], ""),
        (b"", ""),
        (whole + whole, "168 bytes more"),
    ]:
        path.write_bytes(content)
        with pytest.raises(feedd.DataError, match=rf"a\.npy: .*{cause}"):
            column(path)


def test_booleans_are_labels(tmp_path):
    assert column(save(tmp_path / "a.npy", np.array([True, False]))).tolist() == [1, 0]
