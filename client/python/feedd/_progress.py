"""Logs the progress of a slow open, and the loss of the daemon during a long wait."""

import logging
import time

from ._urls import without_secret

QUIET_SECONDS = 2.0
INTERVAL_SECONDS = 10.0


def report_absence(message: str) -> None:
    logging.getLogger("feedd").warning("the stream was lost: %s", message)


class Progress:
    """The native loader makes one for each open, and calls it with a struct feedd_progress."""

    def __init__(self, sources: list[bytes]) -> None:
        self._source = without_secret(sources[0]) if sources else ""
        self._began = time.monotonic()
        self._due = self._began + QUIET_SECONDS

    def __call__(self, count: int, activity: str, summary: str) -> None:
        now = time.monotonic()
        if now >= self._due:
            self._due = now + INTERVAL_SECONDS
            summary = summary or f"{count:,} entries after {now - self._began:.0f} s"
            # A warning, since that is the lowest level that logging shows by default.
            logging.getLogger("feedd").warning("%s %r: %s", activity, self._source, summary)
