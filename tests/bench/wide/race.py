"""Checks the loaders of one cell against each other, and has them take turns."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from entrant import ContenderError, Turn
from race import Rules

from daemon import Daemon
from wide.checks import WrongBatchError, check_bytes, check_fields
from wide.lanes import CLane, Lane, PythonLane, WideTask
from wide.work import Work

PLAIN, LOADER, DROP_IN, C = "plain", "`feedd.Loader`", "Drop-in", "C"
TRIAL_SHARE = 0.5  # of a turn, for trying a plain way and for warming up


class CellError(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    trials: dict[str, float]  # CPU µs for a sample, by plain way, the fastest first
    turns: dict[str, list[Turn]]  # by lane


@dataclass(frozen=True)
class Reference:
    """feedd.Loader's first batch, and the task with which another loader should give the same."""

    work: Work
    task: WideTask
    fields: list[Any]

    def open_and_check(self, lane: PythonLane, way: str = "") -> None:
        with _blaming(way or DROP_IN):
            _, fields = lane.open(replace(self.task, way=way))
            check_fields(self.fields, fields, self.work.tolerance, self.work.is_random)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (ContenderError, WrongBatchError, TimeoutError) as error:
        raise CellError(f"{name}: {error}") from None


class WideRace(ExitStack):
    def __init__(self, rules: Rules) -> None:
        super().__init__()
        self._rules = rules
        self.daemon = self.enter_context(Daemon(*rules.daemon_flags))
        scratch = self.enter_context(tempfile.TemporaryDirectory(prefix="feedd-bench-"))
        self.spec = Path(scratch, "spec.json")
        self._plain = PythonLane(self, "plain", None)
        self._loader = PythonLane(self, "by_loader", self.daemon)
        self._drop_in = PythonLane(self, "by_drop_in", self.daemon)
        self._c = CLane(self.daemon)

    def _reference(self, work: Work, task: WideTask) -> Reference:
        with _blaming(LOADER):
            ids, fields = self._loader.open(task)
        samples = json.loads(task.spec.read_text())["samples"]
        return Reference(work, replace(task, first_ids=tuple(ids), samples=samples), fields)

    def _run_first_epoch(self, work: Work, task: WideTask) -> None:
        """So that feedd has whatever it keeps for later epochs, such as seek tables."""
        samples = self._reference(work, task).task.samples
        with _blaming(LOADER):
            self._loader.ask("take", samples - work.batch_size)
            self._loader.wait_until_full()

    def _check_without_draws(self, work: Work, task: WideTask, has_drop_in: bool) -> None:
        reference = self._reference(work, replace(task, without_draws=True))
        for way in work.plain_ways():
            reference.open_and_check(self._plain, way)
        if has_drop_in:
            reference.open_and_check(self._drop_in)

    def _open_fastest_way(self, reference: Reference) -> dict[str, float]:
        ways, costs = [*reference.work.plain_ways()], {}
        for way in ways:
            reference.open_and_check(self._plain, way)
            turn = self._plain.turn(TRIAL_SHARE * self._rules.seconds)
            costs[way] = 1e6 * turn["cpu_seconds"] / turn["samples"]
        if (fastest := min(ways, key=costs.get)) != ways[-1]:
            reference.open_and_check(self._plain, fastest)
        return {way: costs[way] for way in sorted(ways, key=costs.get)}

    def _rounds(self, lanes: dict[str, Lane]) -> dict[str, list[Turn]]:
        turns: dict[str, list[Turn]] = {name: [] for name in lanes}
        for _ in range(self._rules.rounds):
            for name, lane in lanes.items():
                with _blaming(name):
                    turns[name].append(lane.turn(self._rules.seconds))
        return turns

    def run(self, work: Work, task: WideTask) -> Outcome:
        has_drop_in = work.dataset(task.folder) is not None
        self._run_first_epoch(work, task)
        if fixed := work.without_draws():
            self._check_without_draws(fixed, task, has_drop_in)
        reference = self._reference(work, task)
        lanes: dict[str, Lane] = {LOADER: self._loader, C: self._c}
        if has_drop_in:
            reference.open_and_check(self._drop_in)
            lanes[DROP_IN] = self._drop_in
        with _blaming(C), self._c.loading(self.spec) as first_batch:
            check_bytes(reference.fields, first_batch)
            for lane in lanes.values():
                lane.take(TRIAL_SHARE * self._rules.seconds)
            self._loader.wait_until_full()
            trials = self._open_fastest_way(reference)
            return Outcome(trials, self._rounds({PLAIN: self._plain, **lanes}))
