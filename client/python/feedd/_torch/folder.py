"""Recognises the datasets whose samples the daemon can load without Python."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import Any

from torch.utils.data import Subset

from .._stock import is_stock_function
from .._transforms.callables import name_of
from ..errors import SpecError

_TORCHVISION, _TIMM = "torchvision.datasets.folder", "timm.data.dataset"


def _is_instance(value: object, module: str, name: str) -> bool:
    """Imports nothing: no instance can exist before its module is imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _has_stock_method(value: object, module: str, class_name: str, name: str) -> bool:
    """Whether `value` has that class's method, and no script has replaced it."""
    method = getattr(getattr(sys.modules.get(module), class_name, None), name, None)
    is_inherited = getattr(type(value), name, None) is method and name not in vars(value)
    return is_inherited and is_stock_function(method, name, (module.partition(".")[0],))


def is_folder_dataset(dataset: object) -> bool:
    return _is_instance(dataset, _TORCHVISION, "DatasetFolder") or _is_instance(
        dataset, _TIMM, "ImageDataset"
    )


def beneath_subsets(dataset: Any) -> tuple[Any, list[Any]]:
    """The dataset beneath any stock Subsets, and their indices, outermost first."""
    subsets = []
    while isinstance(dataset, Subset) and all(
        _has_stock_method(dataset, Subset.__module__, "Subset", name)
        for name in ("__getitem__", "__getitems__")
    ):
        subsets.append(dataset.indices)
        dataset = dataset.dataset
    return dataset, subsets


def _samples_of_timm(dataset: Any) -> Any:
    reader = "timm.data.readers.reader_image_folder", "ReaderImageFolder"
    if not _has_stock_method(dataset, _TIMM, "ImageDataset", "__getitem__"):
        raise SpecError(f"{name_of(dataset)} has a __getitem__ of its own")
    if not _has_stock_method(dataset.reader, *reader, "__getitem__"):
        raise SpecError(f"the dataset's reader is {name_of(dataset.reader)}")
    for name, usual in (
        ("load_bytes", False),
        ("input_img_mode", "RGB"),
        ("additional_features", None),
    ):
        if (value := getattr(dataset, name, usual)) != usual:
            raise SpecError(f"the dataset has {name}={value!r}")
    return dataset.reader.samples


def _samples_of_torchvision(dataset: Any) -> Any:
    if not _has_stock_method(dataset, _TORCHVISION, "DatasetFolder", "__getitem__"):
        raise SpecError(f"{name_of(dataset)} has a __getitem__ of its own")
    loader, packages = dataset.loader, ("torchvision",)
    if is_stock_function(loader, "default_loader", packages):
        backend = sys.modules["torchvision"].get_image_backend()
        loader = getattr(sys.modules[_TORCHVISION], f"{backend.lower()}_loader")
    if not is_stock_function(loader, "pil_loader", packages):
        raise SpecError(f"the dataset's loader is {name_of(loader)}")
    return dataset.samples


class Folder:
    """A folder dataset as it is now. Raises SpecError, with the reason, for any other dataset."""

    def __init__(self, dataset: Any) -> None:
        dataset, self._subsets = beneath_subsets(dataset)
        if not is_folder_dataset(dataset):
            raise SpecError(f"{name_of(dataset)} is no ImageFolder")
        if hasattr(dataset, "__getitems__"):
            raise SpecError(f"{name_of(dataset)} has a __getitems__")
        if dataset.target_transform is not None:
            raise SpecError("the dataset has a target_transform")
        is_timms = _is_instance(dataset, _TIMM, "ImageDataset")
        samples_of = _samples_of_timm if is_timms else _samples_of_torchvision
        self.samples: Sequence[Any] = samples_of(dataset)
        self.transform = dataset.transform

    def locate(self, indices: Any) -> list[int]:
        """A batch's places in `samples`. Empty if it has any that only Python can judge."""
        count = len(self.samples)
        try:
            len(indices)  # a generator must be left unread
            for subset in self._subsets:
                indices = [subset[index] for index in indices]
            located = [*map(operator.index, indices)]
        except (LookupError, TypeError):
            return []
        if not located or not -count <= min(located) <= max(located) < count:
            return []
        return located if min(located) >= 0 else [index % count for index in located]
