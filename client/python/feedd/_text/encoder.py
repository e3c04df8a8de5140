"""Turns documents into tokens."""

from collections.abc import Iterator

from ..errors import DataError, SpecError
from .corpus import Corpus
from .cutting import recut
from .reader import Passage, Place
from .tokenizer import Tokenizer
from .versions import digest

_BATCH_CHARACTERS = 1 << 22
_BATCH_PASSAGES = 1 << 13

# Tokens, and the place after their document if they end it.
Encoded = Iterator[tuple[list[int], Place | None]]


def _batches(passages: Iterator[Passage]) -> Iterator[list[Passage]]:
    batch, characters = [], 0
    for passage in passages:
        batch.append(passage)
        characters += len(passage.text)
        if characters >= _BATCH_CHARACTERS or len(batch) >= _BATCH_PASSAGES:
            yield batch
            batch, characters = [], 0
    yield batch


class Encoder:
    def __init__(self, tokenizer: Tokenizer, add_special_tokens: bool, eos_id: int | None) -> None:
        self._tokenizer = tokenizer
        self._before, self._after = tokenizer.template() if add_special_tokens else ([], [])
        if eos_id is not None and self._after[-1:] != [eos_id]:
            self._after.append(eos_id)
        largest = max([*tokenizer.vocabulary.values(), *self._before, *self._after], default=-1)
        if not 0 <= largest < 2**31:
            raise SpecError(f"the tokenizer must have 1 to 2**31 tokens, not {largest + 1}")
        self.vocab_size: int = largest + 1
        self.digest = digest(tokenizer.digest, self._before, self._after)

    def _encode_batch(self, batch: list[Passage], corpus: Corpus) -> Iterator[list[int]]:
        try:
            return self._tokenizer.encode_batch([passage.text for passage in batch])
        except Exception:  # the library raises nothing narrower, and does not say for which
            for passage in batch:
                try:
                    self._tokenizer.encode(passage.text)
                except Exception as error:
                    path = corpus.entries[passage.place.entry].path
                    problem = f"the tokenizer fails on the text that starts {passage.text[:60]!r}"
                    raise DataError(f"{path}: {problem}: {error}", path) from error
            raise

    def __call__(self, passages: Iterator[Passage], corpus: Corpus) -> Encoded:
        """Leaves out a document whose text has no tokens."""
        is_begun = False
        for batch in _batches(recut(passages, self._tokenizer.encode, corpus)):
            for passage, ids in zip(batch, self._encode_batch(batch, corpus), strict=True):
                del ids[: passage.overlap]
                if ids and not is_begun:
                    ids[:0], is_begun = self._before, True
                if is_begun and passage.is_last:
                    is_begun = False
                    yield ids + self._after, passage.place
                elif ids:
                    yield ids, None
