"""Shared memory that the daemon renders into, and that takes a batch to the trainer uncopied."""

from __future__ import annotations

import fcntl
import mmap
import os
import weakref
from typing import Any

import numpy

SMALLEST_COPIED = 1 << 20  # a smaller tensor is not worth copying into a buffer

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork)


def reopen(fd: int) -> int:
    """Unlike a duplicate, the new descriptor has locks of its own."""
    return os.open(f"/proc/self/fd/{fd}", os.O_RDWR | os.O_CLOEXEC)


class Buffer:
    """A memfd. It is reused only when no array in any process refers to it.

    Arrays in this process are followed by weak references. Another process holds a lease: a
    descriptor with a shared lock, which ends when that process closes it or dies.
    """

    fd = -1

    def __init__(self, index: int, size: int) -> None:
        self.index, self.size = index, size
        self.fd = os.memfd_create("feedd-images", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        os.posix_fallocate(self.fd, 0, size)  # so that the job is charged, and not the daemon
        fcntl.fcntl(self.fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        self.memory = mmap.mmap(self.fd, size)
        self.address: int = numpy.frombuffer(self.memory, "u1").ctypes.data
        self.begin_batch(0)

    def __del__(self, close: Any = os.close) -> None:
        if self.fd >= 0:
            close(self.fd)

    def begin_batch(self, number: int) -> None:
        self.batch, self.used = number, 0
        self._arrays: list[weakref.ref[Any]] = []
        self._is_leased = False
        self._forks = _forks

    def array(self, offset: int, shape: tuple[int, ...], dtype: Any) -> Any:
        array = numpy.ndarray(shape, dtype, self.memory, offset)
        self._arrays.append(weakref.ref(array))
        return array

    def lease(self) -> int:
        """A descriptor for another process. The caller closes its own copy."""
        fd = reopen(self.fd)
        self._is_leased = True
        fcntl.flock(fd, fcntl.LOCK_SH)
        return fd

    def is_free(self) -> bool:
        # In this order, since a lease is taken while an array is alive.
        if any(array() is not None for array in self._arrays):
            return False
        if self._is_leased:
            try:
                fcntl.flock(self.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            fcntl.flock(self.fd, fcntl.LOCK_UN)
            self._is_leased = False
        return True

    def may_be_inherited(self) -> bool:
        """Whether a forked child may still have arrays that this process has dropped."""
        return self._forks != _forks
