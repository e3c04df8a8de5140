"""The name under which `feedctl` shows a PyTorch dataset."""

from __future__ import annotations

import os
from typing import Any

from torch.utils.data import ChainDataset, ConcatDataset, Subset

_MAX_PARTS = 3  # of a concatenation, that are named


def _stored(value: object, name: str) -> Any:
    """An instance's own attribute, or None. Unlike getattr(), this runs none of the user's code."""
    try:
        return object.__getattribute__(value, "__dict__").get(name)
    except AttributeError:
        return None


def _part_names(dataset: Any) -> list[str]:
    if isinstance(dataset, Subset) and (whole := _stored(dataset, "dataset")) is not None:
        return _part_names(whole)
    parts = _stored(dataset, "datasets")
    if isinstance(dataset, ConcatDataset | ChainDataset) and isinstance(parts, list | tuple):
        return [name for part in parts for name in _part_names(part)]
    root = _stored(dataset, "root") or _stored(_stored(dataset, "reader"), "root")  # timm's
    name = type(dataset).__name__
    return [f"{name}({os.fsdecode(root)})" if isinstance(root, str | os.PathLike) else name]


def printable(text: str) -> str:
    return text if text.isprintable() else ascii(text)[1:-1]


def dataset_name(dataset: Any) -> str:
    """Such as "ImageFolder(/data/train)", or "Photos + Drawings" for a concatenation."""
    names = [*dict.fromkeys(_part_names(dataset))]
    if len(names) > _MAX_PARTS:
        names[_MAX_PARTS - 1 :] = [f"{len(names) - _MAX_PARTS + 1} more"]
    return printable(" + ".join(names))
