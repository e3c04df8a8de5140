"""Refuses transforms that contradict a Mask field's fill or dtype, or that it cannot follow."""

from collections.abc import Iterator, Mapping
from typing import Any

from .._checks import dtype_name
from ..errors import SpecError
from ..fields import Field, Image, Mask
from ..sources import Request
from .callables import name_of, split
from .image_types import MISSING, Kind, entry_for
from .steps import Translator


def _steps_within(transform: Any) -> Iterator[object]:
    inner = getattr(transform, "transforms", transform)
    if isinstance(inner, list | tuple) or type(inner).__name__ in ("Sequential", "ModuleList"):
        for step in inner:
            yield from _steps_within(step)
    else:
        yield transform


def _entry_for_masks(step: object, argument: str) -> object:
    """v2 takes a dict with a value for each class of input."""
    by_type = getattr(step, argument, None)
    return entry_for(Kind.TV_MASK, by_type) if isinstance(by_type, Mapping) else MISSING


def _check_step(step: object, mask: Mask) -> None:
    name, fill = type(step).__name__, _entry_for_masks(step, "fill")
    is_constant = getattr(step, "padding_mode", "constant") == "constant"
    if fill is not MISSING and is_constant and (fill := fill or 0) not in (mask.fill, [mask.fill]):
        raise SpecError(
            f"{name} fills masks with {fill}, but the field has {mask.fill}: "
            f"pass feedd.Mask(fill={fill}) in fields=, or give tv_tensors.Mask that fill"
        )
    dtype = _entry_for_masks(step, "dtype")
    if dtype not in (MISSING, None) and dtype_name(dtype) != dtype_name(mask.dtype):
        raise SpecError(
            f"{name} converts masks to {dtype_name(dtype)}, but the field has "
            f"{dtype_name(mask.dtype)}: give it and feedd.Mask(dtype=) the same integer type"
        )


def masks_of(sources: list[Request], fields: Mapping[str, Field] | None) -> dict[str, Mask]:
    if not isinstance(fields, Mapping):
        return {"mask": Mask()} if any("paired" in options for _, options in sources) else {}
    return {name: field for name, field in fields.items() if isinstance(field, Mask)}


def check_masks(
    sources: list[Request], transform: object, fields: Mapping[str, Field] | None
) -> None:
    given = fields if isinstance(fields, Mapping) else {}
    images = {name: field for name, field in given.items() if isinstance(field, Image)}
    for name, mask in masks_of(sources, fields).items():
        translator = Translator(has_masks=True)
        translator.translate(shared := split(transform, translator)[0])
        followed = images.get(mask.follows or next(iter(images), ""), Image())
        own, in_trainer = split(followed.transform, translator)
        if in_trainer:
            raise SpecError(
                f"{name_of(in_trainer[0])} runs in Python, where '{name}' cannot follow it: "
                "apply it to each batch in the training loop"
            )
        for step in _steps_within([shared, own]):
            _check_step(step, mask)
