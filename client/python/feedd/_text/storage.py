"""The one place that tells a corpus's files from its objects, which have URLs for paths."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import ContextVar

from .._urls import is_url, without_secret
from .download import ObjectFile
from .objects import Objects
from .versions import digest, digest_of_files, file_version

File = io.FileIO | ObjectFile

_objects: ContextVar[Objects] = ContextVar("objects")


@contextmanager
def reading_objects(timeout: float) -> Iterator[None]:
    """The functions below take URLs only within this, which forgets all that it knew at its end."""
    with closing(Objects(timeout)) as objects:
        token = _objects.set(objects)
        try:
            yield
        finally:
            _objects.reset(token)


def expand_with(expand: Callable[[str], list[str]], source: str) -> list[str]:
    """The paths that `expand` finds. They lack the secret of a URL, which is kept for them."""
    if not is_url(source):
        return expand(source)
    return _objects.get().add_source(source, lambda: expand(without_secret(source)))


def with_secret(path: str) -> str:
    """The path for a loader, which will read it in our place."""
    return _objects.get().lend(path) if is_url(path) else path


def exists(path: str) -> bool:
    return _objects.get().find(path) is not None if is_url(path) else os.path.lexists(path)


def is_folder(path: str) -> bool:
    if not is_url(path):
        return os.path.isdir(path)
    return (found := _objects.get().find(path)) is not None and found.is_folder


def is_file(path: str) -> bool:
    return exists(path) and not is_folder(path) if is_url(path) else os.path.isfile(path)


def names_in(folder: str) -> list[str]:
    """Empty if it is no folder."""
    if is_url(folder):
        return _objects.get().names_in(folder)
    return os.listdir(folder) if os.path.isdir(folder) else []


def size_of(path: str) -> int:
    return _objects.get().size_of(path) if is_url(path) else os.path.getsize(path)


def version_of(path: str) -> str | None:
    """An object's is as of its last look-up: see refresh_versions()."""
    return _objects.get().version_of(path) if is_url(path) else file_version(path)


def refresh_versions() -> None:
    _objects.get().refresh()


def check_access(paths: Iterable[str]) -> None:
    """Raises unless our credentials may read the objects, as they must before we use a cache."""
    _objects.get().check_access(filter(is_url, paths))


def digest_of_content(versions: Mapping[str, str | None], tick: Callable[[], None]) -> str:
    """An object's version stands for its content, which saves downloading it twice."""
    return digest(versions) if any(map(is_url, versions)) else digest_of_files(versions, tick)


def open_bytes(path: str) -> File:
    return _objects.get().open(path) if is_url(path) else io.FileIO(path)


def last_bytes(file: File, count: int) -> bytes:
    """Up to 4,096 of them. An object has none until it has been read to its end."""
    if isinstance(file, ObjectFile):
        return file.tail[-count:]
    return os.pread(file.fileno(), count, max(os.fstat(file.fileno()).st_size - count, 0))
