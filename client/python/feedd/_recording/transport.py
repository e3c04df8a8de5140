"""Sends tensors from a worker to the trainer in buffers that both keep mapped.

PyTorch makes new shared memory for each batch, whose page faults cost nearly as much as rendering.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

import numpy
import torch
from torch.multiprocessing import get_sharing_strategy, reductions

from .buffers import SMALLEST_SHARED, map_file, reopen
from .recorder import Recorder

# In the trainer: the inode and mapping for each worker's pid and buffer's index.
_mappings: dict[tuple[int, int], tuple[int, Any]] = {}
os.register_at_fork(after_in_child=_mappings.clear)


def forget_workers(pids: Iterable[int]) -> None:
    """Batches that are still held keep their own mappings."""
    ended = set(pids)
    for key in [*_mappings]:
        if key[0] in ended:
            _mappings.pop(key, None)


def _receive(handle: Any, key: tuple[int, int], offset: int, size: int) -> Any:
    lease = handle.detach()
    try:
        os.set_inheritable(lease, False)
        status, mapping = os.fstat(lease), _mappings.get(key)
        if mapping is None or mapping[0] != status.st_ino:
            # A mapping of the lease itself would hold its lock for ever.
            with open(reopen(lease), "r+b", buffering=0) as file:
                mapping = _mappings[key] = status.st_ino, map_file(file.fileno(), status.st_size)
            forget_workers(pid for pid, _ in [*_mappings] if not os.path.exists(f"/proc/{pid}"))
        array = numpy.ndarray(size, "uint8", mapping[1], offset)
    except BaseException:
        os.close(lease)
        raise
    weakref.finalize(array, os.close, lease).atexit = False
    return torch.from_numpy(array).untyped_storage()


def _is_new(storage: Any) -> bool:
    """False for one that the dataset keeps. PyTorch shares that once, and never copies it again."""
    is_new = not hasattr(storage, "_feedd_was_sent")
    storage._feedd_was_sent = True
    return is_new


def _leased(storage: Any, recorder: Recorder) -> Any:
    connection, size = recorder.connection, storage.nbytes()
    with connection.lock:
        if (buffer := connection.buffer_at(storage.data_ptr())) is not None:
            offset = storage.data_ptr() - buffer.address
        elif size >= SMALLEST_SHARED and not storage.is_shared() and _is_new(storage):
            if (buffer := connection.take_buffer(size, recorder.batches)) is None:
                return None
            offset, copy = 0, buffer.array(0, (size,), "uint8")
            torch.from_numpy(copy).untyped_storage().copy_(storage)
        else:
            return None
        lease = buffer.lease()
    try:
        return _receive, (DupFd(lease), (os.getpid(), buffer.index), offset, size)
    finally:
        os.close(lease)


def send_in_buffers(recorder: Recorder) -> None:
    """Call in a worker, once it has recorded an image."""
    pid = os.getpid()

    def reduce(storage: Any) -> Any:
        # A script chooses the other strategy to save descriptors, and each lease is one.
        suits = get_sharing_strategy() == "file_descriptor" and os.getpid() == pid
        if suits and storage.device.type == "cpu" and storage.nbytes():
            try:
                return _leased(storage, recorder) or reductions.reduce_storage(storage)
            except FileNotFoundError:  # /proc is not mounted
                pass
        return reductions.reduce_storage(storage)

    ForkingPickler.register(torch.UntypedStorage, reduce)
