"""Real daemons for tests, each in a directory of its own."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil


def program(name):
    """$FEEDD_TEST_PROGRAMS selects a sanitized build."""
    return shutil.which(name, path=os.environ.get("FEEDD_TEST_PROGRAMS"))


def wait_for(condition, what, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return result


def feedctl(*arguments, **options):
    command = [program("feedctl"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


class Daemon:
    def __init__(self, *flags, prefix=(), directory=None, **options):
        self.directory = Path(directory or tempfile.mkdtemp(prefix="feedd-test-"))
        self._log = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        command = [*prefix, program("feedd"), "--runtime-dir", self.directory, *map(str, flags)]
        self.process = subprocess.Popen(command, stderr=self._log, **options)
        self.expects_faults = False
        wait_for(lambda: "is ready" in self.log or self.process.poll() is not None, "the daemon")
        assert self.process.poll() is None, self.log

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
