"""How each loader is set up. Peers import this from their own environments, so it needs nothing.

A loader is a function from a Task to a generator of (images, labels) that never ends. It shuffles
in evaluation too: otherwise a short turn would see only a few pictures, in runs of their copies.
One that is given a TokenTask yields inputs and targets, and for a RowTask, features and labels. One
that is given a ScriptTask yields the numbers of a batch's rows and the batch, whatever it is.
"""

import os
import random
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

SIZE = 224
FIXED_RESIZE = 256
CROP_AREA, CROP_ASPECT = (0.08, 1.0), (3 / 4, 4 / 3)
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
PREFETCH = 2  # batches that each of DataLoader's workers makes ahead
MIXED = -1  # stands for a label that blends two classes
END_OF_TEXT = 50256
MIX_WEIGHTS = (0.7, 0.3)  # of the two halves of a corpus
RANKS = 4  # that share a bucket
CPUS = len(os.sched_getaffinity(0))

Batches = Generator[Any, None, None]


class Crop(Enum):
    RESIZED = auto()  # a random resized crop, and a flip
    SHIFTED = auto()  # a fixed resize, a random crop, and a flip
    CENTRE = auto()  # a fixed resize, and a centre crop


@dataclass(frozen=True)
class Task:
    folder: Path  # has a folder for each class
    scratch: Path  # for the same pictures in other formats
    batch_size: int
    crop: Crop = Crop.RESIZED

    @property
    def flips(self) -> bool:
        return self.crop is not Crop.CENTRE


@dataclass(frozen=True)
class TokenTask:
    corpus: Path  # flat uint16, with END_OF_TEXT after each document
    batch_size: int
    seq_len: int


@dataclass(frozen=True)
class RowTask:
    folder: Path  # has the same small rows in each format
    rows: int
    batch_size: int


@dataclass(frozen=True)
class ScriptTask:
    script: str  # of SCRIPTS, in scripts.py
    batch_size: int
    workers: int
    folder: Path | None  # has a folder for each class
    packages: Path | None  # that only this script imports


def list_samples(folder: Path) -> list[tuple[Path, int]]:
    classes = sorted(path for path in folder.iterdir() if path.is_dir())
    return [
        (path, label)
        for label, directory in enumerate(classes)
        for path in sorted(directory.rglob("*"))
        if path.suffix.lower() in (".jpg", ".jpeg")
    ]


def endless_order(count: int) -> Iterator[int]:
    """Shuffled epochs end to end, which spares a peer the pause between them."""
    while True:
        yield from random.sample(range(count), count)


def centre_box(width: int, height: int) -> tuple[int, int, int, int]:
    """Left, top, width and height of the square that evaluation keeps."""
    side = round(min(width, height) * SIZE / FIXED_RESIZE)
    return (width - side) // 2, (height - side) // 2, side, side


def shifted_box(width: int, height: int) -> tuple[int, int, int, int]:
    """The same square, anywhere."""
    side = centre_box(width, height)[2]
    return random.randint(0, width - side), random.randint(0, height - side), side, side


def random_box(width: int, height: int) -> tuple[int, int, int, int]:
    """RandomResizedCrop's distribution, for loaders that have none or that need the box early."""
    for _ in range(10):
        area = width * height * random.uniform(*CROP_AREA)
        aspect = CROP_ASPECT[1] ** random.uniform(-1, 1)
        across, down = round((area * aspect) ** 0.5), round((area / aspect) ** 0.5)
        if 0 < across <= width and 0 < down <= height:
            return random.randint(0, width - across), random.randint(0, height - down), across, down
    across = min(width, round(height * CROP_ASPECT[1]))
    down = min(height, round(width / CROP_ASPECT[0]))
    return (width - across) // 2, (height - down) // 2, across, down


BOXES = {Crop.RESIZED: random_box, Crop.SHIFTED: shifted_box, Crop.CENTRE: centre_box}
