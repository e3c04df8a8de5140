"""Storage that stops answering: an error that names the file, and no harm to other streams."""

import contextlib
import os
import re
import shutil
import socket
import struct
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from daemons import (
    Trainer,
    count_samples,
    feedctl,
    has_ended,
    open_loader,
    program,
    ring_mappings,
    wait_for,
)
from loading import ids, numbered
from raw_client import RawClient, frame
from shards import TEXT, text_tar

import feedd


@pytest.fixture(scope="module")
def server(server):
    numbered(server.files / "images", 300)
    for shard in range(3):
        text_tar(server.files / f"{shard}.tar", [f"{shard}-{n}" for n in range(5)])
    return server


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """An earlier test's staged copies would spare this one its reads."""
    monkeypatch.setenv("FEEDD_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    assert feedctl("cache", "drop", "--all").returncode == 0


@pytest.mark.parametrize(("call", "staging"), [("open", False), ("read", True)])
@pytest.mark.plain_build_only
def test_the_stuck_file_is_named_and_nothing_is_lost(server, call, staging):
    loader = open_loader(server.mount / "images", timeout=0.6, staging=staging)
    steps, given = iter(loader), []
    stuck = re.escape(f"stuck reading sample 42 from {server.mount}/images/only/042.png") + "$"
    with server.stalling(call, "042.png"), pytest.raises(feedd.DaemonError, match=stuck):
        given += steps
    assert ids(given) == list(range(40))
    assert ids(steps) == list(range(40, 300))


@pytest.mark.threads
@pytest.mark.parametrize(
    ("call", "flags"), [("open", []), ("read", []), ("read", ["--io", "threads"])]
)
def test_stuck_streams_hold_up_no_other(start_daemon, server, folder, call, flags):
    start_daemon("--workers", 6, *flags)
    stuck = [open_loader(server.mount / "images", batch_size=30, staging=False) for _ in range(2)]
    passes = list(map(iter, stuck))
    wait_for(lambda: all(each.stats()["ready_batches"] == 3 for each in stuck), "full rings")
    with server.stalling(call):
        # Each asks for more than the crew reads ahead, and than it has threads.
        given = [[next(steps) for _ in range(3)] for steps in passes]
        assert count_samples(open_loader(folder, timeout=10)) == 50
        assert [each.stats()["ready_batches"] for each in stuck] == [0, 0]
    for batches, steps in zip(given, passes, strict=True):
        assert ids([*batches, *steps]) == list(range(300))


@pytest.mark.plain_build_only
def test_a_link_from_a_local_folder_to_stuck_storage_holds_up_no_one(server, folder, tmp_path):
    shutil.copytree(server.files / "images" / "only", tmp_path / "a")
    (tmp_path / "a" / "020.png").unlink()
    (tmp_path / "a" / "020.png").symlink_to(server.mount / "images" / "only" / "020.png")
    loader = open_loader(tmp_path, timeout=0.4)
    with server.stalling("open"):
        with pytest.raises(feedd.DaemonError, match="stuck reading sample 20"):
            count_samples(loader)
        assert count_samples(open_loader(folder, timeout=10)) == 50


@pytest.mark.parametrize(
    ("source", "call", "name"), [("images", "list", "images/only"), ("{0..2}.tar", "read", "1.tar")]
)
def test_a_stuck_open_names_its_file(server, folder, source, call, name):
    options = {"fields": TEXT} if "tar" in source else {}
    with server.stalling(call, name):
        with pytest.raises(feedd.DaemonError, match=f"stuck opening {server.mount}/{name}$"):
            open_loader(f"{server.mount}/{source}", timeout=0.5, **options)
        assert count_samples(open_loader(folder, timeout=10)) == 50
    assert count_samples(open_loader(f"{server.mount}/{source}", **options)) in (300, 15)


@pytest.mark.plain_build_only
def test_abandoned_opens_are_limited(start_daemon, server, folder):
    daemon = start_daemon("--workers", 1)

    def stuck():
        tasks = Path(f"/proc/{daemon.engine.pid}/task")
        return sum(name.read_text() == "feedd-open\n" for name in tasks.glob("*/comm"))

    def opens():
        with RawClient(daemon) as client:
            client.send_open(folder)
            return client.receive()[0].HasField("opened")

    with server.stalling("open"):
        with contextlib.ExitStack() as stack:
            for _ in range(128):
                stack.enter_context(RawClient(daemon)).send_open(server.mount / "0.tar")
            wait_for(lambda: len(daemon.streams()) == 128 == stuck(), "all to be stuck")
        wait_for(lambda: not daemon.streams(), "all to be abandoned")
        with pytest.raises(feedd.DaemonError, match="128 earlier loaders"):
            open_loader(server.mount / "0.tar")
        assert stuck() == 128
    wait_for(opens, "room")


@pytest.mark.plain_build_only
def test_a_dead_clients_ring_comes_back_while_its_reads_are_stuck(start_daemon, server):
    daemon = start_daemon()
    script = f"print(len(loader := open_loader({str(server.mount / 'images')!r})))"
    with server.stalling("read", "007.png"), Trainer(script) as trainer:
        trainer.says()
        wait_for(lambda: daemon.streams()[0]["slots"]["ready"] == 2, "all but the stuck batch")
        assert ring_mappings(daemon.engine.pid)
        trainer.kill()
        wait_for(lambda: not ring_mappings(daemon.engine.pid), "the ring to be let go")


@pytest.mark.plain_build_only
def test_an_engine_that_cannot_finish_dying_is_left_behind(start_daemon, server):
    daemon = start_daemon()
    daemon.expects_faults = True
    with server.stalling("read", "007.png"):
        loader = open_loader(server.mount / "images", timeout=1)
        steps = iter(loader)
        given = [next(steps)]
        wait_for(lambda: loader.stats()["ready_batches"] == 2, "all but the stuck batch")
        daemon.engine.kill()
        began = time.monotonic()
        with pytest.raises(feedd.DaemonError, match=r"reading sample 7 from .*007\.png"):
            next(steps)
        assert time.monotonic() - began < 10
    assert ids([*given, *steps]) == list(range(300))


@pytest.mark.plain_build_only
def test_files_that_never_close_stall_neither_the_daemon_nor_its_successor(
    start_daemon, server, folder
):
    daemon, query = start_daemon("--workers", 1), frame(query={})
    first = daemon.process

    def refusal(name, before=b""):
        with RawClient(daemon, name) as client:
            if before:
                client.send(before)
            client.send(query[len(before) :], file.fileno())
            return client.last_words()

    # Any process that we started would close the file too, so a shell waits to be the successor.
    script = 'read go && exec "$0" --runtime-dir "$1"'
    command = ["sh", "-c", script, program("feedd"), daemon.directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as successor:
        try:
            with open(server.mount / "0.tar") as file, server.stalling("flush"):
                for name in ("feedd.sock", "admin.sock"):
                    assert "O_PATH" in refusal(name) and "O_PATH" in refusal(name, query[:9])
                assert count_samples(open_loader(folder, timeout=10)) == 50
                assert any("do not finish closing" in refusal("feedd.sock") for _ in range(64))
                first.kill()
                wait_for(lambda: has_ended(psutil.Process(first.pid)), "the daemon to end")
                os.write(successor.stdin.fileno(), b"\n")
                assert b"is ready" in successor.stderr.readline()
        finally:
            successor.terminate()
    daemon.expects_faults = True


@pytest.mark.threads
@pytest.mark.parametrize("name", ["feedd.sock", "admin.sock"])
def test_a_lingering_socket_left_unread_stalls_nobody(start_daemon, name):
    daemon = start_daemon()
    with socket.create_server(("127.0.0.1", 0)) as listener, RawClient(daemon, name) as client:
        with socket.create_connection(listener.getsockname()) as lingering:
            lingering.setblocking(False)
            with contextlib.suppress(BlockingIOError):
                while True:
                    lingering.send(bytes(2**20))
            lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 600))
            supervisor = psutil.Process(daemon.process.pid)
            supervisor.suspend()
            client.send(b"no frame of feedd's")
            client.send(b"!", lingering.fileno())
        supervisor.resume()
        assert client.last_words()
        assert daemon.status()["engines"] == []


def test_a_cache_folder_that_is_not_local_gets_no_seek_tables(start_daemon, server, folder, caplog):
    start_daemon("--cache-dir", server.mount / "not" / "made" / "yet")
    fields = {"a": feedd.Image(key="image"), "b": feedd.Image(key="image")}
    assert count_samples(open_loader(folder, fields=fields)) == 50
    assert caplog.text.count("is not on a local disk, so it keeps no seek tables") == 1
