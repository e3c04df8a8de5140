"""Stands in for a training process: takes one loader's batches when an Entrant tells it to.

A peer runs it in its own environment, so only built-in types and tasks cross a peer's connection.
"""

import gc
import os
import sys
import time
import traceback
from collections.abc import Callable
from functools import cache
from importlib import import_module, metadata
from multiprocessing.connection import Connection

import numpy as np
from loaders import MEAN, MIXED, STD, RowTask, ScriptTask, Task, TokenTask


@cache
def _training_step() -> Callable[[], object]:
    """A tiny one. It leaves the interpreter and PyTorch as warm as a real loop does."""
    import torch

    model, inputs = torch.nn.Linear(16, 4), torch.ones(8, 16)
    return lambda: model(inputs).sum().backward()


class Trainer:
    def __init__(self) -> None:
        self._load = self._batches = self._held = None

    def choose(self, loader: str) -> None:
        module, function = loader.split(".")
        self._load = getattr(import_module(f"loaders.{module}"), function)

    def version(self, package: str) -> str:
        try:
            return metadata.version(package)
        except metadata.PackageNotFoundError:
            return import_module(package).__version__

    def open(
        self, task: Task | TokenTask | RowTask | ScriptTask, environment: dict[str, str]
    ) -> None:
        os.environ.update(environment)
        self._batches = self._load(task)

    def close(self) -> None:
        self._batches = self._held = None
        gc.collect()

    def _next(self) -> int:
        self._held = next(self._batches)
        return len(self._held[0])

    def take(self, samples: float, seconds: float = float("inf"), multiple: int = 1) -> int:
        """Until either limit is reached, and then on to a multiple."""
        deadline, taken = time.monotonic() + seconds, self._next()
        while (taken < samples and time.monotonic() < deadline) or taken % multiple:
            taken += self._next()
        return taken

    def show(self) -> tuple[bytes, tuple[int, ...], list[int]]:
        """The next batch as uint8 with channels last, its shape, and its labels."""
        self._next()
        images, labels = np.asarray(self._held[0]), np.asarray(self._held[1])
        if images.shape[1] == 3:
            images = images.transpose(0, 2, 3, 1)
        if images.dtype != np.uint8:
            images = ((images * STD + MEAN) * 255).round().clip(0, 255).astype(np.uint8)
        if labels.ndim == 2 and labels.shape[1] > 1:
            classes = (labels > labels.min(axis=1, keepdims=True)).sum(axis=1)
            labels = np.where(classes > 1, MIXED, labels.argmax(axis=1))
        return images.tobytes(), images.shape, labels.ravel().tolist()

    def show_tensors(self) -> list[tuple[bytes, str, tuple[int, ...], bool]]:
        """Of each tensor in the next batch: its bytes, dtype and shape, and if it is contiguous."""
        self._next()
        arrays = [tensor.numpy() for tensor in self._held]
        return [(a.tobytes(), a.dtype.name, a.shape, a.flags.c_contiguous) for a in arrays]

    def show_parts(self) -> dict[str, object]:
        """The arrays and other values in a script's next batch, by their places in it."""
        self._next()
        return dict(import_module("loaders.scripts").parts(self._held[1]))

    def show_fields(self) -> tuple[list[int] | None, list[object]]:
        """The samples' numbers in the next batch, if it has them, and its fields."""
        self._next()
        return import_module("loaders.wide").as_arrays(self._held[1])

    def time_take(self, after_step: bool) -> int:
        """Nanoseconds to take a batch and to let go of the last one."""
        if after_step:
            _training_step()()
        began = time.perf_counter_ns()
        self._held = next(self._batches)
        return time.perf_counter_ns() - began


def serve(connection: Connection) -> None:
    trainer = Trainer()
    while True:
        try:
            request, arguments = connection.recv()
        except EOFError:
            os._exit(1)  # the benchmark is gone, and a peer's threads must not keep us alive
        try:
            connection.send((getattr(trainer, request)(*arguments), None))
        except Exception:
            connection.send((None, traceback.format_exc()))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
