"""Pad, RandomRotation and RandomAffine run by the daemon, against torchvision on Pillow."""

import itertools

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from augmenting import assert_alike, assert_same_distribution, coordinates, draw, noise, on_pillow
from torchvision.transforms import v2

import feedd
from feedd import transforms as own

MODES = v1.InterpolationMode
FILTERS = [MODES.NEAREST, MODES.BILINEAR, MODES.BICUBIC]
FILL = (250, 7, 120)


def fixed(*values):
    """Ranges that hold one value each."""
    return [end for value in values for end in (value, value)]


def check(path, step):
    exact = getattr(step, "interpolation", MODES.NEAREST) == MODES.NEAREST
    assert_alike(draw(path, step)[0], on_pillow(path, step), 0 if exact else 1, step)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_pad_is_exact(tmp_path, mode):
    path = noise(tmp_path, 13, 9)
    check(path, v1.Pad((2, 30), FILL, mode))
    check(path, v2.Pad((1, 2, 3, 4), 9, mode))
    check(path, v2.Pad((-3, 5, 20, -2), FILL, mode))


@pytest.mark.parametrize("interpolation", FILTERS)
def test_rotation(tmp_path, interpolation):
    path = noise(tmp_path, 53, 38)
    for angle, expand in [(0, 0), (17.3, 0), (-135, 1), (90, 0), (270, 1), (180, 1), (3600.5, 1)]:
        check(path, v1.RandomRotation(fixed(angle), interpolation, bool(expand), fill=FILL))
    check(path, v2.RandomRotation(fixed(30), interpolation, False, (0, 0)))
    check(path, v2.RandomRotation(fixed(90), interpolation, True, (7.5, 50), 99))


@pytest.mark.parametrize("interpolation", FILTERS)
def test_affine(tmp_path, interpolation):
    path = noise(tmp_path, 53, 38)
    for angle, scale, shear, center in [
        (25, 0.8, (10, -20), None),
        (0, 1.5, (0, 0), None),
        (0, 1, (33, 0), (0, 0)),
        (0, 1, (0, -12), (5, 9)),
        (180, 0.05, (0, 0), None),
        (-100, 30, (80, 5), (20, 20)),
    ]:
        ranges = fixed(angle), None, fixed(scale), fixed(*shear)
        check(path, v2.RandomAffine(*ranges, interpolation, FILL, center))


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (40000, 3)])
def test_extreme_sizes(tmp_path, size):
    """Pillow's nearest changes its arithmetic at 32,768 pixels."""
    for interpolation in FILTERS:
        check(noise(tmp_path, *size), v1.RandomRotation(fixed(0.004), interpolation, fill=FILL))


def test_warps_among_other_steps(tmp_path):
    turn = v2.RandomRotation(fixed(20), MODES.NEAREST, expand=True, fill=FILL)
    steps = [v2.RandomHorizontalFlip(1), turn, v2.Pad(3), turn, turn, v2.CenterCrop(50)]
    check(noise(tmp_path, 53, 38), v2.Compose(steps))


def recover_map(image):
    """The affine map that fits the coordinates which an image still shows."""
    y, x = np.nonzero(image[..., 2])
    places = np.stack([x - 24, y - 20, np.ones_like(x)], axis=1)
    return np.linalg.lstsq(places, image[y, x, :2].astype(float), rcond=None)[0].ravel()


@pytest.mark.plain_build_only
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomRotation", [40]),
        ("RandomAffine", [(-10, 50), (0.1, 0.3), (0.7, 1.3), (-20, 5, 0, 15)]),
        ("RandomAffine", [0, (0.03, 0.3), None, 25]),
    ],
)
def test_parameters_follow_torchvisions_distribution(tmp_path, name, arguments):
    path = coordinates(tmp_path, 48, 40)
    torch.manual_seed(0)
    theirs = [on_pillow(path, getattr(v1, name)(*arguments)) for _ in range(400)]
    ours = draw(path, getattr(own, name)(*arguments), 400)
    assert_same_distribution(map(recover_map, ours), map(recover_map, theirs))


def test_maps_that_lose_all_precision_stay_inside_the_image(tmp_path):
    path = noise(tmp_path, 20, 16, levels=(100, 110))
    choices = itertools.product(FILTERS, [(1e-6, 2e-6), (1, 1), (1e6, 1e6)], [None, (1e9, -1e9)])
    steps = [
        own.RandomAffine(degrees, (1, 1), scale, fixed(*shear), interpolation, 105, center)
        for interpolation, scale, center in choices
        for degrees, shear in [(0, (90, 0)), (180, (90, 90)), (180, (0, 0))]
    ]
    images = draw(path, own.RandomChoice(steps), 1000)
    assert 90 < images.min() <= 100
    assert 109 <= images.max() < 120


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (own.Pad((1, 2, 3)), r"\(Pad\): padding must be"),
        ([own.CenterCrop(4), own.Pad((-2, 0))], "cut away all of an image 4 wide"),
        (own.RandomRotation(-5), "degrees must be an angle from 0"),
        (own.RandomRotation(5, center=[1]), r"center must be \[x, y\]"),
        (own.RandomRotation(5, "lanczos"), "RandomRotation: interpolation 'lanczos'"),
        (own.RandomAffine(5, translate=(2, 0)), "translate must be"),
        (own.RandomAffine(5, scale=(0, 1)), "scale must be"),
        (own.RandomAffine(5, shear=(1, 2, 3)), "shear must be"),
        (own.RandomAffine(5, fill=300), "fill must be whole numbers"),
        ([own.ToTensor(), own.Normalize([0.45], [0.2]), own.RandomRotation(5)], "move the step"),
    ],
)
def test_refusals(tmp_path, steps, message):
    with pytest.raises(feedd.SpecError, match=message):
        draw(noise(tmp_path, 8, 8), steps)
