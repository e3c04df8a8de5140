"""An open loader: the native handle, and what turns its tensors into a Batch."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass

from . import _native
from ._frameworks import CONVERTERS
from ._native import Tensor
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


class Stream:
    def __init__(self, options: Mapping[str, object], share: tuple[int, int], output: str) -> None:
        self._convert = CONVERTERS[output](bool(options["channels_last"]))
        register_pytrees()
        self.share = share
        self.pid = os.getpid()
        self.native = _native.Loader(**options, rank=share[0], world_size=share[1])
        samples, classes, names, warnings = self.native.describe()
        self.dataset = Dataset(classes, samples)
        self._names = tuple(names)
        if not options["own_indices"] and self.native.length(0) == 0:
            warnings.append(f"drop_last leaves no batch: {samples} samples do not fill one step")
        for warning in warnings:
            _log.warning("%s", warning)

    def build(
        self,
        fields: tuple[Tensor | list[str], ...],
        ids: Tensor,
        valid: Tensor,
        epoch: int,
        position: int,
        skipped: list[str],
    ) -> Batch:
        convert = self._convert
        batch = Batch([convert(field) if type(field) is Tensor else field for field in fields])
        batch.__dict__ = {
            "names": self._names,
            "_ids": ids,
            "_valid": valid,
            "_convert": convert,
            "_place": (epoch, position),
        }
        for report in skipped:
            _log.warning("skipped %s", report)
        return batch
