"""The record of which parts a corpus has been tokenised into."""

import json
from pathlib import Path
from typing import NamedTuple

from .._drafts import write_whole
from .reader import Place
from .versions import digest


class Part(NamedTuple):
    name: str  # the digest of its files, which a loader's state records by name
    start: Place
    end: Place
    text_digest: str  # of the corpus, up to the entry that it ends in
    tokens: int


class Ledger(NamedTuple):
    source: str  # for whoever tidies the cache
    parts: list[Part]
    is_complete: bool


def files_of(folder: Path, name: str, has_mask: bool) -> list[Path]:
    """The tokens, their index, and any mask."""
    extensions = ["bin", "idx", "npy"] if has_mask else ["bin", "idx"]
    return [folder / f"{name}.{extension}" for extension in extensions]


def read_ledger(path: Path) -> Ledger:
    """A missing or damaged file reads as an empty record."""
    try:
        checksum, content = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError, TypeError):
        return Ledger("", [], False)
    if checksum != digest(content):
        return Ledger("", [], False)
    source, rows, is_complete = content
    parts = [Part(row[0], Place(*row[1]), Place(*row[2]), row[3], row[4]) for row in rows]
    return Ledger(source, parts, is_complete)


def write_ledger(path: Path, ledger: Ledger) -> None:
    write_whole(path, json.dumps([digest(ledger), ledger]).encode())
