"""From the options of a `Text` to the `Tokens` that serve it."""

import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._cache_folder import cache_folder, hold, register
from .._checks import one_of, unsigned
from .._urls import is_url
from ..errors import Error, SpecError
from ..loader import Loader, _seconds
from ..sources import absolute_paths
from ..text import Text
from ..tokens import Tokens
from .cache import Cache
from .corpus import Corpus
from .detection import TEXT, Kind, detect
from .encoder import Encoder
from .example_encoder import ExampleEncoder
from .examples import Chats, Completions
from .lengths import refuse_long_records
from .megatron import Writer
from .reader import Reader
from .records import TEXT_READERS
from .sharing import load_once
from .storage import reading_objects
from .template import Templates
from .tokenizer import Tokenizer, end_of_document

_LONGEST_ROW = 1 << 24


def _columns(text: Text) -> tuple[str, ...] | None:
    match text.column:
        case None:
            return None
        case str(name):
            return (name,)
        case (str(prompt), str(completion)) if prompt != completion:
            return prompt, completion
    raise SpecError(
        f"column must be a name, or the names of a prompt and a completion, not {text.column!r}"
    )


def _reader(text: Text, column: str) -> Reader:
    if text.format is not None:
        one_of("format", text.format, ("jsonl", "text"))
    return Reader(column, text.format, one_of("document", text.document, TEXT_READERS))


def _plain_encoder(text: Text, tokenizer: Tokenizer) -> Encoder:
    if text.eos_token is not None and not text.append_eos:
        raise SpecError("eos_token and append_eos=False exclude each other: set one")
    eos_id = end_of_document(tokenizer, text.eos_token) if text.append_eos else None
    return Encoder(tokenizer, text.add_special_tokens, eos_id)


def _has_chat_options(text: Text) -> bool:
    return (text.chat_template, text.chat_template_kwargs, text.chat_date) != (None, None, None)


def _encoder(text: Text, tokenizer: Tokenizer, kind: Kind) -> Encoder | ExampleEncoder:
    if not kind.has_messages:
        if _has_chat_options(text):
            raise SpecError(
                "the options of a chat template have no effect, since the source has no messages "
                f"in {kind.columns[0]!r}: check column="
            )
        plain = _plain_encoder(text, tokenizer)
        return plain if kind.is_plain_text else ExampleEncoder(Completions(kind.columns), plain)
    if text.eos_token is not None:
        raise SpecError("eos_token has no effect on messages: their chat template ends each turn")
    templates = Templates(
        tokenizer.for_chats, text.chat_template, text.chat_template_kwargs, text.chat_date
    )
    chats = Chats(kind.columns, templates, tokenizer.added_tokens(only_special=True))
    # The template writes all special tokens. The tokenizer's own would double the BOS.
    return ExampleEncoder(chats, Encoder(tokenizer, add_special_tokens=False, eos_id=None))


def _cache(text: Text, root: Path, corpus: Corpus) -> Cache:
    chosen = _columns(text)
    reader = _reader(text, (chosen or TEXT)[0])
    tokenizer = load_once(text.tokenizer, Tokenizer)
    # What was tokenised as plain text is plain text. This spares opening the dataset to look.
    if len(chosen or TEXT) == 1 and not _has_chat_options(text):
        with suppress(SpecError):  # messages need no end token
            if (cache := Cache(root, corpus, reader, _plain_encoder(text, tokenizer))).is_begun():
                return cache
    kind = detect(chosen, reader, corpus)
    return Cache(root, corpus, _reader(text, kind.columns[0]), _encoder(text, tokenizer, kind))


def _rows(text: Text, encoder: Encoder | ExampleEncoder) -> Tokens:
    layout, share = text.layout, text.max_truncated_share
    if layout is None:
        layout = "padded" if encoder.has_mask else Tokens.layout
    if share is None:
        share = 0 if encoder.has_mask else Tokens.max_truncated_share
    rows = Tokens(
        (),
        seq_len=text.seq_len,
        layout=layout,
        shift=text.shift,
        pad_id=text.pad_id,
        vocab_size=encoder.vocab_size,
        extras=text.extras,
        output_dtype=text.output_dtype,
        max_truncated_share=share,
    )
    rows._request()  # which checks the options
    return rows


def _cache_root(text: Text) -> Path:
    if text.cache_dir is None:
        return cache_folder() / "text"
    if is_url(folder := absolute_paths([text.cache_dir])[0]):
        raise SpecError(f"cache_dir must be a folder, not the URL {os.fsdecode(folder)}")
    return Path(os.fsdecode(folder))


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


def prepare(text: Text) -> Tokens:
    timeout = _seconds(text.timeout)
    with reading_objects(timeout):
        return _prepare(text, timeout)


def _prepare(text: Text, timeout: float) -> Tokens:
    root = _cache_root(text)
    corpus = Corpus(absolute_paths(text.source))
    cache = _cache(text, root, corpus)
    encoder = cache.encoder
    rows = _rows(text, encoder)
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
    sources, indexes, *masks = zip(*(cache.files(part.name) for part in parts), strict=True)
    tokens = replace(rows, source=sources, mask=masks[0] if masks else None)
    if masks:
        refuse_long_records(corpus.name, indexes, tokens)
    if held:
        held.keep_for(tokens)
    return tokens
