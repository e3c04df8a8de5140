"""Checks a script with feedd against the same script without, and has the two take turns."""

import math
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import accounting
import psutil
import script_checks
from contenders import SCRIPT_CONTENDERS
from entrant import ContenderError, Entrant, Turn
from environments import packages_of
from loaders import CPUS, PREFETCH, ScriptTask
from pictures import make_set
from race import Rules
from script_rows import FILE_BATCH, ROWS, Row

# A first epoch's turn starts when each worker has delivered a batch, and has made more ahead.
UNTIMED_FILES = (1 + PREFETCH) * CPUS * FILE_BATCH
LEAST_FILES = UNTIMED_FILES + FILE_BATCH
DEFAULT_FILES = UNTIMED_FILES + 6 * CPUS * FILE_BATCH


class ScriptEntrant(Entrant):
    """Its queue is PyTorch's, even with feedd: the daemon works only while a worker waits."""

    def _wait_until_full(self, processes: list[psutil.Process]) -> float:
        return accounting.wait_until_idle(processes)

    def _stream_counts(self) -> Turn:
        return {}


class ScriptRace(ExitStack):
    def __init__(self, rules: Rules, photos: Path, files: int, cache: Path) -> None:
        super().__init__()
        self._rules, self._photos, self._files, self._cache = rules, photos, files, cache
        self._stock, self._feedd = (
            self.enter_context(ScriptEntrant(contender, [sys.executable], rules.daemon_flags))
            for contender in SCRIPT_CONTENDERS.values()
        )
        self.versions: dict[str, str] = {}

    def _task(self, row: Row) -> ScriptTask:
        folder = row.pictures and make_set(row.pictures, self._photos, self._files, self._cache)
        for path in folder.glob("*/*") if folder else ():
            path.read_bytes()  # into the page cache
        packages = row.packages and packages_of(row.packages, self._cache)
        return ScriptTask(row.script, row.batch_size, row.workers, folder, packages)

    def _check(self, row: Row, expected: dict[str, Any]) -> None:
        script_checks.check(self._feedd.ask("show_parts"), expected, row.is_exact)

    def _warm_up(self, entrant: Entrant, task: ScriptTask) -> None:
        entrant.ask("take", max(task.workers, 1) * task.batch_size)
        entrant.ask("take", math.inf, self._rules.seconds / 2)
        accounting.wait_until_idle(entrant.processes())

    def _finish_first_epoch(self, row: Row, task: ScriptTask, expected: dict[str, Any]) -> None:
        """Then starts the script again, to check the batch that is made with seek tables too."""
        self._feedd.ask("take", self._files - task.batch_size)
        self._feedd.ask("close")
        self._feedd.ask("open", task, self._feedd.daemon.environment)
        self._check(row, expected)

    def _first_epoch_turn(self, task: ScriptTask) -> Turn:
        """Stops before the workers, which work ahead, can see any file a second time."""
        with self._feedd.loading(task):
            self._feedd.ask("take", task.workers * task.batch_size)
            return self._feedd.turn(self._files - UNTIMED_FILES, self._rules.seconds)

    def _rounds(self, feedd_turn: Callable[[], Turn]) -> dict[str, list[Turn]]:
        turns: dict[str, list[Turn]] = {"stock": [], "feedd": []}
        os.sync()
        for _ in range(self._rules.rounds):
            turns["stock"].append(self._stock.turn(math.inf, self._rules.seconds))
            turns["feedd"].append(feedd_turn())
        return turns

    def _run(self, row: Row) -> dict[str, list[Turn]]:
        task = self._task(row)
        for entrant in self._stock, self._feedd:
            entrant.ask("choose", entrant.contender.loader)
            package = entrant.contender.package
            self.versions[package] = entrant.ask("version", package)
        # PyTorch keeps nothing from one epoch to the next, so its turns serve for a first one too.
        with self._stock.loading(task):
            expected = self._stock.ask("show_parts")
            self._warm_up(self._stock, task)
            with self._feedd.loading(task):
                self._check(row, expected)
                if not row.is_first_epoch:
                    if task.folder and not row.is_exact:
                        self._finish_first_epoch(row, task, expected)
                    self._warm_up(self._feedd, task)
                    return self._rounds(lambda: self._feedd.turn(math.inf, self._rules.seconds))
            return self._rounds(lambda: self._first_epoch_turn(task))

    def run(self, name: str) -> dict[str, list[Turn]]:
        try:
            return self._run(ROWS[name])
        except (ContenderError, script_checks.WrongBatchError, TimeoutError) as error:
            sys.exit(f"{name}: {error}")
