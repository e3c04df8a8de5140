"""Images of more than 8 bits, as an Image and as an Array, against Pillow."""

import io

import numpy as np
import pytest
from daemons import feedctl
from image_files import HEIGHT, WIDTH, noise, pnm, saved, tiff
from loading import load
from members import take, write_tar
from PIL import Image

import feedd

SAMPLE_FORMAT, ORIENTATION = 339, 0x112

# Half of the values are small enough to survive clipping.
DEEP = noise(HEIGHT, WIDTH, 1, top=65536) >> 8 * (np.arange(WIDTH) % 2)[:, None]
SIGNED = DEEP // 2 - 50
REALS = np.where(DEEP % 9 == 0, np.nan, SIGNED * 0.9).astype(np.float32)


def written(values, dtype, kind, **options):
    return saved(Image.fromarray(values[..., 0].astype(dtype)), kind, **options)


SCALABLE = {
    "png": (written(DEEP, "u2", "PNG"), DEEP >> 8),
    "tiff": (written(DEEP, "u2", "TIFF"), DEEP >> 8),
    "tiff-big-endian": (written(DEEP, ">u2", "TIFF"), DEEP >> 8),
    "tiff-tiles": (tiff(DEEP, 1, 16, tile=16), DEEP >> 8),
    "tiff-zero-is-white": (tiff(DEEP, 0, 16), 255 - (DEEP >> 8)),
    "tiff-12-bits": (tiff(DEEP >> 4, 1, 12), DEEP >> 8),
    "tiff-turned": (tiff(DEEP, 1, 16, tags={ORIENTATION: [6]}), np.rot90(DEEP >> 8, -1)),
    "pgm": (pnm(5, 65535, DEEP), np.round(DEEP / 257)),
    "pgm-10-bits": (pnm(5, 1023, DEEP >> 6), np.round((DEEP >> 6) / 1023 * 255)),
    "pgm-text": (pnm(2, 65535, DEEP), np.round(DEEP / 257)),
}
UNBOUNDED = {
    "tiff-int16": tiff(SIGNED, 1, 16, tags={SAMPLE_FORMAT: [2]}),
    "tiff-int32": written(SIGNED * 3, "i4", "TIFF"),
    "tiff-uint32": tiff(DEEP * 3, 1, 32),
    "tiff-float": written(REALS, "f4", "TIFF", compression="tiff_adobe_deflate"),
    "pfm": written(REALS, "f4", "PPM"),
    "pfm-big-endian": b"Pf\n%d %d\n2.5\n" % (WIDTH, HEIGHT) + REALS.astype(">f4").tobytes(),
}
FILES = {name: file for name, (file, _) in SCALABLE.items()} | UNBOUNDED


def pixels(folder, file, to_8_bits, **options):
    images = take(folder, feedd.Image(to_8_bits=to_8_bits), [file], **options)[0]
    return images[0].transpose(1, 2, 0)


@pytest.mark.parametrize("name", FILES)
def test_an_image_needs_a_choice_and_is_never_skipped_for_it(tmp_path, name):
    with pytest.raises(feedd.SpecError, match=r'to_8_bits="clip".*feedd\.Array'):
        pixels(
            tmp_path, FILES[name], None, on_error="skip", transform=feedd.transforms.CenterCrop(4)
        )


@pytest.mark.parametrize("name", FILES)
def test_clipping_and_arrays_equal_pillow(tmp_path, name):
    image = Image.open(io.BytesIO(FILES[name]))
    assert np.array_equal(pixels(tmp_path, FILES[name], "clip"), image.convert("RGB"))
    array, expected = take(tmp_path, feedd.Array(), [FILES[name]])[0][0], np.asarray(image)
    assert array.dtype.name == expected.dtype.name
    np.testing.assert_array_equal(array, expected)


@pytest.mark.parametrize("name", SCALABLE)
def test_scaling_keeps_the_top_bits(tmp_path, name):
    file, levels = SCALABLE[name]
    assert np.array_equal(pixels(tmp_path, file, "scale"), np.repeat(levels, 3, axis=2))


@pytest.mark.parametrize("name", UNBOUNDED)
def test_samples_without_a_range_are_not_scaled(tmp_path, name):
    with pytest.raises(feedd.SpecError, match="no agreed range"):
        pixels(tmp_path, UNBOUNDED[name], "scale")


def test_another_choice_is_refused():
    with pytest.raises(feedd.SpecError, match="to_8_bits must be"):
        feedd.Image(to_8_bits="stretch")


@pytest.mark.parametrize("name", ["basn2c16.png", "basn4a16.png", "basn6a16.png"])
def test_where_pillow_scales_no_choice_is_needed(data, tmp_path, name):
    path = data / "png/pngsuite" / name
    with Image.open(path) as image:
        assert np.array_equal(pixels(tmp_path, path.read_bytes(), None), image.convert("RGB"))
        assert np.array_equal(take(tmp_path, feedd.Array(), [path.read_bytes()])[0][0], image)


def test_views_and_cached_pixels_keep_their_own_choice(tmp_path):
    shard = write_tar(tmp_path / "a.tar", png=[FILES["png"]])
    expected = {"scale": DEEP[..., 0] >> 8, "clip": DEEP[..., 0].clip(0, 255)}
    fields = {choice: feedd.Image(key="png", to_8_bits=choice) for choice in expected}
    both = load(shard, fields=fields).peek()
    loaders = {c: load(shard, fields={"x": fields[c]}, cache="decoded") for c in expected}
    for choice, loader in loaders.items():
        assert np.array_equal(both[choice][0, 0], expected[choice])
        assert np.array_equal(loader.peek()[0][0, 0], expected[choice])


def test_a_depth_map_is_converted_cut_and_padded_as_any_array(tmp_path):
    files = [FILES["png"], written(DEEP[:3], "u2", "TIFF")]
    maps, lengths = take(tmp_path, feedd.Array(dtype="float32", length=5, fill=-1), files)
    assert lengths.tolist() == [5, 3] and maps.dtype == np.float32
    assert np.array_equal(maps, [DEEP[:5, :, 0], np.r_[DEEP[:3, :, 0], np.full((2, WIDTH), -1)]])
    with pytest.raises(feedd.SpecError, match="does not fit uint8"):
        take(tmp_path, feedd.Array(dtype="uint8"), files[:1])


def test_paired_folders_may_hold_depth_maps(tmp_path):
    for side, file in [("rgb", written(DEEP, "u1", "PNG")), ("depth", FILES["png"])]:
        (tmp_path / side).mkdir()
        (tmp_path / side / "a.png").write_bytes(file)
    source = feedd.PairedFolders(tmp_path / "rgb", tmp_path / "depth")
    (depth,) = load(source, fields={"depth": feedd.Array(key="mask")}).peek()
    assert np.array_equal(depth[0], DEEP[..., 0])


def in_a_folder(folder, file):
    (folder / "images").mkdir()
    (folder / "images/a.png").write_bytes(file)
    return folder / "images"


@pytest.mark.plain_build_only
@pytest.mark.parametrize("name", FILES)
def test_the_trainer_decodes_as_the_daemon_does(tmp_path, name):
    """A Python step that comes before any crop has the trainer decode with Pillow."""
    folder = in_a_folder(tmp_path, FILES[name])
    for choice in (None, "scale", "clip"):
        fields = {"image": feedd.Image(to_8_bits=choice)}
        with load(folder, fields=fields, transform=lambda image: image) as loader:
            if choice == "clip" or (choice and name in SCALABLE):
                got = loader.peek()[0][0].transpose(1, 2, 0)
                assert np.array_equal(got, pixels(tmp_path, FILES[name], choice))
            else:
                with pytest.raises(feedd.SpecError, match=r'has mode .*to_8_bits="clip"'):
                    loader.peek()


@pytest.mark.parametrize(("name", "choice"), [("png", "scale"), ("pfm", "clip")])
def test_feedctl_checks_and_previews_them(tmp_path, name, choice):
    folder = in_a_folder(tmp_path, FILES[name])
    assert feedctl("inspect", folder, "--check").returncode == 0
    result = feedctl("preview", folder, "--transform", "[]", cwd=tmp_path)
    assert result.returncode == 0 and f"shown with to_8_bits={choice}" in result.stderr
    sheet = np.asarray(Image.open(tmp_path / "preview.png"))
    assert np.array_equal(sheet[4:-4, 4:-4], pixels(tmp_path, FILES[name], choice))
