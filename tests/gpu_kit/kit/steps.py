"""Runs each step in a process of its own, so that a crash or a hang costs only that step."""

import gc
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

# Steps are forked from one process that has imported these. That process must not touch CUDA,
# which only PyTorch itself promises.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    ["torch"] if os.path.exists("/dev/nvidiactl") else ["torch", "torchvision"]
)

Result = dict[str, Any]
Work = Callable[[], Iterable[Result] | None]


class SkipStep(Exception):
    """The host lacks what the step needs."""


class FailStep(Exception):
    """A failure that needs no traceback."""


@dataclass
class Outcome:
    name: str
    status: str = "failed"  # or "passed" or "skipped"
    note: str = ""
    seconds: float = 0
    results: list[Result] = field(default_factory=list)  # kept if the step fails later
    log: str = ""


def _do_work(work: Work, parent: Connection, log: Path) -> None:
    os.setsid()
    multiprocessing.set_start_method(None, force=True)  # back to a script's default
    gc.freeze()  # or each collection would copy the pages of PyTorch's objects
    with log.open("a") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    sys.__stdout__.reconfigure(line_buffering=True)
    try:
        for result in work() or ():
            parent.send(result)
        parent.send(("passed", ""))
    except SkipStep as reason:
        parent.send(("skipped", str(reason)))
    except FailStep as reason:
        parent.send(("failed", str(reason)))
    except Exception as error:
        traceback.print_exc()
        parent.send(("failed", f"{type(error).__name__}: {error}"))


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """A signal, since even starting a process blocks, while PyTorch is imported."""

    def expire(*_: object) -> None:
        raise FailStep(f"stopped after {seconds:.0f} s, its share of the time: raise --minutes")

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _collect(process: Any, connection: Connection, outcome: Outcome) -> None:
    # A crash may not close the pipe, since the step's workers have it too.
    while process.is_alive() or connection.poll():
        if connection.poll(0.1):
            message = connection.recv()
            if isinstance(message, tuple):
                outcome.status, outcome.note = message
                return
            outcome.results.append(message)
    raise FailStep(f"its process ended with status {process.exitcode}")


def run_step(name: str, work: Work, seconds: float, scratch: Path) -> Outcome:
    outcome, began, log = Outcome(name), time.monotonic(), scratch / f"{name}.log"
    log.write_text("")
    ours, theirs = _PROCESSES.Pipe(duplex=False)
    process = _PROCESSES.Process(target=_do_work, args=(work, theirs, log))
    try:
        if seconds <= 0:
            raise FailStep("no time was left")
        with _time_limit(seconds):
            process.start()
            _collect(process, ours, outcome)
    except FailStep as reason:
        outcome.note = str(reason)
    except (EOFError, OSError) as error:
        outcome.note = f"its process did not start: {error!r}"
    finally:
        if process.pid:
            for kill in (os.killpg, os.kill) if process.is_alive() else (os.killpg,):
                with suppress(ProcessLookupError):  # it has no group until it has begun
                    kill(process.pid, signal.SIGKILL)
            process.join(2)
    outcome.seconds, outcome.log = time.monotonic() - began, log.read_text(errors="replace")
    return outcome
