"""The text files and datasets that a source names, and whether they have changed."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from .._urls import without_secret
from ..errors import DataError, SpecError
from . import storage
from .files import extension
from .patterns import choose_parquet_files, expand, visible_names
from .versions import digest


class Entry(NamedTuple):
    """A file, or the folder of a dataset."""

    path: str
    versions: dict[str, str | None]  # of each file that it is read from
    size: int


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        path = error.filename
        raise DataError(f"cannot read {path or 'the text'}: {error.strerror}", path) from error


def _mds_shards(index: Any) -> list[str]:
    forms = [shard.get(form) for shard in index["shards"] for form in ("raw_data", "zip_data")]
    return [form["basename"] for form in forms if form]


def _arrow_shards(state: Any) -> list[str]:
    return [shard["filename"] for shard in state["_data_files"]]


_PARQUET_EXTENSIONS = (".parquet", ".parq", ".pq")
_DOCUMENT_EXTENSIONS = (".txt", ".jsonl", ".ndjson", ".jsonlines", ".ldjson", ".arrow", ".tar")
_MAX_CATALOG_MIB = 256
_CATALOGS: dict[str, Callable[[Any], list[str]]] = {
    "index.json": _mds_shards,
    "state.json": _arrow_shards,
    "dataset_dict.json": lambda _: [],
}


def _files_of_dataset(folder: str) -> list[str]:
    """Only those that it lists: `datasets` keeps a cache of its own beside them."""
    for name, shards in _CATALOGS.items():
        if storage.is_file(catalog := os.path.join(folder, name)):
            if storage.size_of(catalog) > _MAX_CATALOG_MIB << 20:
                raise DataError(f"{catalog} is over the limit of {_MAX_CATALOG_MIB} MiB", catalog)
            paths = []
            with storage.open_bytes(catalog) as file:
                content = file.readall()
            # Where it is damaged, the daemon will say how.
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                listed = shards(json.loads(content))
                paths = [os.path.join(folder, shard) for shard in listed]
            return [catalog, *filter(storage.is_file, paths)]
    return []


def _entry(path: str, files: list[str]) -> Entry:
    versions = {file: storage.version_of(file) for file in files}
    return Entry(path, versions, sum(map(storage.size_of, files)))


def _entries(path: str) -> Iterator[Entry]:
    if os.path.basename(path) == "index.json" and storage.is_file(path):
        yield _entry(path, _files_of_dataset(os.path.dirname(path)))
    elif storage.is_file(path):
        yield _entry(path, [path])
    elif not storage.is_folder(path):
        raise SpecError(f"{path} is not a regular file or a folder")
    elif files := _files_of_dataset(path):
        yield _entry(path, files)
    else:
        for name in visible_names(path):
            yield from _entries(os.path.join(path, name))


def _parquet_entries(folder: str, entries: list[Entry]) -> list[Entry]:
    """The tables that a loader would read, and any other documents, which are not to be lost."""
    tables = {entry.path: entry for entry in entries if _is_parquet(entry)}
    others = [entry for entry in entries if extension(entry.path) in _DOCUMENT_EXTENSIONS]
    return [tables[path] for path in choose_parquet_files(folder, [*tables])] + others


def _is_parquet(entry: Entry) -> bool:
    return entry.path.lower().endswith(_PARQUET_EXTENSIONS)


def _entries_alike(path: str) -> list[Entry]:
    """The entries of `path`, refusing mixed extensions so that a README is not tokenised."""
    entries = [*_entries(path)]
    if any(_is_parquet(entry) and entry.path != path for entry in entries):
        entries = _parquet_entries(path, entries)
    for entry in entries[1:]:
        if extension(entry.path) != extension(entries[0].path):
            raise SpecError(
                f"{path} holds files of several kinds, such as {entries[0].path} and "
                f"{entry.path}: choose among them with a pattern"
            )
    return entries


class Corpus:
    def __init__(self, patterns: list[bytes]) -> None:
        with _reading():
            paths = [path for pattern in patterns for path in expand(os.fsdecode(pattern))]
            self.entries = [entry for path in paths for entry in _entries_alike(path)]
        storage.check_access(file for entry in self.entries for file in entry.versions)
        if not self.entries:
            raise SpecError(f"{paths[0] if paths else 'the source'} has no files")
        self.name = without_secret(patterns[0])
        self.version = digest(self.entries)
        self.known_digests: dict[int, str] = {}

    def digest_through(self, last: int, tick: Callable[[], None]) -> str:
        """A digest of entries 0 to `last`. With `last` past the end, it also covers the end."""
        known = next((n for n in range(last, -1, -1) if n in self.known_digests), -1)
        chain = self.known_digests.get(known, "")
        for number in range(known + 1, min(last, len(self.entries)) + 1):
            if number == len(self.entries):
                chain = digest(chain)
            else:
                entry = self.entries[number]
                with _reading():
                    content = storage.digest_of_content(entry.versions, tick)
                chain = digest(chain, extension(entry.path), content)
            self.known_digests[number] = chain
        return chain

    def refuse_changes(self, tick: Callable[[], None]) -> None:
        storage.refresh_versions()
        with _reading():
            for entry in self.entries:
                tick()
                for path, before in entry.versions.items():
                    if storage.version_of(path) != before:
                        raise DataError(
                            f"{path} changed while it was being tokenised: try again when "
                            "nothing writes to it",
                            path,
                        )
