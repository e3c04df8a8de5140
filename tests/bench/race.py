"""Checks the contenders, and has them take turns on a set of pictures."""

import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import checks
import numpy as np
from contenders import Contender
from entrant import ContenderError, Entrant, Turn
from environments import NotInstalledError, python_of
from loaders import Crop, Task, list_samples

FIRST_PASS_BATCHES = 6  # five fill feedd's ring untimed, and the rest can be timed

Packer = Callable[[Path, Path], None]  # writes a folder's pictures in other formats, into another


@dataclass(frozen=True)
class Rules:
    rounds: int
    seconds: float  # a turn
    whole_epochs: bool  # for libraries that pause between epochs, so that it counts in proportion
    daemon_flags: list[str]


class Race(ExitStack):
    def __init__(self, contenders: dict[str, Contender], rules: Rules, cache: Path) -> None:
        super().__init__()
        self._contenders, self._rules, self._cache = contenders, rules, cache
        self._entrants: dict[tuple[str, bool], Entrant] = {}
        self.versions: dict[str, str] = {}
        self.left_out: dict[str, str] = {}
        self.simd: str | None = None

    def _entrant(self, name: str, first_pass: bool = False) -> Entrant:
        if (key := (name, first_pass)) not in self._entrants:
            contender = self._contenders[name]
            python = python_of(contender.environment, self._cache)
            entrant = self.enter_context(Entrant(contender, python, self._rules.daemon_flags))
            self._entrants[key] = entrant
            entrant.ask("choose", contender.loader)
        return self._entrants[key]

    @contextmanager
    def _answerable(self, name: str) -> Iterator[None]:
        """A peer from another environment that fails is left out. Any other ends the run."""
        try:
            yield
        except (
            NotInstalledError,
            ContenderError,
            checks.WrongPicturesError,
            TimeoutError,
        ) as error:
            if self._contenders[name].environment is None:
                sys.exit(f"{name}: {error}")
            self.left_out[name] = str(error)
            if entrant := self._entrants.get((name, False)):
                entrant.stop()

    def check(
        self, names: list[str], pack: Packer | None = None, crop: Crop = Crop.RESIZED
    ) -> None:
        with tempfile.TemporaryDirectory(prefix="feedd-bench-") as directory:
            scratch = Path(directory)
            checks.write_cards(scratch / "cards")
            if pack:
                pack(scratch / "cards", scratch)
            self._check_on(Task(scratch / "cards", scratch, batch_size=32, crop=crop), names)

    def _check_on(self, cards: Task, names: list[str]) -> None:
        for name in (name for name in names if name not in self.left_out):
            with self._answerable(name), (entrant := self._entrant(name)).loading(cards):
                images, labels = [], []
                while len(labels) < checks.CARDS_TO_CHECK:
                    batch = entrant.batch()
                    images.append(batch[0])
                    labels += batch[1]
                if entrant.contender.augments:
                    checks.check_augmented(np.concatenate(images), labels, entrant.contender.mixes)
                elif cards.crop is Crop.SHIFTED:
                    checks.check_shifted_crops(np.concatenate(images), labels)
                else:
                    checks.check_random_crops(np.concatenate(images), labels)
                contender = entrant.contender
                self.versions[contender.version_label] = entrant.ask("version", contender.package)
                if entrant.daemon and not entrant.contender.daemon_flags:
                    self.simd = entrant.daemon.engine()["simd"]

    def _warm_up(self, entrant: Entrant, task: Task) -> None:
        samples = list_samples(task.folder)
        if task.crop is not Crop.CENTRE:
            taken = entrant.ask("take", 1)
        else:
            images, labels = entrant.batch()
            checks.check_centre_crops(images, labels, {label: path for path, label in samples})
            taken = len(labels)
        if entrant.contender.is_feedd or self._rules.whole_epochs:
            entrant.ask("take", len(samples) - taken)
        else:
            entrant.ask("take", math.inf, self._rules.seconds / 2)

    def _first_pass_turn(self, name: str, task: Task, files: int) -> Turn:
        """Stops before feedd, which works ahead, can see any file a second time."""
        with (entrant := self._entrant(name, first_pass=True)).loading(task):
            entrant.ask("take", 2 * task.batch_size)
            return entrant.turn(files - entrant.images_prepared(), self._rules.seconds)

    def _turn(self, name: str, task: Task, files: int, first_pass: bool) -> Turn:
        if first_pass:
            return self._first_pass_turn(name, task, files)
        multiple = files if self._rules.whole_epochs else 1
        return self._entrant(name).turn(math.inf, self._rules.seconds, multiple)

    def _heat(self, entries: list[tuple[str, str]], task: Task) -> dict[str, Any]:
        """Each entry is a contender and a case. All the cases have the same transform."""
        files = len(list_samples(task.folder))
        # Peers keep nothing from one epoch to the next, so their turns serve for a first pass too.
        lanes = {
            (name, case): (name, case == "first" and self._contenders[name].is_feedd)
            for name, case in entries
        }
        turns: dict[tuple[str, bool], list[Turn]] = {lane: [] for lane in lanes.values()}
        with ExitStack() as stack:
            for name, first_pass in turns:
                if not first_pass and name not in self.left_out:
                    with self._answerable(name):
                        stack.enter_context(self._entrant(name).loading(task))
                        self._warm_up(self._entrant(name), task)
            os.sync()
            for _ in range(self._rules.rounds):
                for (name, first_pass), taken in turns.items():
                    if name not in self.left_out:
                        with self._answerable(name):
                            taken.append(self._turn(name, task, files, first_pass))
            outcome: dict[str, Any] = {"turns": {}}
            if ("feedd", False) in turns:
                outcome["seek_table_bytes"] = self._entrant("feedd").daemon.seek_table_bytes()
        for (name, case), lane in lanes.items():
            if name not in self.left_out:
                outcome["turns"].setdefault(case, {})[name] = turns[lane]
        return outcome

    def later_epochs(self, names: list[str], task: Task) -> dict[str, list[Turn]]:
        """With the task's own crop."""
        return self._heat([(name, "later") for name in names], task)["turns"].get("later", {})

    def run(self, names: list[str], cases: list[str], task: Task) -> dict[str, Any]:
        """Gives the turns by case and contender, and the size of the seek tables."""
        entries = [(n, case) for case in cases for n in names if case in self._contenders[n].cases]
        outcome: dict[str, Any] = {"turns": {}}
        for crop in Crop.RESIZED, Crop.CENTRE:
            alike = [e for e in entries if (e[1] == "evaluation") == (crop is Crop.CENTRE)]
            heat = self._heat(alike, replace(task, crop=crop))
            outcome |= heat | {"turns": outcome["turns"] | heat["turns"]}
        return outcome
