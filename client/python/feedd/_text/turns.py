"""Lets one process work in a folder while the others wait, and take over if it dies."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import Error
from .progress import NOTICE_SECONDS, Log

_STALE_SECONDS = 10


@contextmanager
def try_turn(lock: Path) -> Iterator[bool]:
    with open(lock, "ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
            return
        try:
            yield True
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing would leave it to a forked child


class Waiter:
    def __init__(self, notice: Path, timeout: float) -> None:
        self._notice = notice
        self._timeout = timeout
        self._news = f"another process is tokenising into {str(notice.parent)!r}"
        self._still_seconds = 0.0  # summed over pauses, so that a suspension does not count
        self._pause = 0.01
        self._log = Log()

    def wait_a_little(self) -> None:
        time.sleep(self._pause)
        self._still_seconds += self._pause
        self._pause = min(2 * self._pause, NOTICE_SECONDS)
        with suppress(OSError, UnicodeError):
            if (news := self._notice.read_text("utf-8")) and news != self._news:
                self._news, self._still_seconds = news, 0
        stuck = f"{self._news}, and has not moved for {self._still_seconds:.0f} s"
        if 0 < self._timeout < self._still_seconds:
            raise Error(f"{stuck}: end it, and the next process will carry on; or raise timeout=")
        self._log(f"waiting: {stuck if self._still_seconds > _STALE_SECONDS else self._news}")
