"""A pytest plugin: machines with simulated GPUs. See tests/cuda/README.md."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from daemons import Daemon, Trainer, build_under_test

# Reading a batch is quicker than uploading it, so a batch that is given too early shows.
TIMES = {"CUDA_SIM_DELAY_US": "50", "CUDA_SIM_UPLOAD_US": "3000"}


class Machine:
    """`settings` are the simulator's, in lower case and without CUDA_SIM_; or whole names."""

    def __init__(self, directory, folder):
        self.directory, self.folder = directory, folder
        # Python is never sanitized, and the programs may be.
        self.plain_libraries = Path(os.environ["FEEDD_TEST_BUILD"]) / "tests" / "cuda"
        self.libraries = build_under_test() / "tests" / "cuda"
        self.daemon = None
        self._trainers = []

    def environment(self, libraries=None, **settings):
        names = {name: name if name.isupper() else f"CUDA_SIM_{name.upper()}" for name in settings}
        environment = {**os.environ, **TIMES, "CUDA_SIM_DIR": str(self.directory)}
        environment.pop("CUDA_VISIBLE_DEVICES", None)
        environment["LD_LIBRARY_PATH"] = str(libraries or self.libraries)
        if self.daemon:
            environment["FEEDD_RUNTIME_DIR"] = str(self.daemon.directory)
        return environment | {names[name]: str(value) for name, value in settings.items()}

    def start_daemon(self, *flags, **settings):
        self.stop_daemon()
        self.daemon = Daemon("--workers", 2, *flags, env=self.environment(**settings))
        return self.daemon

    def stop_daemon(self):
        daemon, self.daemon = self.daemon, None
        if daemon:
            daemon.stop()

    def _prepare(self, script, settings, variables):
        if not self.daemon:
            self.start_daemon()
        variables = {"FOLDER": str(self.folder), **variables}
        source = (
            f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
            "from simulated_trainer import *; from feedd import transforms\n"
            f"globals().update({variables!r}); use_folder(FOLDER)\n{textwrap.dedent(script)}"
        )
        return source, self.environment(**{"libraries": self.plain_libraries, **(settings or {})})

    def run(self, script, settings=None, prefix=(), **variables):
        """Runs a script that has all of simulated_trainer.py, and gives what it printed."""
        source, environment = self._prepare(script, settings, variables)
        result = subprocess.run(
            [*prefix, sys.executable, "-c", source], env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def start(self, script, settings=None, **variables):
        """The same in the background. The script may pause() until resume() is called."""
        source, environment = self._prepare(script, settings, variables)
        self._trainers.append(PausingTrainer(source, env=environment))
        return self._trainers[-1]

    def borrow(self, scenario, path, **settings):
        """Runs a scenario of borrow_batches.c."""
        if not self.daemon:
            self.start_daemon()
        command = [self.libraries / "borrow_batches", self.folder, scenario, path]
        environment = self.environment(**settings)
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def lines(self, name):
        path = self.directory / name
        return path.read_text().splitlines() if path.exists() else []

    def gpus_used_by(self, pid):
        """The GPU of each context that the process has ever made."""
        contexts = (map(int, line.split()) for line in self.lines("contexts"))
        return [gpu for owner, gpu in contexts if owner == pid]

    def take_violations(self):
        violations = self.lines("violations")
        (self.directory / "violations").unlink(missing_ok=True)
        return violations

    def stop(self):
        for trainer in self._trainers:
            with trainer:
                trainer.kill()
        self.stop_daemon()


class PausingTrainer(Trainer):
    PRELUDE = ""

    def resume(self):
        """Gives the next line that the script prints."""
        print(file=self.stdin, flush=True)
        return self.says()


@pytest.fixture
def machine(tmp_path_factory, folder):
    build = Path(os.environ.get("FEEDD_TEST_BUILD", "/nonexistent"))
    if not (build / "tests" / "cuda" / "libcuda.so.1").exists():
        pytest.skip("the CUDA simulator is not built: run this through ./dev, with the toolkit")
    machine = Machine(tmp_path_factory.mktemp("cuda"), folder)
    yield machine
    machine.stop()
    assert machine.take_violations() == []


@pytest.fixture(params=["ipc", "upload"])
def handoff(request):
    return request.param
