"""A daemon from the installed feedd package, for the GPU tests and the GPU kit."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import feedd

PROGRAMS = Path(feedd.__file__).parent / "bin"


class OwnDaemon:
    """Shared with no one, since its engine gets killed."""

    def __init__(self, *flags):
        self.directory = tempfile.mkdtemp(prefix="feedd-gpu-")
        command = [PROGRAMS / "feedd", "--runtime-dir", self.directory, *flags]
        self.process = subprocess.Popen(command)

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
