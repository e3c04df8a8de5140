"""From the options of a `Text` to the `Tokens` that serve it."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from .._cache_folder import cache_folder, hold, register
from .._checks import one_of, unsigned
from ..errors import Error, SpecError
from ..loader import Loader, _seconds
from ..sources import absolute_paths
from ..text import Text
from ..tokens import Tokens
from .cache import Cache
from .corpus import Corpus
from .encoder import Encoder
from .ledger import files_of
from .megatron import Writer
from .reader import Reader
from .records import TEXT_READERS
from .tokenizer import Tokenizer, end_of_document

_LONGEST_ROW = 1 << 24


def _reader(text: Text) -> Reader:
    if not isinstance(text.column, str):
        raise SpecError(f"column must be a name, not {text.column!r}")
    if text.format is not None:
        one_of("format", text.format, ("jsonl", "text"))
    return Reader(text.column, text.format, one_of("document", text.document, TEXT_READERS))


def _encoder(text: Text) -> Encoder:
    if text.eos_token is not None and not text.append_eos:
        raise SpecError("eos_token and append_eos=False exclude each other: set one")
    tokenizer = Tokenizer(text.tokenizer)
    eos_id = end_of_document(tokenizer, text.eos_token) if text.append_eos else None
    return Encoder(tokenizer, text.add_special_tokens, eos_id)


def _cache_root(text: Text) -> Path:
    if text.cache_dir is None:
        return cache_folder() / "text"
    return Path(os.fsdecode(absolute_paths([text.cache_dir])[0]))


def _try_rows(rows: Tokens, vocab_size: int) -> None:
    """Has the daemon check the row options on a dummy document, before any time is spent."""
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


def prepare(text: Text, rows: Tokens) -> Tokens:
    reader, timeout, root = _reader(text), _seconds(text.timeout), _cache_root(text)
    corpus = Corpus(absolute_paths(text.source))
    encoder = _encoder(text)
    rows = replace(rows, vocab_size=encoder.vocab_size)
    cache = Cache(root, corpus, reader, encoder)
    held = hold(cache.folder) if text.cache_dir is None else None  # the user's own is never evicted
    try:
        if (parts := cache.find()) is None:
            _try_rows(rows, encoder.vocab_size)
            # Private by default, since the tokens are the user's data.
            root.mkdir(0o700 if text.cache_dir is None else 0o777, parents=True, exist_ok=True)
            try:
                parts = cache.make(timeout)
            finally:  # the parts of an interrupted corpus count too
                if held:
                    register(cache.folder, corpus.name)
    except OSError as error:
        raise Error(
            f"cannot keep tokens in {root}: {error}. Mend that, and tokenising will carry on; "
            "or give another cache_dir="
        ) from error
    tokens = replace(rows, source=tuple(files_of(cache.folder, part.name)[0] for part in parts))
    if held:
        held.keep_for(tokens)
    return tokens
