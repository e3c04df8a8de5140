"""The `mode` and the EXIF turn of a Hugging Face Image feature, against `datasets`."""

import datasets
import numpy as np
import pytest
from image_files import noise, picture, saved
from loading import load
from PIL import Image

import feedd
from feedd import transforms as T

(TURNED := Image.Exif())[0x112] = 3
DEEP = noise(29, 37, top=600)
EIGHT_BITS = [
    *(saved(picture(mode), "PNG") for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]),
    saved(picture(), "JPEG", exif=TURNED),
    saved(picture("L"), "JPEG"),
    saved(picture("CMYK"), "JPEG"),
    saved(picture("RGBA"), "WEBP", exif=TURNED),
]
MORE_BITS = [
    saved(Image.fromarray(DEEP.astype("u2")), "PNG", exif=TURNED),
    saved(Image.fromarray((DEEP * 200 - 999).astype("i4")), "TIFF"),
    saved(Image.fromarray((DEEP - 9.5).astype("f4")), "TIFF"),
]


def save(folder, files, mode):
    """Gives the images as `datasets` reads them back."""
    rows = {"image": [{"bytes": file, "path": None} for file in files]}
    features = datasets.Features({"image": datasets.Image(mode=mode)})
    datasets.Dataset.from_dict(rows, features=features).save_to_disk(folder)
    return list(datasets.load_from_disk(folder)["image"])


def take(source, field, **options):
    with load(source, 64, fields={"image": field}, **options) as loader:
        return next(iter(loader))[0]


def planes(images):
    return [np.asarray(image.convert("RGB")).transpose(2, 0, 1) for image in images]


@pytest.mark.parametrize("mode", ["L", "LA", "I", "I;16", "F", "RGB", "RGBA"])
def test_each_field_gives_what_datasets_gives(tmp_path, mode):
    files = EIGHT_BITS + MORE_BITS
    if mode == "I;16":
        del files[3]  # Pillow does not convert a palette to it
    images = save(tmp_path, files, mode)
    assert np.array_equal(take(tmp_path, feedd.Image(to_8_bits="clip")), planes(images))
    np.testing.assert_array_equal(take(tmp_path, feedd.Array()), np.array(images), strict=True)
    if mode in ("L", "LA", "I", "I;16"):
        assert np.array_equal(
            take(tmp_path, feedd.Mask()), np.array([np.atleast_3d(i)[..., 0] for i in images])
        )


@pytest.mark.parametrize("mode", ["1", "P"])
def test_a_mode_that_needs_dithering_serves_only_images_that_have_it(tmp_path, mode):
    images = save(tmp_path / "same", [saved(picture(mode), "PNG")], mode)
    assert np.array_equal(take(tmp_path / "same", feedd.Mask()), np.array(images))
    assert np.array_equal(take(tmp_path / "same", feedd.Image()), planes(images))
    save(tmp_path / "other", [saved(picture(), "JPEG")], mode)
    for field in (feedd.Image(), feedd.Mask(), feedd.Array()):
        with pytest.raises(feedd.SpecError, match=f"asks for mode '{mode}'.*from mode 'RGB'"):
            take(tmp_path / "other", field, on_error="skip")


def test_alpha_is_not_made_up_for_a_transparent_palette(tmp_path):
    save(tmp_path, [saved(picture("P"), "PNG", transparency=3)], "RGBA")
    with pytest.raises(feedd.SpecError, match="asks for mode 'RGBA'"):
        take(tmp_path, feedd.Array())


@pytest.mark.parametrize("cache", [None, "decoded"])
def test_each_source_of_a_mix_keeps_its_own_mode_and_turn(tmp_path, cache):
    """The JPEG is large enough for a seek table, which the second epoch uses."""
    photo = Image.fromarray(noise(200, 160, 3).astype("u1"))
    (tmp_path / "folder").mkdir()
    (path := tmp_path / "folder/a.jpg").write_bytes(saved(photo, "JPEG", exif=TURNED, quality=99))
    images = [Image.open(path)]
    images += save(tmp_path / "grey", [path.read_bytes()], "L")
    images += save(tmp_path / "plain", [path.read_bytes()], None)
    mix = feedd.Mix([(tmp_path / name, 1) for name in ("folder", "grey", "plain")])
    crop = [T.Pad((0, 0, 0, 150)), T.CenterCrop(64)]
    expected = np.pad(planes(images), [(0, 0), (0, 0), (0, 150), (0, 0)])[:, :, 143:207, 48:112]
    views = {name: feedd.Image(key="image", transform=crop) for name in ("one", "other")}
    with load(mix, 3, fields=views, cache=cache) as loader:
        for batch in [*loader, *loader]:
            assert sorted(batch.ids) == [0, 1, 2]
            assert np.array_equal(list(batch), [expected[batch.ids]] * 2)


def test_cached_pixels_follow_an_edited_mode(tmp_path):
    grey = planes(save(tmp_path, EIGHT_BITS[4:5], "L"))
    with load(tmp_path, cache="decoded") as loader:
        assert np.array_equal(loader.peek()[0], grey)
        info = tmp_path / "dataset_info.json"
        info.write_text(info.read_text().replace('"L"', '"RGB"'))
        expected = planes(datasets.load_from_disk(tmp_path)["image"])
        assert np.array_equal(take(tmp_path, feedd.Image(), cache="decoded"), expected)
