"""Hands tensors to PyTorch, NumPy or JAX without a copy. Each is imported only if asked for."""

import re
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

from ._native import Tensor
from .errors import SpecError


class Framework(NamedTuple):
    convert: Callable[[Tensor], Any]
    convert_capsule: Callable[[object], Any] | None = None  # faster, where there is one


def require(
    module: str, reason: str, remedy: str = "install it, or choose another output="
) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise SpecError(f"{reason} needs {module}: {remedy}") from error


def version_of(module: ModuleType) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", module.__version__)[:3]))


def _torch(channels_last: bool) -> Framework:
    torch = require("torch", 'output="torch"')
    # torch.from_dlpack's negotiation, in Python, costs more than the import itself.
    return Framework(torch.from_dlpack, getattr(torch._C, "_from_dlpack", None))


def _numpy(channels_last: bool) -> Framework:
    numpy = require("numpy", 'output="numpy"')
    # Older NumPy makes whatever comes through DLPack read-only.
    use_dlpack = numpy.from_dlpack(numpy.zeros(1)).flags.writeable

    def convert(tensor: Tensor) -> Any:
        if tensor.__array_interface__["typestr"] == "=V2":
            return numpy.asarray(tensor).view(require("ml_dtypes", "bfloat16 in NumPy").bfloat16)
        return numpy.from_dlpack(tensor) if use_dlpack else numpy.asarray(tensor)

    return Framework(convert)


def _check_32_bits(integers: Any) -> None:
    """Refuses values that JAX would silently wrap to 32 bits."""
    narrowed = integers.astype(f"{integers.dtype.kind}4")
    if (lost := integers[narrowed != integers]).size:
        raise SpecError(
            f"the value {lost[0]} does not fit JAX's 32-bit integers: call "
            'jax.config.update("jax_enable_x64", True), or use output="numpy"'
        )


def _jax(channels_last: bool) -> Framework:
    from_dlpack = require("jax.dlpack", 'output="jax"').from_dlpack
    config, numpy = import_module("jax").config, import_module("numpy")

    def convert(tensor: Tensor) -> Any:
        if tensor.__array_interface__["typestr"] in ("=i8", "=u8") and not config.jax_enable_x64:
            _check_32_bits(numpy.asarray(tensor))
        # JAX's arrays have no strides, so there the layout shows in the shape.
        return from_dlpack(tensor.as_nhwc() if channels_last else tensor)

    return Framework(convert)


CONVERTERS: dict[str, Callable[[bool], Framework]] = {"torch": _torch, "numpy": _numpy, "jax": _jax}
