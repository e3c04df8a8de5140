"""Restates the objects of timm.data as those of feedd.transforms, without importing timm."""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Callable
from typing import Any

from .. import transforms
from ..errors import SpecError

_MODULES = ("timm.data.transforms", "timm.data.auto_augment", "timm.data.random_erasing")
_BILINEAR_OR_BICUBIC = [2, 3]


def is_known(transform: object) -> bool:
    """Whether `restate` supports `transform`."""
    cls = type(transform)
    if cls.__module__ not in _MODULES or cls.__name__ not in _RESTATE:
        return False
    return cls.__name__ != "AugmentOp" or _is_stock(transform)


def restate(transform: object) -> object:
    """Returns the equivalent object from feedd.transforms."""
    return _RESTATE[type(transform).__name__](transform)


def _for_each_filter(transform: Any, make: Callable[[Any], object]) -> object:
    if isinstance(transform.interpolation, (list, tuple)):
        return transforms.RandomChoice([make(each) for each in transform.interpolation])
    return make(transform.interpolation)


def _resized_crop(crop: Any) -> object:
    scale, ratio = sorted(crop.scale), sorted(crop.ratio)
    return _for_each_filter(
        crop, lambda each: transforms.RandomResizedCrop(crop.size, scale, ratio, each)
    )


def _keep_ratio(resize: Any) -> object:
    names = [field.name for field in dataclasses.fields(transforms.ResizeKeepRatio)]
    arguments = {name: getattr(resize, name) for name in names if name != "interpolation"}
    return _for_each_filter(
        resize, lambda each: transforms.ResizeKeepRatio(**arguments, interpolation=each)
    )


def _is_stock(op: Any) -> bool:
    """Whether the op uses timm's own functions, which a program may have replaced."""
    tables = sys.modules[type(op).__module__]
    functions = op.aug_fn, op.level_fn
    return functions == (tables.NAME_TO_OP.get(op.name), tables.LEVEL_TO_ARG.get(op.name)) and all(
        getattr(each, "func", each).__module__ == tables.__name__ for each in functions if each
    )


def _augment_op(op: Any) -> object:
    resample = op.kwargs["resample"]
    if isinstance(resample, (list, tuple)):
        if sorted(resample) != _BILINEAR_OR_BICUBIC:
            raise SpecError(
                f"AugmentOp {op.name}: interpolation must be one filter, or bilinear and bicubic"
            )
        resample = "random"
    is_uniform = op.magnitude_std == math.inf
    fill = op.kwargs["fillcolor"] or 0
    if isinstance(fill, int):  # to Pillow, one number holds all three channels
        fill = list(fill.to_bytes(4, "little")[:3])
    return transforms.TimmAugmentOp(
        op.name,
        prob=min(op.prob, 1),
        magnitude=op.magnitude,
        magnitude_std=0 if is_uniform else op.magnitude_std,
        magnitude_max=op.magnitude_max or 10,
        magnitude_uniform=is_uniform,
        interpolation=resample,
        fill=fill,
        translate_const=op.hparams.get("translate_const", 250),
        translate_pct=op.hparams.get("translate_pct", 0.45),
    )


def _erasing(erase: Any) -> object:
    if erase.num_splits > 1:
        raise SpecError("RandomErasing: num_splits is not supported: every sample may be erased")
    return transforms.TimmRandomErasing(
        min(erase.probability, 1),
        erase.min_area,
        erase.max_area,
        math.exp(erase.log_aspect_ratio[0]),
        math.exp(erase.log_aspect_ratio[1]),
        erase.mode or "const",
        erase.min_count,
        erase.max_count,
    )


_RESTATE: dict[str, Callable[[Any], object]] = {
    "RandomResizedCropAndInterpolation": _resized_crop,
    "ResizeKeepRatio": _keep_ratio,
    "CenterCropOrPad": lambda crop: transforms.CenterCropOrPad(
        crop.size, crop.fill, crop.padding_mode
    ),
    "RandomCropOrPad": lambda crop: transforms.RandomCrop(
        crop.size, None, True, crop.fill, crop.padding_mode
    ),
    "TrimBorder": lambda trim: transforms.Pad(-trim.border_size),
    "MaybeToTensor": lambda _: transforms.MaybeToTensor(),
    "MaybePILToTensor": lambda _: transforms.PILToTensor(),
    "ToNumpy": lambda _: transforms.PILToTensor(),
    "ToTensor": lambda convert: transforms.ToDtype(convert.dtype),
    "RandomErasing": _erasing,
    "AugmentOp": _augment_op,
    "RandAugment": lambda policy: transforms.TimmRandAugment(
        policy.ops, policy.num_layers, policy.choice_weights
    ),
    "AutoAugment": lambda policy: transforms.RandomChoice(
        [transforms.Compose(ops) for ops in policy.policy]
    ),
}
