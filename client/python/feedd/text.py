"""Text, tokenised once and then served as tokens."""

from __future__ import annotations

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from .sources import Path, Paths, Request, SourceSpec
from .tokens import Extra, Layout, Tokens


@dataclass(frozen=True, repr=False)
class Text(SourceSpec):
    """Rows of tokens from JSON Lines, text files, or the columns of a dataset.

    `tokenizer` is a tokenizer.json or its folder, a hub name, a `tokenizers.Tokenizer`, or a fast
    tokenizer of transformers. The options of rows are those of `Tokens`.

    Records of `messages`, or of a `prompt` and a `completion`, are for fine-tuning: only the
    assistant's turns or the completion are targets. They are padded by default, and must fit in a
    row unless `max_truncated_share` is given.
    """

    source: Paths
    _: KW_ONLY
    tokenizer: object
    seq_len: int
    column: str | tuple[str, str] | None = None
    format: Literal["jsonl", "text"] | None = None
    document: Literal["file", "line", "paragraph"] = "file"
    add_special_tokens: bool = True
    append_eos: bool = True
    eos_token: str | int | None = None
    chat_template: str | None = None
    chat_template_kwargs: Mapping[str, Any] | None = None
    chat_date: datetime.date | None = None
    cache_dir: Path | None = None
    timeout: float | None = 300
    layout: Layout | None = None
    shift: bool = Tokens.shift
    pad_id: int = Tokens.pad_id
    extras: Sequence[Extra] | None = Tokens.extras
    output_dtype: object = Tokens.output_dtype
    max_truncated_share: float | None = None

    def prepare(self) -> Tokens:
        """Tokenises whatever the cache lacks, or waits for the process that does."""
        from ._text.preparing import prepare  # here, to keep `import feedd` quick

        return prepare(self)

    def _request(self) -> Request:
        return self.prepare()._request()
