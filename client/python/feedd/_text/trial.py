"""Has the daemon validate the row options before any time is spent on tokenising."""

import tempfile
from dataclasses import replace
from pathlib import Path

from .._checks import unsigned
from ..loader import Loader
from ..tokens import Tokens
from .megatron import Writer

_LONGEST_ROW = 1 << 24


def try_rows(rows: Tokens, vocab_size: int) -> None:
    """Opens a loader on one dummy document that fills a row, and lets its errors propagate."""
    length = min(unsigned("seq_len", rows.seq_len, 63), _LONGEST_ROW) + bool(rows.shift)
    with tempfile.TemporaryDirectory(prefix="feedd-") as folder:
        path = Path(folder, "trial.bin")
        with open(path, "wb") as data, open(path.with_suffix(".idx"), "wb") as index:
            writer = Writer(data, vocab_size)
            writer.add([0] * length)
            writer.end_document()
            writer.finish(index)
        trial = replace(rows, source=path)
        with Loader(
            trial, batch_size=1, prefetch=1, rank=0, world_size=1, output="numpy"
        ) as loader:
            len(loader)
