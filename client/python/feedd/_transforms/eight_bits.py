"""An Image field's `to_8_bits`, for images that the trainer decodes with Pillow."""

from typing import Any

from ..errors import SpecError

_BITS_PER_SAMPLE, _PHOTOMETRIC, _ZERO_IS_WHITE = 258, 262, 0


def to_8_bits(image: Any, choice: str | None, index: int) -> Any:
    """Reduces sample `index`'s newly opened image to 8 bits, ready for convert("RGB")."""
    if choice == "clip" or not (image.mode in ("I", "F") or image.mode.startswith("I;16")):
        return image
    # Pillow widens a 16-bit PGM to mode I.
    can_scale = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
    if choice == "scale" and can_scale:
        return _scaled(image)
    scaling = 'feedd.Image(to_8_bits="scale") to keep the top 8 bits, ' if can_scale else ""
    raise SpecError(
        f"sample {index} has mode {image.mode}, and an Image has 8 bits. In fields=, pass {scaling}"
        'feedd.Image(to_8_bits="clip") to cut values off as Pillow does, '
        "or feedd.Array() for the values"
    )


def _scaled(image: Any) -> Any:
    """As the daemon scales: rounded in a PGM, and otherwise the top 8 bits."""
    tags = getattr(image, "tag_v2", {})
    (bits,) = tags.get(_BITS_PER_SAMPLE, (16,))
    if image.format == "PPM":
        return image.point(lambda level: level / 257 + 0.5).convert("L")
    scaled = image.convert("I").point(lambda level: level / 2 ** (bits - 8)).convert("L")
    if tags.get(_PHOTOMETRIC) == _ZERO_IS_WHITE:
        return scaled.point(lambda level: 255 - level)
    return scaled
