"""The processes that take turns. They last for the whole table, and share one daemon."""

import json
import os
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import accounting
import psutil
from contenders import Contender
from entrant import ContenderError, Entrant, Turn

from daemon import Daemon

JSON_OPTIONS = ("source_options", "fields", "transform", "batch_transform")


@dataclass(frozen=True)
class WideTask:
    section: str
    row: str
    size: int  # the place of the work in its row
    folder: Path
    spec: Path  # where feedd.Loader leaves its options, for C, and the number of samples
    without_draws: bool = False
    # For the loaders that do not choose their own samples:
    samples: int = 0
    first_ids: tuple[int, ...] = ()
    way: str = ""


class Lane(ABC):
    """One way to load, and the processes whose CPU time counts for it."""

    def __init__(self, daemon: Daemon | None) -> None:
        self._daemon = daemon
        self._processes: list[psutil.Process] = []

    @abstractmethod
    def take(self, seconds: float) -> int:
        """At least one batch. Gives the number of samples."""

    def _find_processes(self, trainer: int) -> None:
        daemon = accounting.family(self._daemon.pid) if self._daemon else []
        self._processes = accounting.family(trainer) + daemon

    def wait_until_full(self) -> None:
        """An idle feedd may still owe a batch, since it polls a ring that was full."""
        while self._daemon:
            accounting.wait_until_idle(self._processes)
            engine = self._daemon.engine()
            if not any(stream["slots"]["filling"] for stream in engine["streams"]):
                return

    def turn(self, seconds: float) -> Turn:
        """Starts and ends with feedd's queues full, so that it makes just as much as is taken."""
        before = accounting.cpu_seconds(self._processes)
        samples = self.take(seconds)
        self.wait_until_full()
        return {"samples": samples, "cpu_seconds": accounting.cpu_seconds(self._processes) - before}


class PythonLane(Lane):
    def __init__(self, stack: ExitStack, loader: str, daemon: Daemon | None) -> None:
        super().__init__(daemon)
        self._loader = f"wide.{loader}"
        contender = Contender(loader, self._loader)
        self._entrant = stack.enter_context(Entrant(contender, [sys.executable], []))
        self.ask = self._entrant.ask

    def open(self, task: WideTask) -> tuple[list[int] | None, list[Any]]:
        """Takes the place of the last task. Gives the first batch's ids, if any, and its fields."""
        self.ask("choose", self._loader)
        self.ask("open", task, self._daemon.environment if self._daemon else {})
        first = self.ask("show_fields")
        self._find_processes(self._entrant.processes()[0].pid)
        return first

    def take(self, seconds: float) -> int:
        return self.ask("take", float("inf"), seconds)


class CLane(Lane):
    """Runs consume.c."""

    @contextmanager
    def loading(self, spec_file: Path) -> Iterator[bytes]:
        """With the options that feedd.Loader saved. Gives the bytes of the first batch."""
        spec = json.loads(spec_file.read_text())
        options = (json.dumps(spec[name]) if name in spec else "" for name in JSON_OPTIONS)
        program = Path(os.environ["FEEDD_TEST_BUILD"], "tests/bench/consume")
        command = [program, str(spec["batch_size"]), *options, *spec["sources"]]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = os.environ | self._daemon.environment
        with subprocess.Popen(command, env=environment, **pipes) as self._process:
            first = self._process.stdout.read(self._answer())
            self._find_processes(self._process.pid)
            yield first

    def _answer(self) -> int:
        if not (line := self._process.stdout.readline()):
            raise ContenderError(f"the C program ended: {self._process.stderr.read().decode()}")
        return int(line)

    def take(self, seconds: float) -> int:
        self._process.stdin.write(b"%f\n" % seconds)
        self._process.stdin.flush()
        return self._answer()
