"""Work on tokens. The plain way is the same for every format: it starts from a flat copy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from tokenizers import Tokenizer, models, pre_tokenizers

import feedd
from wide.table_files import END_OF_TEXT, TokenFiles
from wide.work import Fetch, Way, Work

SHORT, LONG = 1024, 4096
BATCH_SIZES = {SHORT: 12, LONG: 32}
IGNORED = -100  # the target of padding


def text(path: Path, **options: Any) -> feedd.Text:
    tokenizer = Tokenizer(models.WordLevel({str(n): n for n in range(END_OF_TEXT + 1)}, "0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    cache = path.with_name("tokenised")
    return feedd.Text(path, tokenizer=tokenizer, eos_token=END_OF_TEXT, cache_dir=cache, **options)


def windows(tokens: np.ndarray, seq_len: int) -> Fetch:
    rows_of = sliding_window_view(tokens, seq_len + 1)[::seq_len]

    def fetch(rows: np.ndarray) -> list[torch.Tensor]:
        taken = rows_of[rows]
        return [torch.from_numpy(part.astype(np.int64)) for part in (taken[:, :-1], taken[:, 1:])]

    return fetch


def windows_with_offsets(tokens: np.ndarray, seq_len: int) -> Fetch:
    fetch_windows = windows(tokens, seq_len)

    def fetch(rows: np.ndarray) -> list[torch.Tensor]:
        inputs, targets = fetch_windows(rows)
        is_last = inputs.numpy() == END_OF_TEXT
        is_last[:, -1] = True
        offsets = np.append(0, np.flatnonzero(is_last) + 1).astype(np.int32)
        return [inputs, targets, torch.from_numpy(offsets)]

    return fetch


def padded(tokens: np.ndarray, seq_len: int) -> Fetch:
    documents = np.split(tokens, np.flatnonzero(tokens == END_OF_TEXT)[:-1] + 1)

    def fetch(rows: np.ndarray) -> list[torch.Tensor]:
        inputs = np.zeros((len(rows), seq_len), np.int64)
        targets = np.full_like(inputs, IGNORED)
        for row, index in enumerate(rows.tolist()):
            document = documents[index][: seq_len + 1]
            inputs[row, : len(document) - 1] = document[:-1]
            targets[row, : len(document) - 1] = document[1:]
        return [*map(torch.from_numpy, (inputs, targets, targets != IGNORED))]

    return fetch


@dataclass(frozen=True, kw_only=True)
class Reading(Work):
    seq_len: int
    file: str  # among TokenFiles
    source: Callable[..., Any] = feedd.Tokens
    options: dict[str, Any] = field(default_factory=dict)  # for the source
    fields: dict[str, Any] | None = None
    plain: Callable[[np.ndarray, int], Fetch] = windows
    files = TokenFiles()
    formats = ("tokens",)

    @property
    def about(self) -> str:
        return f"{self.batch_size}×{self.seq_len:,}"

    @property
    def batch_size(self) -> int:
        return BATCH_SIZES[self.seq_len]

    def loader_options(self, folder: Path) -> dict[str, Any]:
        source = self.source(folder / self.file, seq_len=self.seq_len, **self.options)
        return {"source": source, "fields": self.fields}

    def plain_ways(self) -> dict[str, Way]:
        def way(folder: Path) -> Fetch:
            return self.plain(np.fromfile(folder / "flat.bin", np.uint16), self.seq_len)

        return {"NumPy, in memory": way}
