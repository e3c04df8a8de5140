"""Colour, blur, erasing and nested steps, run by the daemon, against torchvision on Pillow."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from loading import digest
from PIL import Image
from scipy import stats
from timm.data.random_erasing import RandomErasing as TimmErasing
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional
from transforming import MEAN, STD, distance, load, save, save_noise, torchvision_on_pillow

import feedd
from feedd import transforms as own

pytestmark = [
    pytest.mark.plain_build_only,  # the unit tests run these steps under the sanitizers
]

NORMALIZE = [v1.ToTensor(), v2.Normalize(MEAN, STD)]
ALPHA = 0.001


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Noise, a dim and lopsided one, one with a flat channel, and a flat one."""
    root, rng = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    shape = (37, 53, 3)
    contents = [
        rng.integers(0, 256, shape),
        rng.beta(2, 5, shape) * (90, 170, 230) + 20,
        rng.integers(0, 256, shape) * (1, 0, 1) + (0, 77, 0),
        np.full(shape, (200, 10, 90)),
    ]
    (root / "only").mkdir()
    return [save(root / f"only/{i}.png", pixels) for i, pixels in enumerate(contents)]


def distance_from_torchvision(pictures, steps, **options):
    with feedd.Loader(
        pictures[0].parents[1], batch_size=len(pictures), transform=steps, **options
    ) as loader:
        ours = next(iter(loader))[0].clone()
    return distance(ours, torch.stack([torchvision_on_pillow(path, steps) for path in pictures]))


def jitter(**amounts):
    return v2.ColorJitter(**{key: (amount, amount) for key, amount in amounts.items()})


EXACT = [
    *(
        jitter(**{key: factor})
        for key in ("brightness", "contrast", "saturation")
        for factor in (0, 0.3, 1.7, 1000)
    ),
    v2.Grayscale(1),
    v2.Grayscale(3),
    v2.RandomGrayscale(1),
    *(v2.RandomSolarize(threshold, 1) for threshold in (0, 0.5, 77, 127.5, 255, 256)),
    *(v2.RandomPosterize(bits, 1) for bits in (1, 5, 8)),
    *(v2.RandomAdjustSharpness(factor, 1) for factor in (0, 0.4, 2.3)),
    v2.RandomInvert(1),
    v2.RandomAutocontrast(1),
    v2.RandomEqualize(1),
]


def test_integer_steps_are_exact(pictures):
    for step in EXACT:
        assert distance_from_torchvision(pictures, [step]).max() == 0, step


@pytest.mark.parametrize("channels_last", [False, True])
def test_steps_come_in_any_order(pictures, channels_last):
    steps = [
        jitter(contrast=1.4),
        v2.RandomAdjustSharpness(2, 1),
        v2.RandomEqualize(1),
        v2.Grayscale(1),
        v2.RGB(),
        v2.CenterCrop((20, 60)),
        v2.CenterCrop((2, 31)),
        v2.Resize((45, 40), "nearest"),
        v2.RandomHorizontalFlip(1),
        v2.RandomApply([v2.RandomVerticalFlip(1), v2.RandomSolarize(99, 1)], 1),
    ]
    rng = random.Random(channels_last)
    for _ in range(15):
        chain = rng.sample(steps, 5)
        found = distance_from_torchvision(pictures, chain, channels_last=channels_last)
        assert found.max() == 0, chain


def test_hue_is_pillows(tmp_path):
    path = save_noise(tmp_path / "noise.bmp", 400, 300)
    for turns in (-0.5, -0.13, 0.001, 0.07, 0.5):
        step = jitter(hue=turns)
        assert distance(load(path, step)[0], torchvision_on_pillow(path, [step])).max() == 0


@pytest.mark.parametrize(
    ("kernel", "sigma"), [(3, 0.1), (3, 0.8), (23, 0.3), (23, 2), ((9, 1), 5), ((5, 63), 20)]
)
def test_blur_is_within_a_level(pictures, kernel, sigma):
    found = distance_from_torchvision(pictures, [v2.GaussianBlur(kernel, sigma)])
    assert found.max() <= 1
    assert found.mean() < 0.04


def test_one_channel_is_normalised(pictures):
    steps = [v2.Grayscale(), v1.ToTensor(), v2.Normalize([0.13], [0.31])]
    assert distance_from_torchvision(pictures, steps).max() < 1e-6


@pytest.mark.parametrize("convert", [v2.ToImage(), v1.ToTensor()])
def test_on_tensors_colours_are_within_two_levels(pictures, convert):
    level = 1 if isinstance(convert, v2.ToImage) else 1 / 255
    for step in (
        jitter(brightness=1.3),
        jitter(contrast=0.6),
        jitter(saturation=1.4),
        v2.RandomGrayscale(1),
        v2.RandomSolarize(127.5 * level, 1),
        v2.RandomAutocontrast(1),
        v2.RandomAdjustSharpness(2, 1),
        v2.GaussianBlur(5, 1),
    ):
        assert distance_from_torchvision(pictures, [convert, step]).max() <= 2 * level, step


def assert_same_frequencies(ours, theirs):
    """Of whole images, which must each be one that torchvision makes."""
    counts = [Counter(digest(image.numpy().tobytes()) for image in side) for side in (ours, theirs)]
    assert counts[0].keys() == counts[1].keys()
    assert len(counts[0]) > 1
    table = [[side[outcome] for outcome in counts[0]] for side in counts]
    assert stats.chi2_contingency(table).pvalue > ALPHA


def torchvision_samples(path, step, count):
    torch.manual_seed(0)
    random.seed(0)
    with Image.open(path) as image:
        return torch.stack([functional.pil_to_tensor(step(image)) for _ in range(count)])


@pytest.mark.parametrize(
    "step",
    [
        v1.Compose([v1.RandomGrayscale(), v1.RandomSolarize(90), v1.RandomPosterize(3, 0.7)]),
        v1.Compose([v1.RandomInvert(0.3), v1.RandomAutocontrast(), v1.RandomAdjustSharpness(3)]),
        v1.RandomApply(torch.nn.ModuleList([v1.RandomInvert(), v1.RandomVerticalFlip()]), 0.8),
        v1.RandomChoice([v1.Grayscale(3), v1.RandomInvert(), v1.RandomVerticalFlip()], [1, 2, 5]),
        v2.RandomChoice(
            [
                v2.Compose([v2.RandomApply([v2.RandomInvert()]), v2.RandomHorizontalFlip()]),
                v2.Grayscale(3),
            ]
        ),
    ],
)
def test_choices_are_as_frequent_as_torchvisions(tmp_path, step):
    path = save_noise(tmp_path / "noise.png", 4, 4)
    assert_same_frequencies(load(path, step, 2000), torchvision_samples(path, step, 600))


def test_jitter_takes_every_order_equally_often(tmp_path):
    path = save_noise(tmp_path / "noise.png", 6, 6)
    amounts = {"brightness": 1.3, "contrast": 0.7, "saturation": 1.6, "hue": 0.2}
    orders = [
        torchvision_on_pillow(path, [jitter(**{key: amounts[key]}) for key in order])
        for order in itertools.permutations(amounts)
    ]
    found, counts = load(path, jitter(**amounts), 2400).unique(dim=0, return_counts=True)
    assert torch.equal(found, torch.stack(orders).unique(dim=0))
    assert len(found) == 24
    assert stats.chisquare(counts.double()).pvalue > ALPHA


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ColorJitter", [1.2]),
        ("ColorJitter", [0, 0.4]),
        ("ColorJitter", [0, 0, (0.2, 1.1)]),
        ("ColorJitter", [0, 0, 0, 0.1]),
        ("GaussianBlur", [5]),
    ],
)
def test_amounts_follow_torchvisions_distribution(tmp_path, name, arguments):
    pixels = np.full((3, 3, 3), (20, 60, 200))
    pixels[1, 1] = 110, 180, 40
    path = save(tmp_path / "dot.png", pixels)
    ours = load(path, getattr(own, name)(*arguments), 2000)
    theirs = torchvision_samples(path, getattr(v1, name)(*arguments), 600)
    assert len(ours[:, 0, 1, 1].unique()) > 25
    assert stats.ks_2samp(ours[:, 0, 1, 1], theirs[:, 0, 1, 1], method="asymp").pvalue > ALPHA


def box_features(changed):
    """Of the box around what changed in each image that did."""
    changed = changed[changed.flatten(1).any(1)]
    rows, columns = changed.any(2).int(), changed.any(1).int()
    height, width = rows.sum(1), columns.sum(1)
    return rows.argmax(1), columns.argmax(1), height, width, height / width, changed.sum((1, 2))


@pytest.mark.parametrize(
    "step",
    [
        v1.RandomErasing(),
        v2.RandomErasing(0.9, (0.4, 0.9), (0.1, 0.5), "random"),  # often no try fits
        TimmErasing(0.7, device="cpu"),
        TimmErasing(0.8, min_aspect=0.5, mode="pixel", max_count=3, device="cpu"),
    ],
)
def test_erased_boxes_follow_the_same_distribution(tmp_path, step):
    path, count = save(tmp_path / "white.png", np.full((20, 28, 3), 255)), 1000
    ours = load(path, [v1.ToTensor(), step], count)[:, 0] != 1
    torch.manual_seed(0)
    random.seed(0)
    theirs = torch.stack([step(torch.ones(1, 20, 28))[0] != 1 for _ in range(count)])
    ours, theirs = box_features(ours), box_features(theirs)
    rates = [[len(side[0]), count - len(side[0])] for side in (ours, theirs)]
    assert stats.chi2_contingency(rates).pvalue > ALPHA
    for found, expected in zip(ours, theirs, strict=True):
        assert stats.ks_2samp(found, expected, method="asymp").pvalue > ALPHA


SQUARE = {"p": 1, "scale": (0.2, 0.2), "ratio": (1, 1)}  # 20 by 20 of 37 by 53


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("before", "value", "after", "limit"),
    [
        ([], (1, 2, 3), [v2.RandomInvert(1)], 0),
        ([v1.ToTensor()], 0, NORMALIZE[1:], 1e-6),
        ([v1.ToTensor()], (0.5, -1, 7), NORMALIZE[1:], 1e-5),
        (NORMALIZE, 0, [], 1e-6),
        (NORMALIZE, 0.3, [v2.ToDtype(torch.float16)], 2**-9),
        (NORMALIZE, 0.3, [v2.ToDtype(torch.bfloat16)], 2**-6),
        ([v2.Grayscale(), v1.ToTensor()], 0.5, [], 1e-6),
    ],
)
def test_erasing_fills_its_box_alone(pictures, before, value, after, limit, channels_last):
    path, step = pictures[3], v2.RandomErasing(**SQUARE, value=value)
    plain = load(path, [*before, *after])[0]
    for image in load(path, [*before, step, *after], 4, channels_last=channels_last):
        top, left = (image != plain).any(0).nonzero()[0].tolist()
        expected = torchvision_on_pillow(path, before)
        expected[:, top : top + 20, left : left + 20] = torch.tensor(value).view(-1, 1, 1)
        assert distance(image, v2.Compose([*after, v2.Identity()])(expected)).max() <= limit


def test_erasing_after_normalize_writes_exact_zeros(pictures):
    assert (load(pictures[3], [*NORMALIZE, v2.RandomErasing(**SQUARE)]) == 0).sum() == 3 * 20 * 20


@pytest.mark.parametrize(("mode", "count"), [("pixel", 30), ("rand", 400)])
def test_noise_is_standard_normal_and_independent(pictures, mode, count):
    steps = [*NORMALIZE, own.TimmRandomErasing(1, 0.2, 0.2, 1, mode=mode)]
    images = load(pictures[3], steps, count)
    assert torch.equal(images, load(pictures[3], steps, count, channels_last=True))
    erased = (images != load(pictures[3], NORMALIZE)).any(1, keepdim=True)
    noise = images.masked_select(erased).view(count, 3, 20, 20)
    if mode == "rand":
        assert (noise == noise[..., :1, :1]).all()
        noise = noise[..., 0, 0]
    assert stats.kstest(noise.flatten(), "norm").pvalue > ALPHA
    for axis in range(noise.ndim):
        assert stats.pearsonr(noise.flatten(), noise.roll(1, axis).flatten()).pvalue > ALPHA


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([*NORMALIZE, v2.ColorJitter(0.1)], r"step 3 \(ColorJitter\).*move it before"),
        ([*NORMALIZE, v2.RandomErasing(), v2.RandomVerticalFlip()], "before the erasing"),
        ([v2.RandomErasing(value="random")], "after the conversion"),
        ([v2.Grayscale(), *NORMALIZE], "one channel"),
        ([v2.RandomApply([v2.Grayscale()])], "Grayscale with 3 channels"),
        ([own.RandomChoice([own.RGB(), own.GaussianBlur(4)])], "choice 2.*kernel_size.*odd"),
        ([own.RandomChoice([own.RGB()], [0])], "not all 0"),
        ([own.ColorJitter(hue=0.6)], "hue must be a number from 0 to 0.5"),
        ([v1.ToTensor(), TimmErasing(num_splits=2)], "num_splits"),
    ],
)
def test_refusals_say_what_to_change(pictures, steps, message):
    with pytest.raises(feedd.SpecError, match=message):
        load(pictures[0], steps)


EVERYTHING = [
    own.RandomResizedCrop(29),
    own.RandomApply([own.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
    own.RandomGrayscale(0.2),
    own.RandomChoice([own.GaussianBlur(9), own.RandomAdjustSharpness(2), own.RandomEqualize()]),
    own.RandomSolarize(128),
    own.RandomPosterize(5),
    own.RandomInvert(),
    own.RandomAutocontrast(),
    own.RandomErasing(),
    *NORMALIZE,
    own.TimmRandomErasing(mode="pixel", max_count=2),
    own.TimmRandomErasing(mode="rand"),
]


@pytest.mark.parametrize(("simd", "workers"), [("scalar", "1"), ("avx2", "3"), ("avx512", "2")])
@pytest.mark.arm
def test_bytes_are_the_same_everywhere_and_after_resuming(pictures, start_daemon, simd, workers):
    start_daemon("--simd", simd, "--workers", workers)
    options = {"batch_size": 32, "sampler": [0, 1, 2, 3] * 16, "seed": 5, "output": "numpy"}
    with feedd.Loader(pictures[0].parents[1], transform=EVERYTHING, **options) as loader:
        first = next(iter(loader))[0].tobytes()
        state = loader.state_dict()
    with feedd.Loader(pictures[0].parents[1], transform=EVERYTHING, **options) as loader:
        loader.load_state_dict(state)
        (second,) = [batch[0].tobytes() for batch in loader]
    assert digest(first + second) == "5dcd877038333bfd"
