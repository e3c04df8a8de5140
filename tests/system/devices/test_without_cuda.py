"""A build for which no CUDA was found, and which leaves out the fetcher too."""

import os
import subprocess
import sys

import pytest
from daemons import Trainer, feedctl
from installs import AS_DEV_BUILDS, OPEN_ON_GPU, ROOT, empty_build_folder

pytestmark = pytest.mark.plain_build_only

REFUSAL = "this feedd was built without CUDA's headers"


def meson(*arguments):
    return subprocess.run(["meson", *arguments], capture_output=True, text=True)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """The installed tree, and what meson said of it."""
    stage = tmp_path_factory.mktemp("without_cuda")
    options = [f"-Dtoolkit={stage}", "-Dfetcher=disabled", *AS_DEV_BUILDS]
    options += [f"--prefix={stage}", f"-Dpython={sys.executable}", "-Dpython.platlibdir=python"]
    folder = empty_build_folder("test-without-cuda")
    setup = meson("setup", folder, ROOT, *options)
    assert setup.returncode == 0, setup.stdout
    install = meson("install", "-C", folder)
    assert install.returncode == 0, install.stdout
    return stage, setup.stdout


@pytest.fixture
def stage(build, monkeypatch):
    monkeypatch.setenv("FEEDD_TEST_PROGRAMS", str(build[0] / "bin"))
    return build[0]


def test_the_build_says_what_it_leaves_out(build):
    assert 'leaves out device="cuda", pin_memory and check-gpu' in build[1]


def test_a_build_that_requires_cuda_fails(tmp_path):
    setup = meson("setup", tmp_path, ROOT, f"-Dtoolkit={tmp_path}", "-Dcuda=enabled")
    assert setup.returncode != 0
    assert "no CUDA 12 or later was found" in setup.stdout


def test_check_gpu_says_why_it_cannot_run(stage):
    result = feedctl("check-gpu")
    assert result.returncode == 1
    assert REFUSAL in result.stderr


def test_a_gpu_stream_is_refused_and_others_work(stage, start_daemon, folder):
    start_daemon()
    script = f"""{OPEN_ON_GPU}
try:
    print(open_on_gpu({str(folder)!r}))
except feedd.SpecError as error:
    print(error)
print(len(list(open_loader({str(folder)!r}))))
"""
    with Trainer(script, env={**os.environ, "PYTHONPATH": str(stage / "python")}) as trainer:
        assert REFUSAL in trainer.says()
        assert trainer.says() == "10"
