"""Decodes an image file in the trainer, with Pillow, to the pixels that the daemon would give."""

from __future__ import annotations

import io
from importlib import import_module
from typing import Any

from .errors import DataError, SpecError
from .fields import Image

_BITS_PER_SAMPLE, _PHOTOMETRIC, _WHITE_IS_ZERO = 258, 262, 0  # TIFF's


def _scaled(image: Any, opened: Any) -> Any:
    """`opened` is the image before it was turned, which still has its format and tags."""
    numpy, tags = import_module("numpy"), getattr(opened, "tag_v2", {})
    values = numpy.asarray(image)
    if opened.format == "PPM":  # which Pillow has stretched to 16 bits
        levels = numpy.rint(values / 257)
    else:
        levels = values >> (tags.get(_BITS_PER_SAMPLE, (16,))[0] - 8)
    if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO:
        levels = 255 - levels
    return import_module("PIL.Image").fromarray(levels.astype("uint8"))


def _to_8_bits(image: Any, opened: Any, choice: str | None, index: int) -> Any:
    """Pillow's own conversion of deep grey clips it."""
    can_scale = image.mode.startswith("I;16") or (image.mode, opened.format) == ("I", "PPM")
    if choice == "clip" or not (can_scale or image.mode in ("I", "F")):
        return image
    if choice == "scale" and can_scale:
        return _scaled(image, opened)
    scaling = 'to_8_bits="scale" to keep the top 8 bits, or ' if can_scale else ""
    raise SpecError(
        f"sample {index} is grey of more than 8 bits (mode {image.mode}). In fields=, give "
        f'feedd.Image {scaling}to_8_bits="clip" to cut values off at 255 as Pillow does'
    )


def decode(field: Image, file: bytes, index: int) -> Any:
    """Gives a Pillow image in RGB. `index` names the sample in errors."""
    try:
        image = opened = import_module("PIL.Image").open(io.BytesIO(file))
        if field.exif_transpose:
            image = import_module("PIL.ImageOps").exif_transpose(opened)
        return _to_8_bits(image, opened, field.to_8_bits, index).convert("RGB")
    except OSError as error:
        raise DataError(f"Pillow cannot decode sample {index}: {error}") from None
