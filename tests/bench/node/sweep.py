"""Jobs with different seeds that fill one decoded cache together, while one of them misbehaves."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.synchronize import Barrier, Event
from statistics import mean
from typing import Any

from checks import WrongPicturesError
from pictures import read_set

from node import Setting, loading
from node.jobs import FORK, PATIENCE, Job
from node.tables import Round, tabulate

JOBS = 4
SLOW_STEP = 0.5  # seconds
COLUMNS = {
    "read": ("Bytes read, of the data's", ".2f"),
    "decoded": ("Decodes a file", ".2f"),
    "rate": ("Images/s of each sound job", ",.0f"),
    "against_three": ("Against three alone", ".2f"),
}


def _sound(setting: Setting, seed: int, start: Barrier, _: Event) -> dict[str, Any]:
    labels = loading.labels_of(setting.pictures)
    start.wait(PATIENCE)
    began = time.perf_counter()
    with loading.open_feedd(setting.pictures, seed=seed, cache="decoded") as loader:
        checksum = loading.take_epoch(loader, labels)
        rate = len(labels) / (time.perf_counter() - began)
        return loader.stats() | {"rate": rate, "checksum": checksum}


def _slow(setting: Setting, seed: int, start: Barrier, over: Event) -> dict[str, Any]:
    start.wait(PATIENCE)
    with loading.open_feedd(setting.pictures, seed=seed, cache="decoded") as loader:
        for _ in loader:  # to the end, since a decode is counted only with its batch
            over.wait(SLOW_STEP)
        return loader.stats()


def _killed(setting: Setting, seed: int, start: Barrier, _: Event) -> None:
    """After its first batch, while the daemon decodes files for it that the others will want."""
    start.wait(PATIENCE)
    for _ in loading.open_feedd(setting.pictures, seed=seed, cache="decoded"):
        os.kill(os.getpid(), signal.SIGKILL)


LAST_JOBS = {
    "Three jobs": [],
    "Four jobs": [_sound],
    f"Four, one taking {SLOW_STEP} s a step": [_slow],
    "Four, one killed": [_killed],
}


def _run(setting: Setting, behaviours: list[Callable[..., Any]]) -> list[dict[str, Any]]:
    start, over, outcomes = FORK.Barrier(len(behaviours)), FORK.Event(), []
    with setting.daemon(), ExitStack() as stack:
        jobs = [
            stack.enter_context(Job(behaviour, setting, seed, start, over))
            for seed, behaviour in enumerate(behaviours)
        ]
        for job, behaviour in zip(jobs, behaviours, strict=True):
            if behaviour is _slow:
                over.set()
            if behaviour is not _killed:
                outcomes.append(job.result())
    return outcomes


def _round(setting: Setting, checksums: list[int]) -> Round:
    rows, pictures = {}, read_set(setting.pictures)
    for title, last in LAST_JOBS.items():
        outcomes = _run(setting, [_sound] * (JOBS - 1) + last)
        sound = [outcome for outcome in outcomes if "checksum" in outcome]
        if [outcome["checksum"] for outcome in sound] != checksums[: len(sound)]:
            raise WrongPicturesError("a job gets other pixels than it does alone with no cache")
        rows[title] = row = {"rate": mean(outcome["rate"] for outcome in sound)}
        row["against_three"] = row["rate"] / rows["Three jobs"]["rate"]
        if _killed not in last:  # whose counts die with it
            row["read"] = sum(outcome["bytes_read"] for outcome in outcomes) / pictures["bytes"]
            misses = sum(each["samples_prepared"] - each["cache_hits"] for each in outcomes)
            row["decoded"] = misses / pictures["files"]
    return rows


def _uncached_checksum(setting: Setting, seed: int) -> int:
    with loading.open_feedd(setting.pictures, seed=seed) as loader:
        return loading.take_epoch(loader, loading.labels_of(setting.pictures))


def measure(setting: Setting) -> dict[str, Any]:
    with setting.daemon():
        checksums = [_uncached_checksum(setting, seed) for seed in range(JOBS)]
    about = f"One epoch each of {setting.images:,} JPEGs, on a cache that starts empty."
    return tabulate(about, COLUMNS, [_round(setting, checksums) for _ in range(setting.rounds)])
