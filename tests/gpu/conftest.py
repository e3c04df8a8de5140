"""Tests for a real GPU. They need only feedd, PyTorch, NumPy and pytest, and this folder."""

import numpy as np
import pytest
from own_daemons import OwnDaemon


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU and a CUDA build of PyTorch")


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
