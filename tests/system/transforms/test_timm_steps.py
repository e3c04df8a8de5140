"""timm's transform objects run by the daemon, against timm on Pillow."""

import collections
import itertools
import random

import numpy as np
import pytest
import torch
from augmenting import (
    SIGNIFICANCE,
    assert_alike,
    assert_drawn_from,
    assert_same_distribution,
    coordinates,
    draw,
    noise,
    on_pillow,
    save,
)
from loading import load
from PIL import Image
from scipy import stats
from timm.data import auto_augment, create_transform
from timm.data import transforms as timm_transforms
from timm.data.auto_augment import AugmentOp, RandAugment
from torchvision.transforms import Compose

import feedd
from feedd import transforms as own
from feedd._transforms.steps import UnknownStepError, to_steps

# Importing timm takes seconds. test_augmented_bytes.py takes these steps through ASan.
pytestmark = pytest.mark.plain_build_only

WARPS = ("Rotate", "Shear", "Translate")


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)
    np.random.seed(0)


@pytest.fixture
def path(tmp_path):
    return noise(tmp_path, 41, 30, levels=(5, 240))


def both_signs(path, op, monkeypatch):
    for unit in (0, 1):
        monkeypatch.setattr(random, "random", lambda unit=unit: unit)
        yield on_pillow(path, op)


def assert_covers(images, outcomes, levels, what):
    """Each image is close to some outcome, and each outcome to some image."""
    outcomes = np.array(list(outcomes), np.int16)
    close = np.array([np.abs(outcomes - image).max(axis=(1, 2, 3)) <= levels for image in images])
    assert close.any(axis=0).all(), what
    assert close.any(axis=1).all(), what


@pytest.mark.parametrize("name", sorted(auto_augment.NAME_TO_OP.keys() - {"GaussianBlurRand"}))
def test_each_operation(path, name, monkeypatch):
    warps = name.startswith(WARPS)
    for interpolation in (Image.NEAREST, Image.BILINEAR, Image.BICUBIC) if warps else [0]:
        hparams = {
            "translate_const": 17,
            "img_mean": (124, 116, 104),
            "interpolation": interpolation,
            "magnitude_max": 14,
        }
        ops = [AugmentOp(name, 1, magnitude, hparams) for magnitude in (0, 1, 4, 9, 10, 15)]
        outcomes = [image for op in ops for image in both_signs(path, op, monkeypatch)]
        assert_covers(draw(path, RandAugment(ops, 1), 120), outcomes, bool(interpolation), name)


def test_warps_draw_their_filter(path, monkeypatch):
    images = draw(path, AugmentOp("Rotate", 1), 400)
    ops = [AugmentOp("Rotate", 1, 10, {"interpolation": each}) for each in (2, 3)]
    outcomes = np.array([image for op in ops for image in both_signs(path, op, monkeypatch)], int)
    assert_covers(images, outcomes, 1, "Rotate")
    closest = [np.abs(outcomes - image).sum(axis=(1, 2, 3)).argmin() for image in images]
    assert stats.chisquare(np.bincount(closest)).pvalue > SIGNIFICANCE


@pytest.mark.parametrize(
    ("name", "magnitude", "hparams"),
    [
        ("Brightness", 9, {"magnitude_std": 0.5}),
        ("BrightnessIncreasing", 2, {"magnitude_std": 4, "magnitude_max": 7}),
        ("Brightness", 8, {"magnitude_std": float("inf")}),
        ("GaussianBlurRand", 7, {"magnitude_std": 0}),
    ],
)
def test_magnitudes_follow_timms_distribution(tmp_path, name, magnitude, hparams):
    path = noise(tmp_path, 8, 8, levels=(0, 130))
    op = AugmentOp(name, 0.8, magnitude, hparams)
    theirs = [[on_pillow(path, op).std()] for _ in range(2000)]
    assert_same_distribution([[image.std()] for image in draw(path, op, 2000)], theirs)


@pytest.mark.parametrize("weights", [None, [0.6, 0.3, 0, 0.1]])
def test_rand_augment_chooses_as_timm_does(path, weights):
    ops = [AugmentOp(name, 1, 5) for name in ("Invert", "Posterize", "Equalize", "SolarizeAdd")]
    outcomes = []
    for first, second in itertools.product(range(len(ops)), repeat=2):
        chance = 1
        if weights:
            chance = (first != second) * weights[first] * weights[second] / (1 - weights[first])
        outcomes.append((on_pillow(path, lambda x, a=ops[first], b=ops[second]: b(a(x))), chance))
    assert_drawn_from(draw(path, RandAugment(ops, 2, weights), 2000), outcomes)


@pytest.mark.parametrize("policy", ["v0", "originalr"])
def test_auto_augment_gives_timms_images_as_often(tmp_path, policy):
    path = noise(tmp_path, 20, 16, levels=(5, 240))
    transform = auto_augment.auto_augment_transform(policy, {"interpolation": Image.NEAREST})
    ours = collections.Counter(image.tobytes() for image in draw(path, transform, 2000))
    theirs = collections.Counter(on_pillow(path, transform).tobytes() for _ in range(2000))
    table = [[ours[key], theirs[key]] for key in ours | theirs]
    assert stats.chi2_contingency(table).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("size", [(61, 83), (90, 31)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"input_size": (3, 24, 40), "crop_pct": 0.95},
        {"crop_mode": "squash", "crop_border_pixels": 3},
        {"crop_mode": "border", "crop_pct": 1.0},
        {"is_training": True, "no_aug": True},
    ],
    ids=str,
)
def test_evaluation(tmp_path, size, options):
    path = noise(tmp_path, *size)
    transform = create_transform(**{"input_size": 32, **options}, use_prefetcher=True)
    assert_alike(draw(path, transform)[0], on_pillow(path, transform).transpose(1, 2, 0), 1, size)


@pytest.mark.parametrize(
    "steps",
    [
        create_transform(30, crop_pct=1.0).transforms,
        [timm_transforms.MaybePILToTensor(), timm_transforms.MaybeToTensor()],
        [timm_transforms.ToNumpy()],
        [timm_transforms.ToTensor(torch.float16)],
        [timm_transforms.CenterCropOrPad((25, 90), 0, "reflect"), timm_transforms.ToNumpy()],
    ],
)
def test_conversions_and_padding(path, steps):
    theirs = on_pillow(path, Compose(steps))
    ours = draw(path, steps)[0].transpose(2, 0, 1)
    assert ours.dtype == theirs.dtype
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def corners(image):
    return image[[0, -1, 12], [0, -1, 12], :2].ravel()


@pytest.mark.parametrize("mode", ["rrc", "rkrc", "rkrr"])
def test_training_crops_follow_timms_distribution(tmp_path, mode):
    path = coordinates(tmp_path, 120, 100)
    scale = None if mode == "rrc" else (0.5, 1.6)
    options = {"train_crop_mode": mode, "scale": scale, "interpolation": "nearest"}
    steps = create_transform(24, True, color_jitter=None, hflip=0, use_prefetcher=True, **options)
    theirs = [on_pillow(path, steps).transpose(1, 2, 0) for _ in range(600)]
    assert_same_distribution(map(corners, draw(path, steps, 600)), map(corners, theirs))


def test_random_interpolation_is_bilinear_or_bicubic(tmp_path):
    path = save(tmp_path / "edge.png", np.repeat([50, 200], 96).reshape(8, 8, 3))
    crop = timm_transforms.RandomResizedCropAndInterpolation(20, (1, 1), (1, 1), "random")
    images = draw(path, crop, 400)
    assert_covers(images, [on_pillow(path, crop) for _ in range(20)], 1, "crop")
    overshoots = int((images.max(axis=(1, 2, 3)) > 200).sum())
    assert stats.binomtest(overshoots, len(images)).pvalue > SIGNIFICANCE


@pytest.mark.parametrize(
    "policy", [None, "rand-m9-mstd0.5-inc1", "rand-m20-n3-mmax25-mstd101-p0.8-t3aw", "3a", "v0r"]
)
def test_whole_recipes_give_timms_statistics(folder, policy):
    path = next(folder.glob("class1/*"))
    torch.manual_seed(0)
    transform = create_transform(16, True, auto_augment=policy, interpolation="random")
    theirs = [on_pillow(path, transform) for _ in range(500)]
    with load(path, 500, transform=transform, sampler=[0] * 500, seed=0) as loader:
        ours = np.array(next(iter(loader))[0])
    measured = ([[each.mean(), each.std(), each[0, 0, 0]] for each in it] for it in (ours, theirs))
    assert_same_distribution(*measured)


def test_augmix_runs_in_the_trainer_after_a_crop_with_random_interpolation(folder):
    transform = create_transform(16, True, auto_augment="augmix-m5", interpolation="random")
    with load(folder, 4, transform=transform, output="torch") as loader:
        assert next(iter(loader))[0].shape == (4, 3, 16, 16)


def test_own_operation_has_timms_defaults():
    (ours,), (theirs,) = to_steps(own.TimmAugmentOp("Rotate")), to_steps(AugmentOp("Rotate"))
    assert {**ours, "fill": [ours["fill"]] * 3} == theirs


def with_function(op, function):
    op.aug_fn = function
    return op


@pytest.mark.parametrize(
    ("steps", "name"),
    [
        (create_transform(8, True, auto_augment="augmix-m5"), "AugMixAugment"),
        (timm_transforms.RandomPad((9, 9)), "RandomPad"),
        (RandAugment([with_function(AugmentOp("Invert"), abs)]), "auto_augment.AugmentOp"),
    ],
)
def test_other_objects_are_left_to_the_trainer(steps, name):
    with pytest.raises(UnknownStepError, match=name):
        to_steps(steps)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (create_transform(8, interpolation="lanczos"), "interpolation 'lanczos'"),
        (AugmentOp("Rotate", hparams={"interpolation": (0, 2)}), "bilinear and bicubic"),
        (own.TimmAugmentOp("Cutout"), "name must be one of"),
        (own.TimmRandAugment([own.Pad(1)]), "ops must be a list of TimmAugmentOp"),
        (own.TimmRandAugment([own.TimmAugmentOp("Invert")], 2, [1]), "choice_weights must be"),
    ],
)
def test_refusals(path, steps, message):
    with pytest.raises(feedd.SpecError, match=message):
        draw(path, steps)
