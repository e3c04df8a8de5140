"""Work for one transform, on pixels in a .npy file, so that no decoder hides its cost."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset
from torchvision import transforms
from torchvision.transforms import v2

import feedd
from wide.image_files import PixelFiles
from wide.work import Fetch, Samples, Way, Work, collated

SMALL_SIDE, LARGE_SIDE = 32, 224
BATCH_SIZES = {SMALL_SIDE: 256, LARGE_SIDE: 16}

Chain = Callable[[Any, int], list[Any]]  # steps, from torchvision's v1 or v2 and the images' side


def _pixels(folder: Path) -> np.ndarray:
    return np.load(folder / "images.npy")


def _tensors(folder: Path, is_planar: bool) -> torch.Tensor:
    images = torch.from_numpy(_pixels(folder)).permute(0, 3, 1, 2)
    return images.contiguous() if is_planar else images


def _gathered(images: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
    """With one copy for each image, where PyTorch's indexing copies each value."""
    if images.is_contiguous():
        return torch.from_numpy(images.numpy().take(rows, axis=0))
    return _gathered(images.permute(0, 2, 3, 1), rows).permute(0, 3, 1, 2)


@dataclass(frozen=True, kw_only=True)
class PixelWork(Work):
    side: int
    formats = ("NumPy",)

    @property
    def files(self) -> PixelFiles:
        return PixelFiles(self.side, 4 * self.batch_size)

    @property
    def about(self) -> str:
        return f"{self.side}×{self.side}"

    @property
    def batch_size(self) -> int:
        return BATCH_SIZES[self.side]


@dataclass(frozen=True, kw_only=True)
class Transforming(PixelWork):
    chain: Chain  # for a Pillow image, and for feedd
    tensor_chain: Chain | None  # gives the same from a uint8 tensor
    is_random: bool = False
    converts: bool = False  # the chain ends in a tensor
    has_no_draws: bool = False  # so that one call can transform a whole batch
    tolerance = 0.01

    def loader_options(self, folder: Path) -> dict[str, Any]:
        fields = {"image": feedd.Image(key="images")}
        transform = self.chain(transforms, self.side)
        return {"source": folder / "images.npy", "fields": fields, "transform": transform}

    def dataset(self, folder: Path) -> Dataset:
        """With v1, whose steps cost less to call than v2's."""
        pixels, ending = _pixels(folder), [] if self.converts else [transforms.PILToTensor()]
        transform = transforms.Compose([*self.chain(transforms, self.side), *ending])
        return Samples(len(pixels), lambda index: (transform(Image.fromarray(pixels[index])),))

    def _on_tensors(self, is_planar: bool, folder: Path) -> Fetch:
        """Some steps are faster with channels first in memory, and others with channels last."""
        images = _tensors(folder, is_planar)
        transform = transforms.Compose(self.tensor_chain(v2, self.side))
        if self.has_no_draws:
            return lambda rows: [transform(_gathered(images, rows)).contiguous()]
        return collated(lambda index: (transform(images[index]),))

    def plain_ways(self) -> dict[str, Way]:
        ways = {"Pillow": lambda folder: collated(self.dataset(folder).__getitem__)}
        if self.tensor_chain:
            name = "v2 on a batch" if self.has_no_draws else "v2"
            ways[name] = partial(self._on_tensors, True)
            ways[f"{name}, channels last"] = partial(self._on_tensors, False)
        return ways


@dataclass(frozen=True, kw_only=True)
class Mixing(PixelWork):
    mix: Any  # a batch's transform
    is_random = True

    def loader_options(self, folder: Path) -> dict[str, Any]:
        fields = {"image": feedd.Image(key="images"), "label": feedd.Int(key="labels")}
        options = {"transform": transforms.ToTensor(), "batch_transform": self.mix}
        return {"source": folder / "*.npy", "fields": fields, **options}

    def plain_ways(self) -> dict[str, Way]:
        def way(folder: Path) -> Fetch:
            images = _tensors(folder, is_planar=True)
            labels = torch.from_numpy(np.load(folder / "labels.npy"))
            to_floats = v2.ToDtype(torch.float32, scale=True)
            return lambda rows: self.mix(to_floats(_gathered(images, rows)), labels[rows])

        return {"v2 on a batch": way}
