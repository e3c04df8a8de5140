"""Loads the tokenizer that the user gave, and finds the token that ends a document."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from .._checks import unsigned
from ..errors import SpecError
from .files import require
from .pretrained import Pretrained, is_path
from .versions import digest

_USUAL_ENDS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "[SEP]")


def _load(given: Any) -> Any:
    """What transformers makes of a path or a name, or else the `Pretrained` itself."""
    pretrained = Pretrained(given)
    loaded = pretrained.from_transformers()
    return pretrained if loaded is None else loaded


def _copy(library: Any, given: Any) -> tuple[Any, bool]:
    """Returns a copy of the tokenizer, and whether it splits special tokens found in the text."""
    if isinstance(given, Pretrained):
        return library.Tokenizer.from_str(given.checked_json()), False
    backend = getattr(given, "backend_tokenizer", given)
    own = library.Tokenizer.from_str(backend.to_str())
    own.model = backend.model  # version 0 rounds the scores that it reads from JSON
    splits_specials = getattr(backend, "encode_special_tokens", False)  # which its JSON lacks
    return own, bool(getattr(given, "split_special_tokens", splits_specials))


class Tokenizer:
    """Wraps a copy of the user's tokenizer, so that the original keeps its truncation and padding.

    Version 1 of `tokenizers` compiles a tokenizer before use; transformers still needs version 0.
    """

    def __init__(self, given: Any) -> None:
        library = require("tokenizers")
        if not is_path(given) and not hasattr(getattr(given, "backend_tokenizer", given), "to_str"):
            raise SpecError(
                "tokenizer must be a path, a hub name, a tokenizers.Tokenizer or a fast tokenizer "
                f"of transformers, not a {type(given).__name__}"
            )
        try:
            self._origin = _load(given) if is_path(given) else given
            own, splits_specials = _copy(library, self._origin)
            self._start(own, splits_specials)
        except Exception as error:  # the library raises nothing narrower
            name = repr(os.fsdecode(given)) if is_path(given) else "that was given"
            raise SpecError(f"cannot load the tokenizer {name}: {error}") from error
        if getattr(own.model, "dropout", None):
            raise SpecError("the tokenizer has dropout, but its tokens are cached: turn that off")
        self.digest = digest(own.to_str(), splits_specials)
        self.vocabulary: dict[str, int] = self._engine.get_vocab()
        self.has_offsets = not hasattr(own, "compile")
        self.largest_id = max(self.vocabulary.values(), default=-1)

    def _start(self, own: Any, splits_specials: bool) -> None:
        if hasattr(own, "compile"):
            own.truncation = own.padding = None
            self._engine = own.compile()
            self._batch = partial(self._engine.encode_batch, encode_special_tokens=splits_specials)
        else:
            own.no_truncation()
            own.no_padding()
            own.encode_special_tokens = splits_specials
            self._engine, self._batch = own, own.encode_batch_fast

    def encode_batch(self, texts: list[str], special_tokens: bool = False) -> Iterator[list[int]]:
        return (encoding.ids for encoding in self._batch(texts, add_special_tokens=special_tokens))

    def encode(self, text: str, special_tokens: bool = False) -> list[int]:
        return next(self.encode_batch([text], special_tokens))

    def encode_with_offsets(self, texts: list[str]) -> list[Any]:
        """The library's encodings, without special tokens. Finding offsets takes longer."""
        return list(self._engine.encode_batch(texts, add_special_tokens=False))

    def added_tokens(self, only_special: bool = False) -> list[str]:
        added = getattr(self._engine, "added_tokens", None)
        added = self._engine.get_added_tokens_decoder() if added is None else added
        tokens = (added[number] for number in sorted(added))
        return [token.content for token in tokens if not only_special or token.special]

    @cached_property
    def for_chats(self) -> Any:
        """The tokenizer of transformers, which has the template and the names of special tokens."""
        origin = self._origin
        if isinstance(origin, Pretrained) and not origin.is_file:
            require("transformers")
            try:
                return origin.auto_tokenizer()
            except Exception as error:  # the library raises nothing narrower
                raise SpecError(f"cannot load the tokenizer's chat template: {error}") from error
        if not hasattr(origin, "get_chat_template"):
            raise SpecError(
                "messages need a chat template, which a tokenizer.json or a tokenizers.Tokenizer "
                "lacks: give the model's folder or hub name, or a tokenizer of transformers"
            )
        return origin

    def template(self) -> tuple[list[int], list[int]]:
        """The token ids that the tokenizer adds before and after a text."""
        for probe in self.vocabulary:
            with suppress(Exception):  # a token's name need not be a text that it can encode
                bare, whole = self.encode(probe), self.encode(probe, special_tokens=True)
                if bare and whole.count(bare[0]) == bare.count(bare[0]):
                    start = whole.index(bare[0])
                    return whole[:start], whole[start + len(bare) :]
        raise SpecError("the tokenizer can encode none of its tokens: has it been trained?")

    def declared_end(self) -> Any:
        if isinstance(self._origin, Pretrained):
            return self._origin.declared_end()
        return getattr(self._origin, "eos_token", None)


def _usual_end(names: list[str]) -> str:
    if len(ends := [name for name in _USUAL_ENDS if name in names]) != 1:
        raise SpecError(
            "cannot tell which token ends a document: give eos_token=, or append_eos=False. "
            f"The tokenizer's added tokens start with {(ends or names)[:10]}"
        )
    return ends[0]


def end_of_document(tokenizer: Tokenizer, chosen: str | int | None) -> int:
    if chosen is None:
        chosen = tokenizer.declared_end() or _usual_end(tokenizer.added_tokens())
    if isinstance(chosen, bool):
        raise SpecError("eos_token is a token or its id: for none, give append_eos=False")
    if isinstance(chosen, str):
        number = tokenizer.vocabulary.get(chosen)
    else:
        number = unsigned("eos_token", chosen, 31)
    if number is None or number not in tokenizer.vocabulary.values():
        raise SpecError(f"the tokenizer has no token {chosen!r}: give another as eos_token=")
    return number
