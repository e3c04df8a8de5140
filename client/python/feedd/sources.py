"""Datasets that need more than a path."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple, Protocol, TypeAlias, cast

from . import _huggingface
from ._cache_folder import with_hold
from ._checks import without_none
from ._native import hide_secrets
from ._urls import is_url, unflattened, without_secret
from .errors import SpecError

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Paths: TypeAlias = Path | Sequence[Path]
Classes: TypeAlias = Iterable[str | int] | Mapping[str, int]


class Request(NamedTuple):
    """A source as libfeedd takes it."""

    paths: list[bytes]
    options: dict[str, Any]


class SourceSpec(ABC):
    """A source that is more than its paths."""

    @abstractmethod
    def _request(self) -> Request:
        """Called once by each loader that is made."""

    def __repr__(self) -> str:
        """As a dataclass's own, but with no URL's secret."""
        names = [field.name for field in fields(cast(Any, self))]
        values = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return hide_secrets(f"{type(self).__qualname__}({values})")


class HuggingFaceDataset(Protocol):
    """A `datasets.Dataset`, for type checkers, since that library need not be installed."""

    @property
    def cache_files(self) -> Any: ...


Source: TypeAlias = Paths | SourceSpec | HuggingFaceDataset


def _absolute(source: object) -> bytes:
    """Makes the path absolute at once, since the loader may be opened after a chdir."""
    if not isinstance(source, str | bytes | os.PathLike):
        raise SpecError(
            f"the source must be a path or a list of paths, not a {type(source).__name__}"
        )
    path = os.fsencode(source)
    if not path or b"\0" in path:
        raise SpecError(f"{source!r} is not a path")
    if is_url(path):
        return path  # whole, since a signature may end in a slash
    if b"://" not in path and (url := unflattened(path)):
        raise SpecError(f"pathlib and os.path drop a slash from a URL: give {url!r} as a str")
    # Without the slash that shells add, so that errors name files as the user would.
    path = os.path.expanduser(path).rstrip(b"/") or b"/"
    is_foreign = path.startswith(b"pipe:") or b"://" in path  # for the daemon to refuse
    return path if os.path.isabs(path) or is_foreign else os.path.join(os.getcwdb(), path)


def absolute_paths(paths: Paths) -> list[bytes]:
    listed = paths if isinstance(paths, list | tuple) else [paths]
    return [with_hold(_absolute(path)) for path in listed]


def leaves_of(request: Request) -> list[Request]:
    """The parts of a mix; or just the request."""
    paths = iter(request.paths)
    parts = request.options.get("mix", ())
    return [Request([*islice(paths, part["paths"])], part["options"]) for part in parts] or [
        request
    ]


def take_signed_urls(request: Request) -> list[bytes]:
    """Cuts the secret off each URL among the options. Returns those URLs as they were."""
    signed = []
    for _, options in leaves_of(request):
        for holder, key in (options.get("manifest", {}), "root"), (options, "index_folder"):
            if is_url(url := holder.get(key, "")) and without_secret(url) != url:
                signed.append(os.fsencode(url))
                holder[key] = without_secret(url)
    return signed


def request_of(source: Source) -> Request:
    if isinstance(source, SourceSpec):
        return source._request()
    if _huggingface.is_dataset(source):
        paths, options = _huggingface.describe(source)
        return Request(absolute_paths(paths), options)
    return Request(absolute_paths(cast(Paths, source)), {})


def with_classes(request: Request, classes: Classes | None) -> Request:
    """Has the daemon number labels by their place in `classes`."""
    if classes is None:
        return request
    return Request(request.paths, {**request.options, "classes": _class_names(classes)})


def _class_names(classes: Classes) -> list[str]:
    if isinstance(classes, Mapping):
        if {*classes.values()} != {*range(len(classes))}:
            raise SpecError("classes must number its names 0, 1, 2 and so on, with no gap")
        classes = sorted(classes, key=classes.__getitem__)
    # A set's order differs between processes, and a string would give its letters.
    if isinstance(classes, str | bytes | set | frozenset) or not isinstance(classes, Iterable):
        raise SpecError(f"classes must be a list of names in label order, not {classes!r}")
    names = [*classes]
    for name in names:
        if not isinstance(name, str | Integral):
            raise SpecError(f"each of classes must be a name or an integer, not {name!r}")
    return [*map(str, names)]


@dataclass(frozen=True, repr=False)
class ImageFolder(SourceSpec):
    """A folder of images. With `allow_empty`, a class folder with no images keeps its label."""

    root: Path
    _: KW_ONLY
    allow_empty: bool = False

    def _request(self) -> Request:
        return Request([_absolute(self.root)], {"allow_empty": bool(self.allow_empty)})


@dataclass(frozen=True, repr=False)
class WebDataset(SourceSpec):
    """Tar shards whose index files are in `index_folder`, a path or URL, and not beside them."""

    paths: Paths
    _: KW_ONLY
    index_folder: Path | None = None

    def _request(self) -> Request:
        folder = None if self.index_folder is None else os.fsdecode(_absolute(self.index_folder))
        return Request(absolute_paths(self.paths), without_none(index_folder=folder))


@dataclass(frozen=True, repr=False)
class ArrowFiles(SourceSpec):
    """Arrow files. With `allow_unclosed`, a stream that has no end marker is taken to be whole."""

    paths: Paths
    _: KW_ONLY
    allow_unclosed: bool = False

    def _request(self) -> Request:
        return Request(absolute_paths(self.paths), {"allow_unclosed": bool(self.allow_unclosed)})


@dataclass(frozen=True, repr=False)
class ParquetFolder(SourceSpec):
    """One split, such as "train", of a folder of Parquet files."""

    root: Path
    split: str

    def _request(self) -> Request:
        return Request([_absolute(self.root)], {"parquet_split": str(self.split)})


@dataclass(frozen=True, repr=False)
class PairedFolders(SourceSpec):
    """Images and their masks, whose relative names are equal but for suffix and extension.

    With `allow_unpaired`, a file that has no partner is left out.
    """

    images: Path
    masks: Path
    _: KW_ONLY
    image_suffix: str = ""
    mask_suffix: str = ""
    allow_unpaired: bool = False

    def _request(self) -> Request:
        options = {
            "paired": True,
            "image_suffix": self.image_suffix,
            "mask_suffix": self.mask_suffix,
            "allow_unpaired": bool(self.allow_unpaired),
        }
        return Request([_absolute(self.images), _absolute(self.masks)], options)


@dataclass(frozen=True, repr=False)
class Manifest(SourceSpec):
    """A CSV, text or JSON Lines table with a row for each sample, or several such tables.

    A sample's path is `root`, then the cell in `path_column`, then `suffix`. `columns` names the
    columns of a file that has no header. `label_separator` splits a cell into several labels.
    `exact_names` treats every label as a class name, even one that looks like a number.
    """

    path: Paths
    _: KW_ONLY
    root: Path | None = None
    suffix: str = ""
    columns: Sequence[str] | None = None
    path_column: str | None = None
    label_column: str | None = None
    label_separator: str | None = None
    exact_names: bool = False

    def _request(self) -> Request:
        if isinstance(self.root, list | tuple):
            raise SpecError(f"root must be one folder, not {self.root!r}")
        options = without_none(
            root=None if self.root is None else os.fsdecode(absolute_paths(self.root)[0]),
            suffix=self.suffix,
            columns=self.columns,
            path_column=self.path_column,
            label_column=self.label_column,
            label_separator=self.label_separator,
            exact_names=bool(self.exact_names),
        )
        return Request(absolute_paths(self.path), {"manifest": options})
