"""Importing this module records the steps of torchvision that would take an image's pixels."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from typing import Any

import torch
from PIL import Image
from torchvision import io, transforms
from torchvision.transforms import _functional_pil, _presets, functional, v2

from .._stock import has_hooks, is_stock_function, mark_as_stock
from .compose import are_stock, frozen, run_steps
from .connection import MAX_INPUT
from .conversions import conversion_for, convert
from .hooks import LIBRARIES, wrap
from .lazy import checked_jpeg, image_of, lazy_core, lazy_core_or_copy, on_image
from .pillow_hooks import padded
from .recorder import active

_Function = Callable[..., Any]

_PADDING_MODES = {"edge": 1, "reflect": 2, "symmetric": 3}
_MAX_EXACT_KERNEL = 63
_FILE_SIZES = range(2048, MAX_INPUT)  # torchvision decodes smaller ones faster than a request
_JPEG_START = b"\xff\xd8"


@wrap(transforms.Compose, "__call__")
def _(stock: _Function) -> _Function:
    def call(self: Any, img: Any) -> Any:
        if (fetch := active.fetch) is None or type(self.transforms) not in (list, tuple):
            return stock(self, img)
        return run_steps(self.transforms, (img,), fetch)

    return call


@wrap(v2.Compose, "forward")
def _(stock: _Function) -> _Function:
    def forward(self: Any, *inputs: Any) -> Any:
        fetch, steps = active.fetch, self.transforms
        if fetch is None or type(steps) not in (list, tuple) or not (steps and inputs):
            return stock(self, *inputs)
        return run_steps(steps, inputs, fetch)

    return forward


def _merged(image: Any, signature: Any, steps: _Function) -> Any:
    if (fetch := active.fetch) is not None and isinstance(image, Image.Image):
        conversion = conversion_for(image.mode, signature, steps)
        if conversion is not None and (result := convert(image, conversion, fetch)) is not None:
            return result
    return steps(image)


@wrap(functional, "to_tensor")
def _(stock: _Function) -> _Function:
    return lambda pic: _merged(pic, "to_tensor", stock)


@wrap(functional, "pil_to_tensor")
def _(stock: _Function) -> _Function:
    return lambda pic: _merged(pic, "pil_to_tensor", stock)


def _file_bytes(source: Any) -> bytes:
    """Empty unless `source` is a JPEG, or the path of one, that is worth a request."""
    if type(source) is torch.Tensor:
        is_bytes = source.dtype is torch.uint8 and source.ndim == 1 and source.is_cpu
        levels = source.numpy() if is_bytes and len(source) in _FILE_SIZES else None
        return b"" if levels is None or bytes(levels[:2]) != _JPEG_START else bytes(levels)
    with suppress(FileNotFoundError, PermissionError):  # torchvision raises its own error
        if os.path.isfile(path := str(source)) and os.path.getsize(path) in _FILE_SIZES:
            with open(path, "rb") as file:
                return file.read() if file.peek(2)[:2] == _JPEG_START else b""
    return b""


@wrap(io.image, "decode_image")
def _(stock: _Function) -> _Function:
    def decode_image(
        input: Any, mode: Any = io.ImageReadMode.UNCHANGED, apply_exif_orientation: Any = False
    ) -> Any:
        """The result goes straight to the script's own code, so it cannot be lazy."""
        name = mode.upper() if type(mode) is str else getattr(mode, "name", "")
        fetch, core = active.fetch, None
        if fetch is not None and name in ("UNCHANGED", "RGB") and not apply_exif_orientation:
            data = _file_bytes(input)
            core = checked_jpeg(data, fetch) if data and fetch.takes_jpeg() else None
        if core is not None:
            core = core.convert("RGB") if name == "RGB" and core.mode == "L" else core
            if (pixels := core.packed(bytearray)) is not None:
                levels = torch.frombuffer(pixels, dtype=torch.uint8)
                return levels.view(core.size[1], core.size[0], -1).permute(2, 0, 1)
        return stock(input, mode, apply_exif_orientation)

    return decode_image


# Kernels for Pillow's images, which v1 and v2 share.


@wrap(_functional_pil, "adjust_hue")
def _(stock: _Function) -> _Function:
    def adjust_hue(img: Any, hue_factor: Any) -> Any:
        is_known = isinstance(hue_factor, int | float) and abs(hue_factor) <= 0.5
        if (
            not is_known
            or getattr(img, "mode", "") != "RGB"
            or (core := lazy_core_or_copy(img)) is None
        ):
            return stock(img, hue_factor)
        return image_of(core.then(("hue", (hue_factor,), on_image(stock, hue_factor))))

    return adjust_hue


@wrap(_functional_pil, "to_grayscale")
def _(stock: _Function) -> _Function:
    def to_grayscale(img: Any, num_output_channels: Any) -> Any:
        if num_output_channels != 3 or (core := lazy_core(img)) is None:
            return stock(img, num_output_channels)
        return image_of(core.convert("L").convert("RGB"))

    return to_grayscale


@wrap(_functional_pil, "pad")
def _(stock: _Function) -> _Function:
    def pad(img: Any, padding: Any, fill: Any = 0, padding_mode: Any = "constant") -> Any:
        is_known = type(padding_mode) is str and padding_mode in _PADDING_MODES
        if is_known and type(fill) in (int, type(None)) and (core := lazy_core(img)) is not None:
            border = tuple(padding) if type(padding) is list else padding
            replay = on_image(stock, border, fill, padding_mode)
            result = padded(core, border, _PADDING_MODES[padding_mode], (0, 0, 0), replay)
            if result is not None:
                return result
        return stock(img, padding, fill, padding_mode)

    return pad


# Steps that TorchScript can compile keep their `forward`, and get a `__call__`, which it ignores.


def _intercept(cls: Any, run: Callable[[Any, Any], Any], *functions: str) -> None:
    """`run` is given a step and an image, and does what `forward` would."""
    stock_forward = cls.forward
    if "__call__" in vars(cls) or not is_stock_function(stock_forward, "forward", LIBRARIES):
        return

    def call(self: Any, *inputs: Any, **options: Any) -> Any:
        is_one_image = len(inputs) == 1 and not options and isinstance(inputs[0], Image.Image)
        is_stock = getattr(self.forward, "__func__", None) is stock_forward and not has_hooks(self)
        if active.fetch is not None and is_one_image and is_stock and are_stock(*functions):
            return run(self, inputs[0])
        return super(cls, self).__call__(*inputs, **options)

    cls.__call__ = mark_as_stock(update_wrapper(call, cls.__call__))


def _blurred(image: Any, kernel: Any, sigma: float, stock: _Function) -> Any:
    """`stock` takes the same arguments as torchvision's gaussian_blur."""
    sides = tuple(kernel)
    fits = len(sides) == 2 and all(
        type(side) is int and side % 2 and 0 < side <= _MAX_EXACT_KERNEL and side // 2 < length
        for side, length in zip(sides, image.size, strict=True)
    )
    if not fits or not 1e-6 <= sigma <= 1e6 or (core := lazy_core_or_copy(image)) is None:
        return stock(image, kernel, [sigma, sigma])
    replay = on_image(stock, sides, [sigma, sigma])
    return image_of(core.then(("gaussian_blur", (*sides, sigma), replay)))


def _blur(step: Any, image: Any) -> Any:
    sigma = step.get_params(step.sigma[0], step.sigma[1])
    return _blurred(image, step.kernel_size, sigma, functional.gaussian_blur)


_intercept(transforms.GaussianBlur, _blur, "gaussian_blur")


@wrap(v2.functional._misc, "_gaussian_blur_image_pil")
def _(stock: _Function) -> _Function:
    def gaussian_blur(image: Any, kernel_size: Any, sigma: Any = None) -> Any:
        is_round = type(sigma) is list and len(sigma) == 2 and type(sigma[0]) is float
        if is_round and sigma[0] == sigma[1] and type(kernel_size) in (list, tuple):
            return _blurred(image, kernel_size, sigma[0], stock)
        return stock(image, kernel_size, sigma)

    return gaussian_blur


def _classification_preset(preset: Any, image: Any) -> Any:
    """A model's `weights.transforms()`."""

    def to_tensor(image: Any) -> Any:
        values = functional.convert_image_dtype(functional.pil_to_tensor(image), torch.float)
        return functional.normalize(values, mean=preset.mean, std=preset.std)

    try:
        signature = "preset", frozen(preset.mean), frozen(preset.std)
    except (TypeError, ValueError):
        return preset.forward(image)
    image = functional.resize(
        image, preset.resize_size, preset.interpolation, None, preset.antialias
    )
    return _merged(functional.center_crop(image, preset.crop_size), signature, to_tensor)


_intercept(
    _presets.ImageClassification,
    _classification_preset,
    *("pil_to_tensor", "convert_image_dtype", "normalize"),
)
