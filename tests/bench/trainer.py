"""Runs one contender in a process of its own, so that all of its CPU time can be counted."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from multiprocessing import get_context, set_start_method
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

PREFETCH = 3  # feedd's default


@dataclass(frozen=True)
class Epoch:
    images: int
    seconds: float
    cpu_seconds: float


@contextmanager
def own_daemon(*flags: str) -> Iterator[None]:
    """A child of ours, unlike a private daemon, and so counted with us."""
    with tempfile.TemporaryDirectory(prefix="feedd-bench-") as directory:
        command = ["feedd", "--runtime-dir", directory, *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
            assert daemon.stderr is not None
            if "is ready" not in (line := daemon.stderr.readline()):
                raise RuntimeError(line)
            os.environ["FEEDD_RUNTIME_DIR"] = directory
            try:
                yield
            finally:
                daemon.terminate()


def _family() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    """User and system time, of live and of reaped processes, to the clock tick."""
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def _run_epoch(loader: Iterable[Any]) -> Epoch:
    """Starts and ends with the loader idle, so that work done ahead is counted once."""
    family = _family()
    cpu_before, began = _cpu_seconds(family), time.perf_counter()
    images = sum(len(batch[0]) for batch in loader)
    _wait_until_idle(loader)
    return Epoch(images, time.perf_counter() - began, _cpu_seconds(family) - cpu_before)


def _is_running(process: psutil.Process) -> bool:
    for thread in Path(f"/proc/{process.pid}/task").iterdir():
        with suppress(OSError):
            if (thread / "stat").read_text().rpartition(")")[2].split()[0] != "S":
                return True
    return False


def _wait_until_idle(loader: Any) -> None:
    """Until the loader has made all that it makes ahead."""
    helpers, quiet = _family()[1:], 0
    while quiet < 2:
        time.sleep(0.004)
        owed = hasattr(loader, "stats") and loader.stats()["ready_batches"] < PREFETCH
        quiet = 0 if owed or any(map(_is_running, helpers)) else quiet + 1


def _memory_now() -> int:
    """Anonymous and shared memory, each page once. Libraries and the page cache are left out."""
    lines = (
        line.split()
        for process in _family()
        for line in Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
    )
    return sum(int(line[1]) << 10 for line in lines if line[0] in ("Pss_Anon:", "Pss_Shmem:"))


def _memory_bytes(loader: Iterable[Any]) -> int:
    """The peak during an epoch."""
    return max(_memory_now() for step, _ in enumerate(loader) if step % 4 == 0)


def _take_times(loader: Iterable[Any], count: int, step: Callable[[], object]) -> list[int]:
    """Nanoseconds to take a batch that is ready, and to let go of the last one."""
    times: list[int] = []
    while len(times) < count:
        batches = iter(loader)
        batch = next(batches, None)
        while batch is not None and len(times) < count:
            _wait_until_idle(loader)
            step()
            began = time.perf_counter_ns()
            batch = next(batches, None)
            if batch is not None:
                times.append(time.perf_counter_ns() - began)
    return times


def _training_step() -> Callable[[], object]:
    """A tiny one. It leaves the interpreter and PyTorch as warm as a real loop does."""
    import torch

    model, inputs = torch.nn.Linear(16, 4), torch.ones(8, 16)
    return lambda: model(inputs).sum().backward()


def _serve(connection: Connection, name: str, folder: Path, daemon_flags: list[str]) -> None:
    import torch
    from contenders import CONTENDERS
    from formats import FORMAT_CONTENDERS

    set_start_method("fork", force=True)  # DataLoader's cheapest workers
    torch.set_num_threads(1)
    before = _memory_now()
    with own_daemon(*daemon_flags) if name.startswith("feedd") else nullcontext():
        loader = (CONTENDERS | FORMAT_CONTENDERS)[name](folder)
        for request, argument in iter(connection.recv, None):
            if request == "epoch":
                connection.send(_run_epoch(loader))
            elif request == "memory":
                connection.send(_memory_bytes(loader) - before)
            else:
                step = _training_step() if request == "take after a step" else lambda: None
                connection.send(_take_times(loader, argument, step))


class Trainer:
    def __init__(self, name: str, folder: Path, daemon_flags: list[str]) -> None:
        context = get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, name, folder, daemon_flags))
        self._process.start()
        theirs.close()

    def ask(self, request: str, argument: int = 0) -> Any:
        self._connection.send((request, argument))
        return self._connection.recv()

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._connection.send(None)
        self._process.join()
