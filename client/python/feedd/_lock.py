"""A lock for objects that may be pickled, copied or inherited by a forked child."""

from __future__ import annotations

import os
import threading
from typing import Any
from weakref import WeakSet

_locks: WeakSet[Lock] = WeakSet()


class Lock:
    """Reentrant, so that a signal handler may save a state. A copy is a new lock."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()


def _renew_locks() -> None:
    """The threads that held them do not exist in a forked child."""
    for lock in _locks:
        lock._lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_locks)
