"""What feedd raises."""

import re

from ._native import hide_secrets

# Control characters, and the surrogates that stand for bytes which are not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def _escape(found: re.Match[str]) -> str:
    is_a_byte = "\udc80" <= found[0] <= "\udcff"
    raw = found[0].encode(errors="surrogateescape" if is_a_byte else "surrogatepass")
    return "".join(f"\\x{byte:02x}" for byte in raw)


class Error(Exception):
    """The base of all of feedd's errors. Its message is one printable line, with no secret."""

    def __init__(self, message: object = "") -> None:
        super().__init__(hide_secrets(_UNPRINTABLE.sub(_escape, str(message))))


class SpecError(Error, ValueError):
    """The request is wrong: an option, a path, a transform or a state must change."""


class DataError(Error):
    """A sample is damaged or cannot be read. `path` is its file, where that is known."""

    def __init__(self, message: str, path: str | None = None) -> None:
        super().__init__(message)
        self.path = path


class StorageError(DataError):
    """Shared storage keeps failing. The position is unchanged: the next call retries the batch."""


class DaemonError(Error, RuntimeError):
    """The daemon is missing, dead, stuck or out of resources."""
