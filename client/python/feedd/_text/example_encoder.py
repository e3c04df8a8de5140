"""Turns fine-tuning records into tokens, and a mask of those to train on."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from ..errors import SpecError
from . import cutting
from .corpus import Corpus
from .encoder import Encoded, Encoder, batches
from .examples import Example, Form
from .progress import Progress
from .reader import Place, Reader, Record
from .records import first_surrogate
from .template import Span
from .versions import digest

# Caches are named by this, so a change to which tokens are trained on needs a new version.
_VERSION = 1


def _mask(offsets: list[Span], spans: list[Span]) -> bytearray:
    """1 for each token that overlaps a span, as in transformers."""
    mask = bytearray(len(offsets))
    for start, end in spans:
        first = bisect_right(offsets, start, key=itemgetter(1))
        stop = bisect_left(offsets, end, lo=first, key=itemgetter(0))
        mask[first:stop] = b"\1" * (stop - first)
    return mask


class ExampleEncoder:
    """`plain` has the tokenizer, and the tokens to put before and after each example."""

    has_mask = True

    def __init__(self, form: Form, plain: Encoder) -> None:
        if not plain.tokenizer.has_offsets:
            raise SpecError(
                "fine-tuning needs the place of each token in the text, which version 1 of "
                "tokenizers does not give: install transformers, which brings version 0"
            )
        self._form, self._plain = form, plain
        self.vocab_size = plain.vocab_size
        self.digest = digest(_VERSION, plain.digest, form.columns, form.digest)

    def _example(self, record: Record) -> Example:
        try:
            for column in self._form.columns:
                if column not in record.values:
                    raise ValueError(f"it has no {column!r}, unlike the first record")
            example = self._form(record.values)
        except ValueError as error:
            raise record.error(str(error)) from error
        if (at := first_surrogate(example.text)) is not None:
            raise record.error(f"it has the lone surrogate {example.text[at]!r}")
        if len(example.text) > cutting.MAX_UNCUT:
            raise record.error(f"it is over the limit of {cutting.MAX_UNCUT:,} characters")
        return example

    def _encode_batch(self, batch: list[tuple[Record, Example]]) -> list[Any]:
        encode = self._plain.tokenizer.encode_with_offsets
        try:
            return encode([example.text for _, example in batch])
        except Exception:  # the library raises nothing narrower, and does not say for which
            for record, example in batch:
                try:
                    encode([example.text])
                except Exception as error:
                    raise record.error(f"the tokenizer fails on it: {error}") from error
            raise

    def _surround(self, ids: list[int], mask: bytearray) -> None:
        """Adds the special tokens, unless the text spells them out. Those after are trained on."""
        before, after = self._plain.before, self._plain.after
        if ids[: len(before)] != before:
            ids[:0], mask[:0] = before, bytes(len(before))
        if after and not (ids[-len(after) :] == after and mask[-1]):
            ids += after
            mask += b"\1" * len(after)

    def _examples(
        self, records: Iterator[Record], progress: Progress
    ) -> Iterator[tuple[Record, Example]]:
        for record in records:
            progress.tick()
            yield record, self._example(record)

    def __call__(self, reader: Reader, corpus: Corpus, start: Place, progress: Progress) -> Encoded:
        records = reader.records(corpus, start, self._form.fields, progress)
        examples = self._examples(records, progress)
        for batch in batches(examples, lambda pair: len(pair[1].text)):
            for (record, example), encoding in zip(batch, self._encode_batch(batch), strict=True):
                ids, mask = encoding.ids, _mask(encoding.offsets, example.spans)
                self._surround(ids, mask)
                if mask.find(1, 1) < 0:  # nothing predicts the first token
                    raise record.error("it has no token to train on")
                yield ids, mask, record.place
