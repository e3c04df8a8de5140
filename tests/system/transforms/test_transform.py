"""Transforms run by the daemon, against torchvision on Pillow."""

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from PIL import Image
from scipy import stats
from torchvision.datasets import ImageFolder
from torchvision.models import ResNet50_Weights
from torchvision.transforms import v2
from transforming import (
    MEAN,
    STD,
    distance,
    load,
    save_coordinates,
    save_noise,
    torchvision_on_pillow,
)

import feedd
from feedd import transforms as own

DTYPES = [torch.uint8, torch.float32, torch.float16, torch.bfloat16]
PADDING_MODES = ["constant", "edge", "reflect", "symmetric"]

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor")


@pytest.fixture
def noise(tmp_path):
    return save_noise(tmp_path / "noise.png", 83, 61)


@pytest.mark.parametrize(("interpolation", "limit"), [("bilinear", 1), ("bicubic", 2)])
@pytest.mark.plain_build_only
def test_evaluation_recipe_on_photos(data, interpolation, limit):
    steps = [v2.Resize(256, interpolation), v2.CenterCrop(224)]
    folder = ImageFolder(data / "imagenet-200", v2.Compose([*steps, v2.PILToTensor()]))
    with feedd.Loader(folder.root, batch_size=50, transform=steps) as loader:
        distances = [
            distance(image, folder[int(index)][0]).byte()
            for batch in loader
            for image, index in zip(batch[0], batch.ids, strict=True)
        ]
    assert len(distances) == len(folder)
    worst = max(int(each.max()) for each in distances)
    mean = np.mean([each.double().mean() for each in distances])
    print(f"{interpolation}: max {worst}, mean {mean:.5f} over {len(folder)} images")
    assert worst <= limit
    assert mean < 0.05


@pytest.mark.parametrize(("interpolation", "limit"), [("bilinear", 1), ("bicubic", 2)])
@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((6000, 300), (224, 224)),
        ((300, 6000), (224, 224)),
        ((31, 17), (224, 101)),
        ((1, 1), (3, 5)),
    ],
)
def test_extreme_resizes(tmp_path, shape, size, interpolation, limit):
    path = save_noise(tmp_path / "noise.bmp", *shape)
    resize = v2.Resize(size, interpolation)
    found = distance(load(path, resize)[0], torchvision_on_pillow(path, [resize]))
    assert found.max() <= limit
    assert found.mean() < (0.05 if interpolation == "bicubic" else 0.25)


EXACT_CHAINS = {
    "none": [],
    "no-ops": [v2.RGB(), v2.Identity(), v2.PILToTensor(), v2.ToPureTensor()],
    "centre, ties": [v2.CenterCrop((58, 78))],
    "centre, padded": [v2.CenterCrop((66, 50))],
    "flips": [v2.RandomHorizontalFlip(1), v2.RandomVerticalFlip(1)],
    "no flips": [v2.RandomHorizontalFlip(0), v2.RandomVerticalFlip(0)],
    "nearest": [v2.Resize((40, 166), "nearest")],
    "nearest-exact": [v2.Resize(30, "nearest-exact")],
    "nearest on a tensor": [v2.ToImage(), v2.Resize((40, 100), "nearest")],
    "nearest-exact on a tensor": [v2.ToImage(), v2.Resize((40, 100), "nearest-exact")],
    "max_size": [v2.Resize(100, "nearest", max_size=110)],
    "max_size alone": [v2.Resize(None, "nearest", max_size=50)],
    "fallback box": [v2.RandomResizedCrop(32, (2, 2), (0.5, 0.6), "nearest")],
    "many passes": [
        v2.RandomHorizontalFlip(1),
        v2.Resize(50, "nearest"),
        v2.CenterCrop((55, 41)),
        v2.Resize((20, 90), "nearest"),
        v2.RandomVerticalFlip(1),
        v2.Resize(33, "nearest"),
    ],
    **{
        f"{mode} padding": [v2.RandomCrop((67, 184), (100, 2, 1, 4), False, (1, 2, 3), mode)]
        for mode in PADDING_MODES
    },
}


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("name", EXACT_CHAINS)
def test_steps_that_only_move_pixels_are_exact(noise, name, channels_last):
    steps = EXACT_CHAINS[name]
    image = load(noise, steps, channels_last=channels_last)[0]
    assert torch.equal(image, torchvision_on_pillow(noise, steps))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_floats_are_torchvisions_rounded_once(noise, dtype, channels_last):
    def steps(dtype):
        return [v2.ToImage(), v2.ToDtype(dtype, scale=True), v2.Normalize(MEAN, STD)]

    images = load(noise, steps(dtype), channels_last=channels_last)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    assert images.dtype == dtype
    assert images.is_contiguous(memory_format=layout)
    exact = torchvision_on_pillow(noise, steps(torch.float64))
    assert (distance(images[0], exact) <= exact.abs() * torch.finfo(dtype).eps / 2 + 5e-7).all()


@pytest.mark.parametrize(
    "steps",
    [
        [v2.ToTensor()],
        [v2.ToImage(), v2.ToDtype(torch.float16)],
        [v2.ToImage(), v2.ToDtype(torch.uint8, scale=True), v2.ConvertImageDtype()],
        [v2.ToImage(), v2.ToDtype(torch.float32), v2.ToDtype(torch.bfloat16, scale=True)],
        [v2.ToTensor(), v2.Normalize([0.5], [0.5]), v2.Normalize(MEAN, [1, -2, 3])],
        [v2.ToTensor(), v2.Normalize(MEAN, STD), v2.CenterCrop(9), v2.RandomHorizontalFlip(1)],
        [v2.ToTensor(), v2.Normalize([0.5], [0.5]), v2.RandomCrop((65, 87), 2, fill=1)],
    ],
)
def test_conversions(noise, steps):
    expected = torchvision_on_pillow(noise, steps)
    torch.testing.assert_close(load(noise, steps)[0], expected, rtol=0, atol=1e-6)


def test_a_resize_after_conversion_is_within_a_level(noise):
    steps = [v2.ToTensor(), v2.Resize(40)]
    assert distance(load(noise, steps)[0], torchvision_on_pillow(noise, steps)).max() <= 1 / 255


def test_a_models_preset(noise):
    preset = ResNet50_Weights.IMAGENET1K_V2.transforms()
    with Image.open(noise) as image:
        found = distance(load(noise, preset)[0], preset(image))
    assert found.max() <= 1.001 / 255 / min(STD)
    assert found.mean() < 0.05 / 255 / min(STD)


def test_the_three_families_give_equal_bytes(noise):
    def geometry(family):
        return [
            family.RandomCrop(50, padding=(3, 7)),
            family.RandomResizedCrop(32),
            family.RandomHorizontalFlip(),
        ]

    chains = [
        v1.Compose([*geometry(v1), v1.ToTensor(), v1.Normalize(MEAN, STD)]),
        v2.Compose(
            [v2.ToImage(), *geometry(v2), v2.ToDtype(torch.float32, True), v2.Normalize(MEAN, STD)]
        ),
        own.Compose([*geometry(own), own.ToDtype("float32", True), own.Normalize(MEAN, STD)]),
    ]
    first, second, third = (load(noise, chain, 32) for chain in chains)
    assert torch.equal(first, second)
    assert torch.equal(first, third)
    assert len(first.unique(dim=0)) == 32


def box_features(left, top, width, height):
    return left, top, width, height, width * height, width / height, 2 * left + width


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((96, 72), {}),
        ((12, 96), {}),  # often no try fits
        ((80, 80), {"scale": (0.3, 0.5), "ratio": (0.4, 3.0)}),
    ],
)
@pytest.mark.plain_build_only
def test_crop_boxes_follow_torchvisions_distribution(tmp_path, shape, options):
    count = 3000
    path = save_coordinates(tmp_path / "coordinates.png", *shape)
    crop = v2.RandomResizedCrop(96, interpolation="nearest", **options)
    images = load(path, crop, count)
    start, end = images[:, :2, 0, 0].int(), images[:, :2, -1, -1].int() + 1
    ours = box_features(*start.T, *(end - start).T)

    torch.manual_seed(0)
    blank = torch.empty(3, shape[1], shape[0])
    boxes = [v1.RandomResizedCrop.get_params(blank, crop.scale, crop.ratio) for _ in range(count)]
    top, left, height, width = torch.tensor(boxes).T
    for found, expected in zip(ours, box_features(left, top, width, height), strict=True):
        assert stats.ks_2samp(found, expected, method="asymp").pvalue > 0.001


@pytest.mark.parametrize(
    "crop",
    [
        v2.RandomCrop((3, 4)),
        v2.RandomCrop(6, padding=(2, 1), fill=7),
        v2.RandomCrop((7, 9), pad_if_needed=True),
        v2.RandomCrop((9, 6), padding=1, pad_if_needed=True, padding_mode="edge"),
    ],
)
def test_random_crop_takes_torchvisions_places_equally_often(tmp_path, crop):
    path = save_coordinates(tmp_path / "coordinates.png", 7, 5)
    ours, counts = load(path, crop, 2000).unique(dim=0, return_counts=True)
    torch.manual_seed(0)
    theirs = torch.stack([torchvision_on_pillow(path, [crop]) for _ in range(500)])
    assert torch.equal(ours, theirs.unique(dim=0))
    assert stats.chisquare(counts.double()).pvalue > 0.001


def test_flips_are_independent_and_at_their_rates(tmp_path):
    path = save_coordinates(tmp_path / "coordinates.png", 2, 2)
    images = load(path, [v2.RandomHorizontalFlip(), v2.RandomVerticalFlip(0.2)], 4000)
    counts = torch.bincount(images[:, 0, 0, 0] + 2 * images[:, 1, 0, 0], minlength=4)
    assert stats.chisquare(counts.double(), [1600, 1600, 400, 400]).pvalue > 0.001


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ([v2.ToImage(), v2.Normalize(MEAN, STD)], r"step 2 \(Normalize\).*ToDtype"),
        ([v2.ToImage(), v2.ToDtype(torch.float64)], "float64"),
        ([v2.ToDtype(torch.float32), v2.Normalize(MEAN, STD)], "put ToImage"),
        (own.Resize(0), "size must be"),
        (v2.RandomCrop(100), "pad_if_needed"),
        ([v2.ToTensor(), v2.Normalize(MEAN, STD), v2.RandomCrop(9, 4)], "move the step before"),
    ],
)
def test_refusals_say_what_to_change(noise, transform, message):
    with pytest.raises(feedd.SpecError, match=message):
        load(noise, transform)


def test_every_simd_level_gives_equal_bytes(tmp_path, start_daemon):
    """A level that the CPU lacks falls back to the best that it has."""
    path = save_noise(tmp_path / "noise.png", 300, 200)

    def samples(level):
        start_daemon("--simd", level)
        for dtype in DTYPES:
            for interpolation, size, channels_last in (
                ("bilinear", 96, False),
                ("bicubic", 75, True),
            ):
                steps = [
                    v2.RandomResizedCrop(size, interpolation=interpolation),
                    v2.RandomHorizontalFlip(),
                    v2.ToImage(),
                    v2.ToDtype(dtype, scale=True),
                    v2.Normalize(MEAN, STD) if dtype.is_floating_point else None,
                ]
                yield load(path, steps, 16, channels_last=channels_last)

    expected = list(samples("scalar"))
    for level in "avx2", "avx512":
        for found, scalar in zip(samples(level), expected, strict=True):
            assert torch.equal(found, scalar)
