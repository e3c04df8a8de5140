"""Sets up each pass of a DataLoader, and keeps open loaders for the next pass."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.data._utils.pin_memory import pin_memory

from .._ranks import process_share
from .._sampling import DirectFeed
from .._seeds import SeedCheck
from .._transforms.callables import Tail, keyed_draws, split
from ..fields import Image, Int
from ..loader import Loader
from .catalog import Manifest, View
from .division import Division, Epilogue, divide, obstacle
from .order import Order, fixed_batch_size
from .passes import ByDaemon, ByWorkers, Lease
from .progress import Progress

_log = logging.getLogger("feedd")
_MAX_PREFETCH = 62


def _with_own_draws(tail: Tail, order: Order, images: Iterable[Any]) -> list[Any]:
    """Runs the Python steps with their own seed, so they resume and spare the trainer's RNG."""
    with keyed_draws((order.seed, process_share()[0], order.delivered)):
        return tail(images)


def loader_for(
    owner: Any, view: View, division: Division, source: Path, batch_size: int, indices: DirectFeed
) -> Loader:
    """Makes the Loader that does the daemon's part of the DataLoader `owner`'s work."""
    options = dict(division.options)
    if owner.timeout:
        options["timeout"] = owner.timeout
    if view.skips_damaged:
        options |= {"on_error": "skip", "max_errors": 2**31}
    if division.is_whole and "device" not in options:
        options["pin_memory"] = owner.pin_memory
    return Loader(
        source,
        batch_size=batch_size,
        sampler=indices,
        fields={"image": Image(to_8_bits="clip"), "label": Int()},  # as Pillow converts to RGB
        seed=process_share()[0],  # so equally seeded ranks augment differently
        world_size=1,
        prefetch=min((owner.prefetch_factor or 2) + 1, _MAX_PREFETCH),
        **options,
    )


class PassRunner:
    """Stands in for a DataLoader's workers."""

    def __init__(self, owner: Any) -> None:
        self.epilogue: Epilogue | None = None
        self.harmless_init: object = None  # a worker_init_fn that is safe to skip
        self.progress = Progress(owner)
        self.batch_size = 0  # the daemon's, once a pass has begun
        self._seed_check = SeedCheck()
        self._manifest: Manifest | None = None
        self._tail = Tail([])
        self._idle: list[Lease] = []
        self._warnings: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": []}

    def warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            _log.warning("%s", message)

    def _lease(self, owner: Any, view: View, division: Division) -> Lease:
        """Reuses a matching idle loader, or makes one. Overlapping passes need one each."""
        assert self._manifest is not None
        source, indices = self._manifest.write(), DirectFeed()
        wanted = loader_for(owner, view, division, source, self.batch_size, indices)
        purpose = wanted._options, wanted._device, division.options.get("batch_transform")
        while self._idle:
            if (idle := self._idle.pop()).purpose == purpose:
                return idle
            idle.loader.close()
        return Lease(wanted, indices, purpose)

    def begin(self, owner: Any) -> Iterator[Any]:
        self._seed_check.check_sampler(owner.batch_sampler)
        view = View(owner.dataset)
        steps, rest = split(view.transform)
        if rest != self._tail.steps:
            self._tail = Tail(rest)
        order = self.progress.next_order(owner)
        if not order.first_size:
            return iter(())
        if reason := obstacle(owner, steps, self._tail):
            self.warn(
                f"the daemon makes images of one size, and no crop comes before {reason}. So "
                "PyTorch's workers do all the loading, which costs as much as without feedd"
            )
            self.progress.note_trainer_draws()
            return self._completed(ByWorkers(owner, order), pins=owner.pin_memory)
        if owner.worker_init_fn not in (None, self.harmless_init) and owner.num_workers:
            self.warn("worker_init_fn is not called, since no workers are started")
        return self._begin_in_daemon(owner, view, steps, order)

    def _begin_in_daemon(
        self, owner: Any, view: View, steps: list[object], order: Order
    ) -> Iterator[Any]:
        if self._manifest is None or not self._manifest.lists(view.samples):
            self._manifest = Manifest(view.samples)
        size = fixed_batch_size(owner.batch_sampler)
        self.batch_size = size or self.batch_size or order.first_size
        tail = partial(_with_own_draws, self._tail, order) if self._tail.steps else None
        division = divide(
            view, steps, tail, owner.collate_fn, self._manifest.has_labels, may_mix=size is not None
        )
        is_complete = division.is_whole and division.absorb(self.epilogue)
        if not is_complete:
            self.progress.note_trainer_draws()
        lease = self._lease(owner, view, division)
        batches = ByDaemon(lease, view, order, division)
        weakref.finalize(batches, self._idle.append, lease)
        pins = owner.pin_memory and not division.is_whole
        completed = batches if is_complete else self._completed(batches, pins=pins)
        return map(batches.begin_step, completed)

    def _completed(self, batches: Iterator[Any], *, pins: bool) -> Iterator[Any]:
        if pins and torch.cuda.is_available():
            batches = map(pin_memory, batches)
        return batches if self.epilogue is None else map(self.epilogue, batches)
