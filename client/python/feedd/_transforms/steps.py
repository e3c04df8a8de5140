"""Turns transform objects into the JSON steps that the daemon checks and runs.

Classes are recognised by module and name, so neither torch nor torchvision is ever imported.
"""

from __future__ import annotations

import dataclasses
import math
import operator
import sys
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from functools import reduce
from typing import Any

from .. import transforms
from .._checks import dtype_name
from ..errors import SpecError
from . import timm_steps
from .image_types import MISSING, Family, ImageType, Kind, entry_for, family_of
from .mixing import is_mixer

Step = dict[str, object]

# The classes in feedd.transforms are the list of operations, and their fields the arguments.
_ARGUMENTS = {
    name: [field.name for field in dataclasses.fields(cls)]
    for name in transforms.__all__
    if dataclasses.is_dataclass(cls := getattr(transforms, name)) and cls is not transforms.Compose
}
_POLICIES = ("RandAugment", "TrivialAugmentWide", "AutoAugment")
_RESIZES = ("Resize", "RandomResizedCrop", "ResizeKeepRatio")
_WARPS = ("RandomRotation", "RandomAffine")
_DTYPE_KINDS = {Kind.PILLOW: Kind.TV_IMAGE}  # feedd's own ToDtype needs no ToImage before it
_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


class UnknownStepError(SpecError):
    """The daemon has no such step, though Python may be able to run it."""


class MisplacedStepError(UnknownStepError):
    """The daemon could run the step earlier in the chain."""


def parts_of(transform: Any) -> Iterator[object]:
    """The steps of a chain, however it is nested."""
    name = _known_name(type(transform))
    if isinstance(transform, (list, tuple)) or name in ("Sequential", "Compose"):
        for item in transform.transforms if name == "Compose" else transform:
            yield from parts_of(item)
    elif transform is not None:
        yield transform


@dataclasses.dataclass(frozen=True)
class Translated:
    """A transform that is already translated, since its steps depend on the steps before it."""

    steps: list[Step]


def to_steps(transform: object) -> list[Step]:
    """Flattens `transform` into steps. Raises SpecError for anything the daemon cannot run."""
    if isinstance(transform, Translated):
        return transform.steps
    return Translator().translate(transform)


@dataclasses.dataclass
class Translator:
    """Translates the parts of one chain in order, and follows the image's type through them."""

    has_masks: bool = False
    image: ImageType = dataclasses.field(default_factory=ImageType)

    def fork(self) -> Translator:
        return dataclasses.replace(self)

    def translate(self, transform: object, family: Family | None = None) -> list[Step]:
        """`family` is given where feedd's classes stand in for another library's."""
        return [step for part in parts_of(transform) for step in self._part(part, family)]

    def _part(self, part: Any, family: Family | None) -> list[Step]:
        if is_mixer(part):
            raise SpecError(
                f"{type(part).__name__} works on whole batches: pass it as batch_transform="
            )
        name = _known_name(type(part))
        if Kind.NUMPY in self.image.kinds and family_of(part) is not Family.FEEDD:
            raise UnknownStepError(f"{type(part).__name__} cannot follow ToNumpy in the daemon")
        if name == "ImageClassification":
            return self.translate(_expand_preset(part), Family.V1)
        if timm_steps.is_known(part):
            steps = self.translate(timm_steps.restate(part), Family.V1)
            if type(part).__name__ == "ToNumpy":
                self.image = dataclasses.replace(self.image, kinds=frozenset([Kind.NUMPY]))
            return steps
        if name is None:
            raise UnknownStepError(_refusal(part))
        family = family or family_of(part)
        step = self._step(name, part, family)
        self.image = self.image.after(step, family)
        return _with_own_padding(step) if name == "RandomCrop" and family is Family.V1 else [step]

    def _step(self, name: str, part: Any, family: Family) -> Step:
        if family is Family.V2 and self._v2_skips(name):
            return {"op": "Identity"}
        step: Step = {"op": name}
        for key in _ARGUMENTS[name]:
            try:
                step[key] = self._argument(part, key, family)
            except SpecError:  # from a nested step, and already complete
                raise
            except ValueError as error:
                raise SpecError(f"{name}: {key} {error}") from None
        if name == "ToDtype" and step["dtype"] is None and isinstance(part.dtype, Mapping):
            return {"op": "Identity"}
        if name in _POLICIES and family is not Family.FEEDD:
            _require_stock_policy(part)
            step["version"] = 2 if family is Family.V2 else 1
        if name in _RESIZES:
            self._check_resize(step, family)
            step |= self._resize_rules(step, family)
        if name in _WARPS and family is Family.V2 and self.has_masks:
            step["mask_interpolation"] = "nearest"
        return step

    def _v2_skips(self, name: str) -> bool:
        """Whether torchvision v2 would pass this type of image through the step unchanged."""
        if self.image.is_pillow:
            return name in ("ToDtype", "ConvertImageDtype")
        return name == "ToTensor"

    def _check_resize(self, step: Step, family: Family) -> None:
        if self.image.is_pillow or step["interpolation"] not in ("bilinear", "bicubic"):
            return
        if step.get("antialias") is False:
            raise SpecError(f"{step['op']}: resizing is always antialiased: pass antialias=True")
        # v1 resizes a uint8 tensor in floats too.
        is_in_floats = family is Family.V1 or self.image.is_float
        if step["interpolation"] == "bicubic" and is_in_floats:
            refusal = SpecError if self.has_masks else MisplacedStepError
            raise refusal(
                f"{step['op']}: the daemon cannot do bicubic in floats: move the step before the "
                "one that makes a tensor"
            )

    def _resize_rules(self, step: Step, family: Family) -> Step:
        rules: Step = {}
        if family is Family.V2 and self.has_masks:
            is_exact = (step["op"], step["interpolation"]) == ("Resize", "nearest-exact")
            rules["mask_interpolation"] = "nearest-exact" if is_exact else "nearest"
        is_by_pillow = self.image.is_pillow and family is not Family.FEEDD
        # With bilinear, the order of the two directions changes only the rounding.
        if is_by_pillow and step["interpolation"] == "bicubic" and _pillow_major_version() >= 13:
            rules["vertical_first"] = True
        return rules

    def _argument(self, part: Any, key: str, family: Family) -> object:
        value = getattr(part, key)
        if key == "ops":
            return self.translate(list(value))
        if key == "transforms":
            return self._branches(part, family if family_of(part) is not family else None)
        if key == "interpolation" and value != "random":
            return _interpolation(value)
        if key == "value" and value is None:  # how v2 keeps "random"
            return "random"
        if key == "antialias":
            return False if value is None else _plain(value)
        if key == "dtype":
            return dtype_name(self._entry(value, _DTYPE_KINDS, MISSING))
        if key == "fill":
            return _plain(self._entry(value, {}, None))
        if (
            key == "padding"
            and value
            and type(part).__name__ == "RandomCrop"
            and family is Family.V2
        ):
            left, right, top, bottom = value  # v2 keeps them in another order than it takes them
            return _plain([left, top, right, bottom])
        return _plain(value)

    def _branches(self, part: Any, family: Family | None) -> object:
        """Translates the steps inside a RandomApply or a RandomChoice."""
        before = self.image
        if type(part).__name__ == "RandomApply":
            steps = self.translate(list(part.transforms), family)
            self.image = self.image if part.p == 1 else self.image | before
            return steps
        forks = [self.fork() for _ in part.transforms]
        choices = [
            fork.translate(each, family) for fork, each in zip(forks, part.transforms, strict=True)
        ]
        self.image = reduce(operator.or_, [fork.image for fork in forks] or [before])
        return choices

    def _entry(self, value: object, aliases: Mapping[Kind, Kind], default: object) -> object:
        """v2 takes either one value, or a dict with one for each class of input."""
        if not isinstance(value, Mapping):
            return value
        first, *others = (
            entry_for(aliases.get(kind, kind), value, default) for kind in self.image.kinds
        )
        if any(entry != first for entry in others):
            raise ValueError(
                "differs between classes that the image may have here: put v2.ToImage() before "
                "the step, or give one value instead of a dict"
            )
        if first is MISSING:
            raise ValueError("has no entry for images: give one value instead of a dict")
        return first


def _pillow_major_version() -> int:
    """Pillow is already imported, by torchvision or timm."""
    return int(sys.modules["PIL"].__version__.partition(".")[0])


def _with_own_padding(crop: Step) -> list[Step]:
    """v1 applies `padding` and `pad_if_needed` in turn, which matters for mirrored padding."""
    if not (crop["padding"] and crop["pad_if_needed"]) or crop["padding_mode"] in (
        "constant",
        "edge",
    ):
        return [crop]
    pad = {"op": "Pad", **{key: crop[key] for key in _ARGUMENTS["Pad"]}}
    return [pad, {**crop, "padding": None}]


def _known_name(cls: type) -> str | None:
    """The name of a class that feedd can run. A subclass may do anything, so it has none."""
    module, name = cls.__module__, cls.__name__
    if module.startswith("torch.nn."):
        return name if name in ("Sequential", "Identity") else None
    if module.startswith(("feedd.", "torchvision.transforms.")):
        return name if name in (*_ARGUMENTS, "Compose", "ImageClassification") else None
    return None


def _expand_preset(preset: Any) -> list[object]:
    return [
        transforms.Resize(preset.resize_size, preset.interpolation, antialias=preset.antialias),
        transforms.CenterCrop(preset.crop_size),
        transforms.ConvertImageDtype("float32"),
        transforms.Normalize(preset.mean, preset.std),
    ]


def _refusal(transform: object) -> str:
    if isinstance(transform, type):
        return f"transform {transform.__name__} is a class: pass an instance of it"
    cls = type(transform)
    name = getattr(transform, "__name__", f"{cls.__module__}.{cls.__qualname__}")
    return f"unsupported transform {name}: pass a callable, or one of {', '.join(_ARGUMENTS)}"


def _require_stock_policy(policy: Any) -> None:
    """Refuses a torchvision policy whose tables the program has replaced."""
    own = vars(policy)
    pairs = own.get("policies", own.get("_policies"))
    if "_AUGMENTATION_SPACE" in own or (pairs and pairs != policy._get_policies(policy.policy)):
        raise UnknownStepError(
            f"{type(policy).__name__}: the daemon cannot run a table that was changed"
        )


def _interpolation(value: object) -> object:
    name = value.value if isinstance(value, Enum) else value
    if isinstance(name, int):
        name = _PILLOW_FILTERS.get(name, name)
    supported = [mode.value for mode in transforms.InterpolationMode]
    if name not in supported:
        raise ValueError(f"{name!r} is not supported: use one of {', '.join(supported)}")
    return name


def _plain(value: object) -> object:
    """The value as JSON can hold it."""
    if isinstance(value, Enum):
        value = value.value
    if hasattr(value, "tolist"):  # arrays, tensors and their scalars
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"must be finite, not {value}")
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, Sequence):
        return [_plain(item) for item in value]
    raise ValueError(f"must be made of numbers, not {value!r}")
