"""torchvision's transform names and arguments, for programs that do not install torchvision.

These objects only describe a step. The daemon checks and runs it when a loader opens.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from ._transforms.mixing import CutMix, MixUp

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

Fill = float | Sequence[float] | None
Interpolation = Enum | str | int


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


# Steps that change pixels where they are: colour, blur and erasing.


@dataclass
class ColorJitter:
    """Changes each property by a random amount, in random order. Give a spread, or (low, high)."""

    brightness: float | Sequence[float] | None = None
    contrast: float | Sequence[float] | None = None
    saturation: float | Sequence[float] | None = None
    hue: float | Sequence[float] | None = None


@dataclass
class Grayscale:
    """Converts to gray, in 1 channel or in 3 equal ones."""

    num_output_channels: int = 1


@dataclass
class RandomGrayscale:
    """Converts to gray with probability `p`, and keeps the number of channels."""

    p: float = 0.1


@dataclass
class GaussianBlur:
    """Blurs with a sigma drawn from (low, high). Two kernel sizes are (width, height)."""

    kernel_size: int | Sequence[int]
    sigma: float | Sequence[float] = (0.1, 2.0)


@dataclass
class RandomSolarize:
    """Inverts the values from `threshold` up, with probability `p`."""

    threshold: float
    p: float = 0.5


@dataclass
class RandomPosterize:
    """Keeps the highest `bits` of each level, with probability `p`."""

    bits: int
    p: float = 0.5


@dataclass
class RandomAdjustSharpness:
    """Smooths (a factor below 1) or sharpens (above 1), with probability `p`."""

    sharpness_factor: float
    p: float = 0.5


@dataclass
class RandomInvert:
    """Makes a negative with probability `p`."""

    p: float = 0.5


@dataclass
class RandomAutocontrast:
    """Stretches each channel to the whole range, with probability `p`."""

    p: float = 0.5


@dataclass
class RandomEqualize:
    """Flattens each channel's histogram with probability `p`."""

    p: float = 0.5


@dataclass
class RandomErasing:
    """Fills a random box with `value`, or with normal noise for "random", with probability `p`."""

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: float | Sequence[float] | str = 0
    inplace: bool = False


@dataclass
class TimmRandomErasing:
    """timm's RandomErasing. Boxes get 0 ("const"), a random colour ("rand") or noise ("pixel")."""

    probability: float = 0.5
    min_area: float = 0.02
    max_area: float = 1 / 3
    min_aspect: float = 0.3
    max_aspect: float | None = None
    mode: str = "const"
    min_count: int = 1
    max_count: int | None = None


# Warps and policies: torchvision's, and then timm's.


@dataclass
class Pad:
    """Adds `padding` to the sides (left, top, right, bottom if four), or cuts if it is negative."""

    padding: int | Sequence[int]
    fill: Fill = 0
    padding_mode: str = "constant"


@dataclass
class RandomRotation:
    """Turns anticlockwise by an angle within plus or minus `degrees`, or within (low, high)."""

    degrees: float | Sequence[float]
    interpolation: Interpolation = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Fill = 0


@dataclass
class RandomAffine:
    """Shears, turns clockwise, scales, and moves by up to `translate` (shares of the sides)."""

    degrees: float | Sequence[float]
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: float | Sequence[float] | None = None
    interpolation: Interpolation = "nearest"
    fill: Fill = 0
    center: Sequence[float] | None = None


@dataclass
class RandAugment:
    """Applies `num_ops` of 14 operations, at one magnitude."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Interpolation = "nearest"
    fill: Fill = None


@dataclass
class TrivialAugmentWide:
    """Applies one of 14 operations, at a random magnitude."""

    num_magnitude_bins: int = 31
    interpolation: Interpolation = "nearest"
    fill: Fill = None


class AutoAugmentPolicy(Enum):
    """The dataset that a policy was learned on. The plain strings work too."""

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


@dataclass
class AutoAugment:
    """Applies one of a learned policy's 25 pairs of operations."""

    policy: AutoAugmentPolicy | str = "imagenet"
    interpolation: Interpolation = "nearest"
    fill: Fill = None


@dataclass
class CenterCropOrPad:
    """`CenterCrop` with a choice of padding."""

    size: int | Sequence[int]
    fill: Fill = 0
    padding_mode: str = "constant"


@dataclass
class ResizeKeepRatio:
    """Resizes to cover `size`, or with `longest=1` to fit in it, and may vary scale and shape."""

    size: int | Sequence[int]
    longest: float = 0.0
    interpolation: Interpolation = "bilinear"
    random_scale_prob: float = 0.0
    random_scale_range: Sequence[float] = (0.85, 1.05)
    random_scale_area: bool = False
    random_aspect_prob: float = 0.0
    random_aspect_range: Sequence[float] = (0.9, 1.11)


@dataclass
class MaybeToTensor:
    """`ToTensor`, unless the image is a tensor already."""


@dataclass
class TimmAugmentOp:
    """Applies timm's operation `name` with probability `prob`. A full `magnitude` is 10."""

    name: str
    prob: float = 0.5
    magnitude: float = 10
    magnitude_std: float = 0
    magnitude_max: float = 10
    magnitude_uniform: bool = False
    interpolation: Interpolation = "random"
    fill: Fill = 128
    translate_const: float = 250
    translate_pct: float = 0.45


@dataclass
class TimmRandAugment:
    """Applies `num_layers` of `ops`. With `choice_weights`, none is drawn twice."""

    ops: Sequence[TimmAugmentOp]
    num_layers: int = 2
    choice_weights: Sequence[float] | None = None
