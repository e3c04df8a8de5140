"""Runs a transform on one image, in the daemon and in torchvision."""

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import v2

import feedd

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def load(source, transform, count=1, **options):
    """`count` samples of the first image."""
    with feedd.Loader(
        source, batch_size=count, transform=transform, sampler=[0] * count, **options
    ) as loader:
        return next(iter(loader))[0].clone()


def torchvision_on_pillow(path, steps):
    with Image.open(path) as image:
        result = v2.Compose([*steps, v2.ToImage()])(image.convert("RGB"))
    return result.as_subclass(torch.Tensor)


def distance(a, b):
    assert a.shape == b.shape
    return (a.double() - b.double()).abs()


def save(path, pixels):
    Image.fromarray(pixels.astype(np.uint8)).save(path)
    return path


def save_noise(path, width, height):
    return save(path, np.random.default_rng(0).integers(0, 256, (height, width, 3)))


def save_coordinates(path, width, height):
    """Red is a pixel's column, and green its row."""
    y, x = np.mgrid[:height, :width]
    return save(path, np.stack([x, y, np.full_like(x, 255)], axis=-1))
