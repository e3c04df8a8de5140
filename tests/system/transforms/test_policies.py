"""torchvision's policies run by the daemon. Every result that one can give is listed on Pillow."""

import itertools

import numpy as np
import pytest
import torchvision.transforms as v1
from augmenting import assert_drawn_from, draw, noise, save
from loading import load
from PIL import Image
from torchvision.transforms import autoaugment, v2

import feedd
from feedd import transforms as own
from feedd._transforms.steps import UnknownStepError, to_steps

FILL = [250, 7, 120]

# test_augmented_bytes.py takes these steps through ASan.
pytestmark = pytest.mark.plain_build_only


@pytest.fixture
def path(tmp_path):
    """Holds most levels, unevenly, and has enough pixels for Equalize to act."""
    pixels = np.random.default_rng(0).triangular(9, 70, 255, (19, 35, 3))
    pixels.flat[:240] = np.arange(10, 250)
    return save(tmp_path / "levels.png", pixels)


def magnitudes(policy, bin_count, image):
    """For each operation, its magnitude in each bin and whether it takes a sign."""
    size = image.height, image.width
    if isinstance(policy, v2.Transform):
        space = policy._AUGMENTATION_SPACE.items()
        space = {name: (make(bin_count, *size), signed) for name, (make, signed) in space}
    elif isinstance(policy, v1.TrivialAugmentWide):
        space = policy._augmentation_space(bin_count)
    else:
        space = policy._augmentation_space(bin_count, size)
    return {
        name: ([0] * bin_count if bins is None or bins.ndim == 0 else bins.tolist(), signed)
        for name, (bins, signed) in space.items()
    }


def both_signs(policy, space, image, name, index):
    bins, signed = space[name]
    for magnitude in (bins[index], -bins[index] if signed else bins[index]):
        arguments = image, name, magnitude, policy.interpolation
        if isinstance(policy, v2.Transform):
            yield policy._apply_image_or_video_transform(*arguments, policy._fill)
        else:
            yield autoaugment._apply_op(*arguments, policy.fill)


def one_operation(policy, image, indices):
    space = magnitudes(policy, policy.num_magnitude_bins, image)
    for name, index in itertools.product(space, indices):
        yield from both_signs(policy, space, image, name, index)


def opened(path):
    with Image.open(path) as image:
        return image.copy()


@pytest.mark.parametrize(
    "policy", [v1.TrivialAugmentWide(fill=FILL), v2.TrivialAugmentWide(), v2.TrivialAugmentWide(6)]
)
def test_trivial_augment(path, policy):
    bins = range(policy.num_magnitude_bins)
    outcomes = [(image, 1) for image in one_operation(policy, opened(path), bins)]
    assert_drawn_from(draw(path, policy, 6 * len(outcomes)), outcomes)


@pytest.mark.parametrize(
    "policy", [v1.RandAugment(), v2.RandAugment(1, 30, fill=FILL), v2.RandAugment(1, 3, 10)]
)
def test_rand_augment(path, policy):
    images = [opened(path)]
    for _ in range(policy.num_ops):
        images = [new for old in images for new in one_operation(policy, old, [policy.magnitude])]
    assert_drawn_from(draw(path, policy, 4000), [(image, 1) for image in images])


@pytest.mark.parametrize(
    ("family", "name"), [(v1, "imagenet"), (v2, "imagenet"), (v2, "cifar10"), (v1, "svhn")]
)
def test_auto_augment(path, family, name):
    policy = family.AutoAugment(v1.AutoAugmentPolicy(name), fill=FILL)
    original = opened(path)
    space = magnitudes(policy, 10, original)
    outcomes = []
    for pair in policy._get_policies(policy.policy):
        so_far = [(original, 1)]
        for operation, chance, index in pair:
            so_far = [(image, weight * (1 - chance)) for image, weight in so_far] + [
                (changed, weight * chance / 2)
                for image, weight in so_far
                for changed in both_signs(policy, space, image, operation, index or 0)
            ]
        outcomes += so_far
    assert_drawn_from(draw(path, policy, 5000), outcomes)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_interpolated_policies_are_within_a_level(path, interpolation):
    policy = v2.TrivialAugmentWide(4, v1.InterpolationMode(interpolation), FILL)
    outcomes = np.array(list(one_operation(policy, opened(path), range(4))), np.int16)
    for image in draw(path, policy, 300):
        assert np.abs(outcomes - image).max(axis=(1, 2, 3)).min() <= 1


def test_a_mask_takes_a_policys_moves_and_not_its_colours(path, tmp_path):
    image = opened(path)
    mask = image.getchannel("G")
    for name, content in (("images", image), ("masks", mask)):
        (tmp_path / name).mkdir()
        content.save(tmp_path / name / "a.png")
    policy, for_mask = v2.TrivialAugmentWide(3), v2.TrivialAugmentWide(3, fill=255)
    space = magnitudes(policy, 3, image)
    expected = set()
    for name, index in itertools.product(space, range(3)):
        move = name if name.startswith(("Shear", "Translate", "Rotate")) else "Identity"
        images = both_signs(policy, space, image, name, index)
        masks = both_signs(for_mask, space, mask, move, index)
        expected |= {(a.tobytes(), b.tobytes()) for a, b in zip(images, masks, strict=True)}
    pairs = feedd.PairedFolders(tmp_path / "images", tmp_path / "masks")
    images, masks = load(pairs, 1000, transform=policy, sampler=[0] * 1000, seed=0).peek()
    found = zip(images.transpose(0, 2, 3, 1), masks.astype(np.uint8), strict=True)
    assert {(a.tobytes(), b.tobytes()) for a, b in found} == expected


@pytest.mark.parametrize("name", ["RandAugment", "TrivialAugmentWide", "AutoAugment"])
def test_own_classes_have_torchvisions_defaults(path, name):
    ours, theirs = (draw(path, getattr(family, name)(), 200) for family in (own, v2))
    assert np.array_equal(ours, theirs)


def test_own_classes_run_in_the_trainer_after_a_function(path):
    steps = [own.CenterCrop(16), lambda image: image, own.AutoAugment("svhn"), own.Pad(2)]
    assert draw(path, [*steps, own.PILToTensor()], 4, output="torch").shape == (4, 20, 20, 3)


@pytest.mark.parametrize(
    ("policy", "table"),
    [
        (v1.AutoAugment(), "policies"),
        (v2.AutoAugment(), "_policies"),
        (v2.RandAugment(), "_AUGMENTATION_SPACE"),
    ],
)
def test_a_changed_table_is_left_to_the_trainer(policy, table):
    setattr(policy, table, [[("Invert", 1, None)]])
    with pytest.raises(UnknownStepError, match="table that was changed"):
        to_steps(policy)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (own.RandAugment(num_magnitude_bins=5), "magnitude is 9, but must be under"),
        (own.RandAugment(-1), "num_ops must be an integer from 0 to 64"),
        (own.TrivialAugmentWide(1), "num_magnitude_bins must be"),
        (own.AutoAugment("mnist"), "policy must be one of imagenet, cifar10, svhn"),
        ([own.ToTensor(), own.Normalize([0.5], [0.2]), own.RandAugment()], "move it before"),
    ],
)
def test_refusals(tmp_path, steps, message):
    with pytest.raises(feedd.SpecError, match=message):
        draw(noise(tmp_path, 8, 8), steps)
