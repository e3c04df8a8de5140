"""Records a sampler's runs, so that a saved state can bring a new sampler to the same point."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from .._lock import Lock
from .other_rank import OtherRank
from .record import Record, refuse
from .runs import History, Run, discard
from .variables import (
    GLOBAL_TORCH,
    GLOBALS,
    Values,
    Variable,
    find_variables,
    get_values,
    is_distributed_sampler,
    is_stock,
    nested_samplers,
    set_values,
)


def own_share(sampler: Any) -> tuple[int, int] | None:
    """The rank and world size that a sampler shards by, as PyTorch's and Accelerate's name them."""
    for each in nested_samplers(sampler):
        for names in ("rank", "num_replicas"), ("process_index", "num_processes"):
            rank, world_size = (getattr(each, name, None) for name in names)
            if isinstance(rank, int) and isinstance(world_size, int):
                return rank, world_size
    return None


def _strided(sampler: Any) -> list[int] | None:
    """A DistributedSampler's [dataset size, shuffle, seed]. None for other samplers."""
    if not is_distributed_sampler(sampler):
        return None
    return [len(sampler.dataset), int(sampler.shuffle), int(sampler.seed)]


def _extended(history: History, asked: int) -> History:
    if history and history[-1][0] == asked:
        return [*history[:-1], [asked, history[-1][1] + 1]]
    return [*history, [asked, 1]] if asked else history


def _total(history: History) -> int:
    return sum(asked * runs for asked, runs in history)


class SamplerHistory:
    """Saves and restores one sampler. A run is one iteration over it.

    `share` is the loader's (rank, world_size), used if the sampler has none of its own.
    """

    def __init__(self, sampler: Any, *, is_batched: bool = False, generator: Any = None) -> None:
        self.sampler = sampler
        self.generator = generator  # a DataLoader's
        self.lock = Lock()
        self.run: Run | None = None
        self.previous_run: Run | None = None
        self.globals_used: set[str] = set()  # global generators used outside the sampler
        self._is_batched = is_batched
        self._globals_drawn: set[str] = set()
        if is_stock(sampler) and getattr(sampler, "generator", True) is None:
            self._globals_drawn.add(GLOBAL_TORCH)  # known at once, for a save before the first run
        variables = self._variables()
        self._origin = get_values(variables)
        self._inherited = [name for name, variable in variables.items() if variable.is_inherited]

    def _variables(self) -> dict[str, Variable]:
        return find_variables(self.sampler, self.generator)

    def _new_run(self, start: Values, history: History, **progress: Any) -> Run:
        arguments = self.sampler, self._is_batched, start, history, self.lock
        return Run(*arguments, globals_drawn=self._globals_drawn, **progress)

    def begin(self, epoch: int | None = None) -> Run:
        with self.lock:
            history = _extended(self.run.history, self.run.asked) if self.run else []
            run = self._new_run(self._starting_values(), history, epoch=epoch)
            self.previous_run, self.run = self.run, run
            return run

    def open(self, run: Run, epoch: int | None) -> None:
        """Starts a run that has read nothing from the variables and epoch of this moment."""
        with self.lock:
            run.start, run.epoch = self._starting_values(), epoch
            run.open()

    def _starting_values(self) -> Values:
        variables = {n: each for n, each in self._variables().items() if not each.is_inherited}
        if is_stock(self.sampler):
            del variables["numpy.random"], variables["random"]
        return get_values(variables)

    def save(self, share: tuple[int, int], *, previous: bool = False) -> Record:
        """Records the sampler now or, with `previous`, just before its last run began."""
        with self.lock:
            variables = self._variables()
            now = self.run.start if previous and self.run else get_values(variables)
            run = (self.previous_run if previous else self.run) or self._new_run({}, [])
            defaults = {name: self._origin[name] for name in self._inherited}
            start = defaults | run.start
            names = [name for name in now if self._is_saved(name, variables, now, start)]
            drawn = sorted({*names} - GLOBALS - {"generator"} | self._globals_drawn)
            origin, start, now = (
                {name: values[name] for name in names if name in values}
                for values in (self._origin, start, now)
            )
            rank, world_size = own_share(self.sampler) or share
            return Record(
                rank=rank,
                world_size=world_size,
                strided=_strided(self.sampler),
                drawn=drawn,
                origin=origin,
                start=start,
                now=now,
                history=run.history,
                asked=run.asked,
                digest=run.digest(),
                is_exhausted=run.is_exhausted,
            )

    def _is_saved(
        self, name: str, variables: dict[str, Variable], now: Values, start: Values
    ) -> bool:
        """Generators and changed numbers are saved. An unchanged number is a setting: it is not."""
        if name in GLOBALS:
            return name in self._globals_drawn | self.globals_used
        if name not in variables:
            return False
        # Accelerate's sampler takes that seed from the process in which it is made.
        if variables[name].is_generator or name.endswith(".initial_seed"):
            return True
        return not self._origin.get(name) == start.get(name, now[name]) == now[name]

    def is_own(self, record: Record, share: tuple[int, int]) -> bool:
        return (own_share(self.sampler) or share) == (record.rank, record.world_size)

    def convert(self, record: Record, share: tuple[int, int], delivered: int) -> int:
        """The items that this rank has consumed, given `delivered` by each rank of `record`."""
        world_size = (own_share(self.sampler) or share)[1]
        if delivered and record.strided != _strided(self.sampler):
            raise refuse("the DistributedSampler, or its seed, shuffle or dataset, has changed")
        if not delivered or world_size == record.world_size:
            return delivered
        total = delivered * record.world_size
        if record.strided and (total % world_size == 0 or total >= record.strided[0]):
            return -(-total // world_size)
        problem = f"{total} samples do not divide among" if record.strided else "the sampler has"
        raise refuse(
            f"it was saved inside an epoch at world size {record.world_size}, and {problem} "
            f"{world_size} ranks. Resume at the same world size, once the process group is set "
            "up, or from a state that was saved between epochs"
        )

    def load(
        self,
        record: Record,
        share: tuple[int, int],
        *,
        is_inside: bool,
        before_run: Callable[[int], None] = lambda number: None,
    ) -> set[str]:
        """Restores the sampler's variables. With `is_inside`, its last run can then be rewound.

        `before_run(number)` repeats the random draws that the loader makes before each run. Returns
        the names of the variables that were rebuilt by repeating runs, not read from `record`.
        """
        with self.lock:
            if isinstance(self.sampler, Iterator):
                self._advance_iterator(record, is_inside)
            repeated: set[str] = set()
            if not self.is_own(record, share):
                other = OtherRank(record, self.sampler, self._variables(), self._origin, before_run)
                record, repeated = other.as_ours(is_inside)
            set_values(self._variables(), record.now)
            self._origin |= record.origin
            self._globals_drawn.update(GLOBALS.intersection(record.drawn))
            self.globals_used.update(GLOBALS.intersection(record.now))
            progress = {key: getattr(record, key) for key in ("epoch", "asked", "is_exhausted")}
            self.run = self._new_run(record.start, record.history, crc=record.digest, **progress)
            self.previous_run = None
            return repeated

    def _advance_iterator(self, record: Record, is_inside: bool) -> None:
        """An iterator's runs follow each other, so a new one must skip the earlier runs."""
        if record.is_exhausted and not is_inside:
            return
        count = _total(record.history) + (0 if is_inside else record.asked)
        if self.run is not None:
            count -= _total(self.run.history) + (self.run.asked if self.run.is_open else 0)
        if count < 0:
            raise refuse("the sampler is an iterator, and cannot go back: make a new loader")
        discard(self.sampler, count)
