"""The steps that look at the host and test feedd on it."""

import ctypes
import importlib.metadata
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kit.settings import KIT, Settings
from kit.steps import FailStep, Result, SkipStep


def driver_gpu_name() -> str:
    """Of the first GPU, or "". Makes no context."""
    with suppress(OSError):
        driver, name = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(256)
        if driver.cuInit(0) == 0:
            driver.cuDeviceGetName(name, len(name), 0)
        return name.value.decode()
    return ""


def _version_of(package: str) -> str:
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(package)
    return "absent"


def describe_host() -> Iterator[Result]:
    yield {"GPU": driver_gpu_name() or "none"}
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    yield {
        "CPU": f"{cpu[1] if cpu else platform.machine()}, {len(os.sched_getaffinity(0))} usable",
        "Load average": f"{os.getloadavg()[0]:.1f}",
        "System": f"Linux {platform.release()}, {' '.join(platform.libc_ver())}",
        "/dev/shm": f"{shutil.disk_usage('/dev/shm').free >> 20} MiB free",
        "Python": platform.python_version(),
    }
    yield {name: _version_of(name) for name in ("feedd", "torch", "torchvision", "numpy", "pillow")}
    if shutil.which("nvidia-smi"):
        subprocess.run(["nvidia-smi"], check=False)
    import torch

    import feedd  # noqa: F401

    yield {"PyTorch sees a GPU": torch.cuda.is_available()}


def check_gpu() -> None:
    from own_daemons import PROGRAMS

    status = subprocess.call([PROGRAMS / "feedctl", "check-gpu"])
    if not driver_gpu_name():
        raise SkipStep("there is no GPU")
    if status:
        raise FailStep(f"feedctl check-gpu exited with {status}")


class _Tally:
    """A pytest plugin."""

    def __init__(self) -> None:
        self.counts = {"passed": 0, "failed": 0, "skipped": 0}

    def pytest_runtest_logreport(self, report) -> None:
        if report.when == "call" or not report.passed:
            self.counts[report.outcome] += 1


def run_tests(file: str, tools: Path, settings: Settings) -> Iterator[Result]:
    sys.path.insert(0, str(tools))
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    import pytest

    options = ["-v", "-rsfE", "--tb=short", "-c", os.devnull, "-p", "no:cacheprovider"]
    options += ["-p", "pytest_timeout", "--timeout=60", f"--rootdir={KIT}"]
    options += ["-k", "not test_check_gpu"]  # which is a step of its own
    status = pytest.main([*options, str(KIT / "tests" / "gpu" / file)], [tally := _Tally()])
    yield tally.counts
    summary = ", ".join(f"{count} {outcome}" for outcome, count in tally.counts.items())
    if status:
        raise FailStep(f"{summary}; pytest exited with {int(status)}")
    if not tally.counts["passed"]:
        raise SkipStep(summary + ("" if settings.gpu == "real" else ", as PyTorch sees no GPU"))
