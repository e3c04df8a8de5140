"""Real daemons for tests, each in a directory of its own."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import psutil
import pytest

import feedd

SUPPORT = Path(__file__).resolve().parent
PROGRAM_SOURCES = SUPPORT / "programs"

# For a daemon whose clients are root, and have mounts of their own.
FOREIGN_ROOT = "[access]\nallow_foreign_root = yes\n"


def program(name):
    """$FEEDD_TEST_PROGRAMS selects a sanitized build."""
    return shutil.which(name, path=os.environ.get("FEEDD_TEST_PROGRAMS"))


def build_under_test():
    """The build folder that those programs came from, which has the tests' own programs too."""
    programs = os.environ.get("FEEDD_TEST_PROGRAMS")
    return Path(programs).parents[1] if programs else Path(os.environ["FEEDD_TEST_BUILD"])


def wait_for(condition, what, seconds=30, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return result


def feedctl(*arguments, **options):
    command = [program("feedctl"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def open_loader(source, **options):
    loader = feedd.Loader(source, **{"batch_size": 5, "output": "numpy", "timeout": 60, **options})
    len(loader)
    return loader


def count_samples(loader):
    return sum(len(batch.ids) for batch in loader)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def ring_mappings(pid):
    """The lines of a process's memory map that are rings."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return [line for line in lines if "/dev/shm/#" in line or "memfd:feedd-ring" in line]


def private_mib(pid):
    """Resident memory that is no file's and no ring's."""
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def with_own_mounts(setup):
    """A command prefix that runs the shell command `setup` in a new mount namespace."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("this user may not make a mount namespace")
    return ["unshare", "--mount", "sh", "-c", f'{setup} && exec "$@"', "sh"]


class Trainer(subprocess.Popen):
    """Runs `script` in another process, which then stays until the `with` block ends."""

    PRELUDE = """
import os, sys, numpy, feedd
def open_loader(source, **options):
    loader = feedd.Loader(source, batch_size=5, output="numpy", timeout=60, **options)
    len(loader)
    return loader
"""

    def __init__(self, script, *, prefix=(), python=sys.executable, **options):
        program = f"{self.PRELUDE}{textwrap.dedent(script)}\nsys.stdin.read()"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        super().__init__([*prefix, python, "-uc", program], **pipes, **options)

    def says(self):
        line = self.stdout.readline()
        assert line, "the trainer has ended"
        return line.rstrip("\n")


class Daemon:
    def __init__(self, *flags, prefix=(), directory=None, config=None, **options):
        self.directory = Path(directory or tempfile.mkdtemp(prefix="feedd-test-"))
        self._log = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        if config is not None:
            self.config = self.directory / "feedd.conf"
            self.config.write_text(config)
            flags = ("--config", self.config, *flags)
        command = [*prefix, program("feedd"), "--runtime-dir", self.directory, *map(str, flags)]
        self._spawn = lambda: subprocess.Popen(command, stderr=self._log, **options)
        self.expects_faults = False
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        starts = self.log.count("is ready")
        self.process = self._spawn()
        wait_for(
            lambda: self.log.count("is ready") > starts or self.process.poll() is not None,
            "the daemon",
        )
        assert self.process.poll() is None, self.log

    def end(self, number):
        self.process.send_signal(number)
        self.process.wait(30)

    def restart(self, number):
        self.end(number)
        self.start()

    @property
    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    @property
    def engine(self):
        (engine,) = psutil.Process(self.process.pid).children()
        return engine

    def status(self):
        result = feedctl("status", "--json", "--runtime-dir", self.directory)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def streams(self):
        return [stream for engine in self.status()["engines"] for stream in engine["streams"]]

    def caches(self, *arguments):
        result = feedctl("cache", *arguments, "--json", "--runtime-dir", self.directory)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["caches"]

    def stop(self):
        """Fails if the daemon or its engine crashed, leaked or upset a sanitizer."""
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        status = self.process.wait(30)
        log = self.log
        self._log.close()
        shutil.rmtree(self.directory, ignore_errors=True)
        assert "Sanitizer" not in log and "runtime error" not in log, log
        assert self.expects_faults or (status == 0 and "feedd fault" not in log), log
