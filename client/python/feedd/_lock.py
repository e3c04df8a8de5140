"""A lock for objects that may be pickled, copied or inherited by a forked child."""

from __future__ import annotations

import os
from _thread import RLock
from typing import Any
from weakref import WeakSet

_locks: WeakSet[Lock] = WeakSet()


class Lock(RLock):  # type: ignore[misc]
    """A reentrant lock, so that a signal handler may save a state. A copy is a new lock.

    A subclass, since it is taken for each batch and a Python wrapper costs five times as much.
    """

    def __init__(self) -> None:
        _locks.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()


def _renew_locks() -> None:
    """Resets every lock in a forked child, where the threads that held them do not exist."""
    for lock in _locks:
        lock._at_fork_reinit()  # type: ignore[attr-defined]


os.register_at_fork(after_in_child=_renew_locks)
