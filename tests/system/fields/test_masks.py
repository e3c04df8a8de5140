"""The Mask field and paired folders, against Pillow and torchvision."""

import io
import shutil

import numpy as np
import pytest
import torch
from image_files import tiff
from loading import digest, load
from members import npy, take, write_tar
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import feedd
from feedd import transforms as T

COUNT, HEIGHT, WIDTH = 6, 30, 41


def indices(number=0, limit=21):
    return np.random.default_rng(number).integers(0, limit, (HEIGHT, WIDTH))


def saved(image, codec="PNG", **options):
    image.save(file := io.BytesIO(), codec, **options)
    return file.getvalue()


def grey(values, dtype=np.uint8):
    return Image.fromarray(values.astype(dtype))


def with_palette(values):
    image = Image.frombytes("P", values.shape[::-1], values.astype(np.uint8).tobytes())
    image.putpalette(np.random.default_rng(1).integers(0, 256, 768, np.uint8).tobytes())
    return image


def write_pairs(root, images, masks):
    """Each image shows its mask: 10 levels for each class, and 10 more."""
    for side, names in (("images", images), ("masks", masks)):
        for number, name in enumerate(names):
            (path := root / side / name).parent.mkdir(parents=True, exist_ok=True)
            values = indices(number)
            image = with_palette(values) if side == "masks" else grey(10 + 10 * values)
            path.write_bytes(saved(image))
    return root / "images", root / "masks"


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    stems = [f"city{number // 3}/{number}" for number in range(COUNT)]
    names = ([f"{stem}.{extension}" for stem in stems] for extension in ("jpg", "png"))
    return feedd.PairedFolders(*write_pairs(tmp_path_factory.mktemp("pairs"), *names))


def test_every_kind_of_file_gives_its_indices(tmp_path):
    few, some, many = indices(limit=2), indices(limit=16), indices(limit=65536)
    cases = [
        (some, saved(with_palette(some), transparency=3)),
        (some, saved(with_palette(some), bits=4)),
        (some, saved(with_palette(some), "BMP")),
        (some, saved(with_palette(some), "TIFF")),
        (some, saved(grey(some))),
        (some, saved(grey(some), "PPM")),
        (some, b"P5 %d %d 15\n" % (WIDTH, HEIGHT) + some.astype(np.uint8).tobytes()),
        (some, saved(grey(some).convert("LA"))),
        (some, saved(grey(some).convert("RGB"))),
        (some, saved(grey(some), "WEBP", lossless=True)),
        (few, saved(grey(few, bool))),
        (few, saved(grey(few, bool), "PPM")),
        (many, saved(grey(many, np.uint16))),
        (many, saved(grey(many, np.uint16), "TIFF")),
        (many, saved(grey(many, np.uint16), "PPM")),
        (some, saved(with_palette(some), "GIF", optimize=False)),
        (some, saved(grey(some), "GIF", optimize=False)),
        (some, saved(grey(some), "TIFF", tiffinfo={262: 0})),  # zero is white
        (some, saved(grey(some).convert("LA"), "TIFF")),
        (some, saved(grey(some, np.float32), "TIFF")),
        (few, saved(grey(few, bool), "BMP")),
        (few, saved(grey(few, bool), "TIFF", compression="group4")),
        (few, saved(grey(few, bool), "TIFF", tiffinfo={262: 0})),
        (many, saved(grey(many, ">u2"), "TIFF")),
        (many - 9, saved(grey(many - 9, np.int32), "TIFF", compression="tiff_lzw")),
        (some - 9, tiff(some[..., None] - 9, 1, 16, order=">", tags={339: [2]})),
        (some - 9, tiff(some[..., None] - 9, 1, 64, tags={339: [2]})),
        (many << 16, tiff(many[..., None] << 16, 1, 32, tile=16)),
        (some, npy(some.astype(np.uint8))),
        (few, npy(few.astype(bool))),
        (many, npy(many.astype(">i4")[:, :, None])),
    ]
    masks = take(tmp_path, feedd.Mask(), [file for _, file in cases], transform=T.CenterCrop(28))[0]
    assert masks.dtype == np.int64
    assert [np.array_equal(m, v[1:29, 6:34]) for m, (v, _) in zip(masks, cases, strict=True)] == [
        True
    ] * len(cases)


@pytest.mark.parametrize(
    ("dtype", "fill", "limit"),
    [("uint8", 255, 21), ("int16", -1, 900), ("int32", 1000, 21), ("int64", -100, 21)],
)
def test_padding_has_the_masks_own_fill(tmp_path, dtype, fill, limit):
    values = indices(limit=limit)
    ignored = np.where(values == 3, fill, values)
    files = [saved(grey(values, np.uint8 if limit < 256 else np.uint16)), npy(ignored)]
    masks = take(tmp_path, feedd.Mask(dtype=dtype, fill=fill), files, transform=T.Pad(2, fill=7))[0]
    assert masks.dtype == dtype
    assert np.array_equal(masks, [np.pad(v, 2, constant_values=fill) for v in (values, ignored)])


@pytest.mark.parametrize("fill", [255, -100, 0, 65535, -32768])
def test_indices_of_any_range_survive_with_any_fill(tmp_path, fill):
    random = np.random.default_rng(0)
    spans = [(0, 2**bits + extra) for bits in (8, 16, 24) for extra in (-1, 0)]
    spans += [(-1, 20), (1000, 1001), (-70000, -3), (-(2**31), 2**31 - 1)]
    arrays = [random.integers(*span, (9, 300), np.int32, endpoint=True) for span in spans]
    for array, span in zip(arrays, spans, strict=True):
        array[0, :2] = span
    files = [npy(array) for array in arrays] + [saved(grey(a, np.int32), "TIFF") for a in arrays]
    steps = [T.RandomHorizontalFlip(1), T.Pad(2)]
    masks = take(tmp_path, feedd.Mask(fill=fill), files, transform=steps)[0]
    assert np.array_equal(masks, [np.pad(a[:, ::-1], 2, constant_values=fill) for a in arrays * 2])


FIXED = [
    v1.Resize((47, 23)),
    v2.CenterCrop((20, 50)),
    v2.Pad((1, 2, 3, 4), fill=255),
    v2.Pad(3, padding_mode="reflect"),
    v2.RandomHorizontalFlip(1),
    v2.RandomRotation((25, 25), fill=255),
    v2.RandomAffine((10, 10), scale=(0.8, 0.8), shear=(5, 5), fill=255),
]


@pytest.mark.plain_build_only
@pytest.mark.parametrize("step", FIXED, ids=lambda step: type(step).__name__)
def test_a_step_moves_a_mask_as_torchvision_moves_a_palette_image(pairs, step):
    fill = 0 if isinstance(step, v2.CenterCrop) else 255
    masks = load(pairs, fields={"mask": feedd.Mask(fill=fill)}, transform=step).peek()[0]
    for number, mask in enumerate(masks):
        assert np.array_equal(mask, step(with_palette(indices(number))))


def test_v2s_fill_for_masks_must_be_the_fields(pairs):
    step = v2.Pad(1, fill={tv_tensors.Image: 9, tv_tensors.Mask: 255})
    images, masks = load(pairs, transform=[v2.ToImage(), step], output="torch").peek()
    assert (images[0, 0, 0, 0], masks[0, 0, 0], masks.dtype) == (9, 255, torch.int64)
    other = v2.RandomApply([v2.Pad(1, fill={"others": 9, tv_tensors.Mask: 0})])
    with pytest.raises(feedd.SpecError, match=r"Pad fills masks with 0.*Mask\(fill=0\)"):
        load(pairs, transform=[other])


def geometry(interpolation):
    return [
        T.RandomResizedCrop((33, 28), interpolation=interpolation),
        T.RandomApply([T.RandomRotation(40, interpolation=interpolation)]),
        T.RandomCrop(32, padding=3, pad_if_needed=True),
        T.RandomHorizontalFlip(),
    ]


def shown_in(images):
    return np.where(images[:, 0] == 0, 255, images[:, 0] // 10 - 1)


@pytest.mark.threads
@pytest.mark.arm
def test_a_mask_follows_its_images_draws_and_skips_its_colours(pairs, start_daemon):
    images, masks = load(pairs, transform=geometry("nearest")).peek()
    assert np.array_equal(masks, shown_in(images)) and (masks == 255).any()
    assert digest(masks.tobytes()) == "1a03200e4e505fc2"
    colours = [T.ColorJitter(0.5, 0.5), T.GaussianBlur(3), T.ToTensor(), T.RandomErasing(p=1)]
    start_daemon("--simd", "scalar")
    coloured = load(pairs, transform=geometry("bilinear") + colours, channels_last=True).peek()
    assert np.array_equal(coloured["mask"], masks)


def test_each_view_may_have_a_mask(pairs):
    fields = {
        "second mask": feedd.Mask(key="mask", follows="second"),
        "first": feedd.Image(key="image", transform=geometry("nearest")),
        "second": feedd.Image(key="image", transform=geometry("nearest")),
        "first mask": feedd.Mask(key="mask"),
    }
    batch = load(pairs, fields=fields, transform=T.RandomVerticalFlip()).peek()
    assert not np.array_equal(batch["first"], batch["second"])
    for name in ("first", "second"):
        assert np.array_equal(batch[f"{name} mask"], shown_in(batch[name]))


def test_a_mask_of_another_size_is_damage(tmp_path):
    masks = [saved(grey(values)) for values in (indices(), indices().T, indices())]
    shard = write_tar(tmp_path / "a.tar", **{"png": masks[:1] * 3, "seg.png": masks})
    options = {"fields": {"mask": feedd.Mask(key="seg.png"), "image": feedd.Image(key="png")}}
    message = "field 'mask': it is 41 high and 30 wide, but 'image' is 30 high and 41 wide"
    with pytest.raises(feedd.DataError, match=message):
        load(shard, **options).peek()
    assert load(shard, on_error="skip", **options).peek().valid.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("field", "file", "message"),
    [
        (feedd.Mask(), saved(Image.new("RGB", (2, 2), (128, 0, 0))), r"colour \(128, 0, 0\)"),
        (feedd.Mask(dtype="uint8"), saved(Image.new("I;16", (2, 2), 300)), "300 does not fit"),
        (feedd.Mask(dtype="uint8"), npy([[-1]]), "index -1 does not fit uint8"),
        (feedd.Mask(dtype="int32"), npy([[2**31]]), "index 2147483648 does not fit int32"),
        (feedd.Mask(), npy([[-(2**63), 2**63 - 1]]), r"limit is a range of 2\^32"),
        (feedd.Mask(), npy([[0.5]]), r"0\.5 does not fit"),
        (feedd.Mask(), npy(np.zeros((2, 2, 3))), r"Mask takes an image file, or shape \(H, W\)"),
        (feedd.Mask(dtype="uint8", fill=-1), b"", "fill must be from 0 to 255 in uint8"),
        (feedd.Mask(dtype="float32"), b"", "a Mask is uint8, int16, int32 or int64"),
        (feedd.Mask(follows="x"), b"", "follows 'x', which is not an Image field"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_are_named(tmp_path, field, file, message):
    with pytest.raises(feedd.SpecError, match=message):
        take(tmp_path, field, [file])


def test_a_mask_cannot_follow_python_code(pairs):
    fields = {"image": feedd.Image(transform=np.fliplr), "mask": feedd.Mask()}
    with pytest.raises(feedd.SpecError, match="in Python, where 'mask' cannot follow it"):
        load(pairs, fields=fields)


def test_masks_are_not_mixed(pairs):
    with pytest.raises(feedd.SpecError, match="'mask' is a Mask, which cannot be mixed"):
        len(load(pairs, batch_transform=T.CutMix()))


def test_files_pair_up_by_stem_whatever_order_their_names_have(tmp_path):
    stems = ["a", "a-b", "a/é 1", "a_", "b.c"]
    images = [f"{stem}_photo.JPG" for stem in stems]
    folders = write_pairs(tmp_path, images, [*(f"{stem}_ids.png" for stem in stems), "a_rgb.png"])
    source = feedd.PairedFolders(*folders, image_suffix="_photo", mask_suffix="_ids")
    fields = {"image": feedd.Image(), "mask": feedd.Mask(), "path": feedd.Str()}
    pixels, masks, paths = load(source, fields=fields).peek()
    assert paths == images and np.array_equal(masks, shown_in(pixels))
    with pytest.raises(feedd.SpecError, match="give image_suffix= or mask_suffix="):
        len(load(feedd.PairedFolders(*folders)))


@pytest.mark.parametrize(
    ("images", "masks", "message"),
    [
        (["a.jpg", "b.jpg", "c.jpg"], ["a.png"], r"images/b\.jpg has no mask in .*masks \(2 such"),
        (["b.jpg"], ["a.png", "b.png"], r"masks/a\.png has no image in .*images \(1 such"),
        (["a.jpg", "a.png"], ["a.png"], r"has both a\.\w+ and a\.\w+, and only one can be paired"),
        (["a.jpg"], ["a.xml"], "masks has no file whose name ends in"),
    ],
)
def test_a_missing_or_doubtful_partner_is_named(tmp_path, images, masks, message):
    with pytest.raises(feedd.SpecError, match=message):
        len(load(feedd.PairedFolders(*write_pairs(tmp_path, images, masks))))


@pytest.mark.parametrize("extension", ["gif", "npy"])
def test_masks_may_be_files_that_an_image_folder_passes_over(tmp_path, extension):
    images, masks = write_pairs(tmp_path, ["a.tif"], ["notes.txt"])
    file = (
        npy(indices())
        if extension == "npy"
        else saved(with_palette(indices()), "GIF", optimize=False)
    )
    (masks / f"a.{extension}").write_bytes(file)
    assert np.array_equal(load(feedd.PairedFolders(images, masks)).peek()["mask"], [indices()])


def test_unpaired_files_may_be_left_out(tmp_path, caplog):
    folders = write_pairs(tmp_path, ["a.jpg", "b.jpg", "d.jpg"], ["a.png", "c.png", "d.png"])
    images, masks = load(feedd.PairedFolders(*folders, allow_unpaired=True)).peek()
    assert np.array_equal(masks, [indices(0), indices(2)])
    assert np.array_equal(masks, shown_in(images))
    assert "images with no mask: b.jpg" in caplog.text and "masks with no image: c" in caplog.text


def test_a_copy_resumes_until_a_mask_changes(pairs, tmp_path):
    state = load(pairs).state_dict()
    shutil.copytree(pairs.images.parent, copy := tmp_path / "copy")
    load(source := feedd.PairedFolders(copy / "images", copy / "masks")).load_state_dict(state)
    (copy / "masks/city0/0.png").unlink()
    (copy / "masks/city0/0.png").write_bytes(b"damaged")
    with pytest.raises(feedd.SpecError, match="sizes of the dataset's files have changed"):
        load(source).load_state_dict(state)
    with pytest.raises(feedd.DataError, match=r"0\.jpg: paired with city0/0\.png: field 'mask'"):
        load(source).peek()
