"""One contender at work: its trainer process, its daemon if it has one, and its timed turns."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import accounting
import numpy as np
import psutil
from contenders import Contender, build_of
from loaders import RowTask, ScriptTask, Task, TokenTask

from daemon import Daemon

# Counts over one turn: samples, seconds, cpu_seconds and trainer_cpu_seconds, and more for feedd.
Turn = dict[str, float]


class ContenderError(Exception):
    pass


class Entrant:
    def __init__(self, contender: Contender, python: list[str], daemon_flags: list[str]) -> None:
        self.contender = contender
        self.daemon: Daemon | None = None
        self._daemon_flags = [*daemon_flags, *contender.daemon_flags]
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._connection, theirs = Pipe()
        trainer, environment = Path(__file__).with_name("trainer.py"), dict(os.environ)
        if contender.checkout:  # its own loaders suit its own interface
            trainer = contender.checkout / "tests" / "bench" / "trainer.py"
            environment["PYTHONPATH"] = str(build_of(contender.checkout) / "stage" / "python")
        with theirs:
            self._process = subprocess.Popen(
                [*python, trainer, str(theirs.fileno())],
                env=environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                process_group=0,
            )

    def __enter__(self) -> "Entrant":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._log.close()

    def stop(self) -> None:
        if self._process.returncode is None:
            os.killpg(self._process.pid, signal.SIGKILL)  # some peers' threads never end
            self._process.wait()

    def ask(self, request: str, *arguments: object) -> Any:
        """Calls a method of the Trainer."""
        try:
            self._connection.send((request, arguments))
            answer, failure = self._connection.recv()
        except (EOFError, ConnectionError):
            self._log.seek(0)
            answer, failure = None, f"its process ended\n{self._log.read()[-2000:]}"
        if failure:
            raise ContenderError(failure.strip())
        return answer

    @contextmanager
    def loading(self, task: Task | TokenTask | RowTask | ScriptTask) -> Iterator[None]:
        """Each time in a new daemon, which has seen no file."""
        with (
            Daemon(*self._daemon_flags, checkout=self.contender.checkout)
            if self.contender.is_feedd
            else nullcontext()
        ) as daemon:
            self.daemon = daemon
            self.ask("open", task, daemon.environment if daemon else {})
            yield
            if self._process.returncode is None:
                self.ask("close")
        self.daemon = None

    def batch(self) -> tuple[np.ndarray, list[int]]:
        pixels, shape, labels = self.ask("show")
        return np.frombuffer(pixels, np.uint8).reshape(shape), labels

    def processes(self) -> list[psutil.Process]:
        daemon = accounting.family(self.daemon.pid) if self.daemon else []
        return accounting.family(self._process.pid) + daemon

    def images_prepared(self) -> int:
        """By feedd, once it is idle."""
        self._wait_until_full(self.processes())
        return self.daemon.engine()["streams"][0]["samples"]

    def _wait_until_full(self, processes: list[psutil.Process]) -> float:
        """An idle feedd may still owe a batch, since it polls a ring that was full."""
        while True:
            idle_at = accounting.wait_until_idle(processes)
            if not self.daemon or not self.daemon.engine()["streams"][0]["slots"]["filling"]:
                return idle_at

    def _cpu_counts(self) -> Turn:
        processes = self.processes()
        counts = {
            "cpu_seconds": accounting.cpu_seconds(processes),
            "trainer_cpu_seconds": accounting.cpu_seconds(processes[:1]),
        }
        if self.daemon:
            daemon = accounting.family(self.daemon.pid)
            counts["daemon_cpu_seconds"] = accounting.cpu_seconds(daemon)
            counts["worker_cpu_seconds"] = accounting.thread_cpu_seconds(daemon, "feedd-work")
        return counts

    def _stream_counts(self) -> Turn:
        if not self.daemon:
            return {}
        stream = self.daemon.engine()["streams"][0]
        counts = {key: stream[key] for key in ("bytes_read", "cache_hits")}
        return {"samples_prepared": stream["samples"], **counts}

    def turn(self, samples: float, seconds: float, multiple: int = 1) -> Turn:
        """Starts and ends with the loader's queue full, so it makes just as much as is taken."""
        processes = self.processes()
        self._wait_until_full(processes)
        before = self._stream_counts() | self._cpu_counts()
        began = time.perf_counter()
        taken = self.ask("take", samples, seconds, multiple)
        elapsed = self._wait_until_full(processes) - began
        after = self._cpu_counts() | self._stream_counts()
        turn = {key: after[key] - before[key] for key in after}
        if (prepared := turn.pop("samples_prepared", taken)) != taken:
            raise ContenderError(f"it made {prepared} samples in a turn that took {taken}")
        return {"samples": taken, "seconds": elapsed, **turn}

    def take_times(self, count: int, after_step: bool) -> list[int]:
        """Nanoseconds to take a batch, each time from a full queue."""
        processes, times = self.processes(), []
        for _ in range(count):
            accounting.wait_until_idle(processes)
            times.append(self.ask("time_take", after_step))
        return times
