"""Datasets that need more than a path."""

import os
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

from .errors import SpecError

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]


@dataclass(frozen=True)
class ImageFolder:
    """A folder of images. With `allow_empty`, a class folder with no images keeps its label."""

    root: Path
    _: KW_ONLY
    allow_empty: bool = False


def path_and_options(source: Path | ImageFolder) -> tuple[bytes, dict[str, object] | None]:
    """The path is made absolute now, since the loader may be opened after a chdir."""
    if isinstance(source, ImageFolder):
        return path_and_options(source.root)[0], {"allow_empty": bool(source.allow_empty)}
    if not isinstance(source, str | bytes | os.PathLike):
        raise SpecError(f"the source must be the path of a folder, not a {type(source).__name__}")
    path = os.fsencode(source)
    if not path or b"\0" in path:
        raise SpecError(f"{source!r} is not a path")
    # Without the slash that shells add, so that errors name files as the user would.
    path = os.path.expanduser(path).rstrip(b"/") or b"/"
    return (path if os.path.isabs(path) else os.path.join(os.getcwdb(), path)), None
