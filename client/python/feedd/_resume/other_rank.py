"""Works out from another rank's record what this rank would have saved."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from .record import Record, refuse
from .runs import discard
from .variables import (
    GLOBALS,
    Values,
    Variable,
    get_values,
    nested_samplers,
    set_values,
    torch_seed,
)

# A generator that no script has seeded gets 64 random bits.
_MAX_CHOSEN_SEED = 2**32


@dataclass
class OtherRank:
    """Adapts another rank's record to this rank.

    A generator seeded the same on both ranks takes the recorded state. Any other is rebuilt by
    repeating this rank's runs.
    """

    record: Record
    sampler: Any
    variables: dict[str, Variable]
    origin: Values  # this rank's
    before_run: Callable[[int], None]

    def as_ours(self, is_inside: bool) -> tuple[Record, set[str]]:
        """This rank's record, and the variables in it that come from repeating the runs."""
        record = self.record
        apart = {name for name in record.now if self._is_seeded_apart(name)}
        # Between runs, a global generator needs no restoring to give a new order.
        wanted = apart - (GLOBALS.difference(record.drawn) if is_inside else GLOBALS)
        repeated = self._catch_up(wanted) if wanted and record.asked else None
        if repeated is None and record.asked and (needed := wanted.intersection(record.drawn)):
            raise refuse(
                f"rank {record.rank} of {record.world_size} saved it, and this rank's sampler "
                f"draws from a generator that is seeded differently ({', '.join(sorted(needed))}). "
                "Have each rank save and load its own state, or give each rank's sampler a seeded "
                "generator that nothing else draws from"
            )
        found = wanted if repeated else set()

        def merged(theirs: Values, ours: Values) -> Values:
            alike = {name: value for name, value in theirs.items() if name not in apart}
            return alike | {name: ours[name] for name in found}

        start, now = repeated or ({}, {})
        origin, start = merged(record.origin, self.origin), merged(record.start, start)
        return replace(
            record, origin=origin, start=start, now=merged(record.now, now), digest=None
        ), found

    def _is_seeded_apart(self, name: str) -> bool:
        # Accelerate gives every rank's sampler the generator of rank 0.
        is_shared = any(hasattr(each, "process_index") for each in nested_samplers(self.sampler))
        if name not in self.variables.keys() & self.origin or (is_shared and name not in GLOBALS):
            return False
        if self.variables[name].is_torchs:
            return torch_seed(self.variables[name].get()) != torch_seed(self.record.now[name])
        return self.origin[name] != self.record.origin.get(name)

    def _catch_up(self, names: set[str]) -> tuple[Values, Values] | None:
        """Repeats this rank's runs and returns the (start, now) values.

        Returns None for an unseeded generator, or if the same method does not reproduce the
        recorded rank's state, which means that something else draws from the generators.
        """
        seeds = [torch_seed(self.origin[name]) for name in names if self.variables[name].is_torchs]
        if max(seeds, default=0) >= _MAX_CHOSEN_SEED:
            return None
        before = get_values(self.variables)
        try:
            start, _ = self._repeat_runs(self.record.origin)
            is_explained = all(start[name] == self.record.start.get(name) for name in names)
            return self._repeat_runs(self.origin) if is_explained else None
        finally:
            set_values(self.variables, before)

    def _repeat_runs(self, origin: Values) -> tuple[Values, Values]:
        """The variables at the start of the last run, and after what was read of it."""
        set_values(self.variables, {name: origin[name] for name in origin.keys() & self.record.now})
        earlier = [asked for asked, runs in self.record.history for _ in range(runs)]
        for number, asked in enumerate(earlier):
            self.before_run(number)
            discard(self.sampler, asked)
        self.before_run(len(earlier))
        start = get_values(self.variables)
        discard(self.sampler, self.record.asked)
        return start, get_values(self.variables)
