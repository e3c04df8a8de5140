"""Finds out what a `collate_fn` does, without running it."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable
from typing import Any

from torch.utils.data import default_collate

from .._stock import is_stock_function
from .._transforms.mixing import is_mixer, to_batch_steps
from ..errors import SpecError

_BOOKKEEPING = {"RESUME", "COPY_FREE_VARS", "PUSH_NULL", "PRECALL", "NOP"}


def _outline(function: Any) -> tuple[list[object], list[object]]:
    """Returns a function's bytecode shape, and the globals and closure objects that it names."""
    found = inspect.getclosurevars(function)
    names = {**found.globals, **found.nonlocals}
    shape: list[object] = []
    objects: list[object] = []
    for instruction in dis.get_instructions(function):
        operation = instruction.opname
        if operation in ("LOAD_GLOBAL", "LOAD_DEREF"):
            objects.append(names.get(instruction.argval))
            shape.append("object")
        elif operation in ("LOAD_ATTR", "LOAD_METHOD") and shape[-1:] == ["object"]:
            objects[-1] = getattr(objects[-1], instruction.argval, None)
        elif operation not in _BOOKKEEPING:
            shape.append((operation.replace("CALL_METHOD", "CALL_FUNCTION"), instruction.arg))
    return shape, objects


def _usual_forms(mix: Any) -> list[Callable[[Any], Any]]:
    """Compiled by the running interpreter, so that no version's bytecode is spelt out."""

    def unpacking(batch: Any) -> Any:
        images, labels = default_collate(batch)
        return mix(images, labels)

    def rebinding(batch: Any) -> Any:
        images, labels = default_collate(batch)
        images, labels = mix(images, labels)
        return images, labels

    return [lambda batch: mix(*default_collate(batch)), unpacking, rebinding]


def after_stacking(collate_fn: Any) -> Any:
    """`mix`, if all that `collate_fn` does is `mix(*default_collate(batch))`; else None."""
    if not inspect.isfunction(collate_fn):
        return None
    try:
        shape, objects = _outline(collate_fn)
    except ValueError:  # it names a variable that is not assigned yet
        return None
    for form in _usual_forms(mix := object()):
        usual_shape, usual = _outline(form)
        if shape == usual_shape and objects[usual.index(default_collate)] is default_collate:
            return objects[usual.index(mix)]
    return None


def _is_fast_collate(collate_fn: object) -> bool:
    return is_stock_function(collate_fn, "fast_collate", ("timm",))


def _is_fast_mixup(collate_fn: object) -> bool:
    return is_mixer(collate_fn) and type(collate_fn).__name__ == "FastCollateMixup"


def takes_bytes(collate_fn: object) -> bool:
    """timm's make uint8 of whatever they are given."""
    return _is_fast_collate(collate_fn) or _is_fast_mixup(collate_fn)


def only_stacks(collate_fn: object) -> bool:
    return is_stock_function(collate_fn, "default_collate", ("torch",)) or _is_fast_collate(
        collate_fn
    )


def mixer_of(collate_fn: Any) -> Any:
    """What the daemon can run in place of `collate_fn`, or None."""
    mix = collate_fn if _is_fast_mixup(collate_fn) else after_stacking(collate_fn)
    if not is_mixer(mix) or "half" in getattr(mix, "mode", ""):
        return None
    try:
        to_batch_steps(mix)
    except SpecError:  # for an argument that only the trainer can honour
        return None
    return mix
