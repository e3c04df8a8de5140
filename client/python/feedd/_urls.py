"""Sources in object stores. A URL's query and password are secret: see common/url_secret.h."""

import os
import re

from . import _native

_SCHEME = "(?:s3|gs|hf|https?)"  # as common/url.h
_URL = re.compile(f"{_SCHEME}://")
_FLATTENED_URL = re.compile(f"(?:^|/)({_SCHEME}:)/([^/].*)", re.DOTALL)


def is_url(path: str | bytes) -> bool:
    return bool(_URL.match(os.fsdecode(path)))


def is_web_url(path: str | bytes) -> bool:
    return os.fsdecode(path).startswith(("http://", "https://"))


def without_secret(path: str | bytes) -> str:
    return _native.without_secret(os.fsencode(path))


def unflattened(path: bytes) -> str | None:
    """The URL from which pathlib made a path such as s3:/bucket, unless that folder exists."""
    found = _FLATTENED_URL.search(text := os.fsdecode(path))
    if not found or os.path.isdir(text[: found.end(1)]):
        return None
    return f"{found[1]}//{found[2]}"
