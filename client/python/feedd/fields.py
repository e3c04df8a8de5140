"""What to take from each sample: the values of a loader's `fields`."""

from collections.abc import Mapping
from dataclasses import dataclass

from ._steps import to_steps
from .errors import SpecError


@dataclass(frozen=True, kw_only=True)
class Field:
    """`key` names the part of the sample, and defaults to the field's own name."""

    key: str | None = None

    def _options(self) -> dict[str, object]:
        return {"type": type(self).__name__}


@dataclass(frozen=True, kw_only=True)
class Image(Field):
    """An RGB image. `transform` runs after the loader's, with draws of its own."""

    transform: object = None
    exif_transpose: bool | None = None  # None: as the format's own library does

    def _options(self) -> dict[str, object]:
        steps = to_steps(self.transform)
        turn = {} if self.exif_transpose is None else {"exif_transpose": self.exif_transpose}
        return {"type": "Image", "transform": steps, **turn}


@dataclass(frozen=True, kw_only=True)
class Int(Field):
    """An int64, such as a label."""


@dataclass(frozen=True, kw_only=True)
class Str(Field):
    """Text. A batch has a list of str."""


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
