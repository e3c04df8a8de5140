"""Lets the texts of one Mix share a tokenizer, which takes longer to load than they do to open.

Nothing is kept beyond that, since a tokenizer's object or files may change between loaders.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

_Loaded = TypeVar("_Loaded")
_loaded: ContextVar[dict[object, Any]] = ContextVar("tokenizers")


@contextmanager
def sharing_tokenizers() -> Iterator[None]:
    token = _loaded.set({})
    try:
        yield
    finally:
        _loaded.reset(token)


def load_once(given: object, load: Callable[[Any], _Loaded]) -> _Loaded:
    """`given` must outlive the sharing, as the options of a Mix's texts do."""
    loaded: dict[object, _Loaded] = _loaded.get({})
    key: object = id(given)
    if isinstance(given, str | bytes | os.PathLike):
        key = type(given), os.fspath(given)  # only a str can be a hub name
    if key not in loaded:
        loaded[key] = load(given)
    return loaded[key]
