"""The Python loaders of the wide table. Each yields a range as long as its batch, and the batch."""

import gc
import json
import warnings
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import torch
from wide.lanes import WideTask
from wide.rows import SECTIONS
from wide.work import Work

import feedd
from loaders import Batches

torch.set_num_threads(1)
warnings.filterwarnings("ignore", "The given buffer is not writable")
gc.freeze()  # or each collection would walk all that PyTorch has imported


def _work(task: WideTask) -> Work:
    work = SECTIONS[task.section][task.row][task.size]
    return work.without_draws() if task.without_draws else work


def _shuffled_batches(task: WideTask) -> Iterator[np.ndarray]:
    """First the samples of feedd's first batch, so that the two can be compared."""
    random, size = np.random.default_rng(), len(task.first_ids)
    yield np.array(task.first_ids)
    while True:
        order = random.permutation(task.samples)
        yield from order[: len(order) - len(order) % size].reshape(-1, size)


def by_loader(task: WideTask) -> Batches:
    work = _work(task)
    options = {"batch_size": work.batch_size, "shuffle": True, "drop_last": True}
    with feedd.Loader(**work.loader_options(task.folder), **options) as loader:
        loader.save_spec(task.spec)
        spec = json.loads(task.spec.read_text()) | {"samples": len(loader.dataset)}
        task.spec.write_text(json.dumps(spec))
        rows = range(work.batch_size)
        while True:
            for batch in loader:
                yield rows, batch


def plain(task: WideTask) -> Batches:
    fetch = _work(task).plain_ways()[task.way](task.folder)
    for rows in _shuffled_batches(task):
        yield rows, fetch(rows)


def by_drop_in(task: WideTask) -> Batches:
    work = _work(task)
    order = chain.from_iterable(rows.tolist() for rows in _shuffled_batches(task))
    rows = range(work.batch_size)
    for batch in feedd.torch.DataLoader(work.dataset(task.folder), len(rows), sampler=order):
        yield rows, batch


def _as_array(value: Any) -> np.ndarray:
    if isinstance(value, str | bytes):
        return np.frombuffer(value.encode() if isinstance(value, str) else value, np.uint8)
    # NumPy has no bfloat16, so its bits are kept in a type that nothing else delivers.
    return (value.view(torch.uint16) if value.dtype == torch.bfloat16 else value).numpy()


def as_arrays(batch: Any) -> tuple[list[int] | None, list[Any]]:
    """A field becomes an array, or a list with an array for each row."""
    ids = batch.ids.tolist() if isinstance(batch, feedd.Batch) else None
    return ids, [
        _as_array(field) if torch.is_tensor(field) else [*map(_as_array, field)] for field in batch
    ]
