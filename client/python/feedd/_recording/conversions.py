"""Turns an image into a tensor in one pass, for any run of steps that maps each level to a value.

There are no lazy tensors: pixels are written before the tensor exists, so nothing can read one
unfilled. What the steps do is found by running them once, on an image of all 256 levels.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy
import torch
from PIL import Image

from .. import _native
from .buffers import SMALLEST_SHARED
from .connection import Format
from .lazy import LazyCore, lazy_core
from .recorder import Fetch, active

_MAX_REMEMBERED = 64
_USES_TO_REPAY = 64  # a probe
_LEVELS = torch.arange(256, dtype=torch.float64, device="cpu")

# How each is stored in NumPy, which lacks bfloat16.
STORED_AS: dict[Any, Any] = {
    torch.uint8: numpy.dtype("uint8"),
    torch.float32: numpy.dtype("float32"),
    torch.float16: numpy.dtype("float16"),
    torch.bfloat16: numpy.dtype("int16"),
}


def as_tensor(array: Any, dtype: Any) -> Any:
    tensor = torch.from_numpy(array)
    return tensor.view(dtype) if dtype is torch.bfloat16 else tensor


@dataclass(frozen=True)
class Conversion:
    cls: Any  # of the result: an ndarray, a Tensor or a subclass
    dtype: Any
    is_packed: bool  # channels are last in memory, as after PILToTensor. Scripts rely on that.
    tables: bytes  # 256 values for each channel
    form: Format | None  # None if the daemon's arithmetic would not give those values

    def in_planes(self) -> Conversion:
        form = self.form and self.form._replace(channels_last=False)
        return Conversion(self.cls, self.dtype, False, self.tables, form)

    def stored_shape(self, channels: int, height: int, width: int) -> tuple[int, int, int]:
        return (height, width, channels) if self.is_packed else (channels, height, width)

    def result(self, array: Any) -> Any:
        array = array.transpose(2, 0, 1) if self.is_packed else array
        if self.cls is numpy.ndarray:
            return array
        tensor = as_tensor(array, self.dtype)
        return tensor if self.cls is torch.Tensor else tensor.as_subclass(self.cls)


def _fitted_format(values: Any, is_packed: bool) -> Format | None:
    """The gain and bias for each channel, if they give `values` within float32's rounding."""
    wanted = values.double()
    bias = wanted[:, :1]
    gain = (wanted[:, -1:] - bias) / 255
    error = (_LEVELS * gain + bias - wanted).abs().amax(1)
    is_close = bool((error <= 4e-7 * wanted.abs().amax(1)).all())
    if not is_close or (values.dtype is torch.uint8 and not torch.equal(wanted[0], _LEVELS)):
        return None
    repeats = 3 // len(values)
    gains, biases = (tuple(each.flatten().tolist()) * repeats for each in (gain, bias))
    return Format(len(values), is_packed, str(values.dtype).removeprefix("torch."), gains, biases)


def _probe(steps: Callable[[Any], Any], mode: str) -> Conversion | None:
    ramp = Image.frombytes("L", (256, 1), bytes(range(256))).convert(mode)
    fetch, active.fetch = active.fetch, None
    try:
        result = steps(ramp)
    except Exception:  # the steps will raise it again, on the script's own image
        return None
    finally:
        active.fetch = fetch
    if not isinstance(result, torch.Tensor | numpy.ndarray):
        return None
    values = torch.from_numpy(result) if isinstance(result, numpy.ndarray) else result
    values = values.as_subclass(torch.Tensor)
    is_plain = values.device.type == "cpu" and not values.requires_grad
    if not is_plain or values.shape != (len(mode), 1, 256) or values.dtype not in STORED_AS:
        return None
    is_packed = values.stride(2) == 3
    values = values[:, 0].contiguous()
    tables = values.view(torch.uint8).numpy().tobytes()
    return Conversion(
        type(result), values.dtype, is_packed, tables, _fitted_format(values, is_packed)
    )


class _Probes:
    """Remembers what steps do. Stops probing if their settings change with nearly every sample."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Conversion | None] = {}
        self._credit = _MAX_REMEMBERED * _USES_TO_REPAY

    def get(self, mode: str, signature: Hashable, steps: Callable[[Any], Any]) -> Conversion | None:
        """`signature` must differ whenever what `steps` do to an image of this mode may differ."""
        key = signature, mode, torch.get_default_dtype()
        self._credit = min(self._credit + 1, _MAX_REMEMBERED * _USES_TO_REPAY)
        if key not in self._known and mode in ("RGB", "L") and self._credit >= _USES_TO_REPAY:
            if len(self._known) == _MAX_REMEMBERED:
                self._known.clear()
            self._credit -= _USES_TO_REPAY
            self._known[key] = _probe(steps, mode)
        return self._known.get(key)


conversion_for = _Probes().get


def _rendered(core: LazyCore, conversion: Conversion, fetch: Fetch) -> Any:
    """An array with the image's values, or None."""
    form, stored = conversion.form, STORED_AS[conversion.dtype]
    if form is None:
        return None
    source, (width, height) = core.source, core.size
    shape = conversion.stored_shape(form.channels, height, width)
    # The nth views of a batch's images make one column.
    array, row = fetch.new_row(("view", source.views, stored), shape, stored) or (None, None)
    if row is not None and not core.render(row.buffer, row.offset, form):
        del fetch.rows[row.buffer.address + row.offset]
        array = None
    if array is None:
        size = prod(shape) * stored.itemsize
        array = core.copy_out(form, size, lambda data: numpy.ndarray(shape, stored, data).copy())
    if array is None:
        return None
    if not source.is_counted:
        source.is_counted = True
        fetch.counts.recorded += 1
    return array


def _looked_up(
    pixels: bytes, are_packed: bool, shape: tuple[int, ...], conversion: Conversion, fetch: Fetch
) -> Any:
    """Has exactly the values that the steps give. `shape` is channels, height and width."""
    channels, stored = shape[0], STORED_AS[conversion.dtype]
    if not pixels or len(pixels) != prod(shape):
        return None
    shape = conversion.stored_shape(*shape)
    is_large = len(pixels) * stored.itemsize * max(fetch.counts.samples, 1) >= SMALLEST_SHARED
    if is_large and (new := fetch.new_row(("real", channels, stored), shape, stored)) is not None:
        array, address = new[0], new[1].buffer.address + new[1].offset
    else:
        array = numpy.empty(shape, stored)
        address = array.__array_interface__["data"][0]
    tables, packs = conversion.tables, conversion.is_packed
    _native.look_up_levels(pixels, are_packed, channels, tables, address, packs)
    fetch.counts.converted += 1
    return conversion.result(array)


def convert(image: Any, conversion: Conversion, fetch: Fetch) -> Any:
    """What the steps would make of a Pillow image. None if they must run after all."""
    core, mode = lazy_core(image), image.mode
    if core is not None and (array := _rendered(core, conversion, fetch)) is not None:
        return conversion.result(array)
    if conversion.dtype is torch.uint8:  # the steps only copy it
        return None
    pixels = image.tobytes("raw")  # which loads it, and that may change its mode and size
    width, height = image.size
    shape = len(mode), height, width
    return _looked_up(pixels, True, shape, conversion, fetch) if image.mode == mode else None


def convert_levels(levels: Any, conversion: Conversion, fetch: Fetch) -> Any:
    """The same for a uint8 array of shape (channels, height, width), whose layout is kept."""
    pixels = (levels.transpose(1, 2, 0) if conversion.is_packed else levels).tobytes()
    return _looked_up(pixels, conversion.is_packed, levels.shape, conversion, fetch)
