"""Looks for a script's hooks and patches in the code that the daemon would stand in for."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch.utils.data._utils import collate

from .._stock import is_stock_function, is_stock_step
from .._transforms.callables import name_of

_LIBRARIES = ("torchvision", "timm", "torch", "PIL")
# Where the functions in a library's namespace come from. feedd's own only record.
_IMPORTED_FROM = (*_LIBRARIES, "feedd", "numpy", "builtins", "typing", "collections", "contextlib")

_FUNCTIONAL_MODULES = (
    "torchvision.transforms.functional",
    "torchvision.transforms._functional_pil",
    "torchvision.transforms._functional_tensor",
    "torchvision.transforms.v2.functional",
    "timm.data.transforms",
    "timm.data.auto_augment",
    "timm.data.mixup",
    "PIL.ImageOps",
)
_IMAGE_METHODS = ("convert", "crop", "resize", "rotate", "transform", "transpose")


def _is_foreign(value: Any) -> bool:
    """Whether `value` is a function, or acts as one, that none of the libraries has defined."""
    value = getattr(value, "__func__", value) if isinstance(value, staticmethod) else value
    if isinstance(value, FunctionType):
        while vars(value).get("_feedd_wrapper") is value:
            value = vars(value)["__wrapped__"]
        return not is_stock_function(value, value.__code__.co_name, _IMPORTED_FROM)
    is_function_like = callable(value) and not isinstance(value, type | ModuleType)
    return is_function_like and type(value).__module__.partition(".")[0] not in _IMPORTED_FROM


def _objects_in(value: Any, seen: set[int]) -> Iterator[object]:
    """The steps of a transform, and the chains and choices that hold them."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, list | tuple):
        children = value
    elif (
        callable(value)
        and hasattr(value, "__dict__")
        and not isinstance(value, type | FunctionType)
    ):
        yield value
        children = [*vars(value).values(), *vars(value).get("_modules", {}).values()]
    else:
        return
    for child in children:
        yield from _objects_in(child, seen)


def _is_patched(step: object) -> bool:
    classes = [
        cls for cls in type(step).__mro__ if cls.__module__.startswith(("torchvision.", "timm."))
    ]
    methods = {name: value for cls in reversed(classes) for name, value in vars(cls).items()}
    is_shadowed = any(callable(value) and name in methods for name, value in vars(step).items())
    return not is_stock_step(step) or is_shadowed or any(map(_is_foreign, methods.values()))


def _patched_functions() -> Iterator[str]:
    for module in filter(None, map(sys.modules.get, _FUNCTIONAL_MODULES)):
        for name, value in vars(module).items():
            if _is_foreign(value):
                yield f"{module.__name__}.{name}"
    pillow = sys.modules["PIL.Image"]
    for owner, name in (pillow, "open"), *((pillow.Image, name) for name in _IMAGE_METHODS):
        if not is_stock_function(getattr(owner, name), name, ("PIL",)):
            yield f"Pillow's {name}"
    if any(_is_foreign(collate.default_collate_fn_map.get(kind)) for kind in (torch.Tensor, int)):
        yield "default_collate_fn_map"


def find_patch(*steps: object) -> str | None:
    """Names a step with a hook or a replaced method, or a function that was replaced; or None."""
    for step in _objects_in(steps, set()):
        if type(step).__module__.partition(".")[0] in _LIBRARIES and _is_patched(step):
            return name_of(step)
    return next(_patched_functions(), None)
