"""Tracks a DataLoader's position in its passes, and saves and loads its state."""

from __future__ import annotations

import zlib
from array import array
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import torch

from .._lock import Lock
from .._ranks import process_share
from .._resume.history import SamplerHistory
from .._resume.record import Record, refuse
from .._resume.variables import GLOBAL_TORCH, GLOBALS, nested_samplers, torch_variable
from ..errors import SpecError
from .catalog import View
from .collating import after_stacking
from .order import Order, epoch_keeper, fixed_batch_size, plain_batch_size, sampler_epoch

VERSION = 2


@dataclass(frozen=True)
class Place:
    """A DataLoader's saved position: inside a pass if `is_inside`, else before the next pass."""

    samples: int  # in the dataset
    seed: str = ""  # of the last pass. Text, since JSON readers would round it.
    epoch: int | None = None
    is_inside: bool = False
    batches: int = 0
    items: int = 0  # indices of a plain BatchSampler's sampler, or batches of any other
    batch_size: int | None = None  # None for a plain BatchSampler
    subsets: int | None = None  # a digest of the Subsets' indices
    mixup_enabled: bool | None = None
    sampler: str = ""  # a Record in JSON


def _mixer(owner: Any) -> Any:
    """timm's object, if `collate_fn` is one or calls one."""
    candidates = owner.collate_fn, after_stacking(owner.collate_fn)
    return next((each for each in candidates if hasattr(each, "mixup_enabled")), None)


def _subsets_digest(owner: Any) -> int:
    digest = 0
    for indices in View(owner.dataset).subsets:
        digest = zlib.crc32(
            array("q", indices.tolist() if hasattr(indices, "tolist") else indices), digest
        )
    return digest


def _custom_batch_size(owner: Any) -> int | None:
    """0 if it is unknown, and None for a plain BatchSampler."""
    sampler = owner.batch_sampler
    return None if plain_batch_size(sampler) else fixed_batch_size(sampler) or 0


def _parse(state: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    try:
        return {key: state[key] for key in keys}
    except (KeyError, TypeError) as error:
        raise SpecError(f"this is not what DataLoader.state_dict() gave: no {error}") from None


class Progress:
    """Methods take the DataLoader as `owner`. No reference is kept, so dropping it frees its
    streams at once.
    """

    def __init__(self, owner: Any) -> None:
        self.order: Order | None = None
        self._lock = Lock()
        self._seed: int | None = None
        self._loaded: Place | None = None  # a loaded position that the next pass resumes
        self._history = self._new_history(owner)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "order": None}

    @staticmethod
    def _new_history(owner: Any) -> SamplerHistory:
        sampler = owner.batch_sampler
        if plain_batch_size(sampler):
            return SamplerHistory(sampler.sampler, generator=owner.generator)
        return SamplerHistory(sampler, is_batched=True, generator=owner.generator)

    def _history_of(self, owner: Any) -> SamplerHistory:
        """A script may replace the sampler or the generator between passes."""
        sampler = owner.batch_sampler
        if plain_batch_size(sampler) and sampler.sampler is not self._history.sampler:
            self._history, self._loaded = self._new_history(owner), None
        self._history.generator = owner.generator
        return self._history

    def note_trainer_draws(self) -> None:
        """Saves the global generators too, since script code such as `collate_fn` may use them."""
        self._history.globals_used.update(GLOBALS)

    def _draw_seed(self, owner: Any, number: int) -> None:
        """Draws a seed exactly as PyTorch does for its workers, so the samplers' draws match."""
        if number == 0 or self._seed is None or not owner.persistent_workers:
            seed = torch.empty((), dtype=torch.int64).random_(generator=owner.generator)
            self._seed = int(seed) >> 1
        else:
            self._seed += 1

    def next_order(self, owner: Any) -> Order:
        with self._lock:
            history = self._history_of(owner)
            order = self._resumed_order(owner, history)
            if order is None or not order.first_size:  # or it was saved at its last batch
                self._draw_seed(owner, number=1)
                if owner.generator is None:
                    history.globals_used.add(GLOBAL_TORCH)
                order = Order(
                    owner.batch_sampler, history.begin(sampler_epoch(owner)), self._seed or 0
                )
            self.order, self._loaded = order, None
            return order

    def end_pass(self) -> None:
        with self._lock:
            self.order = self._loaded = None

    def _resumed_order(self, owner: Any, history: SamplerHistory) -> Order | None:
        place, run = self._loaded, history.run
        if place is None or run is None or place.epoch != sampler_epoch(owner):
            return None
        if place.subsets not in (None, _subsets_digest(owner)):
            raise refuse("the Subset has other indices. Give random_split a seeded generator")
        run.epoch = place.epoch
        samples = run.rewind(place.items)
        return Order(owner.batch_sampler, run, self._seed or 0, place.batches, samples)

    def save(
        self, owner: Any, *, batches_ahead: int = 0, ends_pass: bool = False
    ) -> dict[str, Any]:
        """`batches_ahead` were delivered to a wrapper, which has not handed them on."""
        with self._lock:
            history, mixer = self._history_of(owner), _mixer(owner)
            inside = None if ends_pass else self._loaded or self._inside(owner, batches_ahead)
            place = replace(
                inside or Place(len(owner.dataset), epoch=sampler_epoch(owner)),
                seed="" if self._seed is None else str(self._seed),
                mixup_enabled=None if mixer is None else bool(mixer.mixup_enabled),
                sampler=history.save(process_share()).to_json(),
            )
        return {"version": VERSION, **vars(place)}

    def _inside(self, owner: Any, batches_ahead: int) -> Place | None:
        order = self.order
        if order is None or order.is_over_after(batches := order.delivered - batches_ahead):
            return None
        return Place(
            len(owner.dataset),
            epoch=order.run.epoch,
            is_inside=True,
            batches=batches,
            items=order.items_in(batches),
            batch_size=_custom_batch_size(owner),
            subsets=_subsets_digest(owner),
        )

    def load(self, owner: Any, state: Mapping[str, Any]) -> None:
        """Also sets the samplers' generators and epoch, and the mixer's switch, as they were."""
        version, samples = _parse(state, ("version", "samples")).values()
        if version not in (1, VERSION):
            raise SpecError("this state was saved by a later feedd: upgrade to load it")
        if samples != len(owner.dataset):
            raise refuse(
                f"its dataset had {samples} samples, and this one has {len(owner.dataset)}"
            )
        with self._lock:
            place = (self._load_version_1 if version == 1 else self._load)(owner, state)
            self.order, self._loaded = None, place if place.is_inside else None
        if place.epoch is not None and (keeper := epoch_keeper(owner)) is not None:
            keeper.set_epoch(place.epoch)
        if place.mixup_enabled is not None and (mixer := _mixer(owner)) is not None:
            mixer.mixup_enabled = place.mixup_enabled

    def _load(self, owner: Any, state: Mapping[str, Any]) -> Place:
        place = Place(**_parse(state, tuple(field.name for field in fields(Place))))
        record, history = Record.from_json(place.sampler), self._history_of(owner)
        share = process_share()
        items = history.convert(record, share, place.items)
        if place.is_inside and place.batch_size != _custom_batch_size(owner):
            raise refuse(
                "it was saved inside an epoch with another batch sampler or batch size. Keep "
                "those, or resume from a state that was saved between epochs"
            )
        if ("generator" in record.now) != (owner.generator is not None):
            raise refuse("generator= is not given as it was")
        draw_seed = partial(self._draw_seed, owner)
        repeated = history.load(record, share, is_inside=place.is_inside, before_run=draw_seed)
        if (GLOBAL_TORCH if owner.generator is None else "generator") not in repeated:
            self._seed = int(place.seed) if place.seed else None
        # Ranks may hold different Subsets.
        subsets = place.subsets if history.is_own(record, share) else None
        return replace(place, items=items, subsets=subsets)

    def _load_version_1(self, owner: Any, state: Mapping[str, Any]) -> Place:
        """Version 1 has the generators' states from the pass's start, and no rank or digest."""
        keys = "seed", "epoch", "batches", "generators", "default_generator"
        seed, epoch, batches, generators, default_generator = _parse(state, keys).values()
        holders = [owner, *nested_samplers(owner.batch_sampler)]
        found = [
            getattr(each, "generator", None)
            for each in holders
            if not hasattr(each, "initial_seed")
        ]
        ours = [each for each in found if isinstance(each, torch.Generator)]
        if len(ours) != len(generators):
            raise refuse("generator= is not given as it was")
        for generator, saved in zip(ours, generators, strict=True):
            torch_variable(generator).set(saved)
        self._seed = int(seed) if seed else None
        items = batches * (plain_batch_size(owner.batch_sampler) or 1)
        if items:
            run = self._history_of(owner).begin()
            run.start[GLOBAL_TORCH], run.asked, run.crc = default_generator, items, None
        return Place(
            state["samples"], seed, epoch, items > 0, batches, items, _custom_batch_size(owner)
        )
