"""The loaders under comparison. Each does a random resized crop to 224 and a flip."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

import feedd

BATCH_SIZE = 64
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def crop_and_flip() -> list[Any]:
    return [v2.RandomResizedCrop(224, antialias=True), v2.RandomHorizontalFlip()]


def data_loader(dataset: Any, shuffle: bool = True) -> Iterable[Any]:
    workers = len(os.sched_getaffinity(0))
    return DataLoader(
        dataset,
        batch_size=BATCH_SIZE,
        shuffle=shuffle,
        num_workers=workers,
        persistent_workers=True,
    )


def _decode(path: str) -> torch.Tensor:
    return decode_image(path, mode=ImageReadMode.RGB)


def decode_image_uint8(folder: Path) -> Iterable[Any]:
    """As torchvision's guide advises for speed: v2, tensors, uint8, bilinear."""
    return data_loader(datasets.ImageFolder(folder, v2.Compose(crop_and_flip()), loader=_decode))


def pillow_float32(folder: Path) -> Iterable[Any]:
    """The recipe of PyTorch's ImageNet example."""
    steps = [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
    return data_loader(datasets.ImageFolder(folder, transforms.Compose(steps)))


def feedd_uint8(folder: Path) -> Iterable[Any]:
    return feedd.Loader(folder, batch_size=BATCH_SIZE, shuffle=True, transform=crop_and_flip())


def feedd_float32(folder: Path) -> Iterable[Any]:
    to_float = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    return feedd.Loader(
        folder, batch_size=BATCH_SIZE, shuffle=True, transform=crop_and_flip() + to_float
    )


CONTENDERS: dict[str, Callable[[Path], Iterable[Any]]] = {
    "feedd, uint8": feedd_uint8,
    "DataLoader, decode_image, uint8": decode_image_uint8,
    "feedd, float32": feedd_float32,
    "DataLoader, Pillow, float32": pillow_float32,
}

PAIRS = [
    ("feedd, uint8", "DataLoader, decode_image, uint8"),
    ("feedd, float32", "DataLoader, Pillow, float32"),
]
