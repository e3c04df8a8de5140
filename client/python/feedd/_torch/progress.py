"""Tracks a DataLoader's position in its passes, and saves and loads its state."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import torch

from .._lock import Lock
from .._ranks import process_share
from .._resume.history import SamplerHistory
from .._resume.record import Record, refuse
from .._resume.runs import digestible
from .._resume.variables import (
    GLOBAL_TORCH,
    GLOBALS,
    epoch_keeper,
    nested_samplers,
    sampler_epoch,
    torch_variable,
)
from ..errors import SpecError
from .collating import after_stacking
from .folder import beneath_subsets
from .order import Order, Position, fixed_batch_size, plain_batch_size

VERSION = 2


@dataclass(frozen=True)
class Place:
    """A DataLoader's saved position: inside a pass if `is_inside`, else before the next pass."""

    samples: int | None  # in the dataset, if it has a length
    seed: str = ""  # of the last pass. Text, since JSON readers would round it.
    epoch: int | None = None
    is_inside: bool = False
    batches: int = 0
    items: int = 0  # indices of a plain BatchSampler's sampler, or batches of any other
    batch_size: int | None = None  # None if any size can resume
    subsets: int | None = None  # a digest of the Subsets' indices
    mixup_enabled: bool | None = None
    sampler: str = ""  # a Record in JSON
    early: Sequence[int] = ()  # as in Position. States without `in_order=False` leave it out.


def _mixer(owner: Any) -> Any:
    """timm's object, if `collate_fn` is one or calls one."""
    candidates = owner.collate_fn, after_stacking(owner.collate_fn)
    return next((each for each in candidates if hasattr(each, "mixup_enabled")), None)


def _samples(owner: Any) -> int | None:
    with suppress(TypeError, NotImplementedError):
        return len(owner.dataset)
    return None


def _subsets_digest(owner: Any) -> int:
    return zlib.crc32(digestible(beneath_subsets(owner.dataset)[1]))


def _required_batch_size(owner: Any, early: Sequence[int] = ()) -> int | None:
    """None if a resume may have any batch size, and 0 if the size is unknown."""
    sampler = owner._index_sampler
    return None if plain_batch_size(sampler) and not early else fixed_batch_size(sampler) or 0


def _run_sampler(owner: Any) -> Any:
    """The sampler whose runs are recorded."""
    sampler = owner._index_sampler
    return sampler.sampler if plain_batch_size(sampler) else sampler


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
        self.is_just_loaded = False  # and no pass has begun since
        self._lock = Lock()
        self._seed: int | None = None
        self._is_workers_seed = False  # so it lasts only as long as the workers do
        self._loaded: Place | None = None  # a loaded position that the next pass resumes
        self._history = self._new_history(owner)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "order": None}

    @staticmethod
    def _new_history(owner: Any) -> SamplerHistory:
        is_batched = not plain_batch_size(owner._index_sampler)
        return SamplerHistory(_run_sampler(owner), is_batched=is_batched, generator=owner.generator)

    def _history_of(self, owner: Any) -> SamplerHistory:
        """A script may replace the sampler or the generator between passes."""
        if _run_sampler(owner) is not self._history.sampler:
            self._history, self._loaded = self._new_history(owner), None
        self._history.generator = owner.generator
        return self._history

    def note_trainer_draws(self) -> None:
        """Saves the global generators too, since the script's code runs in the trainer."""
        self._history.globals_used.update(GLOBALS)

    def draw_seed(self, owner: Any) -> int:
        """Draws a seed exactly as PyTorch does for its workers, so the samplers' draws match."""
        seed = torch.empty((), dtype=torch.int64).random_(generator=owner.generator)
        self._seed, self._is_workers_seed = int(seed) >> 1, False
        return self._seed

    def keep_workers_seed(self, base_seed: int) -> None:
        self._seed, self._is_workers_seed = base_seed >> 1, True

    def _carry_seed(self, owner: Any) -> int | None:
        """The next pass's seed if PyTorch would draw none, since its workers persist."""
        have_ended = self._is_workers_seed and owner._iterator is None
        if self._seed is None or not owner.persistent_workers or have_ended:
            return None
        self._seed += 1
        return self._seed

    def _repeat_seed(self, owner: Any, pass_number: int) -> None:
        if pass_number == 0 or self._carry_seed(owner) is None:
            self.draw_seed(owner)

    def next_order(self, owner: Any) -> Order:
        """If the order has no seed, one must be drawn."""
        with self._lock:
            history = self._history_of(owner)
            order = self._resumed_order(owner, history)
            if order is None or order.peek() is None:  # or it was saved at its last batch
                if owner.generator is None:
                    history.globals_used.add(GLOBAL_TORCH)
                order = Order(owner._index_sampler, history, None)
                order.seed = self._carry_seed(owner)
            self.order, self._loaded, self.is_just_loaded = order, None, False
            return order

    def end_pass(self) -> None:
        with self._lock:
            self.order = self._loaded = None

    def _resumed_order(self, owner: Any, history: SamplerHistory) -> Order | None:
        place, run = self._loaded, history.run
        if place is None or run is None or place.epoch != sampler_epoch(owner._index_sampler):
            return None
        if place.subsets not in (None, _subsets_digest(owner)):
            raise refuse("the Subset has other indices. Give random_split a seeded generator")
        run.epoch = place.epoch
        position = Position(place.batches, place.items, place.early)
        order = Order(owner._index_sampler, history, position)
        order.seed = self._seed or 0
        return order

    def save(
        self, owner: Any, *, batches_ahead: int = 0, ends_pass: bool = False
    ) -> dict[str, Any]:
        """`batches_ahead` were delivered to a wrapper, which has not handed them on."""
        with self._lock, self._history_of(owner).lock:
            mixer = _mixer(owner)
            inside = None if ends_pass else self._loaded or self._inside(owner, batches_ahead)
            place = replace(
                inside or Place(_samples(owner), epoch=sampler_epoch(owner._index_sampler)),
                seed="" if self._seed is None else str(self._seed),
                mixup_enabled=None if mixer is None else bool(mixer.mixup_enabled),
                sampler=self._history.save(process_share()).to_json(),
            )
        state = {"version": VERSION, **vars(place)}
        if not place.early:
            del state["early"]
        return state

    def _inside(self, owner: Any, batches_ahead: int) -> Place | None:
        if self.order is None or (position := self.order.position(batches_ahead)) is None:
            return None
        return Place(
            _samples(owner),
            epoch=self.order.run.epoch,
            is_inside=True,
            batch_size=_required_batch_size(owner, position.early),
            subsets=_subsets_digest(owner),
            **position._asdict(),
        )

    def load(self, owner: Any, state: Mapping[str, Any]) -> None:
        """Also sets the samplers' generators and epoch, and the mixer's switch, as they were."""
        version, samples = _parse(state, ("version", "samples")).values()
        if version not in (1, VERSION):
            raise SpecError("this state was saved by a later feedd: upgrade to load it")
        if samples != _samples(owner):
            raise refuse(f"its dataset had {samples} samples, and this one has {_samples(owner)}")
        with self._lock:
            place = (self._load_version_1 if version == 1 else self._load)(owner, state)
            self.order, self._loaded = None, place if place.is_inside else None
            self.is_just_loaded, self._is_workers_seed = True, False
        if place.epoch is not None and (keeper := epoch_keeper(owner._index_sampler)) is not None:
            keeper.set_epoch(place.epoch)
        if place.mixup_enabled is not None and (mixer := _mixer(owner)) is not None:
            mixer.mixup_enabled = place.mixup_enabled

    def _load(self, owner: Any, state: Mapping[str, Any]) -> Place:
        keys = tuple(field.name for field in fields(Place) if field.name != "early")
        place = Place(**_parse(state, keys), early=state.get("early", ()))
        record, history = Record.from_json(place.sampler), self._history_of(owner)
        share = process_share()
        items = history.convert(record, share, place.items)
        if place.is_inside and place.batch_size != _required_batch_size(owner, place.early):
            raise refuse(
                "it was saved inside an epoch with another batch sampler or batch size. Keep "
                "those, or resume from a state that was saved between epochs"
            )
        if place.early and not history.is_own(record, share):
            raise refuse("another rank saved it, with in_order=False. Have each rank save its own")
        if ("generator" in record.now) != (owner.generator is not None):
            raise refuse("generator= is not given as it was")
        repeat_seed = partial(self._repeat_seed, owner)
        repeated = history.load(record, share, is_inside=place.is_inside, before_run=repeat_seed)
        if (GLOBAL_TORCH if owner.generator is None else "generator") not in repeated:
            self._seed = int(place.seed) if place.seed else None
        # Ranks may hold different Subsets.
        subsets = place.subsets if history.is_own(record, share) else None
        return replace(place, items=items, subsets=subsets)

    def _load_version_1(self, owner: Any, state: Mapping[str, Any]) -> Place:
        """Version 1 has the generators' states from the pass's start, and no rank or digest."""
        keys = "seed", "epoch", "batches", "generators", "default_generator"
        seed, epoch, batches, generators, default_generator = _parse(state, keys).values()
        holders = [owner, *nested_samplers(owner._index_sampler)]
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
        items = batches * (plain_batch_size(owner._index_sampler) or 1)
        if items:
            run = self._history_of(owner).begin()
            run.start[GLOBAL_TORCH], run.asked, run.crc = default_generator, items, None
        return Place(
            state["samples"], seed, epoch, items > 0, batches, items, _required_batch_size(owner)
        )
