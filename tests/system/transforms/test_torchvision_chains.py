"""Chains of torchvision's v1 and v2 objects against torchvision, whatever type the image has."""

import random

import numpy as np
import pytest
import timm.data
import torch
import torchvision.transforms as v1
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2
from transforming import distance, load, save, torchvision_on_pillow

import feedd
from feedd import transforms as own

pytestmark = [
    pytest.mark.plain_build_only,
    pytest.mark.filterwarnings("ignore:The transform `ToTensor", "ignore:scale was set"),
    pytest.mark.filterwarnings("ignore:Got `dtype` values"),
]

NEAREST, BILINEAR, BICUBIC = map(InterpolationMode, ["nearest", "bilinear", "bicubic"])
FILTERS = [NEAREST, InterpolationMode.NEAREST_EXACT, BILINEAR, BICUBIC]
CLASSES = [Image.Image, torch.Tensor, tv_tensors.Image, "others"]


@pytest.fixture(scope="module")
def picture(tmp_path_factory):
    """Noise that is often black or white, where bicubic overshoots most."""
    pixels = np.random.default_rng(0).integers(-100, 356, (47, 37, 3)).clip(0, 255)
    return save(tmp_path_factory.mktemp("picture") / "noise.png", pixels)


def by_class(rng, values):
    return {key: rng.choice(values) for key in rng.sample(CLASSES, rng.randint(1, 4))}


def random_fill(rng, T, white):
    fills = [0, white, (white, 0, white)]
    return by_class(rng, [*fills, None]) if T is v2 and rng.random() < 0.6 else rng.choice(fills)


def conversion(rng, T, white):
    dtypes = by_class(rng, [torch.float32, torch.uint8, None])
    steps = [T.PILToTensor(), T.ToTensor(), T.ConvertImageDtype(torch.float32)]
    steps += [v2.ToImage(), v2.ToPureTensor()]
    steps += [v2.ToDtype(dtype, rng.random() < 0.8) for dtype in (torch.float32, dtypes)]
    return rng.choice(steps), 0


def resize(rng, T, white):
    size, mode = (rng.randrange(9, 60, 2), rng.randrange(9, 60, 2)), rng.choice(FILTERS)
    steps = [T.Resize(size, mode), T.RandomResizedCrop(size, (2, 2), (0.9, 0.9), mode)]
    return rng.choice(steps), {BILINEAR: 1, BICUBIC: 2}.get(mode, 0)


def move(rng, T, white):
    padding = [rng.randint(0, 4) for _ in range(4)]
    mode = rng.choice(["constant", "constant", "edge", "reflect", "symmetric"])
    steps = [T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1), T.CenterCrop(rng.randint(9, 50))]
    return rng.choice([*steps, *3 * [T.Pad(padding, random_fill(rng, T, white), mode)]]), 0


def warp(rng, T, white):
    angle, scale, fill = rng.uniform(-180, 180), rng.uniform(0.6, 1.5), random_fill(rng, T, white)
    center = rng.choice([None, (7, 12)])
    rotation = T.RandomRotation((angle, angle), BILINEAR, rng.random() < 0.5, center, fill)
    affine = T.RandomAffine((angle, angle), None, (scale, scale), (9, 9), BILINEAR, fill, center)
    return rng.choice([rotation, affine]), 1.1


def colour(rng, T, white):
    name = rng.choice(["brightness", "contrast", "saturation", "hue"])
    amount = rng.uniform(-0.5, 0.5) if name == "hue" else rng.uniform(0.3, 1.4)
    steps = [T.Grayscale(rng.choice([1, 3])), T.RandomGrayscale(1), T.RandomInvert(1), v2.RGB()]
    steps += [T.GaussianBlur(3, 0.8), T.RandomAdjustSharpness(rng.uniform(0, 1.5), 1)]
    return rng.choice([*steps, *4 * [T.ColorJitter(**{name: (amount, amount)})]]), 2


def table(rng, T, white):
    steps = [T.RandomSolarize(0.41 * white, 1), T.RandomPosterize(3, 1), T.RandomEqualize(1)]
    return rng.choice([*steps, T.RandomAutocontrast(1)]), 1


def nested(rng, step):
    T = rng.choice([v1, v2])
    return rng.choice([step, step, T.RandomApply([step], 1), T.RandomChoice([step, step])])


def random_chain(rng, image):
    """Steps that torchvision can run, its result, and the levels that rounding may add up to."""
    steps, levels, white, count = [], 0, 255, rng.randint(2, 6)
    while len(steps) < count:
        # These magnify the rounding of a step before them.
        makers = [conversion, conversion, resize, move, warp, *([] if levels else [colour, table])]
        step, rounding = rng.choice(makers)(rng, rng.choice([v1, v2]), white)
        try:
            image = step(image)
        except (TypeError, ValueError, RuntimeError):
            continue
        steps.append(nested(rng, step))
        levels += rounding
        if torch.is_tensor(image) and image.is_floating_point():
            white = 1 if image.max() < 2 else 255
    return steps, v2.functional.to_image(image).as_subclass(torch.Tensor), levels * white / 255


# What the daemon is documented to refuse.
REFUSALS = (
    "cannot go back to uint8",
    "needs uint8, or floats from 0 to 1",
    "differs between classes",
)


@pytest.mark.parametrize("seed", range(4))
def test_random_chains(picture, seed):
    rng, refused = random.Random(seed), 0
    for _ in range(60):
        steps, expected, tolerance = random_chain(rng, Image.open(picture).convert("RGB"))
        try:
            found = load(picture, steps)[0]
        except feedd.SpecError as error:
            assert any(refusal in str(error) for refusal in REFUSALS), steps
            refused += 1
            continue
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), steps
        assert distance(found, expected).max() <= tolerance + 1e-4, steps
    assert refused < 6


FILL = {Image.Image: 1, torch.Tensor: 2, tv_tensors.Image: 3}


@pytest.mark.parametrize(
    ("before", "fill"),
    [
        ([v2.ToDtype(torch.float32), v2.ConvertImageDtype(), v2.ToPureTensor()], 1),
        ([v1.PILToTensor()], 2),
        ([v2.ToImage(), v2.RandomApply([v2.ToPureTensor()], 1)], 2),
        ([v2.ToImage(), v2.PILToTensor(), v2.ToTensor()], 3),
    ],
)
@pytest.mark.parametrize("in_trainer", [[], [lambda image: image]], ids=["daemon", "trainer"])
def test_the_type_carries_into_a_fields_transform(picture, before, fill, in_trainer):
    fields = {"image": feedd.Image(transform=[*in_trainer, v2.Pad(1, FILL)])}
    images = load(picture, [v2.CenterCrop(4), *before], fields=fields)
    assert (images.dtype, images[0, 0, 0, 0]) == (torch.uint8, fill)


@pytest.mark.parametrize("step", [v2.RandomApply([v2.ToPureTensor()]), v1.RandomVerticalFlip()])
def test_a_dict_is_refused_where_a_draw_decides_the_type(picture, step):
    with pytest.raises(feedd.SpecError, match=r"Pad: fill differs .* put v2.ToImage\(\) before"):
        load(picture, [v2.ToImage(), step, v2.Pad(1, FILL)])


@pytest.mark.parametrize("in_trainer", [[], [lambda image: image]], ids=["daemon", "trainer"])
@pytest.mark.parametrize("step", [own.ToDtype("float32", scale=True), own.ConvertImageDtype()])
def test_feedds_own_conversions_need_no_tensor(picture, in_trainer, step):
    found = load(picture, [own.CenterCrop(9), *in_trainer, step])[0]
    expected = torchvision_on_pillow(picture, [v1.CenterCrop(9), v1.ToTensor()])
    torch.testing.assert_close(found, expected)


def test_bicubic_in_floats_runs_in_the_trainer(picture, caplog):
    steps = [v1.ToTensor(), v2.Resize((60, 60), BICUBIC)]
    torch.testing.assert_close(load(picture, steps)[0], torchvision_on_pillow(picture, steps))
    assert "Resize: the daemon cannot do bicubic in floats: move" in caplog.text
    found = load(picture, [own.ToTensor(), own.Resize((60, 60), "bicubic")])[0]
    torch.testing.assert_close(found, torchvision_on_pillow(picture, steps))


def test_timms_bicubic_follows_pillows_order_in_the_daemon(picture, caplog):
    steps = timm.data.create_transform(
        (3, 20, 36), interpolation="bicubic", crop_mode="squash", crop_pct=1, use_prefetcher=True
    )
    expected = torch.as_tensor(steps(Image.open(picture)))
    assert distance(load(picture, steps)[0], expected).max() <= 2
    assert not caplog.messages


def distinct(images):
    return {image.numpy().tobytes() for image in images}


@pytest.mark.parametrize("T", [v1, v2])
@pytest.mark.parametrize("mode", ["reflect", "symmetric"])
def test_padding_and_then_padding_if_needed(tmp_path, T, mode):
    path = save(tmp_path / "small.png", np.arange(4 * 5 * 3).reshape(4, 5, 3))
    crop = T.RandomCrop(8, padding=1, pad_if_needed=True, padding_mode=mode)
    torch.manual_seed(0)
    expected = [torchvision_on_pillow(path, [crop]) for _ in range(100)]
    assert distinct(load(path, crop, 200)) == distinct(expected)


@pytest.mark.parametrize("T", [v1, v2])
@pytest.mark.parametrize("fill", [None, [200, 100, 0]])
def test_a_policy_on_a_tensor(picture, T, fill):
    policy = T.RandAugment(1, interpolation=BILINEAR, fill=fill)
    torch.manual_seed(0)
    image = torchvision_on_pillow(picture, [])
    expected = torch.stack([policy(image) for _ in range(250)]).unique(dim=0).int()
    for found in load(picture, [T.PILToTensor(), policy], 200).unique(dim=0):
        assert (expected - found).abs().amax((1, 2, 3)).min() <= 2


@pytest.fixture(scope="module")
def pair(tmp_path_factory, picture):
    """A mask in which all neighbours differ."""
    root = tmp_path_factory.mktemp("masks")
    indices = np.arange(47 * 37).reshape(47, 37) % 251
    save(root / picture.name, indices)
    return feedd.PairedFolders(picture.parent, root), tv_tensors.Mask(indices)


@pytest.mark.parametrize("mode", FILTERS)
def test_v2_resizes_a_mask_as_a_tensor(picture, pair, mode):
    source, mask = pair
    steps = v2.Compose(
        [
            v2.Resize((29, 53), mode),
            v2.Pad(2, {tv_tensors.Image: 9, "others": 255}),
            v2.ToImage(),
            v2.RandomResizedCrop(23, (2, 2), (1, 1), mode),
            v2.ToDtype({tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64}),
        ]
    )
    with feedd.Loader(source, batch_size=1, transform=steps) as loader:
        assert torch.equal(loader.peek()["mask"][0], steps(Image.open(picture), mask)[1])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (v2.Pad(1, {Image.Image: 9, "others": 0}), r"fills masks with 0.*Mask\(fill=0\)"),
        (v2.ToDtype({tv_tensors.Mask: torch.uint8, "others": None}), "converts masks to uint8"),
        ([v1.ToTensor(), v2.Resize(9, BICUBIC)], "move the step before the one that makes a"),
    ],
)
def test_what_a_mask_cannot_follow_is_refused(pair, steps, message):
    with pytest.raises(feedd.SpecError, match=message):
        feedd.Loader(pair[0], batch_size=1, transform=steps)


@pytest.mark.parametrize("size", [(38, 47), (64, 64), (333, 500)])
@pytest.mark.parametrize("before", [[], [v2.ToImage()]], ids=["pillow", "tensor"])
def test_nearest_warps_break_ties_as_torchvision_does(tmp_path, size, before):
    pixels = np.random.default_rng(0).integers(0, 255, (*size, 4))
    for folder in "images", "masks":
        (tmp_path / folder).mkdir()
    path = save(tmp_path / "images/a.png", pixels[..., :3])
    save(tmp_path / "masks/a.png", pixels[..., 3])
    source = feedd.PairedFolders(tmp_path / "images", tmp_path / "masks")
    fill = {tv_tensors.Mask: 255, "others": 9}
    for step in (
        v2.RandomAffine(0, scale=(0.5, 0.5), fill=fill),
        v2.RandomAffine((90, 90), scale=(0.5, 0.5), center=(7, 12), fill=fill),
        v2.RandomAffine(0, shear=(45, 45), fill=fill),
        v2.RandomRotation((90, 90), fill=fill),
        v2.RandomRotation((-90, -90), fill=fill),
    ):
        steps = v2.Compose([*before, step])
        image, mask = steps(Image.open(path), tv_tensors.Mask(pixels[..., 3]))
        with feedd.Loader(source, batch_size=1, transform=steps) as loader:
            batch = loader.peek()
        # torch fuses some of its multiplications with additions, as the CPU allows.
        assert (batch["image"][0] != v2.functional.to_image(image)).float().mean() < 0.002, step
        assert (batch["mask"][0] != mask).float().mean() < 0.002, step
