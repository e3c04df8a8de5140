"""A FUSE mount that stands in for shared storage: it can be slow, stall, and say what was asked."""

import contextlib
import subprocess

import pytest
from daemons import PROGRAM_SOURCES, wait_for


class Server:
    """What is put in `files` appears in `mount`."""

    def __init__(self, root):
        self.files, self.control, self.mount = root / "files", root / "control", root / "mount"
        for folder in self.files, self.control, self.mount:
            folder.mkdir(exist_ok=True)
        (self.control / "log").touch()

    @contextlib.contextmanager
    def _linking(self, name, text):
        (self.control / name).symlink_to(text)
        try:
            yield
        finally:
            (self.control / name).unlink()

    def stalling(self, call, name="/"):
        return self._linking(call, name)

    def delaying(self, seconds):
        """Adds this to each open and read."""
        return self._linking("delay", str(round(seconds * 1e6)))

    def keeping_whole_seconds(self):
        return self._linking("coarse", "yes")

    def freezing_folder_times(self):
        return self._linking("bucket", "yes")

    def failing_reads(self, errno):
        return self._linking("fail", str(errno))

    def spoil_next_handle(self):
        """The handle of the next read gives ESTALE from then on."""
        (self.control / "stale").touch()

    def has_spoiled_a_handle(self):
        return not (self.control / "stale").exists()

    def limiting(self, bytes_per_second):
        return self._linking("rate", str(round(bytes_per_second)))

    def take_log(self):
        """The calls since the last time: ("open", path), or ("read", path, offset, bytes)."""
        with (self.control / "log").open("r+") as log:
            calls = [line.split() for line in log]
            log.truncate(0)
        return [(call, path, *map(int, numbers)) for call, path, *numbers in calls]

    def take_reads(self):
        return [call[1:] for call in self.take_log() if call[0] == "read"]


@contextlib.contextmanager
def serving(root):
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "fuse3"]).split()
    source = PROGRAM_SOURCES / "stalling_fs.c"
    subprocess.run(["cc", "-O2", "-o", root / "fs", source, *flags], check=True)
    server = Server(root)
    with subprocess.Popen([root / "fs", server.files, server.control, server.mount]) as process:
        try:
            wait_for(lambda: server.mount.is_mount() or process.poll() is not None, "the mount")
            assert server.mount.is_mount(), "FUSE is needed: see what was printed"
            yield server
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One for each file of tests, which may override it to put files there."""
    with serving(tmp_path_factory.mktemp("fuse")) as server:
        yield server
