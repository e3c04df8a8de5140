"""Importing this module makes Pillow's images lazy during a fetch."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable
from typing import Any

from PIL import Image, ImageEnhance, ImageFile, ImageOps
from PIL.JpegImagePlugin import JpegImageFile

from .._stock import is_stock_function, mark_as_stock
from . import stacking  # noqa: F401 (it hooks the collation of images)
from .connection import MAX_INPUT
from .hooks import LIBRARIES, wrap
from .lazy import (
    FEWEST_PIXELS,
    LazyCore,
    checked_jpeg,
    color_of,
    image_of,
    is_size,
    lazy_core,
    lazy_core_or_copy,
    on_image,
)
from .recorder import Fetch, active

_Function = Callable[..., Any]

# The one gate to an image's pixels. These methods only call methods of the pixels, and so may get
# lazy ones. Any other code might pass them to C. Code objects are slow to hash, so this holds ids.
_RECORDABLE = {
    id(method.__code__)
    for name in ("convert", "copy", "crop", "filter", "load", "point", "resize", "transpose")
    if is_stock_function(method := getattr(Image.Image, name), name, LIBRARIES)
}
_stock_im: Any = vars(Image.Image)["im"]
_get_real_pixels = _stock_im.fget
_RealCore = type(Image.new("L", (1, 1)).im)


def _get_pixels(image: Any) -> Any:
    core = image._im
    if type(core) is _RealCore:
        return core
    if type(core) is not LazyCore:
        return _get_real_pixels(image)
    if id(sys._getframe(1).f_code) in _RECORDABLE and core.may_record():
        return core
    image._im = core.real()
    return image._im


Image.Image.im = _stock_im.getter(_get_pixels)  # type: ignore[method-assign]


# Decoding


def _is_plain(jpeg: Any) -> bool:
    """False after draft(), or for a kind of JPEG that the daemon would only refuse."""
    return (
        jpeg.mode in ("RGB", "L")
        and [*map(tuple, jpeg.tile)] == [("jpeg", (0, 0, *jpeg.size), 0, (jpeg.mode, ""))]
        and not jpeg.decoderconfig
        and jpeg.fp is not None
        and jpeg._im is None
        and jpeg.width * jpeg.height > FEWEST_PIXELS
        and "progressive" not in jpeg.info
        and type(jpeg) is JpegImageFile
        and ImageFile.ImageFile.load is _stock_load
    )


def _read_whole(file: Any) -> bytes | None:
    try:
        file.seek(0, os.SEEK_END)
    except (
        io.UnsupportedOperation,
        TypeError,
        ValueError,
    ):  # Pillow itself seeks only from the start
        return None
    size = file.tell()
    file.seek(0)
    data = file.read(size) if size <= MAX_INPUT else None
    return data if type(data) is bytes and data else None


def _defer_decoding(jpeg: Any, fetch: Fetch) -> None:
    """Leaves the image as Pillow's load() would, if the daemon proves the whole file sound.

    Otherwise Pillow decodes it now, with the script's settings, and raises where it always did.
    """
    data = _read_whole(jpeg.fp) if fetch.takes_jpeg() else None
    core = None if data is None else checked_jpeg(data, fetch)
    if core is None or (core.mode, core.size) != (jpeg.mode, jpeg.size):
        return
    jpeg._im = core
    jpeg.tile, jpeg.readonly, jpeg.map = [], 0, None
    if jpeg._exclusive_fp:
        jpeg.fp.close()
    jpeg.fp = None


def _load(self: Any) -> Any:
    if self.tile and (fetch := active.fetch) is not None and _is_plain(self):
        _defer_decoding(self, fetch)
    return super(JpegImageFile, self).load()


_stock_load = ImageFile.ImageFile.load
if "load" not in vars(JpegImageFile) and is_stock_function(_stock_load, "load", LIBRARIES):
    _load.__wrapped__ = _stock_load  # type: ignore[attr-defined]
    JpegImageFile.load = mark_as_stock(_load)  # type: ignore[method-assign]


@wrap(Image.Image, "tobytes")
def _(stock: _Function) -> _Function:
    def tobytes(self: Any, *arguments: Any, **options: Any) -> Any:
        core = None if arguments or options or self.mode not in ("RGB", "L") else lazy_core(self)
        return (core is not None and core.tobytes()) or stock(self, *arguments, **options)

    return tobytes


# Geometry


@wrap(Image.Image, "resize")
def _(stock: _Function) -> _Function:
    def resize(self: Any, size: Any, resample: Any = None, *arguments: Any, **options: Any) -> Any:
        is_plain = active.fetch is not None and not arguments and not options
        is_costly = is_plain and type(size) in (tuple, list) and resample in (None, 1, 2, 3, 4, 5)
        if is_costly and type(getattr(self, "_im", None)) is not LazyCore and (*size,) != self.size:
            core = lazy_core_or_copy(self)
            self = self if core is None else self._new(core)
        return stock(self, size, resample, *arguments, **options)

    return resize


@wrap(Image.Image, "_Image__transformer", "__transformer")
def _(stock: _Function) -> _Function:
    def warp(self: Any, box: Any, image: Any, method: Any, data: Any, *style: Any) -> None:
        """`self` is a new image, which Image.transform() has filled with the background."""
        matrix = tuple(data[:6]) if method == Image.Transform.AFFINE else ()
        is_known = len(matrix) == 6 and all(isinstance(each, int | float) for each in matrix)
        core = None
        if is_known and len(style) == 2 and style[0] in (0, 2, 3) and is_size(*self.size):
            core = lazy_core_or_copy(image) if style[0] else lazy_core(image)
        if core is None:
            stock(self, box, image, method, data, *style)
            return
        (resample, is_black), size = style, self.size
        fill = 0 if is_black else self.getpixel((0, 0))
        numbers = *size, *matrix, max(resample - 1, 0), *color_of(fill)
        replay = on_image(Image.Image.transform, size, method, matrix, resample, 1, fill)
        self._im = core.then(("affine", numbers, replay), size=size)

    return warp


def padded(
    core: LazyCore, border: Any, mode: int, fill: tuple[int, ...], replay: _Function
) -> Any | None:
    """`border` is one width, or a tuple of two or four. None for others, or a negative one."""
    sides = (border,) if type(border) is int else border
    if type(sides) is not tuple or len(sides) not in (1, 2, 4):
        return None
    if not all(type(side) is int and side >= 0 for side in sides):
        return None
    left, top, right, bottom = sides * (4 // len(sides))
    size = left + core.size[0] + right, top + core.size[1] + bottom
    if not is_size(*size):
        return None
    return image_of(core.then(("crop", (-left, -top, *size, mode, *fill), replay), size=size))


@wrap(ImageOps, "expand")
def _(stock: _Function) -> _Function:
    def expand(image: Any, border: Any = 0, fill: Any = 0) -> Any:
        is_one_tuple = type(border) is tuple and len(border) == 1  # which Pillow refuses
        if not is_one_tuple and fill is not None and (core := lazy_core(image)) is not None:
            level = Image.new(core.mode, (1, 1), fill).getpixel((0, 0))
            result = padded(core, border, 0, color_of(level), on_image(stock, border, level))
            if result is not None:
                return result
        return stock(image, border, fill)

    return expand


# Colour


def _hook_whole_image_step(name: str) -> None:
    @wrap(ImageOps, name)
    def _(stock: _Function) -> _Function:
        def step(image: Any, *arguments: Any, **options: Any) -> Any:
            core = None if arguments or options else lazy_core(image)
            if core is None:
                return stock(image, *arguments, **options)
            return image._new(core.then((name, (), on_image(stock))))

        return step


_hook_whole_image_step("autocontrast")
_hook_whole_image_step("equalize")


# The daemon's step for each enhancer, and whether its result keeps the image's metadata.
_ENHANCERS = {
    ImageEnhance.Brightness: ("brightness", False),
    ImageEnhance.Contrast: ("contrast", False),
    ImageEnhance.Color: ("saturation", True),
    ImageEnhance.Sharpness: ("sharpness", True),
}


def _hook_enhancer(cls: Any) -> None:
    """An enhancer blends the image with a `degenerate` one, which needs pixels: so that waits."""

    @wrap(cls, "__init__")
    def _(stock: _Function) -> _Function:
        def initialize(self: Any, image: Any) -> None:
            if type(self) is not cls or (core := lazy_core(image)) is None:
                stock(self, image)
            else:
                self.image, self._lazy = image, (core, image._new(core.copy()))

        return initialize

    def get_missing(self: Any, attribute: str) -> Any:
        if "_lazy" not in vars(self) or attribute.startswith("__"):
            raise AttributeError(f"{cls.__name__!r} object has no attribute {attribute!r}")
        twin = cls.__new__(cls)
        cls.__init__.__wrapped__(twin, vars(self).pop("_lazy")[1])
        self.__dict__ = vars(twin) | vars(self)
        return getattr(self, attribute)

    cls.__getattr__ = get_missing


for _enhancer in _ENHANCERS:
    _hook_enhancer(_enhancer)


@wrap(ImageEnhance._Enhance, "enhance")
def _(stock: _Function) -> _Function:
    def enhance(self: Any, factor: Any) -> Any:
        is_untouched = "_lazy" in vars(self) and "degenerate" not in vars(self)
        core = lazy_core(self.image) if is_untouched and isinstance(factor, int | float) else None
        if core is None or core is not self._lazy[0]:
            return stock(self, factor)
        name, keeps_info = _ENHANCERS[cls := type(self)]
        result = core.then((name, (factor,), on_image(lambda image: cls(image).enhance(factor))))
        return self.image._new(result) if keeps_info else image_of(result)

    return enhance
