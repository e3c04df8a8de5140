"""Finds a test's own feedd-fetch processes, which are no one's children."""

import secrets
from contextlib import suppress

import psutil
from daemons import has_ended

MARK = "FEEDD_TEST_FETCHERS"


class Fetchers:
    """Those that are started with its environment."""

    def __init__(self):
        self._mark = secrets.token_hex(8)

    def environment(self):
        return {MARK: self._mark}

    def running(self):
        found = []
        for process in map(_if_fetcher, psutil.pids()):
            with suppress(psutil.Error):
                if process and process.environ().get(MARK) == self._mark and not has_ended(process):
                    found.append(process)
        return found

    def kill(self):
        (fetcher,) = self.running()
        fetcher.kill()


def _if_fetcher(pid):
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return process if process.name() == "feedd-fetch" else None
