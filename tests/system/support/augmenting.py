"""Draws from a chain in the daemon and on Pillow, and compares them. Images are height first."""

import collections

import numpy as np
from loading import load
from PIL import Image
from scipy import stats

# Seeds are fixed, so this only says how unlucky a change of draws would have to be.
SIGNIFICANCE = 1e-4


def save(path, pixels):
    Image.fromarray(pixels.astype(np.uint8)).save(path)
    return path


def noise(root, width, height, levels=(0, 256)):
    pixels = np.random.default_rng(0).integers(*levels, (height, width, 3))
    return save(root / f"noise-{width}-{height}.png", pixels)


def coordinates(root, width, height):
    """Red is a pixel's column, green its row, and blue 255."""
    y, x = np.mgrid[:height, :width]
    return save(root / "coordinates.png", np.stack([x, y, np.full_like(x, 255)], axis=-1))


def draw(path, transform, count=1, **options):
    with load(path, count, transform=transform, sampler=[0] * count, seed=0, **options) as loader:
        return np.asarray(next(iter(loader))[0]).copy().transpose(0, 2, 3, 1)


def on_pillow(path, transform):
    with Image.open(path) as image:
        return np.asarray(transform(image))


def assert_alike(ours, theirs, levels, what):
    assert ours.shape == theirs.shape, what
    distance = np.abs(ours.astype(int) - theirs)
    assert distance.max() <= levels, what


def assert_same_distribution(ours, theirs):
    """Each gives a row of measurements for each draw."""
    columns = (np.round(list(rows), 6).T for rows in (ours, theirs))
    for index, pair in enumerate(zip(*columns, strict=True)):
        assert stats.ks_2samp(*pair, method="asymp").pvalue > SIGNIFICANCE, index


def assert_drawn_from(images, outcomes):
    """Each image is exactly one of the (image, weight) `outcomes`, as often as it should be."""
    weights = collections.Counter()
    for image, weight in outcomes:
        weights[np.asarray(image).tobytes()] += weight
    weights = +weights
    counts = collections.Counter(image.tobytes() for image in images)
    assert sum(counts[key] for key in weights) == len(images)
    expected = np.array(list(weights.values())) * len(images) / weights.total()
    assert stats.chisquare([counts[key] for key in weights], expected).pvalue > SIGNIFICANCE
