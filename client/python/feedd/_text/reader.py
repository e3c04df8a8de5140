"""Tells the formats apart, and gives the documents of a corpus in order."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ..errors import DataError
from ..fields import Str
from . import storage
from .columns import column_of, rows_of
from .corpus import Corpus
from .files import encoding_of, extension, head_of, open_text
from .progress import Progress
from .records import TEXT_READERS, Numbered, json_lines, json_records

_DATASET_EXTENSIONS = (".tar", ".tgz", ".tbz2", ".txz", ".arrow", ".feather", ".mds", ".parquet")
_DATASET_MAGIC = re.compile(rb"ARROW1\0\0|PAR1\x15|\xff{4}|.{257}ustar(\0|  \0)", re.DOTALL)
_JSON_EXTENSIONS = (".jsonl", ".json", ".ndjson", ".jsonlines", ".ldjson")
_AS_TEXT = 'format="text" would tokenise it as it is'


class Place(NamedTuple):
    """A position just after a document, from which reading can resume."""

    entry: int
    number: int  # of its line or row


class Passage(NamedTuple):
    """A document, or one piece of a long document."""

    text: str
    place: Place
    is_last: bool
    overlap: int = 0  # leading tokens that the previous piece already gave


class Record(NamedTuple):
    """A line of JSON Lines, or a row of a dataset with its nested values as JSON text."""

    values: dict[str, Any]
    place: Place
    path: str
    unit: Literal["line", "row"]

    def error(self, problem: str) -> DataError:
        number = self.place.number - (self.unit == "row")  # rows count from 0, as in the daemon
        return DataError(f"{self.path}, {self.unit} {number}: {problem}", self.path)


def _is_dataset(path: str) -> bool:
    return (
        storage.is_folder(path)
        or os.path.basename(path) == "index.json"
        or extension(path) in _DATASET_EXTENSIONS
        or bool(_DATASET_MAGIC.match(head_of(path)))
    )


def _is_json_lines(path: str, start: str) -> bool:
    if extension(path) in (".csv", ".tsv"):
        raise DataError(f"{path} is a table: save it as JSON Lines or Arrow; {_AS_TEXT}", path)
    is_named_so = extension(path) in _JSON_EXTENSIONS
    if array := re.match(r"(\s*)\[" if is_named_so else r'(\s*)\[\s*\{\s*"', start):
        line = array[1].count("\n") + 1
        problem = f"it is a JSON array: `jq -c '.[]'` makes JSON Lines of it; {_AS_TEXT}"
        raise DataError(f"{path}, line {line}: {problem}", path)
    return is_named_so or bool(re.match(r'\s*\{\s*"[^"]*"\s*:', start))


def _entries_from(
    corpus: Corpus, start: Place, progress: Progress
) -> Iterator[tuple[int, str, int]]:
    """The number and the path of each entry, and the line or row to go on after."""
    for index in range(start.entry, len(corpus.entries)):
        progress.enter(index)
        yield index, corpus.entries[index].path, start.number if index == start.entry else 0


@dataclass(frozen=True)
class Reader:
    column: str
    format: str | None
    document: str

    def _inspect(self, path: str) -> tuple[str, bool]:
        """A file's encoding, and whether it is JSON Lines."""
        encoding = encoding_of(path, head := head_of(path))
        if self.format is not None:
            return encoding, self.format == "jsonl"
        return encoding, _is_json_lines(path, head.decode(encoding, "replace"))

    def _texts(self, path: str, after: int, progress: Progress) -> Numbered:
        if _is_dataset(path):
            yield from column_of(path, after, self.column, progress)
            return
        encoding, is_json_lines = self._inspect(path)
        with open_text(path, encoding, progress.read) as file:
            if is_json_lines:
                yield from json_lines(file, path, after, self.column)
            else:
                yield from TEXT_READERS[self.document](file, path, after)

    def is_text_file(self, path: str) -> bool:
        return not _is_dataset(path) and not self._inspect(path)[1]

    def records_in(
        self, path: str, after: Place, fields: Mapping[str, Str], progress: Progress
    ) -> Iterator[Record]:
        """A record has those of `fields` that its file has, and may have others."""
        if _is_dataset(path):
            for number, values in rows_of(path, after.number, fields, progress):
                yield Record(values, Place(after.entry, number), path, "row")
            return
        with open_text(path, self._inspect(path)[0], progress.read) as file:
            for number, values in json_records(file, path, after.number):
                yield Record(values, Place(after.entry, number), path, "line")

    def records(
        self, corpus: Corpus, start: Place, fields: Mapping[str, Str], progress: Progress
    ) -> Iterator[Record]:
        for index, path, after in _entries_from(corpus, start, progress):
            yield from self.records_in(path, Place(index, after), fields, progress)

    def passages(self, corpus: Corpus, start: Place, progress: Progress) -> Iterator[Passage]:
        for index, path, after in _entries_from(corpus, start, progress):
            for number, text, is_last in self._texts(path, after, progress):
                yield Passage(text, Place(index, number), is_last)
