"""Tests for a real GPU. They need only feedd, PyTorch, NumPy and pytest, and this folder."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

import feedd

PROGRAMS = Path(feedd.__file__).parent / "bin"


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU and a CUDA build of PyTorch")


class OwnDaemon:
    """Shared with no one, since its engine gets killed."""

    def __init__(self):
        self.directory = tempfile.mkdtemp(prefix="feedd-gpu-")
        self.process = subprocess.Popen([PROGRAMS / "feedd", "--runtime-dir", self.directory])

    def feedctl(self, *arguments):
        command = [PROGRAMS / "feedctl", *arguments]
        environment = {**os.environ, "FEEDD_RUNTIME_DIR": self.directory}
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)

    def status(self):
        return json.loads(self.feedctl("status", "--json").stdout)

    def await_start(self):
        deadline = time.monotonic() + 30
        while self.feedctl("status").returncode:
            assert self.process.poll() is None and time.monotonic() < deadline, "no daemon started"
            time.sleep(0.05)

    def stop(self):
        self.process.terminate()
        self.process.wait(30)
        shutil.rmtree(self.directory, ignore_errors=True)


@pytest.fixture(scope="module")
def own_daemon():
    daemon = OwnDaemon()
    try:
        daemon.await_start()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("FEEDD_RUNTIME_DIR", daemon.directory)
            for name in ("RANK", "WORLD_SIZE"):
                patch.delenv(name, raising=False)
            yield daemon
    finally:
        daemon.stop()


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Two hundred images of noise in four classes."""
    root, random = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    for index in range(200):
        path = root / f"class{index % 4}" / f"{index:03}.ppm"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"P6 256 256 255\n" + random.bytes(3 * 256 * 256))
    return root
