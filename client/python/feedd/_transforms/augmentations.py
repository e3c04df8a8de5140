"""The warps and policies of feedd.transforms: torchvision's, and then timm's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

Fill = float | Sequence[float] | None
Interpolation = Enum | str | int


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
