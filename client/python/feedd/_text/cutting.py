"""Cuts long documents where that changes no token.

`tokenizers` gives a document to one thread, and takes over a hundred times its size in memory.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from ..errors import DataError
from .corpus import Corpus
from .reader import Passage

PASSAGE = 1 << 17  # characters
MAX_UNCUT = 1 << 23  # bytes of UTF-8
_CONTEXT = 512  # how far a character is taken to affect the tokens around it
_WORD_END = re.compile(r"(?<=\w)\W")


def _overlap(text: str, cut: int, encode: Callable[[str], list[int]]) -> int | None:
    """How many tokens the context before a cut has; None if what follows changes them."""
    with suppress(Exception):  # half a word may be outside the vocabulary
        before = encode(text[cut - _CONTEXT : cut])
        if encode(text[cut - _CONTEXT : cut + _CONTEXT])[: len(before)] == before:
            return len(before)
    return None


def _too_long(path: str, text: str) -> DataError:
    problem = (
        f"the text that starts {text[:60]!r} runs on past the limit of {MAX_UNCUT:,} bytes "
        "with no end of a word to cut it at: make shorter documents of it"
    )
    return DataError(f"{path}: {problem}", path)


def recut(
    passages: Iterator[Passage], encode: Callable[[str], list[int]], corpus: Corpus
) -> Iterator[Passage]:
    """Cuts long passages. Each later piece starts with context, since tokenizers treat the start of
    a text specially.
    """
    text, overlap, searched = "", 0, PASSAGE
    for passage in passages:
        if passage.is_last and not text and len(passage.text) <= PASSAGE:
            yield passage
            continue
        for start in range(0, len(passage.text), PASSAGE):
            text += passage.text[start : start + PASSAGE]
            while found := _WORD_END.search(text, searched, len(text) - _CONTEXT):
                cut = found.start()
                if (tokens := _overlap(text, cut, encode)) is None:
                    searched = cut + _CONTEXT
                    continue
                yield Passage(text[:cut], passage.place, False, overlap)
                text, overlap, searched = text[cut - _CONTEXT :], tokens, PASSAGE
            searched = max(searched, len(text) - _CONTEXT)
            if len(text.encode()) > MAX_UNCUT:
                raise _too_long(corpus.entries[passage.place.entry].path, text)
        if passage.is_last:
            yield Passage(text, passage.place, True, overlap)
            text, overlap, searched = "", 0, PASSAGE
