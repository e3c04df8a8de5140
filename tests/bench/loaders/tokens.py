"""Shuffled inputs and targets from a file of uint16 tokens, as contiguous int64 tensors."""

import mmap
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.utils.data import DataLoader, Dataset

import feedd
from loaders import CPUS, END_OF_TEXT, MIX_WEIGHTS, Batches, TokenTask

torch.set_num_threads(1)


def _tokens(task: TokenTask, **options: Any) -> feedd.Tokens:
    return feedd.Tokens(task.corpus, seq_len=task.seq_len, dtype="uint16", **options)


def _from_feedd(task: TokenTask, source: Any) -> Batches:
    with feedd.Loader(source, batch_size=task.batch_size, shuffle=True, drop_last=True) as loader:
        while True:
            yield from loader


def feedd_windows(task: TokenTask) -> Batches:
    return _from_feedd(task, _tokens(task))


def feedd_packed(task: TokenTask) -> Batches:
    extras = ["positions", "cu_seqlens"]
    return _from_feedd(task, _tokens(task, layout="packed", eos_id=END_OF_TEXT, extras=extras))


def feedd_mix(task: TokenTask) -> Batches:
    halves = feedd.split(_tokens(task), 1, 1, by="position")
    return _from_feedd(task, feedd.Mix([*zip(halves, MIX_WEIGHTS, strict=True)], endless=True))


def as_in_nanogpt(task: TokenTask) -> Batches:
    """Maps the file anew for each batch, draws with replacement, and converts row by row."""

    def stacked(tokens: np.ndarray, starts: torch.Tensor) -> torch.Tensor:
        rows = (tokens[start : start + task.seq_len] for start in starts)
        return torch.stack([torch.from_numpy(row.astype(np.int64)) for row in rows])

    while True:
        tokens = np.memmap(task.corpus, np.uint16, "r")
        starts = torch.randint(len(tokens) - task.seq_len, [task.batch_size])
        yield stacked(tokens, starts), stacked(tokens[1:], starts)


class _Windows(Dataset):
    """Indexed by all the rows of a batch at once. Gives them as they are stored."""

    def __init__(self, task: TokenTask) -> None:
        self._task = task

    @cached_property
    def _windows(self) -> np.ndarray:
        """Mapped once in each process, with every page, so that no timed batch faults one in."""
        with self._task.corpus.open("rb") as file:
            mapped = mmap.mmap(
                file.fileno(), 0, mmap.MAP_SHARED | mmap.MAP_POPULATE, mmap.PROT_READ
            )
        length = self._task.seq_len
        return sliding_window_view(np.frombuffer(mapped, np.uint16), length + 1)[::length]

    def __getitem__(self, rows: np.ndarray) -> Any:
        return self._windows[rows]

    def shuffled_batches(self) -> Iterator[np.ndarray]:
        random, count, size = np.random.default_rng(), len(self._windows), self._task.batch_size
        while True:
            yield from random.permutation(count)[: count - count % size].reshape(-1, size)


def _widened(task: TokenTask, batches: Iterable[np.ndarray]) -> Batches:
    """Into two pairs of tensors in turn, so a batch lasts only until the one after the next.

    New ones would be safer, but at a megabyte each, malloc's page faults cost more than the work.
    """
    outputs = torch.zeros(2, 2, task.batch_size, task.seq_len, dtype=torch.int64)
    pairs = cycle([(pair.unbind(), *pair.numpy()) for pair in outputs])
    for windows, (tensors, inputs, targets) in zip(batches, pairs, strict=False):
        inputs[:], targets[:] = windows[:, :-1], windows[:, 1:]
        yield tensors


def one_gather(task: TokenTask) -> Batches:
    """The best of NumPy in the trainer: one mapping, one gather, and each output written once."""
    windows = _Windows(task)
    return _widened(task, (windows[rows] for rows in windows.shuffled_batches()))


def _from_workers(task: TokenTask, finish: Any) -> DataLoader:
    windows = _Windows(task)
    return DataLoader(
        windows,
        batch_size=None,
        sampler=windows.shuffled_batches(),
        collate_fn=finish,
        num_workers=CPUS,
        persistent_workers=True,
        multiprocessing_context="fork",
    )


def _widened_in_shared_memory(windows: np.ndarray) -> torch.Tensor:
    """One tensor, since each costs a file and a connection; made in place, as default_collate's."""
    shape = 2, len(windows), windows.shape[1] - 1
    storage = torch.UntypedStorage._new_shared(8 * int(np.prod(shape)))
    both = torch.empty(0, dtype=torch.int64).set_(storage).view(shape)
    inputs, targets = both.numpy()
    inputs[:], targets[:] = windows[:, :-1], windows[:, 1:]
    return both


def wide_from_workers(task: TokenTask) -> Batches:
    for both in _from_workers(task, _widened_in_shared_memory):
        yield both.unbind()


def narrow_from_workers(task: TokenTask) -> Batches:
    """Workers send an eighth of the bytes, through their pipe, and the trainer converts them."""
    return _widened(task, _from_workers(task, np.asarray))
