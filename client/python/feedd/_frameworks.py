"""Hands tensors to PyTorch, NumPy or JAX without a copy. Each is imported only if asked for."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any, TypeAlias

from ._native import Tensor
from .errors import SpecError

Convert: TypeAlias = Callable[[Tensor], Any]


def _require(module: str, reason: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise SpecError(
            f"{reason} needs {module}: install it, or choose another output="
        ) from error


def _torch(channels_last: bool) -> Convert:
    from_dlpack = _require("torch", 'output="torch"').from_dlpack
    # A bare capsule spares torch a negotiation that costs more than the import itself.
    return lambda tensor: from_dlpack(tensor.capsule())


def _numpy(channels_last: bool) -> Convert:
    numpy = _require("numpy", 'output="numpy"')
    # Older NumPy makes whatever comes through DLPack read-only.
    use_dlpack = numpy.from_dlpack(numpy.zeros(1)).flags.writeable

    def convert(tensor: Tensor) -> Any:
        if tensor.__array_interface__["typestr"] == "=V2":
            return numpy.asarray(tensor).view(_require("ml_dtypes", "bfloat16 in NumPy").bfloat16)
        return numpy.from_dlpack(tensor) if use_dlpack else numpy.asarray(tensor)

    return convert


def _jax(channels_last: bool) -> Convert:
    from_dlpack: Convert = _require("jax.dlpack", 'output="jax"').from_dlpack
    # JAX's arrays have no strides, so there the layout shows in the shape.
    return (lambda tensor: from_dlpack(tensor.as_nhwc())) if channels_last else from_dlpack


CONVERTERS: dict[str, Callable[[bool], Convert]] = {"torch": _torch, "numpy": _numpy, "jax": _jax}
