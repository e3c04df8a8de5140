"""An open loader: the native handle, and what turns its tensors into a Batch."""

import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from . import _native
from ._frameworks import CONVERTERS
from .batch import Batch, register_pytrees

_log = logging.getLogger("feedd")


@dataclass(frozen=True)
class Dataset:
    """What a loader knows of its data."""

    classes: list[str]
    _samples: int

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: label for label, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return self._samples


class Recipe(NamedTuple):
    """How the native module makes a batch."""

    convert: Callable[[Any], Any]
    wants_capsules: bool
    batch_type: type[Batch]
    attributes: dict[str, object]
    report_skipped: Callable[[str], None]


class Stream:
    def __init__(self, options: Mapping[str, object], share: tuple[int, int], output: str) -> None:
        framework = CONVERTERS[output](bool(options["channels_last"]))
        register_pytrees()
        self.share = share
        self.pid = os.getpid()
        self.native = _native.Loader(**options, rank=share[0], world_size=share[1])
        samples, classes, names, warnings = self.native.describe()
        self.dataset = Dataset(classes, samples)
        self.recipe = Recipe(
            framework.convert_capsule or framework.convert,
            framework.convert_capsule is not None,
            Batch,
            {"names": tuple(names), "_convert": framework.convert},
            partial(_log.warning, "skipped %s"),
        )
        if not options["own_indices"] and self.native.length(0) == 0:
            warnings.append(f"drop_last leaves no batch: {samples} samples do not fill one step")
        for warning in warnings:
            _log.warning("%s", warning)
