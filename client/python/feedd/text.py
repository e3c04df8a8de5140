"""Text, tokenised once and then served as tokens."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from .sources import Path, Paths, Request, SourceSpec
from .tokens import Extra, Layout, Tokens


@dataclass(frozen=True)
class Text(SourceSpec):
    """Rows of tokens from JSON Lines, text files, or a string column of a dataset.

    `tokenizer` is a tokenizer.json or its folder, a hub name, a `tokenizers.Tokenizer`, or a fast
    tokenizer of transformers. The options of rows are those of `Tokens`.
    """

    source: Paths
    _: KW_ONLY
    tokenizer: object
    seq_len: int
    column: str = "text"
    format: Literal["jsonl", "text"] | None = None
    document: Literal["file", "line", "paragraph"] = "file"
    add_special_tokens: bool = True
    append_eos: bool = True
    eos_token: str | int | None = None
    cache_dir: Path | None = None
    timeout: float | None = 300
    layout: Layout = Tokens.layout
    shift: bool = Tokens.shift
    pad_id: int = Tokens.pad_id
    extras: Sequence[Extra] | None = Tokens.extras
    output_dtype: object = Tokens.output_dtype
    max_truncated_share: float = Tokens.max_truncated_share

    def prepare(self) -> Tokens:
        """Tokenises whatever the cache lacks, or waits for the process that does."""
        from ._text.preparing import prepare  # here, to keep `import feedd` quick

        rows = Tokens(
            (),
            seq_len=self.seq_len,
            layout=self.layout,
            shift=self.shift,
            pad_id=self.pad_id,
            extras=self.extras,
            output_dtype=self.output_dtype,
            max_truncated_share=self.max_truncated_share,
        )
        return prepare(self, rows)

    def _request(self) -> Request:
        return self.prepare()._request()
