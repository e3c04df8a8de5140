"""The daemon's side of systemd's protocols. tests/service has the units, under systemd itself."""

import os
import socket
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest
from daemons import count_samples, feedctl, open_loader, program

SOCKETS = ("feedd.sock", "admin.sock")

pytestmark = pytest.mark.plain_build_only


class Manager:
    """Holds the sockets, starts daemons on them, and hears their notices."""

    def __init__(self, directory):
        self.directory = directory
        self.listeners = {}
        self.started = []
        self.notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notices.bind(str(directory / "notify"))
        self.notices.settimeout(30)

    def listen(self, name):
        if name not in self.listeners:
            self.listeners[name] = socket.create_server(
                str(self.directory / name), family=socket.AF_UNIX
            )
        return self.listeners[name].fileno()

    def start(self, *flags, names=SOCKETS, pid="$$", **environment):
        passed = [self.listen(name) for name in names]
        # Through high numbers, since one of them may be 3 or 4 already.
        moves = [f"{100 + i}<&{fd}-" for i, fd in enumerate(passed)]
        moves += [f"{3 + i}<&{100 + i}-" for i in range(len(passed))]
        script = f'LISTEN_PID={pid} LISTEN_FDS={len(passed)} exec "$@" {" ".join(moves)}'
        command = [program("feedd"), "--runtime-dir", self.directory, *flags]
        process = subprocess.Popen(
            ["bash", "-c", script, "bash", *command],
            pass_fds=passed,
            env={**os.environ, "NOTIFY_SOCKET": str(self.directory / "notify"), **environment},
            stderr=subprocess.PIPE,
            text=True,
        )
        self.started.append(process)
        return process

    def hears(self):
        return self.notices.recv(256).decode()

    def close(self):
        for process in self.started:
            process.kill()
            process.communicate()
        for each in [self.notices, *self.listeners.values()]:
            each.close()


@pytest.fixture
def manager(monkeypatch):
    with tempfile.TemporaryDirectory(prefix="feedd-test-") as directory:
        monkeypatch.setenv("FEEDD_RUNTIME_DIR", directory)
        manager = Manager(Path(directory))
        yield manager
        manager.close()


@pytest.mark.parametrize("names", [SOCKETS, SOCKETS[::-1]])
def test_passed_sockets_are_used_and_outlive_the_daemon(manager, folder, names):
    for _ in range(2):
        daemon = manager.start(names=names)
        assert manager.hears() == "READY=1"
        with open_loader(folder) as loader:
            assert count_samples(loader) == 50
            (engine,) = psutil.Process(daemon.pid).children()
            held = {os.readlink(fd) for fd in Path(f"/proc/{engine.pid}/fd").iterdir()}
        for listener in manager.listeners.values():
            assert f"socket:[{os.fstat(listener.fileno()).st_ino}]" not in held
        assert feedctl("status").returncode == 0
        daemon.terminate()
        assert manager.hears() == "STOPPING=1"
        assert daemon.wait(30) == 0
        assert all((manager.directory / name).is_socket() for name in SOCKETS)


@pytest.mark.parametrize(
    "names, complaint",
    [
        (["feedd.sock"], "passed no admin.sock"),
        (["other.sock", "admin.sock"], "passed no feedd.sock"),
        ([*SOCKETS, "other.sock"], "passed 3 sockets"),
    ],
)
def test_the_wrong_sockets_are_a_usage_error(manager, names, complaint):
    daemon = manager.start(names=names)
    assert daemon.wait(30) == 2
    assert complaint in daemon.stderr.read()


def test_a_daemon_started_by_hand_leaves_the_managers_sockets_alone(manager):
    daemon = manager.start(pid=1)  # as if inherited from another service
    assert daemon.wait(30) == 1
    assert "is listening in" in daemon.stderr.read()
    assert all((manager.directory / name).is_socket() for name in SOCKETS)


def test_the_watchdog_is_fed_without_passed_sockets_too(manager):
    manager.start(names=[], pid="", WATCHDOG_USEC="40000")
    assert [manager.hears() for _ in range(4)] == ["READY=1", *3 * ["WATCHDOG=1"]]
