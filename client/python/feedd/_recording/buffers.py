"""Shared memory that the daemon renders into, and that takes a batch to the trainer uncopied."""

from __future__ import annotations

import ctypes
import fcntl
import os
import weakref
from typing import Any

import numpy

from .. import _native

SMALLEST_SHARED = 1 << 20  # a smaller tensor or batch gains nothing from a buffer
SIZE_STEP = 1 << 18

# The memory of this process's own buffers, by address, for as long as any array refers to it.
_own_memory: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def map_file(fd: int, size: int) -> Any:
    """Memory that NumPy can view. It is unmapped with its last reference."""
    address = _native.map_shared(fd, size)
    memory = (ctypes.c_char * size).from_address(address)
    weakref.finalize(memory, _native.unmap, address, size).atexit = False
    return memory


def make_all_private() -> None:
    """Call before a fork, or a change to a tensor would show in both processes."""
    for address, memory in [*_own_memory.items()]:
        if memory.allocated:
            _native.make_private(address, memory.allocated)
    _own_memory.clear()


def reopen(fd: int) -> int:
    """Unlike a duplicate, the new descriptor has locks of its own."""
    return os.open(f"/proc/self/fd/{fd}", os.O_RDWR | os.O_CLOEXEC)


class Buffer:
    """A sparse memfd. It is reused only when no array in any process refers to it.

    Arrays in this process are followed by weak references. Another process holds a lease: a
    descriptor with a shared lock, which ends when that process closes it or dies.
    """

    fd = -1

    def __init__(self, index: int, size: int) -> None:
        self.index, self.size = index, size
        self.fd = os.memfd_create("feedd-images", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        os.ftruncate(self.fd, size)
        fcntl.fcntl(self.fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        self._memory = map_file(self.fd, size)
        self._memory.allocated = 0
        self.address = ctypes.addressof(self._memory)
        _own_memory[self.address] = self._memory
        self.begin_batch(0)

    def __del__(self, close: Any = os.close) -> None:
        if self.fd >= 0:
            close(self.fd)

    def begin_batch(self, number: int) -> None:
        self.batch, self.used = number, 0
        self._arrays: list[weakref.ref[Any]] = []
        self._is_leased = False

    def _allocate(self, end: int) -> None:
        """The job must be charged for the pages, and not the daemon, which writes to them first."""
        if end > (start := self._memory.allocated):
            end = -(-end // SIZE_STEP) * SIZE_STEP
            os.posix_fallocate(self.fd, start, end - start)
            self._memory.allocated = end

    def start(self, size: int) -> memoryview:
        """The first bytes, for a use that ends before the next request."""
        self._allocate(size)
        return memoryview(self._memory).cast("B")[:size]

    def array(self, offset: int, shape: tuple[int, ...], dtype: Any) -> Any:
        array = numpy.ndarray(shape, dtype, self._memory, offset)
        self._allocate(offset + array.nbytes)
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
