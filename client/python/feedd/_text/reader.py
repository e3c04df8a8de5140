"""Tells the formats apart, and gives the documents of a corpus in order."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import DataError
from .columns import column_of
from .corpus import Corpus
from .files import encoding_of, extension, head_of, open_text
from .progress import Progress
from .records import TEXT_READERS, Numbered, json_lines

_DATASET_EXTENSIONS = (".tar", ".tgz", ".tbz2", ".txz", ".arrow", ".feather", ".mds")
_DATASET_MAGIC = re.compile(rb"ARROW1\0\0|\xff{4}|.{257}ustar(\0|  \0)", re.DOTALL)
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


def _is_json_lines(path: str, start: str) -> bool:
    if extension(path) in (".csv", ".tsv"):
        raise DataError(f"{path} is a table: save it as JSON Lines or Arrow; {_AS_TEXT}", path)
    is_named_so = extension(path) in _JSON_EXTENSIONS
    if array := re.match(r"(\s*)\[" if is_named_so else r'(\s*)\[\s*\{\s*"', start):
        line = array[1].count("\n") + 1
        problem = f"it is a JSON array: `jq -c '.[]'` makes JSON Lines of it; {_AS_TEXT}"
        raise DataError(f"{path}, line {line}: {problem}", path)
    return is_named_so or bool(re.match(r'\s*\{\s*"[^"]*"\s*:', start))


@dataclass(frozen=True)
class Reader:
    column: str
    format: str | None
    document: str

    def _entry(self, path: str, after: int, progress: Progress) -> Numbered:
        is_dataset = os.path.isdir(path) or os.path.basename(path) == "index.json"
        is_dataset |= extension(path) in _DATASET_EXTENSIONS
        if is_dataset or _DATASET_MAGIC.match(head := head_of(path)):
            yield from column_of(path, after, self.column, progress)
            return
        encoding = encoding_of(path, head)
        start = head.decode(encoding, "replace")
        with open_text(path, encoding, progress.read) as file:
            if self.format == "jsonl" or (self.format is None and _is_json_lines(path, start)):
                yield from json_lines(file, path, after, self.column)
            else:
                yield from TEXT_READERS[self.document](file, path, after)

    def passages(self, corpus: Corpus, start: Place, progress: Progress) -> Iterator[Passage]:
        for index in range(start.entry, len(corpus.entries)):
            progress.enter(index)
            after = start.number if index == start.entry else 0
            for number, text, is_last in self._entry(corpus.entries[index].path, after, progress):
                yield Passage(text, Place(index, number), is_last)
