"""What a loader costs the trainer besides CPU time: memory, and the time to take a ready batch."""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import accounting
from contenders import OTHER, Contender, build_of
from entrant import Entrant
from loaders import Task, list_samples

from daemon import Daemon

NAMES = ["feedd", "decode_image", "feedd-float32", "pillow-float32"]
TIMED_TAKES = {"feedd": "feedd", "decode_image": "DataLoader"}


def _mark(checkout: Path | None) -> str:
    return " (other)" if checkout else ""


def _peak_memory(entrant: Entrant, task: Task) -> int:
    """During an epoch."""
    peak, left = 0, len(list_samples(task.folder))
    while left > 0:
        left -= entrant.ask("take", 4 * task.batch_size)
        peak = max(peak, accounting.memory_bytes(entrant.processes()))
    return peak


def _take_times_in_c(
    task: Task, count: int, daemon_flags: list[str], checkout: Path | None
) -> list[int]:
    build = build_of(checkout) if checkout else Path(os.environ["FEEDD_TEST_BUILD"])
    with Daemon(*daemon_flags, checkout=checkout) as daemon:
        command = [build / "tests/bench/take", task.folder, str(task.batch_size), str(count)]
        output = subprocess.check_output(command, env=os.environ | daemon.environment)
    return [int(line) for line in output.split()]


def measure(
    contenders: dict[str, Contender], task: Task, count: int, daemon_flags: list[str]
) -> dict[str, Any]:
    memory, takes = {}, {}
    for checkout in dict.fromkeys(contender.checkout for contender in contenders.values()):
        label = f"feedd{_mark(checkout)}, from C, after a sleep"
        takes[label] = _take_times_in_c(task, count, daemon_flags, checkout)
    for name, contender in contenders.items():
        timed = TIMED_TAKES.get(name.removesuffix(OTHER))
        with Entrant(contender, [sys.executable], daemon_flags) as entrant:
            entrant.ask("choose", contender.loader)
            before = accounting.memory_bytes(entrant.processes())
            with entrant.loading(task):
                memory[contender.title] = _peak_memory(entrant, task) - before
                for when in ("step", "sleep") if timed else ():
                    label = f"{timed}{_mark(contender.checkout)}, after a {when}"
                    takes[label] = entrant.take_times(count, after_step=when == "step")
    return {"memory_bytes": memory, "take_nanoseconds": takes}


def print_overheads(results: dict[str, Any]) -> None:
    print(f"\n{'Memory':36}{'MiB':>10}")
    for title, size in results["memory_bytes"].items():
        print(f"{title:36}{size / 2**20:10.0f}")
    print(f"\n{'Taking a ready batch, µs':36}{'median':>10}{'p90':>10}")
    for title, times in results["take_nanoseconds"].items():
        print(f"{title:36}{median(times) / 1e3:10.1f}{quantiles(times, n=10)[-1] / 1e3:10.1f}")
