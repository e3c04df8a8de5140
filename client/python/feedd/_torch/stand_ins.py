"""Datasets that stand in for a script's own, where it has asked for something PyTorch lacks."""

from __future__ import annotations

import copy
import logging
import operator
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from torch.utils.data import Subset

from .._transforms.callables import runnable
from .._transforms.steps import Translator, parts_of
from ..errors import SpecError
from .folder import is_folder_dataset

_MAX_REPLACEMENTS = 100  # tried for one sample. If all fail, the fault is hardly the data's.


def dataset_for_python(owner: Any) -> Any:
    """The dataset that Python fetches from. It is the loader's own unless that would not do."""
    dataset = _with_runnable_steps(owner.dataset)
    return Skipping(dataset) if owner.feedd_on_error == "skip" else dataset


def has_feedd_steps(transform: object) -> bool:
    return any(type(step).__module__.startswith("feedd.") for step in parts_of(transform))


def _with_runnable_steps(dataset: Any) -> Any:
    """feedd.transforms objects only describe steps, so a copy gets torchvision's in their place."""
    if type(dataset) is Subset:
        inner = _with_runnable_steps(dataset.dataset)
        return dataset if inner is dataset.dataset else Subset(inner, dataset.indices)
    if not (is_folder_dataset(dataset) and has_feedd_steps(getattr(dataset, "transform", None))):
        return dataset
    from torchvision.transforms import Compose, PILToTensor

    steps, translator = [*map(runnable, parts_of(dataset.transform))], Translator()
    with suppress(SpecError):
        translator.translate(dataset.transform)
        steps += [PILToTensor()] if translator.image.is_pillow else []  # as the daemon delivers
    dataset = copy.copy(dataset)
    dataset.transform = Compose(steps)
    return dataset


class Skipping:
    """Replaces a sample that raises. Attributes are the dataset's, for `get_worker_info()`."""

    _skipped_from: Any

    def __init__(self, dataset: Any) -> None:
        vars(self)["_skipped_from"] = dataset

    def __reduce__(self) -> tuple[Any, ...]:
        return Skipping, (self._skipped_from,)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._skipped_from, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._skipped_from, name, value)

    def __len__(self) -> int:
        return len(self._skipped_from)

    def __getitem__(self, key: Any) -> Any:
        return self._sample(key, batch=[])

    def __getitems__(self, keys: Sequence[Any]) -> Any:
        if fetch_all := getattr(self._skipped_from, "__getitems__", None):
            with suppress(Exception):  # one at a time, then, to find the sample that fails
                return fetch_all(keys)
        keys = [*keys]
        return [self._sample(key, keys) for key in keys]

    def _sample(self, key: Any, batch: list[Any]) -> Any:
        try:
            return self._skipped_from[key]
        except Exception as error:
            for other in self._replacements(key, batch):
                with suppress(Exception):
                    sample = self._skipped_from[other]
                    logging.getLogger("feedd").warning("skipped sample %r: %r", key, error)
                    return sample
            raise

    def _replacements(self, key: Any, batch: list[Any]) -> Iterator[Any]:
        """The next indices; or, where keys are no indices, the others of the batch."""
        try:
            index, size = operator.index(key), len(self)
        except TypeError:
            return (other for other in batch if other is not key)
        return ((index + step) % size for step in range(1, min(size, _MAX_REPLACEMENTS + 1)))
