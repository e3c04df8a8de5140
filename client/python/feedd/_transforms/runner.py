"""Decides where a Loader's Python steps run, and keeps its workers ahead of the loop.

Workers get views of the batches to come. The loader's position moves only when the loop takes a
batch, so states, errors and seeks are the same with any number of workers.
"""

from __future__ import annotations

import logging
import math
import multiprocessing
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._stream import Stream
from ..batch import Batch
from ..errors import Error
from .finishing import Finishing

if TYPE_CHECKING:
    from .buffers import Buffer
    from .workers import Job, Workers

_log = logging.getLogger("feedd")

MAX_WORKERS = 60  # a ring has room for 62 batches ahead
_MAX_DEFAULT_WORKERS = 8
_POLL_SECONDS = 0.005

# By default, workers start once they would save more than they cost:
_LEAST_PASS_SECONDS = 1  # forking and ending a worker takes about 0.1 s
_LEAST_BATCH_SECONDS = 0.002  # a few times what a job's messages take
_SECONDS_PER_BYTE = 0.5e-9  # and a few times what copying its rows takes

# By default, the trainer also repeats some batches, to see that the workers give the same bytes.
_FIRST_CHECKS = 2  # the second shows a generator of a step's own, of which each worker has a copy
_CHECK_SHARE = 0.01  # of the trainer's time, after those
_FIRST_PATIENCE_SECONDS = 10  # plus ten batches' time: some libraries hang after a fork


def default_workers() -> int:
    """This rank's share of the CPUs, within a limit. 0 if it has only one."""
    cpus = float(os.cpu_count() or 1)
    with suppress(OSError, ValueError):  # the quota may be "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cpus = min(cpus, quota / period)
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    cpus /= max(int(ranks), 1) if ranks.isdecimal() else 1
    count = min(int(cpus), len(os.sched_getaffinity(0)), _MAX_DEFAULT_WORKERS)
    return count if count > 1 else 0


def _bytes_in(rows: Any) -> int:
    if isinstance(rows, list):
        return sum(map(_bytes_in, rows))
    return len(rows) if isinstance(rows, bytes) else int(rows.nbytes)


class StepRunner:
    """Runs one loader's Python steps. Each pass forks new workers, which see the steps afresh."""

    def __init__(
        self, finishing: Finishing, num_workers: int | None, seed: int, timeout: float
    ) -> None:
        self._arguments = finishing, num_workers, seed, timeout
        self._finishing, self._seed, self._timeout = finishing, seed, timeout or math.inf
        self._is_default = num_workers is None
        self.count = default_workers() if num_workers is None else num_workers
        self._pid = os.getpid()
        self._workers: Workers | None = None
        self._buffers: list[Buffer] = []
        self._pass_number = 0
        self._next_position = 0  # from which to look for batches that have no job yet

        self._pass_seconds = self._last_pass_seconds = 0.0  # spent in the steps, wherever they ran
        self._batch_seconds = 0.0  # of the latest batch that ran in the trainer
        self._is_costly = False  # that batch was worth sending to a worker
        self._checks, self._next_check = 0, 0.0
        self._has_reported_cost = self._has_reported_failure = False

    def __reduce__(self) -> tuple[Any, ...]:
        return StepRunner, self._arguments

    def begin_pass(self, number: int) -> None:
        self._stop_workers()
        if self._pid != os.getpid():
            self._pid, self._buffers = os.getpid(), []
        if multiprocessing.current_process().daemon:  # it may not have children
            self.count = 0
        self._pass_number = number
        self._last_pass_seconds, self._pass_seconds = self._pass_seconds, 0

    def end_pass(self, number: int) -> None:
        if number == self._pass_number:
            self._stop_workers()

    def close(self) -> None:
        self._stop_workers()
        self._buffers = []

    def _stop_workers(self) -> None:
        workers, self._workers = self._workers, None
        if workers is not None:
            workers.stop()

    def _wants_workers(self) -> bool:
        is_long = max(self._pass_seconds, self._last_pass_seconds) > _LEAST_PASS_SECONDS
        return self.count > 0 and (not self._is_default or (is_long and self._is_costly))

    def _start_workers(self, stream: Stream) -> Workers:
        from .buffers import Buffer
        from .workers import MAX_LENT, Workers

        wanted = stream.prefetch + 1 + MAX_LENT
        self._buffers = self._buffers or [Buffer() for _ in range(wanted)]
        self._next_position = 0
        seed = hash(self._key(stream, stream.native.save()[:2]))
        self._workers = Workers(self._finishing.run, self._buffers, self.count, seed)
        return self._workers

    def _key(self, stream: Stream, place: tuple[int, int] | None) -> tuple[int, ...]:
        """Seeds a batch's random draws, so that they repeat on a resume and in any process."""
        return self._seed, *(place or ()), stream.share.rank

    def _arguments_for(self, stream: Stream, batch: Batch) -> tuple[Any, ...]:
        return self._finishing.rows_of(batch), batch.ids.tolist(), self._key(stream, batch._place)

    def await_next(self, stream: Stream) -> None:
        """With workers, waits until they have done the loader's next batch. Takes no batch."""
        if not self._wants_workers():
            self._stop_workers()
            return
        stream.native.end_step()
        if not stream.native.await_next():
            return
        try:
            self._await_oldest_job(stream, self._workers or self._start_workers(stream))
        except BaseException as error:
            # A message may be half read, so the next call starts new workers.
            self._stop_workers()
            if not self._is_on_trial() or not (type(error) is Error or isinstance(error, OSError)):
                raise
            self._stay_in_trainer(str(error))

    def _is_on_trial(self) -> bool:
        return self._is_default and self._checks < _FIRST_CHECKS

    def _await_oldest_job(self, stream: Stream, workers: Workers) -> None:
        patience = self._timeout
        if self._is_on_trial():
            patience = _FIRST_PATIENCE_SECONDS + 10 * self._batch_seconds
        self._submit_ready_batches(stream, workers)
        polls = 0  # counted, and not timed, since the job may be suspended for hours
        while workers.jobs and workers.jobs[0].outcome is None:
            if (polls := polls + 1) * _POLL_SECONDS > patience:
                raise Error(f"the Python steps gave no batch in a worker within {patience:g} s")
            workers.collect(_POLL_SECONDS)
            self._submit_ready_batches(stream, workers)

    def _submit_ready_batches(self, stream: Stream, workers: Workers) -> None:
        while (batch := stream.look_ahead(self._next_position)) is not None:
            if (buffer := workers.free_buffer()) is None:
                return
            assert batch._place is not None
            workers.submit(batch._place, buffer, self._arguments_for(stream, batch))
            self._next_position = batch._place[1] + 1

    def finish(self, stream: Stream, batch: Batch) -> Batch:
        """Completes the batch that the loader has just taken."""
        workers = self._workers
        job = self._take_job(workers, batch) if workers else None
        if workers is None or job is None or job.outcome is None:
            return self.finish_here(stream, batch)
        if job.outcome.result is None:
            # Running it again here raises the step's own exception, with its own traceback.
            columns = self._run_here(stream, batch)
            self._note_failure(job.outcome.traceback)
        else:
            columns = workers.result_of(job.buffer, job.outcome.result)
            self._note_cost(job.outcome.seconds, batch)
            if self._is_default and (self._is_on_trial() or time.monotonic() > self._next_check):
                columns = self._checked(stream, batch, columns)
        return self._finishing.deliver(batch, columns)

    def finish_here(self, stream: Stream, batch: Batch) -> Batch:
        return self._finishing.deliver(batch, self._run_here(stream, batch))

    def _take_job(self, workers: Workers, batch: Batch) -> Job | None:
        """A batch has no job if the daemon had to try it again."""
        assert batch._place is not None
        if not workers.jobs:
            return None
        if (oldest := workers.jobs[0].place) == batch._place:
            return workers.jobs.popleft()
        if oldest[0] != batch._place[0] or oldest < batch._place:  # the loader did not give it
            self._stop_workers()
        return None

    def _run_here(self, stream: Stream, batch: Batch) -> list[Any]:
        rows, ids, key = self._arguments_for(stream, batch)
        began = time.perf_counter()
        columns = self._finishing.run(rows, ids, key)
        self._batch_seconds = seconds = time.perf_counter() - began
        self._is_costly = seconds > _LEAST_BATCH_SECONDS + _bytes_in(rows) * _SECONDS_PER_BYTE
        self._note_cost(seconds, batch)
        return columns

    def _checked(self, stream: Stream, batch: Batch, theirs: list[Any]) -> list[Any]:
        from .buffers import have_same_bytes

        ours = self._run_here(stream, batch)
        self._checks += 1
        self._next_check = time.monotonic() + self._batch_seconds / _CHECK_SHARE
        if not have_same_bytes(ours, theirs):
            self._stay_in_trainer(
                "a worker gave other values, so a step has a generator or other state of its own"
            )
        return ours

    def _note_failure(self, traceback: str) -> None:
        problem = f"they failed in a worker, and not in the trainer:\n{traceback}"
        if self._is_default:
            self._stay_in_trainer(problem)
        elif not self._has_reported_failure:
            self._has_reported_failure = True
            _log.warning("the trainer ran the Python steps of a batch, since %s", problem)

    def _stay_in_trainer(self, reason: str) -> None:
        self.count = 0
        self._stop_workers()
        _log.warning(
            "the Python steps stay in the trainer, unless you pass num_workers=, since %s", reason
        )

    def _note_cost(self, seconds: float, batch: Batch) -> None:
        self._pass_seconds += seconds
        if self._has_reported_cost:
            return
        self._has_reported_cost = True
        seconds /= len(batch.ids)
        where = f"{self.count} workers" if self.count else "the trainer"
        _log.warning(
            "%s. That takes %.0f µs an image, which limits %s to %.0f images/s",
            self._finishing.describe(),
            seconds * 1e6,
            where,
            max(self.count, 1) / seconds,
        )
