"""Decides whether the daemon can do all of a DataLoader's work, and makes the Loader that does."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any, Protocol

import torch
from torch.utils.data import default_collate

from .._dataset_names import dataset_name
from .._ranks import process_share
from .._sampling import DirectFeed
from .._stock import is_stock_function
from .._transforms.callables import fixes_size, name_of, split
from .._transforms.steps import Translator
from ..errors import SpecError
from ..fields import Image, Int
from ..loader import Loader
from .collating import mixer_of, only_stacks, takes_bytes
from .folder import Folder
from .order import fixed_batch_size
from .patches import find_patch
from .stand_ins import has_feedd_steps

_MAX_PREFETCH = 62


class Epilogue(Protocol):
    """A step after `collate_fn`. The daemon runs `steps` in its place, if there are any."""

    steps: list[object] | None
    device: object

    def __call__(self, batch: Any) -> Any: ...


def _only_seeds(worker_init_fn: Any) -> bool:
    """timm's and Lightning's only seed the workers' generators, which the daemon does not use."""
    if not isinstance(worker_init_fn, partial) or any(
        map(callable, worker_init_fn.keywords.values())
    ):
        return False
    function, lightning = worker_init_fn.func, ("lightning", "lightning_fabric")
    return is_stock_function(function, "_worker_init", ("timm",)) or is_stock_function(
        function, "pl_worker_init_function", lightning
    )


def _pins_for_another_device(owner: Any) -> bool:
    accelerator = getattr(torch, "accelerator", None)  # which older versions lack
    has_another = accelerator and accelerator.is_available() and not torch.cuda.is_available()
    return bool(has_another) or owner.pin_memory_device not in ("", "cuda")


def _check_arguments(owner: Any) -> None:
    if owner.batch_sampler is None:
        raise SpecError("batch_size is None")
    if owner.num_workers and owner.worker_init_fn and not _only_seeds(owner.worker_init_fn):
        raise SpecError("there is a worker_init_fn")
    if owner.timeout and not owner.num_workers:
        raise SpecError("PyTorch allows no timeout without workers")
    if owner.pin_memory and _pins_for_another_device(owner):
        raise SpecError("the daemon pins memory only for CUDA")
    if torch.get_default_dtype() != torch.float32:
        raise SpecError(f"the default dtype is {torch.get_default_dtype()}")


def _native_steps(transform: object, collate_fn: Any) -> list[object]:
    steps, rest = split(transform)
    if rest:
        raise SpecError(f"the daemon cannot run the transform {name_of(rest[0])}")
    if not fixes_size(steps):
        raise SpecError("no crop or resize gives the images one size")
    translator = Translator()
    translator.translate(steps)
    is_left_to_pillow = translator.image.is_pillow and not has_feedd_steps(transform)
    if is_left_to_pillow or (translator.image.is_float and takes_bytes(collate_fn)):
        raise SpecError(f"the transform does not give what {name_of(collate_fn)} takes")
    return steps


class Plan:
    """One pass on the native path. Raises SpecError, with the reason, if Python is needed."""

    def __init__(self, owner: Any, epilogue: Epilogue | None) -> None:
        self.folder = Folder(owner.dataset)
        _check_arguments(owner)
        self.mixer = mixer_of(owner.collate_fn)
        if self.mixer is None and not only_stacks(owner.collate_fn):
            raise SpecError(f"the daemon cannot run the collate_fn {name_of(owner.collate_fn)}")
        if self.mixer is not None and fixed_batch_size(owner.batch_sampler) is None:
            raise SpecError("the daemon mixes only batches of one size")
        self._steps = _native_steps(self.folder.transform, owner.collate_fn)
        if patched := find_patch(self.folder.transform, self.mixer):
            raise SpecError(f"{patched} has a hook, or was patched")
        self.batch_type = list if owner.collate_fn is default_collate else tuple
        self.epilogue = epilogue
        self.daemon_runs_epilogue = epilogue is None or epilogue.steps is not None

    def loader(self, owner: Any, source: Path, batch_size: int, indices: DirectFeed) -> Loader:
        options: dict[str, Any] = {"transform": self._steps, "pin_memory": owner.pin_memory}
        if owner.timeout:
            options["timeout"] = owner.timeout
        if self.epilogue and self.epilogue.steps is not None:
            options["transform"] = [self._steps, self.epilogue.steps]
        elif self.epilogue and str(self.epilogue.device).startswith("cuda"):
            options |= {"device": self.epilogue.device, "pin_memory": False}
        rank, world_size = process_share()
        loader = Loader(
            source,
            batch_size=batch_size,
            sampler=indices,
            batch_transform=self.mixer,
            fields={"image": Image(to_8_bits="clip"), "label": Int()},  # as Pillow converts to RGB
            seed=rank,  # so equally seeded ranks augment differently
            world_size=1,
            prefetch=min((owner.prefetch_factor or 2) + 1, _MAX_PREFETCH),
            name=owner.feedd_name or dataset_name(owner.dataset),
            cache=owner.feedd_cache,
            **options,
        )
        loader._options |= {"job_rank": rank, "job_size": world_size}
        return loader
