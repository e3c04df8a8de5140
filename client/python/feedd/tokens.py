"""Tokenised corpora, cut or packed into rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Literal

from ._checks import dtype_name, unsigned, without_none
from .errors import SpecError
from .sources import Paths, Request, SourceSpec, absolute_paths

Extra = Literal["positions", "cu_seqlens", "loss_mask", "attention_mask"]
Layout = Literal["windows", "packed", "padded"]


@dataclass(frozen=True, repr=False)
class Tokens(SourceSpec):
    """Rows of `seq_len` inputs and targets, from token files or a column of MDS or Arrow.

    `dtype` is how the tokens are stored, and is needed where the data does not say. `eos_id` or
    `bos_id` names the token that marks documents in the data. `labels` and `mask` are parallel
    files or, with `column`, other columns. The "padded" layout may cut off at most
    `max_truncated_share` of the targets. `allow_zero_tail` reads a file that ends in many zeros,
    which is otherwise taken for an unfinished download.
    """

    source: Paths
    _: KW_ONLY
    seq_len: int
    dtype: object = None
    column: str | None = None
    layout: Layout = "windows"
    shift: bool = True
    eos_id: int | None = None
    bos_id: int | None = None
    pad_id: int = 0
    vocab_size: int | None = None
    labels: Paths | None = None
    mask: Paths | None = None
    labels_dtype: object = None
    extras: Sequence[Extra] | None = None
    output_dtype: object = "int64"
    max_truncated_share: float = 0.5
    allow_zero_tail: bool = False

    def _request(self) -> Request:
        paths = absolute_paths(self.source)
        if not isinstance(share := self.max_truncated_share, Real) or not 0 <= share <= 1:
            raise SpecError(f"max_truncated_share must be from 0 to 1, not {share!r}")
        options = without_none(
            dtype=dtype_name(self.dtype),
            column=self.column,
            layout=self.layout,
            shift=bool(self.shift),
            labels_dtype=dtype_name(self.labels_dtype),
            extras=[self.extras] if isinstance(self.extras, str) else self.extras,
            output_dtype=dtype_name(self.output_dtype),
            max_truncated_share=float(share),
            allow_zero_tail=bool(self.allow_zero_tail),
        )
        for name in "seq_len", "eos_id", "bos_id", "pad_id", "vocab_size":
            if (number := getattr(self, name)) is not None:
                options[name] = unsigned(name, number, 63)
        for name, parallel in without_none(labels=self.labels, mask=self.mask).items():
            if self.column is None:
                paths += (files := absolute_paths(parallel))
                options[name] = len(files)
            elif isinstance(parallel, str):
                options[name] = parallel
            else:
                raise SpecError(f"with column=, {name} is the name of a column, not {parallel!r}")
        return Request(paths, {"tokens": options})
