import os
import signal
import subprocess
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from daemons import PROGRAM_SOURCES, Daemon
from file_server import server  # noqa: F401 (a fixture)
from object_stores.fixtures import (  # noqa: F401 (fixtures)
    certificate,
    gcs,
    hide_clouds,
    hub,
    minio,
    s3,
    serve,
    use,
)
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]

# These start first, or a core would be left to finish one of them alone.
SLOW_FILES = {"each_failure", "numa_guest", "install", "bench", "handoff_faults", "threads"}

# Their bytes depend on the compiler's code, so they also run against the build that users get.
FOR_BOTH_BUILDS = {"decode", "seek_tables", "masks", "values", "audio", "order", "stored_formats"}
FOR_BOTH_BUILDS |= {"transform", "pixel_steps", "warps", "augmented_bytes", "mixing", "tokens"}

# Helpers that assert. The first is also a plugin.
pytest.register_assert_rewrite("simulator", "token_rows")

# Tests run side by side, and PyTorch's threads would spin while they wait for a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

hide_clouds()


def pytest_configure(config):
    # A shell starts background jobs with Ctrl-C ignored, and some tests press it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "threads: also run against a ThreadSanitizer build")
    config.addinivalue_line("markers", "plain_build_only: gains nothing from a sanitized daemon")
    config.addinivalue_line("markers", "both_builds: against the plain and the sanitized daemon")
    config.addinivalue_line("markers", "arm: also run against a daemon on an emulated Arm CPU")
    config.addinivalue_line("markers", "alone: measures time, so no other test may run beside it")


def subject_of(item):
    return item.path.stem.removeprefix("test_")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if subject_of(item) in FOR_BOTH_BUILDS:
            item.add_marker("both_builds")
    items.sort(key=lambda item: subject_of(item) not in SLOW_FILES)


@pytest.fixture(scope="session")
def data():
    """Real files from other projects, which are not part of this one."""
    path = Path(os.environ.get("FEEDD_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not path.is_dir():
        pytest.skip(f"the real test files are not in {path}; set FEEDD_TEST_DATA")
    return path


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory):
    """Of every daemon that is not given another."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEEDD_CACHE_DIR", str(path := tmp_path_factory.mktemp("cache")))
        yield path


@pytest.fixture(scope="session")
def shared_daemon(cache_dir):
    with Daemon() as daemon:
        yield daemon


@pytest.fixture(autouse=True)
def daemon(shared_daemon, monkeypatch):
    monkeypatch.setenv("FEEDD_RUNTIME_DIR", str(shared_daemon.directory))
    for name in ("RANK", "WORLD_SIZE"):
        monkeypatch.delenv(name, raising=False)
    return shared_daemon


@pytest.fixture
def start_daemon(daemon, monkeypatch):
    """Starts another daemon, which loaders opened later in the test will use."""
    started = []

    def start(*flags, **options):
        started.append(Daemon(*flags, **options))
        monkeypatch.setenv("FEEDD_RUNTIME_DIR", str(started[-1].directory))
        return started[-1]

    yield start
    for extra in started:
        extra.stop()


@pytest.fixture
def bench_module(monkeypatch):
    """Imports one of the benchmark's."""
    monkeypatch.syspath_prepend(ROOT / "tests" / "bench")
    return import_module


@pytest.fixture(scope="session")
def without(tmp_path_factory):
    """Gives a command prefix that blocks the named system calls."""
    launcher = tmp_path_factory.mktemp("launcher") / "without_syscalls"
    subprocess.run(["cc", "-o", launcher, PROGRAM_SOURCES / "without_syscalls.c"], check=True)
    return lambda *calls: [word for call in calls for word in (launcher, call)]


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Fifty different 40 x 48 images in five classes. Lossless, so the same on every machine."""
    root = tmp_path_factory.mktemp("folder")
    y, x, channel = np.indices((40, 48, 3))
    for index in range(50):
        path = root / f"class{index // 10}" / f"{index:02}.ppm"
        path.parent.mkdir(exist_ok=True)
        pixels = (index * 5 + x * (3 + channel) + y * y // (2 + index % 7)) % 256
        Image.fromarray(pixels.astype(np.uint8)).save(path)
    return root
