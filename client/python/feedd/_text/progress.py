"""One process tokenises, and tells the log and those that wait for it how far it has come."""

import fcntl
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path

from .. import _progress
from ..errors import Error
from .corpus import Corpus

NOTICE_SECONDS = 0.5
_STALE_SECONDS = 10


class Log:
    """Logs progress at intervals, and not at all for work that ends quickly."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _progress.QUIET_SECONDS

    def __call__(self, message: str) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + _progress.INTERVAL_SECONDS
            logging.getLogger("feedd").warning("%s", message)


class Progress:
    def __init__(self, corpus: Corpus, notice: Path | None) -> None:
        self.tokens = 0
        self._name = corpus.name
        self._notice = notice
        self._offsets = [0, *accumulate(entry.size for entry in corpus.entries)]
        self._entry, self._share = 0, 0.0
        self._began = self._due = time.monotonic()
        self._log = Log()

    def enter(self, entry: int) -> None:
        self._entry = min(entry, len(self._offsets) - 2)
        self.read(0)

    def read(self, share_of_entry: float) -> None:
        self._share = share_of_entry
        self.tick()

    def tick(self) -> None:
        """Call whenever work advances: waiting processes give up if the notice file goes stale."""
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + NOTICE_SECONDS
        start, end = self._offsets[self._entry : self._entry + 2]
        share = (start + (end - start) * self._share) / max(self._offsets[-1], 1)
        message = (
            f"tokenising {self._name!r}: {share:.0%} read, {self.tokens:,} tokens "
            f"after {now - self._began:.1f} s"
        )
        self._log(message)
        if self._notice is None:
            return
        with suppress(OSError):  # a full disk is reported by the writes of tokens
            worker = f"process {os.getpid()} on {socket.gethostname()}"
            self._notice.write_text(f"{worker} is {message}", "utf-8")

    @contextmanager
    def while_the_daemon_works(self) -> Iterator[None]:
        """Keeps the notice fresh while the daemon indexes or unpacks, which has its own timeout."""
        done = threading.Event()

        def keep_ticking() -> None:
            while not done.wait(NOTICE_SECONDS):
                self.tick()

        thread = threading.Thread(target=keep_ticking, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


@contextmanager
def try_lock(lock: Path) -> Iterator[bool]:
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
