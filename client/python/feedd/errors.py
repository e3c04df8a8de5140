"""What feedd raises."""


class Error(Exception):
    """The base of all of feedd's errors."""


class SpecError(Error, ValueError):
    """An option, a path, a transform or a state has to change."""


class DataError(Error):
    """A sample is damaged or cannot be read. `path` is its file, where that is known."""

    def __init__(self, message: str, path: str | None = None) -> None:
        super().__init__(message)
        self.path = path


class DaemonError(Error, RuntimeError):
    """The daemon is missing, dead, stuck or short of something."""
