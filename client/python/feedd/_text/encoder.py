"""Turns documents into tokens."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from ..errors import DataError, SpecError
from .corpus import Corpus
from .cutting import recut
from .progress import Progress
from .reader import Passage, Place, Reader
from .tokenizer import Tokenizer
from .versions import digest

_BATCH_CHARACTERS = 1 << 22
_BATCH_PASSAGES = 1 << 13

# Tokens, their mask if they have one, and the place after their document if they end it.
Encoded = Iterator[tuple[list[int], bytes | bytearray, Place | None]]

_Item = TypeVar("_Item")


def batches(items: Iterator[_Item], length: Callable[[_Item], int]) -> Iterator[list[_Item]]:
    batch, characters = [], 0
    for item in items:
        batch.append(item)
        characters += length(item)
        if characters >= _BATCH_CHARACTERS or len(batch) >= _BATCH_PASSAGES:
            yield batch
            batch, characters = [], 0
    yield batch


class Encoder:
    has_mask = False

    def __init__(self, tokenizer: Tokenizer, add_special_tokens: bool, eos_id: int | None) -> None:
        self.tokenizer = tokenizer
        self.before, self.after = tokenizer.template() if add_special_tokens else ([], [])
        if eos_id is not None and self.after[-1:] != [eos_id]:
            self.after.append(eos_id)
        largest = max([tokenizer.largest_id, *self.before, *self.after])
        if not 0 <= largest < 2**31:
            raise SpecError(f"the tokenizer must have 1 to 2**31 tokens, not {largest + 1}")
        self.vocab_size: int = largest + 1
        self.digest = digest(tokenizer.digest, self.before, self.after)

    def _encode_batch(self, batch: list[Passage], corpus: Corpus) -> Iterator[list[int]]:
        try:
            return self.tokenizer.encode_batch([passage.text for passage in batch])
        except Exception:  # the library raises nothing narrower, and does not say for which
            for passage in batch:
                try:
                    self.tokenizer.encode(passage.text)
                except Exception as error:
                    path = corpus.entries[passage.place.entry].path
                    problem = f"the tokenizer fails on the text that starts {passage.text[:60]!r}"
                    raise DataError(f"{path}: {problem}: {error}", path) from error
            raise

    def __call__(self, reader: Reader, corpus: Corpus, start: Place, progress: Progress) -> Encoded:
        """Leaves out a document whose text has no tokens."""
        is_begun = False
        passages = recut(reader.passages(corpus, start, progress), self.tokenizer.encode, corpus)
        for batch in batches(passages, lambda passage: len(passage.text)):
            for passage, ids in zip(batch, self._encode_batch(batch, corpus), strict=True):
                del ids[: passage.overlap]
                if ids and not is_begun:
                    ids[:0], is_begun = self.before, True
                if is_begun and passage.is_last:
                    is_begun = False
                    yield ids + self.after, b"", passage.place
                elif ids:
                    yield ids, b"", None
