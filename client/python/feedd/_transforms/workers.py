"""PyTorch's DataLoader workers, running a function on batches that lie in shared buffers."""

from __future__ import annotations

import os
import signal
import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import _utils, dataloader

from ..errors import Error
from .buffers import Buffer, Spans

MAX_LENT = 3  # results that the loop may hold, before further ones are copied


@dataclass
class Outcome:
    seconds: float = 0
    result: Spans | None = None  # None if the function raised
    traceback: str = ""


@dataclass
class Job:
    place: tuple[int, int]
    buffer: Buffer
    outcome: Outcome | None = None


class _Function:
    """A dataset, to PyTorch. An index says where the function's arguments are."""

    def __init__(self, function: Callable[..., object], buffers: list[Buffer]) -> None:
        self._function, self._buffers = function, buffers

    def __getitem__(self, index: tuple[int, Spans]) -> Outcome:
        buffer, arguments, began = self._buffers[index[0]], index[1], time.perf_counter()
        try:
            # After the arguments, of which the result may be a view.
            result = buffer.write(self._function(*buffer.read(arguments)), after=arguments)
        except Exception:
            return Outcome(traceback=traceback.format_exc())
        return Outcome(time.perf_counter() - began, result)


def _set_up_worker(number: int) -> None:
    """Ctrl-C reaches the whole process group, and the trainer may go on after it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


class _Processes(dataloader._MultiProcessingDataLoaderIter):  # type: ignore[misc]
    """Starts and ends the processes. It has no sampler, since jobs come when the daemon is done."""

    def __init__(self, function: _Function, count: int, seed: int) -> None:
        self._owner = os.getpid()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This DataLoader will create")
            loader = dataloader.DataLoader(
                function,
                batch_size=None,
                sampler=(),
                num_workers=count,
                worker_init_fn=_set_up_worker,
                multiprocessing_context="fork",  # steps are often lambdas and closures
                generator=torch.Generator().manual_seed(seed),  # and not the trainer's
            )
        super().__init__(loader)
        # Otherwise a worker's death would raise from a signal handler, anywhere in the trainer.
        _utils.signal_handling._remove_worker_pids(id(self))
        self._worker_pids_set = False

    def _shutdown_workers(self) -> None:
        if self._owner == os.getpid() and hasattr(self, "_workers_status"):
            super()._shutdown_workers()


class Workers:
    """Gives jobs to the workers in turn. `jobs` has those not yet taken, oldest first."""

    def __init__(
        self, function: Callable[..., object], buffers: list[Buffer], count: int, seed: int
    ) -> None:
        self.jobs: deque[Job] = deque()
        self._buffers = buffers
        self._submitted = 0
        self._processes = _Processes(_Function(function, buffers), count, seed)

    def free_buffer(self) -> Buffer | None:
        busy = {job.buffer for job in self.jobs}
        return next((each for each in self._buffers if each not in busy and not each.is_lent), None)

    def submit(self, place: tuple[int, int], buffer: Buffer, arguments: tuple[Any, ...]) -> None:
        queues = self._processes._index_queues
        index = self._buffers.index(buffer), buffer.write(arguments)
        self.jobs.append(Job(place, buffer))
        queues[self._submitted % len(queues)].put((place, index))
        self._submitted += 1

    def collect(self, seconds: float) -> None:
        """Waits up to `seconds` for one job to end. Raises Error if a worker has died."""
        try:
            has_come, message = self._processes._try_get_data(seconds)
        except RuntimeError as error:
            raise Error(self._explain_death() or error) from None
        for job in self.jobs if has_come else ():
            if job.place == message[0]:
                job.outcome = message[1]

    def _explain_death(self) -> str | None:
        for process in self._processes._workers:
            if (code := process.exitcode) is not None:
                how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
                return f"worker {process.pid}, which runs the Python steps, {how}"
        return None

    def result_of(self, buffer: Buffer, result: Spans) -> Any:
        return buffer.read(result, copy=sum(each.is_lent for each in self._buffers) >= MAX_LENT)

    def stop(self) -> None:
        self._processes._shutdown_workers()
