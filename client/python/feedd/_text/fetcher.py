"""Runs `feedd-fetch stat`, `list` and `cat`."""

import errno
import json
import os
import signal
import subprocess
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from .. import _native
from .._credentials import credentials_command
from .._urls import without_secret
from ..errors import DaemonError, DataError, Error, SpecError, StorageError

MAX_DEATHS = 3  # in a row

# As client/lib/fetcher.c has them.
_PATIENCE_SHARE, _MAX_PATIENCE_SECONDS, _EXIT_NO_LIBRARY = 0.8, 1e6, 127


def failure(url: str, status: int, output: bytes) -> Error:
    """`status` is an errno, or minus the signal that killed the fetcher."""
    url, text = without_secret(url), output.decode(errors="replace").strip()
    if status <= 0:
        return DaemonError(f"cannot read {url}: feedd-fetch keeps dying (status {status}) {text}")
    if status == _EXIT_NO_LIBRARY:
        return DaemonError(f"reading URLs needs feedd-fetch's libraries, such as libcurl: {text}")
    message = f"cannot read {url}: {text}"
    if status in (errno.EINVAL, errno.EOPNOTSUPP):
        return SpecError(message)
    return (StorageError if status == errno.ECOMM else DataError)(message, url)


class Fetcher:
    def __init__(self, timeout: float) -> None:
        self._patience = min(timeout * _PATIENCE_SHARE or float("inf"), _MAX_PATIENCE_SECONDS)
        self._credentials_cache: int | None = None

    def close(self) -> None:
        if self._credentials_cache is not None:
            os.close(self._credentials_cache)

    @cached_property
    def _options(self) -> list[str | bytes]:
        options: list[str | bytes] = ["--patience", f"{max(self._patience, 0.001):.3f}"]
        if command := credentials_command():
            # Each object has a fetcher of its own, and asking a library takes far longer.
            self._credentials_cache = os.memfd_create("feedd-credentials")
            cache = f"/proc/{os.getpid()}/fd/{self._credentials_cache}"
            for word in (*command, b"--cache", cache.encode()):
                options += ["--credentials", word]
        return options

    def start(self, verb: str, urls: Sequence[str]) -> subprocess.Popen[bytes]:
        # The URLs are not arguments, since `ps` would show their secrets.
        with open(os.memfd_create("feedd-fetch-input"), "w+b") as listed:
            listed.write(b"\0".join(map(os.fsencode, urls)))
            listed.seek(0)
            pipe = subprocess.PIPE
            try:
                command = [_native.find_fetcher(), verb, *self._options]
                return subprocess.Popen(command, 0, stdin=listed, stdout=pipe, stderr=pipe)
            except OSError as error:
                raise DaemonError(error) from None

    def ask(self, verb: str, urls: Sequence[str]) -> tuple[list[dict[str, Any]], int, bytes]:
        """The lines that it printed, its exit status, and its standard error."""
        for _ in range(MAX_DEATHS):
            with self.start(verb, urls) as process:
                try:
                    output, complaint = process.communicate()
                finally:
                    process.kill()
            if process.returncode >= 0:
                break
        lines = os.fsdecode(output).split("\n")[:-1]
        # A caller that ignores SIGCHLD sees every status as 0, and must not take half a listing.
        has_failed_unseen = complaint and signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
        status = process.returncode or (errno.EIO if has_failed_unseen else 0)
        return [*map(json.loads, lines)], status, complaint
