"""Importing this module lets PyTorch's default collation stack rendered rows where they lie."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.data._utils import collate

from .._stock import is_stock_function
from .buffers import SMALLEST_SHARED
from .conversions import STORED_AS, as_tensor
from .recorder import Fetch, Row, active

_stock = collate.default_collate_fn_map[torch.Tensor]


def _are_alike(tensors: Sequence[Any]) -> bool:
    dtype = tensors[0].dtype
    are_plain = dtype in STORED_AS and all(
        each.dtype is dtype
        and each.is_cpu
        and each.layout is torch.strided
        and not (each.requires_grad or each.is_nested)
        for each in tensors
    )
    return are_plain and len({each.shape for each in tensors}) == 1


def _stack_in_place(tensors: Sequence[Any], addresses: list[int], fetch: Fetch) -> Any:
    """A row that a later step replaced, as erasing does, is copied back over the dropped one."""
    first = tensors[0]
    size = first.numel() * first.element_size()
    place, anchor = next((n, fetch.rows[at]) for n, at in enumerate(addresses) if at in fetch.rows)
    start = addresses[place] - place * size
    rows: list[Row] = []
    strays = []
    for place, (tensor, address) in enumerate(zip(tensors, addresses, strict=True)):
        row = fetch.rows.get(start + place * size)
        if row is None or row.buffer is not anchor.buffer or row.size != size:
            return None
        if address != start + place * size or not tensor.is_contiguous():
            if row.array() is not None:
                return None
            strays.append(place)
        rows.append(row)
    for row in rows:  # so that no second output shares them
        del fetch.rows[row.buffer.address + row.offset]
    array = anchor.buffer.array(rows[0].offset, (len(rows), *first.shape), STORED_AS[first.dtype])
    batch = as_tensor(array, first.dtype)
    for place in strays:
        batch[place] = tensors[place]
    fetch.stacked_in_place.append((batch, rows))
    return batch


def _stack_in_new_buffer(tensors: Sequence[Any], fetch: Fetch) -> Any:
    """That still spares the page faults of new shared memory."""
    first = tensors[0]
    with fetch.connection.lock:
        size = len(tensors) * first.numel() * first.element_size()
        if (buffer := fetch.connection.take_buffer(size, fetch.number)) is None:
            return None
    array = buffer.array(0, (len(tensors), *first.shape), STORED_AS[first.dtype])
    return torch.stack(tuple(tensors), out=as_tensor(array, first.dtype))


def _stacks_to_plain_tensor(cls: type) -> bool:
    if cls is torch.Tensor:
        return True
    tv_tensors = sys.modules.get("torchvision.tv_tensors")
    is_image = tv_tensors is not None and cls is tv_tensors.Image
    return is_image and not tv_tensors._torch_function_helpers._must_return_subclass()  # type: ignore[union-attr]


def _stack(tensors: Sequence[Any], fetch: Fetch) -> Any:
    if not all(map(_stacks_to_plain_tensor, {*map(type, tensors)})):
        return None
    with torch._C.DisableTorchFunctionSubclass():
        if not _are_alike(tensors):
            return None
        addresses = [each.data_ptr() for each in tensors]
        if fetch.rows.keys().isdisjoint(addresses):
            is_large = len(tensors) * tensors[0].nbytes >= SMALLEST_SHARED
            return _stack_in_new_buffer(tensors, fetch) if is_large else None
        batch = _stack_in_place(tensors, addresses, fetch) if fetch.may_stack_in_place else None
        return _stack_in_new_buffer(tensors, fetch) if batch is None else batch


def _collate_tensors(batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    fetch = active.fetch
    has_images = fetch is not None and (fetch.counts.images or fetch.counts.converted)
    stacked = _stack(batch, fetch) if fetch is not None and has_images else None
    return _stock(batch, collate_fn_map=collate_fn_map) if stacked is None else stacked


if is_stock_function(_stock, "collate_tensor_fn", ("torch",)):
    collate.default_collate_fn_map[torch.Tensor] = _collate_tensors
