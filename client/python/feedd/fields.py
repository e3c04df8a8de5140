"""What to take from each sample: the values of a loader's `fields`."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from ._checks import dtype_name, unsigned, without_none
from ._transforms.steps import to_steps
from .errors import SpecError


@dataclass(frozen=True, kw_only=True)
class Field:
    """The base of field types. `key` names the sample's part, by default the field's name."""

    key: str | None = None

    def _options(self) -> dict[str, object]:
        return {"type": type(self).__name__}


@dataclass(frozen=True, kw_only=True)
class Image(Field):
    """An RGB image. `transform` runs after the loader's transform, with its own random draws.

    By default `exif_transpose` does what the dataset format's own library does. A greyscale image
    of more than 8 bits needs `to_8_bits`: "scale" keeps the top 8 bits, and "clip" caps values at
    255 as Pillow does. `ragged` overrides the loader's option, for this field and its masks.
    """

    transform: object = None
    exif_transpose: bool | None = None
    to_8_bits: Literal["scale", "clip"] | None = None
    ragged: bool | None = None

    def __post_init__(self) -> None:
        if self.to_8_bits not in (None, "scale", "clip"):
            raise SpecError(f'to_8_bits must be "scale", "clip" or None, not {self.to_8_bits!r}')

    def _options(self) -> dict[str, object]:
        return without_none(
            type="Image",
            transform=to_steps(self.transform),
            exif_transpose=self.exif_transpose,
            to_8_bits=self.to_8_bits,
            ragged=None if self.ragged is None else bool(self.ragged),
        )


@dataclass(frozen=True, kw_only=True)
class Mask(Field):
    """A segmentation mask: a class index for each pixel.

    It gets the same crops, flips and warps as the Image field named by `follows`, by default the
    first. Where the image is padded, the mask is filled with `fill`.
    """

    follows: str | None = None
    fill: int = 255
    dtype: object = "int64"
    exif_transpose: bool | None = None

    def _options(self) -> dict[str, object]:
        if not isinstance(self.fill, int | numbers.Integral):
            raise SpecError(f"a Mask's fill must be an integer, not {self.fill!r}")
        return without_none(
            type="Mask",
            follows=self.follows,
            fill=int(self.fill),
            dtype=dtype_name(self.dtype),
            exif_transpose=self.exif_transpose,
        )


@dataclass(frozen=True, kw_only=True)
class Int(Field):
    """An int64, such as a label."""


@dataclass(frozen=True, kw_only=True)
class MultiHot(Field):
    """A list of labels, as a float32 for each class: 1 if it is listed, and 0 if not.

    `num_classes` is needed only if the dataset does not name its classes.
    """

    num_classes: int | None = None

    def _options(self) -> dict[str, object]:
        count = None if self.num_classes is None else unsigned("num_classes", self.num_classes)
        return without_none(type="MultiHot", num_classes=count)


@dataclass(frozen=True, kw_only=True)
class Str(Field):
    """Text, or a table's nested value as JSON. A batch has a list of str, and None for nulls."""


@dataclass(frozen=True, kw_only=True)
class PlainStr(Str):
    """For the package's own use: text, where a null or a nested value is an error."""

    def _options(self) -> dict[str, object]:
        return {"type": "Str", "plain": True}


@dataclass(frozen=True, kw_only=True)
class Bytes(Field):
    """A value as it is stored. A batch has a list of bytes, and None for nulls."""


@dataclass(frozen=True, kw_only=True)
class Offsets(Field):
    """The `cu_seqlens` of packed tokens: one int32 vector for the whole batch."""


@dataclass(frozen=True, kw_only=True)
class Float(Field):
    """One floating-point number."""

    dtype: object = "float32"

    def _options(self) -> dict[str, object]:
        return without_none(type="Float", dtype=dtype_name(self.dtype))


@dataclass(frozen=True, kw_only=True)
class Array(Field):
    """An array with the first sample's shape and, by default, its dtype.

    An image file gives its values, as NumPy gets them from Pillow.

    With `length`, the first dimension is cut to it or padded with `fill`, and the batch also has
    `NAME_length`. With `pad_to_multiple_of` too, a batch is padded only to its longest row, rounded
    up to a multiple of that.
    """

    dtype: object = None
    length: int | None = None
    fill: float = 0
    pad_to_multiple_of: int | None = None

    def _options(self) -> dict[str, object]:
        if not isinstance(self.fill, numbers.Real):
            raise SpecError(f"fill must be a number, not {self.fill!r}")
        fill = int(self.fill) if isinstance(self.fill, numbers.Integral) else float(self.fill)
        if (multiple := self.pad_to_multiple_of) is not None:
            multiple = unsigned("pad_to_multiple_of", multiple)
        return without_none(
            type="Array",
            dtype=dtype_name(self.dtype),
            length=None if self.length is None else unsigned("length", self.length),
            fill=fill or None,
            pad_to_multiple_of=multiple,
        )


@dataclass(frozen=True, kw_only=True)
class Matrix(Field):
    """A number from each of `columns`, in that order. A batch has N x len(columns)."""

    columns: Iterable[str]
    dtype: object = "float32"

    def __post_init__(self) -> None:
        columns = self.columns
        # A set's order differs between processes, and a string would give its letters.
        is_listed = isinstance(columns, Iterable) and not isinstance(columns, str | set | frozenset)
        names = tuple(columns) if is_listed else ()
        if not names or not all(isinstance(name, str) for name in names):
            raise SpecError(f"a Matrix's columns must be a list of names, not {columns!r}")
        if self.key is not None:
            raise SpecError("a Matrix has columns, and no key")
        object.__setattr__(self, "columns", names)

    def _options(self) -> dict[str, object]:
        return without_none(type="Matrix", columns=self.columns, dtype=dtype_name(self.dtype))


@dataclass(frozen=True, kw_only=True)
class Audio(Field):
    """`length` mono float32 frames at `sample_rate`, cropped or padded with zeros.

    The batch also has `NAME_length`. For audio that is stored as arrays, `stored_rate` is its
    sample rate, or the name of the column that holds the rate.
    """

    sample_rate: int
    length: int
    random_crop: bool = False
    stored_rate: int | str | None = None

    def _options(self) -> dict[str, object]:
        stored = self.stored_rate
        if not isinstance(stored, str | None):
            stored = unsigned("stored_rate", stored)
        return without_none(
            type="Audio",
            sample_rate=unsigned("sample_rate", self.sample_rate),
            length=unsigned("length", self.length),
            random_crop=bool(self.random_crop),
            stored_rate=stored,
        )


def field_specs(fields: Mapping[str, Field]) -> list[dict[str, object]]:
    if not isinstance(fields, Mapping) or not all(isinstance(f, Field) for f in fields.values()):
        raise SpecError(
            'fields must be a dict such as {"image": feedd.Image(), "label": feedd.Int()}, '
            f"not {fields!r}"
        )
    return [
        {"name": name, "key": name if field.key is None else field.key, **field._options()}
        for name, field in fields.items()
    ]
