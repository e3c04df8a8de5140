"""Builds of the Python package, installed away from this checkout."""

import os
import shutil
import subprocess
import sys
import uuid
import venv
from pathlib import Path

import numpy

import feedd

FEEDCTL = Path(feedd.__file__).parent / "bin" / "feedctl"  # the Python package's own
ROOT = Path(__file__).resolve().parents[3]

# With ./dev's compiler flags, nearly every object is in the cache. Debug info is slow to pack.
AS_DEV_BUILDS = ["-Dbuildtype=debugoptimized", "-Dwerror=true", "-Dc_link_args=-Wl,--strip-debug"]

# The arguments of a GPU stream, given without PyTorch, which cannot run on the simulator.
OPEN_ON_GPU = """
def open_on_gpu(source):
    options = feedd.Loader(source, batch_size=5, output="numpy", timeout=60)._options
    return feedd._native.Loader(**options, rank=0, world_size=1, device_type=2, device_id=0)
"""


def pip(*arguments):
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    # With this checkout's feedd on its path, pip would find nothing to install.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(command, check=True, env=environment)


def empty_build_folder(name):
    """Beside ./dev's own, so the compiler's cache knows the sources by the same relative paths."""
    folder = ROOT / "build" / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def build_wheel(directory):
    """What `pip install .` builds, but from the objects that ./dev has compiled already."""
    offline = ["--no-build-isolation", "--no-deps", "--no-index"]
    quick = [f"--config-settings=build-dir={directory}"]
    quick += [f"--config-settings=setup-args={option}" for option in AS_DEV_BUILDS]
    pip("wheel", *offline, *quick, "--wheel-dir", directory, ROOT)
    (wheel,) = directory.glob("*.whl")
    return wheel


class Install:
    """A venv that holds one wheel and NumPy, and is on no PATH."""

    def __init__(self, wheel, directory):
        venv.create(directory, symlinks=True)
        self.bin = directory / "bin"
        (self.packages,) = directory.glob("lib/python*/site-packages")
        self.programs = self.packages / "feedd" / "bin"
        pip("--python", self.bin / "python", "install", "--no-index", "--no-deps", wheel)
        for part in Path(numpy.__file__).parents[1].glob("numpy*"):
            (self.packages / part.name).symlink_to(part)

    @staticmethod
    def environment(**variables):
        """A job id of its own gives it a daemon of its own."""
        names = {"PATH": os.defpath, "SLURM_JOB_ID": uuid.uuid4().hex, **variables}
        return {name: str(value) for name, value in names.items()}
