"""Converts loosely typed arguments to what C takes, or raises SpecError."""

import operator
from collections.abc import Collection
from typing import Any

from .errors import SpecError


def unsigned(name: str, value: Any, bits: int = 32) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise SpecError(f"{name} must be an integer, not {value!r}") from None
    if not 0 <= number < 1 << bits:
        raise SpecError(f"{name} must be at least 0 and below 2**{bits}, not {number}")
    return number


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise SpecError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return value


def dtype_name(dtype: object) -> str | None:
    """The name of a NumPy, PyTorch or JAX dtype. A string is taken as the name."""
    if dtype is None:
        return None
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    return name.removeprefix("torch.").removesuffix("_")


def without_none(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
