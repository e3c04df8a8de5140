"""Tells from its first record whether a corpus is plain text or is for fine-tuning."""

from typing import NamedTuple

from ..errors import DataError, SpecError
from ..fields import Str
from .corpus import Corpus
from .messages import decoded
from .progress import Progress
from .reader import Place, Reader, Record

TEXT = ("text",)
_USUAL = (TEXT, ("messages",), ("prompt", "completion"))


class Kind(NamedTuple):
    columns: tuple[str, ...]  # one, or a prompt's and a completion's
    has_messages: bool = False

    @property
    def is_plain_text(self) -> bool:
        return len(self.columns) == 1 and not self.has_messages


def _usual_columns(record: Record) -> tuple[str, ...]:
    found = [names for names in _USUAL if all(name in record.values for name in names)]
    if len(found) > 1:  # a number or a null is neither a text nor messages
        usable = {name for name, value in record.values.items() if isinstance(value, str | list)}
        found = [names for names in found if usable.issuperset(names)] or found
    if len(found) > 1:
        choices = " or ".join(f"column={names if names[1:] else names[0]!r}" for names in found)
        raise record.error(f"cannot tell what to train on: give {choices}")
    return found[0] if found else TEXT


def _holds_messages(record: Record, column: str) -> bool:
    value = record.values.get(column)
    if column == "messages":
        return isinstance(decoded(value), list)
    if record.unit == "line":
        return isinstance(value, list)
    # A table's nested values look like strings of JSON, which a text or a completion may well be.
    items = decoded(value)
    return isinstance(items, list) and any(isinstance(i, dict) and "role" in i for i in items)


def _first_record(reader: Reader, corpus: Corpus, names: tuple[str, ...]) -> Record | None:
    """None if the corpus starts with a text file, or has nothing in it."""
    fields, progress = dict.fromkeys(names, Str()), Progress(corpus, None)
    for entry in corpus.entries:
        if entry.size and reader.is_text_file(entry.path):
            break
        if record := next(reader.records_in(entry.path, Place(0, 0), fields, progress), None):
            return record
    return None


def _has_text(reader: Reader, corpus: Corpus) -> bool:
    try:
        first = _first_record(reader, corpus, TEXT)
    except (SpecError, DataError):
        return False
    return first is not None and TEXT[0] in first.values


def detect(chosen: tuple[str, ...] | None, reader: Reader, corpus: Corpus) -> Kind:
    if chosen == TEXT:
        return Kind(TEXT)
    names = chosen or sum(_USUAL, ())
    try:
        first = _first_record(reader, corpus, names)
    except (SpecError, DataError):
        # A table of texts may have a "prompt" that is something else, such as a number.
        if chosen is None and _has_text(reader, corpus):
            return Kind(TEXT)
        raise
    if first is None:
        return Kind(chosen or TEXT)
    columns = chosen or _usual_columns(first)
    return Kind(columns, columns != TEXT and any(_holds_messages(first, c) for c in columns))
