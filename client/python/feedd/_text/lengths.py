"""Refuses fine-tuning records that do not fit in a row."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import SpecError
from ..tokens import Tokens
from .megatron import read_lengths

_EFFECTS = {"padded": "cut off their ends", "packed": "part their ends from their prompts"}


def refuse_long_records(name: str, indexes: Sequence[Path], rows: Tokens) -> None:
    """Allows `rows.max_truncated_share` of the tokens to lie beyond their record's first row."""
    if rows.layout not in _EFFECTS or rows.max_truncated_share == 1:
        return
    shift = bool(rows.shift)
    room = rows.seq_len + shift
    records = tokens = too_long = excess = longest = first = 0
    for lengths in map(read_lengths, indexes):
        if max(lengths) > room:
            for number, length in enumerate(lengths, records + 1):
                if length > room:
                    first, longest = first or number, max(longest, length)
                    too_long += 1
                    excess += length - room
        records += len(lengths)
        tokens += sum(lengths)
    if excess > rows.max_truncated_share * tokens:
        raise SpecError(
            f"{name}: {too_long:,} of {records:,} records, starting with record {first:,}, are "
            f'longer than seq_len={rows.seq_len}, so layout="{rows.layout}" would '
            f"{_EFFECTS[rows.layout]} ({excess / tokens:.1%} of all tokens). Raise seq_len (the "
            f"longest needs {longest - shift}), or allow that with max_truncated_share=1"
        )
