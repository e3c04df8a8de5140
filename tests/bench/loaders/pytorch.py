"""feedd and DataLoader, given the same torchvision transforms."""

import math
import random
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

import feedd
from loaders import (
    BOXES,
    CPUS,
    FIXED_RESIZE,
    MEAN,
    SIZE,
    STD,
    Batches,
    Crop,
    Task,
    endless_order,
    list_samples,
)

torch.set_num_threads(1)


_FIXED_STEPS = {
    Crop.RESIZED: [],
    Crop.SHIFTED: [v2.Resize(FIXED_RESIZE)],
    Crop.CENTRE: [v2.Resize(FIXED_RESIZE), v2.CenterCrop(SIZE)],
}
_RANDOM_STEPS = {
    Crop.RESIZED: [v2.RandomResizedCrop(SIZE), v2.RandomHorizontalFlip()],
    Crop.SHIFTED: [v2.RandomCrop(SIZE), v2.RandomHorizontalFlip()],
    Crop.CENTRE: [],
}


def geometry(task: Task) -> list[Any]:
    return _FIXED_STEPS[task.crop] + _RANDOM_STEPS[task.crop]


def _normalisation() -> list[Any]:
    return [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]


def from_feedd(task: Task, source: Any, steps: list[Any], **options: Any) -> Batches:
    options |= {"batch_size": task.batch_size, "shuffle": True, "transform": steps}
    with feedd.Loader(source, seed=random.getrandbits(32), **options) as loader:
        while True:
            yield from loader


def from_data_loader(task: Task, dataset: Any, kind: type = DataLoader, **options: Any) -> Batches:
    loader = kind(
        dataset,
        batch_size=task.batch_size,
        num_workers=CPUS,
        persistent_workers=True,
        multiprocessing_context="fork",
        **options,
    )
    while True:
        yield from loader


def _from_folder(task: Task, steps: list[Any], **options: Callable[[str], Any]) -> Batches:
    dataset = ImageFolder(task.folder, v2.Compose(steps), **options)
    return from_data_loader(task, dataset, sampler=endless_order(len(dataset)))


def feedd_uint8(task: Task) -> Batches:
    return from_feedd(task, task.folder, geometry(task))


def _from_full_cache(task: Task, **options: Any) -> Batches:
    """Leaves out the first epoch, so that the batches that are checked come from the cache too."""
    batches = from_feedd(task, task.folder, geometry(task), **options)
    return islice(batches, math.ceil(len(list_samples(task.folder)) / task.batch_size), None)


feedd_decoded = partial(_from_full_cache, cache="decoded")
feedd_decoded_interleaved = partial(feedd_decoded, channels_last=True)
feedd_encoded = partial(_from_full_cache, cache="encoded")


def feedd_float32(task: Task) -> Batches:
    return from_feedd(task, task.folder, geometry(task) + _normalisation())


def decode_image_uint8(task: Task) -> Batches:
    """As torchvision's guide advises for speed: v2, tensors, uint8, bilinear."""
    return _from_folder(task, geometry(task), loader=partial(decode_image, mode=ImageReadMode.RGB))


def tensors_in_memory(task: Task) -> Batches:
    """The fixed steps are done once, before the workers fork and so share the results."""

    def prepare(path: str) -> torch.Tensor:
        image = decode_image(path, mode=ImageReadMode.RGB)
        for step in _FIXED_STEPS[task.crop]:
            image = step(image)
        # Resizing is fastest with channels last, and collating with channels first.
        return image if task.crop is Crop.RESIZED else image.contiguous()

    kept = {str(path): prepare(str(path)) for path, _ in list_samples(task.folder)}
    steps = _RANDOM_STEPS[task.crop]
    dataset = ImageFolder(task.folder, v2.Compose(steps) if steps else None, loader=kept.get)
    return from_data_loader(task, dataset, sampler=endless_order(len(dataset)))


def pillow_uint8(task: Task) -> Batches:
    return _from_folder(task, [*geometry(task), v2.PILToTensor()])


def pillow_float32(task: Task) -> Batches:
    """The recipe of PyTorch's ImageNet example."""
    return _from_folder(task, geometry(task) + _normalisation())


def pillow_draft(task: Task) -> Batches:
    """Pillow's short cut for large JPEGs: decoding at 1/2 to 1/8 size, which changes the pixels."""

    def load(path: str) -> Image.Image:
        image = Image.open(path)
        width, height = image.size
        left, top, across, down = BOXES[task.crop](width, height)
        drafted = image.draft("RGB", (width * SIZE // across, height * SIZE // down))
        scale = drafted[1][2] / width if drafted else 1
        box = tuple(edge * scale for edge in (left, top, left + across, top + down))
        image = image.resize((SIZE, SIZE), Image.Resampling.BILINEAR, box).convert("RGB")
        flip = task.flips and random.random() < 0.5
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip else image

    return _from_folder(task, [v2.PILToTensor()], loader=load)
