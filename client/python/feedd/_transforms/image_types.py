"""Tracks an image's Python type through a chain, since torchvision's steps depend on the type."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


class Family(Enum):
    """The library whose rules a step follows."""

    FEEDD = auto()
    V1 = auto()  # timm's steps and the models' presets are built on torchvision's v1
    V2 = auto()


class Kind(Enum):
    """A Python class, as its package and its name."""

    PILLOW = "PIL", "Image"
    NUMPY = "numpy", "ndarray"
    TENSOR = "torch", "Tensor"
    TV_IMAGE = "torchvision", "Image"
    TV_MASK = "torchvision", "Mask"


MISSING = object()

_CONVERSIONS = ("ToDtype", "ConvertImageDtype")
_TO_FLOAT_TENSOR = ("ToTensor", "MaybeToTensor")
_KEEP_ANY_TENSOR = ("Identity", "MaybeToTensor", "PILToTensor", "RandomApply", "RandomChoice")


def family_of(step: object) -> Family:
    module = type(step).__module__
    if module.startswith("feedd."):
        return Family.FEEDD
    return Family.V2 if module.startswith("torchvision.transforms.v2") else Family.V1


def entry_for(kind: Kind, by_type: Mapping[Any, object], default: object = MISSING) -> object:
    """Looks up `kind` in a torchvision v2 dict argument, which is keyed by exact input class."""
    for key, entry in by_type.items():
        if isinstance(key, type) and (key.__module__.partition(".")[0], key.__name__) == kind.value:
            return entry
    return by_type.get("others", default)


@dataclass(frozen=True)
class ImageType:
    """What is known of every image at one place in a chain."""

    # several if it depends on a random draw or the size
    kinds: frozenset[Kind] = frozenset([Kind.PILLOW])
    is_float: bool = False

    @property
    def is_pillow(self) -> bool:
        return Kind.PILLOW in self.kinds

    def __or__(self, other: ImageType) -> ImageType:
        return ImageType(self.kinds | other.kinds, self.is_float or other.is_float)

    def after(self, step: Mapping[str, object], family: Family) -> ImageType:
        operation, kinds, is_float = step["op"], {*self.kinds}, self.is_float
        if operation in _CONVERSIONS:
            is_float = step["dtype"] != "uint8"
        elif operation in _TO_FLOAT_TENSOR:
            is_float = is_float or self.is_pillow

        if operation == "ToImage":
            kinds = {Kind.TV_IMAGE}
        elif operation == "ToPureTensor":
            kinds = {Kind.TENSOR if kind is Kind.TV_IMAGE else kind for kind in kinds}
        elif operation in (*_CONVERSIONS, *_TO_FLOAT_TENSOR, "PILToTensor"):
            kinds = {kind if kind is Kind.TV_IMAGE else Kind.TENSOR for kind in kinds}
        # v1 makes a plain tensor of a tv_tensors.Image, unless it has nothing to do.
        if family is Family.V1 and Kind.TV_IMAGE in kinds and operation not in _KEEP_ANY_TENSOR:
            kinds.add(Kind.TENSOR)
        return ImageType(frozenset(kinds), is_float)
