"""An open loader: the native handle, and what turns its tensors into a Batch."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, cast

from . import _native
from ._agreement import Conventions
from ._credentials import credentials_command
from ._devices import Device, TorchCuda, jax_gpu, normalizing
from ._frameworks import CONVERTERS, Framework, require
from ._state import Numbers
from .batch import Batch, register_pytrees
from .errors import SpecError

_log = logging.getLogger("feedd")
_CPU, _CUDA = 1, 2  # enum feedd_device_type


@dataclass(frozen=True)
class Dataset:
    """What a loader knows of its data."""

    classes: list[str]
    parts: list[range]  # the ids of each source of a Mix; else one range of all ids

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: label for label, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return self.parts[-1].stop


class Recipe(NamedTuple):
    """How the native module makes a batch."""

    convert: Callable[..., Any]  # given a host tensor; or a GPU tensor's shape, strides and dtype
    wants_capsules: bool
    make_batch: Callable[[tuple[Any, ...]], Batch]
    attributes: dict[str, object]
    report_skipped: Callable[[str], None]


class Share(NamedTuple):
    """The rank, world size and GPU. Resolved at first use; may change until batches are taken."""

    rank: int
    world_size: int
    gpu: int | None


def resolve_gpu(device: Device, output: str, pin_memory: bool) -> int | None:
    if output != "torch":
        return (device.index or 0) if device.is_cuda else None
    current = TorchCuda.current_index() if device.is_cuda or pin_memory else None
    if device.is_cuda and current is None:
        raise SpecError(
            "cannot put batches on a GPU: PyTorch sees none, for want of an NVIDIA driver, a GPU "
            'or a CUDA build of PyTorch. Use device="cpu"'
        )
    return current if device.index is None else device.index


def _sending_to(gpu: Any, framework: Framework) -> Framework:
    """Sends batches with JAX's own asynchronous transfer, since JAX exposes no CUDA stream."""
    device_put = require("jax", 'output="jax"').device_put
    return Framework(lambda tensor: device_put(framework.convert(tensor), gpu))


class Stream:
    def __init__(
        self,
        options: Mapping[str, object],
        share: Share,
        output: str,
        device: Device,
        order_version: int,
    ) -> None:
        self._options = options
        self._framework = CONVERTERS[output](bool(options["channels_last"]))
        if device.is_cuda and output == "jax":
            self._framework = _sending_to(jax_gpu(share.gpu or 0), self._framework)
        register_pytrees()
        self.share = share
        self.pid = os.getpid()
        self.cuda = TorchCuda(share.gpu) if output == "torch" and share.gpu is not None else None
        self._allocate = self.cuda.allocate if self.cuda and device.is_cuda else None
        self.native = _native.Loader(
            **options,
            credentials_command=[*credentials_command()],
            order_version=order_version,
            rank=share.rank,
            world_size=share.world_size,
            device_type=_CUDA if self._allocate else _CPU,
            device_id=-1 if share.gpu is None else share.gpu,
        )
        self._warnings: list[str] = []
        self._describe()

    def _describe(self) -> None:
        """Takes the dataset and the fields from libfeedd, and logs the warnings that are new."""
        options, framework, allocate = self._options, self._framework, self._allocate
        ends, classes, names, warnings = self.native.describe()
        self.dataset = Dataset(classes, [range(*pair) for pair in pairwise([0, *ends])])
        self.conventions = Conventions.of(options, self.dataset.class_to_idx, self.native.save()[7])
        make_batch: Callable[[tuple[Any, ...]], Batch] = Batch
        if options["normalize_on_device"]:
            left = map(self.native.normalization, range(len(names)))
            make_batch = normalizing(left, f"cuda:{self.share.gpu}" if allocate else "cpu")
        self.recipe = Recipe(
            allocate or framework.convert_capsule or framework.convert,
            framework.convert_capsule is not None,
            make_batch,
            {"names": tuple(names), "_convert": framework.convert},
            partial(_log.warning, "skipped %s"),
        )
        self._quiet_recipe = self.recipe._replace(report_skipped=lambda report: None)

        if not options["own_indices"] and self.native.length(0) == 0:
            rows = options["epoch_size"] or len(self.dataset)
            warnings.append(f"drop_last leaves no batch: {rows} samples do not fill one step")
        stats = self.native.stats()
        if options["pin_memory"] and stats["handoff"] == "host":
            warnings.append(f"pin_memory has no effect: {stats['handoff_reason']}")
        if stats["gds_reason"] and stats["gds"] != "direct":
            warnings.append(f"GPUDirect Storage: {stats['gds']}, since {stats['gds_reason']}")
        if self.conventions.is_by_position:
            warnings.append(
                f"this state splits {self.conventions.name} by position, and the loader goes on "
                'so: give the other parts of the split by="position" too'
            )
        for warning in warnings:
            if warning not in self._warnings:
                _log.warning("%s", warning)
        self._warnings = warnings

    @property
    def prefetch(self) -> int:
        return cast(int, self._options["prefetch"])

    def look_ahead(self, position: int) -> Batch | None:
        """A view of the first coming batch from `position` on, if it is ready. Copy it at once."""
        return self.native.look_ahead(self._quiet_recipe, position)

    def load(self, state: Numbers) -> None:
        """Loads a state. For one of another order version, libfeedd reopens the dataset."""
        order_version = self.native.save()[7]
        self.native.load(*state)
        if state[7] != order_version:
            self._describe()

    def follow_cuda_stream(self) -> None:
        """Passes on the current CUDA stream, so that libfeedd can see a graph capture."""
        if self.cuda is not None and self.pid == os.getpid():
            self.native.set_stream(self.cuda.current_stream())

    def close(self) -> None:
        self.follow_cuda_stream()
        self.cuda = None
        self.conventions.is_open = False
        self.native.close()

    def __del__(self) -> None:
        # Opening may have failed, or the interpreter be half gone.
        with suppress(Exception):
            self.follow_cuda_stream()
