"""Times a loader, alone and under ResNet-50."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import torch

from kit import loaders
from kit.resnet import training_step
from kit.settings import Settings
from kit.steps import FailStep, Result

WITH_SEEK_TABLES = ("ipc", "upload", "drop_in", "dataset_with_feedd")
IN_WORKER_PROCESSES = ("dataset_with_feedd", "dataset_with_pytorch")


def family_cpu_seconds() -> float:
    """Of this process and its descendants: DataLoader's workers, the daemon and its engine."""
    children, ticks = defaultdict(list), {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            fields = (folder / "stat").read_bytes().rpartition(b") ")[2].split()
            children[int(fields[1])].append(int(folder.name))
            ticks[int(folder.name)] = sum(map(int, fields[11:15]))
    family = [os.getpid()]
    for pid in family:  # which grows
        family += children[pid]
    return sum(ticks[pid] for pid in family) / os.sysconf("SC_CLK_TCK")


def _time(step: Callable[[], object], multiple: int, settings: Settings) -> Result:
    """Workers finish their batches together, so it takes whole rounds of `multiple` steps."""
    synchronize = torch.cuda.synchronize if settings.gpu == "real" else lambda: None
    synchronize()
    steps, cpu_seconds, began = 0, family_cpu_seconds(), time.perf_counter()
    while steps % multiple or time.perf_counter() - began < settings.sizes.seconds:
        step()
        steps += 1
    synchronize()
    seconds = time.perf_counter() - began
    return {
        "images_per_second": steps * settings.sizes.batch_size / seconds,
        "step_ms": 1000 * seconds / steps,
        "cores": (family_cpu_seconds() - cpu_seconds) / seconds,
    }


def _check_batch(images: object, settings: Settings) -> None:
    sizes = settings.sizes
    if tuple(images.shape) != (sizes.batch_size, 3, sizes.side, sizes.side):
        raise FailStep(f"a batch has the shape {tuple(images.shape)}")
    if isinstance(images, torch.Tensor):  # the simulator's is not, and check-gpu checks its bytes
        if images.device.type != settings.device:
            raise FailStep(f"a batch is on {images.device}")
        if not 0 < images.std() < 3:
            raise FailStep("a batch does not hold normalised images")


def _warm_up(name: str, batches: loaders.Batches, settings: Settings, is_first: bool) -> None:
    """feedd's first run takes a whole epoch, which leaves seek tables in the disk cache."""
    _check_batch(next(batches)[0], settings)
    sizes, deadline = settings.sizes, time.monotonic() + 5 * settings.sizes.seconds
    for _ in range(sizes.files // sizes.batch_size if is_first and name in WITH_SEEK_TABLES else 0):
        if time.monotonic() < deadline:
            next(batches)


def _drain(batches: loaders.Batches, multiple: int) -> None:
    """Takes what the loader made ahead of time, which must not be counted."""
    for _ in range(max(2 * multiple, 6)):
        next(batches)


def _train(batches: loaders.Batches, multiple: int, settings: Settings) -> Result:
    train = training_step(settings.device, settings.sizes.model_width)

    def step() -> None:
        train(*next(batches))

    if settings.sizes.warms_model:
        step()  # slow, so the loader gets ahead
        _drain(batches, multiple)
        for _ in range(2 * multiple + 2):  # until its queue has found its level
            step()
    return {"training": True, **_time(step, multiple, settings)}


def measure(name: str, settings: Settings, deadline: float) -> Iterator[Result]:
    """Leaves out the later numbers of workers, if they would not be done by the deadline."""
    open_loader, sizes, longest = getattr(loaders, name), settings.sizes, 0.0
    if name == "synthetic":
        yield _train(open_loader(settings, 0), 1, settings)
        return
    # The model is fed by as many workers as there are CPUs for, and that run comes first.
    fitting = max(count for count in sizes.workers if count <= len(os.sched_getaffinity(0)))
    for workers in sorted(sizes.workers, key=lambda count: count != fitting):
        if (began := time.monotonic()) + longest > deadline:
            return
        multiple = workers if name in IN_WORKER_PROCESSES else 1
        with closing(open_loader(settings, workers)) as batches:
            _warm_up(name, batches, settings, is_first=workers == fitting)
            _drain(batches, multiple)
            yield {"workers": workers, **_time(batches.__next__, multiple, settings)}
            longest = max(longest, time.monotonic() - began)
            has_tensors = settings.gpu != "simulated" or name not in ("ipc", "upload")
            if workers == fitting and has_tensors:
                yield {"workers": workers, **_train(batches, multiple, settings)}
