"""A lock for objects that may be pickled, copied or inherited by a forked child."""

import os
import threading
from typing import Any


class Lock:
    """Reentrant, so that a signal handler may save a state. Each process and copy has its own."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.RLock] = {}

    def __enter__(self) -> None:
        self._by_process.setdefault(os.getpid(), threading.RLock()).acquire()

    def __exit__(self, *exception: object) -> None:
        self._by_process[os.getpid()].release()

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()
