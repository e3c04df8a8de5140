"""Checks the loaders of tokens, and has them and memcpy take turns."""

import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

import token_checks
from contenders import OTHER, Contender
from entrant import ContenderError, Entrant, Turn
from loaders import TokenTask
from race import Rules


@dataclass
class Record:
    """Of one contender at one shape."""

    batch_bytes: int
    turns: list[Turn] = field(default_factory=list)
    memcpy_turns: list[Turn] = field(default_factory=list)  # each just after its own; feedd only
    take_nanoseconds: list[int] = field(default_factory=list)


def memcpy_turn(task: TokenTask, size: int, seconds: float) -> Turn:
    """One thread copies a batch's worth between the same two buffers, so they stay in its cache."""
    source, target = memoryview(bytearray(os.urandom(size))), memoryview(bytearray(b"x" * size))
    copies, began, cpu_began = 0, time.perf_counter(), time.thread_time()
    while (elapsed := time.perf_counter() - began) < seconds or not copies:
        for _ in range(16):
            target[:] = source
        copies += 16
    cpu_seconds = time.thread_time() - cpu_began
    return {"samples": copies * task.batch_size, "seconds": elapsed, "cpu_seconds": cpu_seconds}


@contextmanager
def _answerable(name: str) -> Iterator[None]:
    try:
        yield
    except (ContenderError, token_checks.WrongTokensError, TimeoutError) as error:
        sys.exit(f"{name}: {error}")


class TokenRace(ExitStack):
    def __init__(self, contenders: dict[str, Contender], rules: Rules, takes: int) -> None:
        super().__init__()
        self._contenders, self._rules, self._takes = contenders, rules, takes
        self._entrants: dict[str, Entrant] = {}
        self.versions: dict[str, str] = {}
        self.simd: str | None = None

    def _entrant(self, name: str) -> Entrant:
        if name not in self._entrants:
            contender = self._contenders[name]
            entrant = Entrant(contender, [sys.executable], self._rules.daemon_flags)
            self._entrants[name] = self.enter_context(entrant)
            entrant.ask("choose", contender.loader)
            self.versions[contender.version_label] = entrant.ask("version", contender.package)
        return self._entrants[name]

    def _check_and_warm_up(self, name: str, task: TokenTask) -> Record:
        entrant = self._entrant(name)
        batches = token_checks.collect(partial(entrant.ask, "show_tensors"), task)
        token_checks.check(name.removesuffix(OTHER), batches, task)
        entrant.ask("take", math.inf, self._rules.seconds)
        if entrant.daemon:
            self.simd = entrant.daemon.engine()["simd"]
        return Record(sum(tensor.nbytes for tensor in batches[0]))

    def _take_turn(self, name: str, task: TokenTask, record: Record) -> None:
        entrant, seconds = self._entrant(name), self._rules.seconds
        record.turns.append(entrant.turn(math.inf, seconds))
        if entrant.daemon:
            record.memcpy_turns.append(memcpy_turn(task, record.batch_bytes, seconds / 6))

    def run(self, task: TokenTask) -> dict[str, Record]:
        records = {}
        with ExitStack() as stack:
            for name in self._contenders:
                with _answerable(name):
                    stack.enter_context(self._entrant(name).loading(task))
                    records[name] = self._check_and_warm_up(name, task)
            os.sync()
            for _ in range(self._rules.rounds):
                for name, record in records.items():
                    with _answerable(name):
                        self._take_turn(name, task, record)
            for name, record in records.items():
                with _answerable(name):
                    times = self._entrant(name).take_times(self._takes, after_step=True)
                    record.take_nanoseconds = times
        return records
