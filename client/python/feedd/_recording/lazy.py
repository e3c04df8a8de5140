"""Lazy pixels: what stands in for the C object inside a Pillow image.

The image itself stays Pillow's own class, so its checks, metadata and errors are Pillow's. Only
the methods that `pillow_hooks` lists ever see a LazyCore. All other code is given real pixels.
"""

from __future__ import annotations

import io
import weakref
from collections.abc import Callable
from operator import methodcaller
from typing import Any

from PIL import Image, ImageFile, JpegImagePlugin, __version__

from .buffers import Buffer
from .call_sites import call_site
from .connection import MAX_INPUT, Format, Input
from .recorder import Fetch, active

# The daemon's name and numbers for a step, and a function that does it to real pixels.
Step = tuple[str, tuple[float, ...], Callable[[Any], Any]]

MAX_SIDE = 65535
_MAX_STEPS = 200
_MAX_USES = 16  # beyond that, making an image once is faster than remaking it for each use
FEWEST_PIXELS = 4096  # below that, Pillow is faster than a request
_PACKED = {"RGB": Format(3, True, "uint8"), "L": Format(1, False, "uint8")}
_BLACK = (0, 0, 0)

_FILTERS = range(6)  # Image.Resampling, up to HAMMING
_OVERSHOOTING = (Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)
_MAY_GO_VERTICALLY_FIRST = int(__version__.partition(".")[0]) >= 13
_MAX_BOX_BLUR = 2.0


def image_of(core: Any) -> Any:
    """A new image with no metadata."""
    return Image.Image()._new(core)


def on_image(function: Callable[..., Any], *arguments: Any) -> Callable[[Any], Any]:
    """Turns a function of an image into a function of its pixels."""
    return lambda core: function(image_of(core), *arguments).im


def is_size(width: Any, height: Any) -> bool:
    return type(width) is type(height) is int and 0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE


def color_of(level: Any) -> tuple[int, ...]:
    """A pixel's value as the daemon holds it, where grey is three equal channels."""
    return level if isinstance(level, tuple) else (level,) * 3


class Source:
    """The bytes from which a family of lazy images is made."""

    __slots__ = ("_pixels", "fetch", "input", "is_counted", "views")

    def __init__(self, fetch: Fetch, image: Input) -> None:
        self.fetch, self.input = fetch, image
        self.views = 0
        self.is_counted = False
        self._pixels: Any = None
        fetch.counts.images += 1

    def pixels(self) -> Any:
        """Pillow's own decode. The caller must not change it."""
        if self._pixels is None:
            data, size = self.input
            if size is None:
                image: Any = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
                ImageFile.ImageFile.load(image)
            else:
                image = Image.frombytes("RGB", size, data)
            self._pixels = image.im
        return self._pixels


class _PixelAccess:
    """What `load()` returns. Nearly every caller drops it unused."""

    __slots__ = ("_access", "_core")

    def __init__(self, core: LazyCore) -> None:
        self._core = core

    def __getattr__(self, name: str) -> Any:
        if name != "_access":
            return getattr(self._access, name)
        self._access: Any = self._core.real().pixel_access(0)
        return self._access

    def __getitem__(self, position: Any) -> Any:
        return self._access[position]

    def __setitem__(self, position: Any, color: Any) -> None:
        self._access[position] = color


class LazyCore:
    """Has the methods of Pillow's ImagingCore. What it cannot record, it does to real pixels."""

    __slots__ = ("__weakref__", "mode", "pixels", "size", "source", "steps", "uses")
    readonly = 0

    def __init__(
        self, source: Source, mode: str, size: tuple[int, int], steps: tuple[Step, ...] = ()
    ) -> None:
        self.source, self.mode, self.size, self.steps = source, mode, size, steps
        self.pixels: Any = None  # once they are real, and may have been changed
        self.uses = 0
        source.fetch.lazy_images.append(weakref.ref(self))

    def may_record(self) -> bool:
        return (
            self.pixels is None
            and self.source.fetch is active.fetch
            and self.uses < _MAX_USES
            and len(self.steps) < _MAX_STEPS
        )

    def then(self, *steps: Step, size: tuple[int, int] | None = None, mode: str = "") -> LazyCore:
        self.uses += 1
        return LazyCore(self.source, mode or self.mode, size or self.size, self.steps + steps)

    # Making pixels

    def render(self, buffer: Buffer, offset: int, form: Format) -> bool:
        source = self.source
        fetch, recorder = source.fetch, source.fetch.recorder
        has_more_views = source.views > 0 or recorder.had_several_views
        recorder.had_several_views = source.views > 0
        source.views += 1
        output = buffer, offset, self.size, form
        with fetch.connection.lock:
            return fetch.connection.render(
                source.input, self.steps, output, fetch.counts, has_more_views
            )

    def copy_out(self, form: Format, size: int, take: Callable[[memoryview], Any]) -> Any:
        """Renders `size` bytes, and returns what `take` makes of them. None without the daemon."""
        connection = self.source.fetch.connection
        with connection.lock:
            scratch = connection.scratch(size)
            if scratch is None:
                return None
            output = scratch.start(size)
            return take(output) if self.render(scratch, 0, form) else None

    def packed(self, take: Callable[[memoryview], Any]) -> Any:
        source = self.source
        if not source.is_counted and source.fetch is active.fetch:
            source.is_counted = True
            source.fetch.counts.made_real[call_site()] += 1
        return self.copy_out(_PACKED[self.mode], self.size[0] * self.size[1] * self.bands, take)

    def _replayed(self) -> Any:
        fetch, active.fetch = active.fetch, None
        try:
            pixels = self.source.pixels()
            for _, _, replay in self.steps:
                pixels = replay(pixels)
        finally:
            active.fetch = fetch
        return pixels.copy() if pixels is self.source.pixels() else pixels

    def real(self) -> Any:
        if self.pixels is None:
            image = self.packed(lambda data: Image.frombytes(self.mode, self.size, data))
            self.pixels = self._replayed() if image is None else image.im
            del self.source, self.steps  # or a thumbnail would keep its original alive
        return self.pixels

    def tobytes(self) -> bytes | None:
        """Spares a first np.array() the detour through Pillow's layout."""
        self.uses += _MAX_USES // 2  # so that a third one makes it real, and renders no more
        return self.packed(bytes)  # type: ignore[no-any-return]

    # ImagingCore

    def __getattr__(self, name: str) -> Any:
        if name in self.__slots__:
            raise AttributeError(name)
        return getattr(self.real(), name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.real().__reduce_ex__(protocol)

    @property
    def bands(self) -> int:
        return len(self.mode)

    def pixel_access(self, readonly: int = 0) -> _PixelAccess:
        return _PixelAccess(self)

    def copy(self) -> LazyCore:
        return self.then()

    def convert(self, mode: str, *arguments: Any) -> Any:
        if mode not in _PACKED:
            return self.real().convert(mode, *arguments)
        # The daemon already holds grey as three equal channels, so either way this step is exact.
        return self.then(("grayscale", (), methodcaller("convert", mode)), mode=mode)

    def crop(self, box: tuple[int, int, int, int]) -> Any:
        left, top, right, bottom = box
        size = right - left, bottom - top
        if not is_size(*size) or max(abs(left), abs(top)) > MAX_SIDE:
            return self.real().crop(box)
        step = "crop", (left, top, *size, 0, *_BLACK), methodcaller("crop", box)
        return self.then(step, size=size)

    def resize(self, size: Any, resample: Any, box: Any) -> Any:
        is_whole = type(box) is tuple and box == (0, 0, *self.size)
        is_known = isinstance(resample, int) and resample in _FILTERS
        if not (is_whole and is_known and len(size) == 2 and is_size(*size)):
            return self.real().resize(size, resample, box)
        if self.source.fetch.resizes_as_torch:
            return self.resized_as_torch(size, resample)
        # Without overshoot, the order of the two directions changes only the rounding.
        numbers = *size, resample, _MAY_GO_VERTICALLY_FIRST and resample in _OVERSHOOTING
        return self.then(
            ("resize", numbers, methodcaller("resize", size, resample, box)), size=size
        )

    def resized_as_torch(self, size: tuple[int, int], resample: int) -> LazyCore:
        """PyTorch always resizes horizontally first."""

        def replay(core: Any) -> Any:
            for step_size in (size[0], core.size[1]), size:
                core = core.resize(step_size, resample, (0, 0, *core.size))
            return core

        return self.then(("resize", (*size, resample, False), replay), size=size)

    def transpose(self, method: Any) -> Any:
        if not isinstance(method, int) or method not in range(7):
            return self.real().transpose(method)
        width, height = self.size
        replay = methodcaller("transpose", method)
        if method < 2:
            return self.then((("flip_left_right", "flip_top_bottom")[method], (), replay))
        if method == Image.Transpose.ROTATE_180:
            return self.transpose(0).transpose(1)
        matrix = {
            Image.Transpose.ROTATE_90: (0, -1, width, 1, 0, 0),
            Image.Transpose.ROTATE_270: (0, 1, 0, -1, 0, height),
            Image.Transpose.TRANSPOSE: (0, 1, 0, 1, 0, 0),
            Image.Transpose.TRANSVERSE: (0, -1, width, -1, 0, height),
        }[Image.Transpose(method)]
        step = "affine", (height, width, *matrix, 0, *_BLACK), replay
        return self.then(step, size=(height, width))

    def point(self, table: list[Any], mode: str | None) -> Any:
        fits = mode in (None, self.mode) and len(table) == 256 * self.bands
        if not (fits and {*map(type, table)} == {int} and min(table) >= 0 and max(table) <= 255):
            return self.real().point(table, mode)
        levels = (*table,) * (3 // self.bands)
        return self.then(("look_up", levels, methodcaller("point", table, mode)))

    def gaussian_blur(self, radii: Any, *arguments: Any) -> Any:
        radius = radii[0] if type(radii) is tuple and radii[1:] == radii[:1] else None
        if arguments or not isinstance(radius, int | float) or not 1e-6 <= radius <= _MAX_BOX_BLUR:
            return self.real().gaussian_blur(radii, *arguments)
        return self.then(("box_blur", (radius,), methodcaller("gaussian_blur", radii)))


def checked_jpeg(data: bytes, fetch: Fetch) -> LazyCore | None:
    """Lazy pixels, if the daemon proves the whole file sound. Call `fetch.takes_jpeg()` first."""
    image = Input(data)
    with fetch.connection.lock:
        if (shape := fetch.connection.check(image, fetch.counts)) is None:
            return None
    fetch.counts.bytes_read += len(data)
    return LazyCore(Source(fetch, image), "L" if shape[2] == 1 else "RGB", shape[:2])


def lazy_core(image: Any) -> LazyCore | None:
    """The image's pixels, if they are lazy and more steps may be recorded. Loads a JPEG first."""
    if active.fetch is None or not isinstance(image, Image.Image):
        return None
    if getattr(image, "tile", None) and type(image) is JpegImagePlugin.JpegImageFile:
        image.load()
    core = getattr(image, "_im", None)
    return core if type(core) is LazyCore and core.may_record() else None


def lazy_core_or_copy(image: Any) -> LazyCore | None:
    """As lazy_core(), but real pixels are copied into lazy ones, for a step that repays the copy.

    That is how other formats, and arrays in memory, get the daemon's speed. It takes only RGB,
    since other modes are often masks, which must stay exact.
    """
    if (core := lazy_core(image)) is not None:
        return core
    fetch = active.fetch
    if fetch is None or not isinstance(image, Image.Image) or image.mode != "RGB":
        return None
    image.load()  # which may change the mode and the size
    width, height = size = image.size
    is_worthwhile = is_size(*size) and FEWEST_PIXELS <= width * height <= MAX_INPUT // 3
    if not (is_worthwhile and image.mode == "RGB" and fetch.has_daemon()):
        return None
    return LazyCore(Source(fetch, Input(Image.Image.tobytes(image), size)), "RGB", size)
