"""The steps of `feedd.transforms` that change pixels where they are: colour, blur and erasing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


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
