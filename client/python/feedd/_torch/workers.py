"""A pass that PyTorch's own iterator loads, with its fetches recorded."""

from __future__ import annotations

import weakref
from functools import partial
from typing import Any

import torch

from .._recording.iterators import recording_iterator
from .order import Order
from .stand_ins import dataset_for_python


def start_workers(owner: Any, order: Order, **replaced: Any) -> Any:
    """PyTorch draws its seed as always, unless the pass has one: it was resumed, or has begun."""
    if order.seed is not None:
        # With the position, so that the rest of a pass does not repeat the draws of its start.
        seed = hash((order.seed, order.delivered))
        device = torch.empty(()).device  # where PyTorch draws the seed
        replaced["generator"] = torch.Generator(device).manual_seed(seed)
    dataset = dataset_for_python(owner)
    iterator = recording_iterator(owner, _index_sampler=order, dataset=dataset, **replaced)
    _count_deliveries(iterator, order)
    return iterator


def restart_workers(owner: Any, order: Order) -> Any:
    """Gives persistent workers their next pass."""
    iterator = owner._iterator
    iterator._index_sampler = order
    _count_deliveries(iterator, order)
    iterator._reset(owner)
    return iterator


def _count_deliveries(iterator: Any, order: Order) -> None:
    # A weak reference, since the workers must end as soon as a script drops the iterator.
    iterator._next_data = partial(_next_data, weakref.ref(iterator), order)


def _next_data(reference: weakref.ref[Any], order: Order) -> Any:
    """A batch that a KeyboardInterrupt cuts short is not delivered: a resume begins with it."""
    iterator: Any = reference()
    with_workers = getattr(iterator, "_task_info", ())  # the tickets of batches still to come
    try:
        data = type(iterator)._next_data(iterator)
    except Exception:
        order.deliver_all_but(with_workers)
        raise
    order.deliver_all_but(with_workers)
    return data
