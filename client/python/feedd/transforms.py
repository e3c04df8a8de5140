"""torchvision's transform names and arguments, for programs that do not install torchvision.

These objects only describe a step. The daemon checks and runs it when a loader opens.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from ._transforms.augmentations import (
    AutoAugment,
    AutoAugmentPolicy,
    CenterCropOrPad,
    MaybeToTensor,
    Pad,
    RandAugment,
    RandomAffine,
    RandomRotation,
    ResizeKeepRatio,
    TimmAugmentOp,
    TimmRandAugment,
    TrivialAugmentWide,
)
from ._transforms.mixing import CutMix, MixUp
from ._transforms.pixel_steps import (
    ColorJitter,
    GaussianBlur,
    Grayscale,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomErasing,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
    TimmRandomErasing,
)

__all__ = [
    "RGB",
    "AutoAugment",
    "AutoAugmentPolicy",
    "CenterCrop",
    "CenterCropOrPad",
    "ColorJitter",
    "Compose",
    "ConvertImageDtype",
    "CutMix",
    "GaussianBlur",
    "Grayscale",
    "Identity",
    "InterpolationMode",
    "MaybeToTensor",
    "MixUp",
    "Normalize",
    "PILToTensor",
    "Pad",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomPosterize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "ResizeKeepRatio",
    "TimmAugmentOp",
    "TimmRandAugment",
    "TimmRandomErasing",
    "ToDtype",
    "ToImage",
    "ToPureTensor",
    "ToTensor",
    "TrivialAugmentWide",
]


class InterpolationMode(Enum):
    """The filter of a resize or a warp. The plain strings work too."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"


@dataclass
class Compose:
    """Runs `transforms` in order."""

    transforms: Sequence[object]


@dataclass
class RandomApply:
    """Runs all of `transforms` with probability `p`, else none."""

    transforms: Sequence[object]
    p: float = 0.5


@dataclass
class RandomChoice:
    """Runs one of `transforms`. `p` has a weight for each; by default they are equal."""

    transforms: Sequence[object]
    p: Sequence[float] | None = None


@dataclass
class Resize:
    """Resizes to (height, width), or to a short side of `size` and a long one within `max_size`."""

    size: int | Sequence[int] | None
    interpolation: InterpolationMode | str | int = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True


@dataclass
class CenterCrop:
    """Keeps the middle, and pads a smaller image with zeros."""

    size: int | Sequence[int]


@dataclass
class RandomCrop:
    """Pads, then crops at a random place. Four `padding` values are left, top, right, bottom."""

    size: int | Sequence[int]
    padding: int | Sequence[int] | None = None
    pad_if_needed: bool = False
    fill: float | Sequence[float] = 0
    padding_mode: str = "constant"


@dataclass
class RandomResizedCrop:
    """Crops a random share of the area (`scale`) and shape (`ratio`), and resizes it to `size`."""

    size: int | Sequence[int]
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: InterpolationMode | str | int = "bilinear"
    antialias: bool | None = True


@dataclass
class RandomHorizontalFlip:
    """Swaps left and right with probability `p`."""

    p: float = 0.5


@dataclass
class RandomVerticalFlip:
    """Swaps top and bottom with probability `p`."""

    p: float = 0.5


@dataclass
class ToDtype:
    """Converts to `dtype` (a name, or a framework's own type); `scale` maps 0..255 to 0..1."""

    dtype: object
    scale: bool = False


@dataclass
class ConvertImageDtype:
    """The same as `ToDtype(dtype, scale=True)`."""

    dtype: object = "float32"


@dataclass
class ToTensor:
    """Converts to float32 in 0..1."""


@dataclass
class Normalize:
    """Subtracts `mean` from each channel of a float image, and divides by `std`."""

    mean: Sequence[float]
    std: Sequence[float]
    inplace: bool = False


@dataclass
class ToImage:
    """Changes no value. Later steps follow torchvision's rules for tensors."""


@dataclass
class PILToTensor:
    """The same as `ToImage()`."""


@dataclass
class ToPureTensor:
    """Does nothing: batches hold plain tensors."""


@dataclass
class RGB:
    """Gives three channels again after `Grayscale`. Images are decoded to RGB."""


@dataclass
class Identity:
    """Does nothing."""
