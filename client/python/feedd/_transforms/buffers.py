"""Shared memory that takes a batch to a worker, and its result back to the trainer uncopied.

PyTorch's own way makes new memory for each batch, in a /dev/shm that containers often keep small.
"""

from __future__ import annotations

import io
import mmap
import os
import pickle
import weakref
from typing import Any

import numpy
import torch

_ALIGNMENT = 64

Spans = list[tuple[int, int]]  # the start and end of each part of a value


def _tensor_in(memory: Any, dtype: Any, *geometry: Any) -> Any:
    return torch.empty(0, dtype=dtype).set_(torch.from_numpy(memory).untyped_storage(), *geometry)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        is_plain = type(value) is torch.Tensor and value.layout == torch.strided and value.is_cpu
        if not is_plain or value.requires_grad or value.is_conj() or not value.numel():
            return NotImplemented
        memory = torch.empty(0, dtype=torch.uint8).set_(value.untyped_storage()).numpy()
        geometry = value.storage_offset(), tuple(value.shape), value.stride()
        return _tensor_in, (memory, value.dtype, *geometry)


def _parts_of(value: object) -> list[Any]:
    """Arrays of bytes: a pickle, and then the memory of each tensor, which is not copied."""
    file = io.BytesIO()
    memories: list[pickle.PickleBuffer] = []
    _Pickler(file, protocol=5, buffer_callback=memories.append).dump(value)
    parts = file.getbuffer(), *(memory.raw() for memory in memories)
    return [numpy.frombuffer(part, "uint8") for part in parts]


def have_same_bytes(left: object, right: object) -> bool:
    (_, *ours), (_, *theirs) = _parts_of(left), _parts_of(right)
    return len(ours) == len(theirs) and all(map(numpy.array_equal, ours, theirs))


class Buffer:
    """A memfd that grows as needed. Make it before the fork."""

    def __init__(self) -> None:
        self._fd = os.memfd_create("feedd-steps", os.MFD_CLOEXEC)
        weakref.finalize(self, os.close, self._fd).atexit = False
        self._mapping: mmap.mmap | bytes = b""
        self._mapped_by = 0
        self._lent: weakref.ref[Any] | None = None

    @property
    def is_lent(self) -> bool:
        """Whether a tensor that `read` gave without a copy is still alive."""
        return self._lent is not None and self._lent() is not None

    def _bytes(self, size: int) -> Any:
        # A fork passes on no page tables, and mapping the pages at once is faster than faults.
        if len(self._mapping) < size or self._mapped_by != os.getpid():
            os.posix_fallocate(self._fd, 0, size)  # so that a shortage raises, and is no SIGBUS
            self._mapping = mmap.mmap(self._fd, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE)
            self._mapped_by = os.getpid()
        return numpy.frombuffer(self._mapping, "uint8")

    def write(self, value: object, *, after: Spans | None = None) -> Spans:
        parts, spans, end = _parts_of(value), [], after[-1][1] if after else 0
        for part in parts:
            start = end + -end % _ALIGNMENT
            end = start + part.size
            spans.append((start, end))
        memory = self._bytes(end)
        for part, (start, end) in zip(parts, spans, strict=True):
            memory[start:end] = part
        return spans

    def read(self, spans: Spans, *, copy: bool = False) -> Any:
        memory = self._bytes(spans[-1][1])
        self._lent = weakref.ref(memory)
        pickled, *parts = (memory[start:end] for start, end in spans)
        return pickle.loads(pickled, buffers=[part.copy() for part in parts] if copy else parts)
