"""Processes that die or freeze, on either side."""

import os
import signal

import psutil
import pytest
from daemons import Trainer, count_samples, has_ended, open_loader, ring_mappings, wait_for

import feedd


def freeze(process):
    process.suspend()
    wait_for(lambda: process.status() == psutil.STATUS_STOPPED, "the process to stop")


def run_for_ever(loader):
    while True:
        count_samples(loader)


def test_a_frozen_engine_ends_in_the_timeout(start_daemon, folder):
    daemon = start_daemon()
    loader = open_loader(folder, timeout=1)
    freeze(daemon.engine)
    with pytest.raises(feedd.DaemonError, match="timeout of 1 s: the engine is frozen"):
        run_for_ever(loader)
    with pytest.raises(feedd.DaemonError, match=r"timed out after 0\.2 s"):
        open_loader(folder, timeout=0.2)
    daemon.engine.resume()
    assert count_samples(loader) == 50


def test_the_next_client_gets_a_new_engine(start_daemon, folder):
    daemon = start_daemon()
    daemon.expects_faults = True
    for _ in range(5):
        assert count_samples(open_loader(folder)) == 50
        os.kill(daemon.status()["engines"][0]["pid"], signal.SIGKILL)
    wait_for(lambda: daemon.status()["engine_failures"] == 5, "the failures to be counted")
    assert "signal 9" in daemon.status()["last_failure"]


def test_an_inherited_child_is_no_engine_failure(start_daemon):
    daemon = start_daemon(prefix=["sh", "-c", 'sleep 600 & exec "$@"', "sh"])
    (stranger,) = psutil.Process(daemon.process.pid).children()
    stranger.kill()
    wait_for(lambda: not stranger.is_running(), "the child to be reaped")
    assert daemon.status()["engine_failures"] == 0


def test_a_daemon_restarts_over_the_sockets_of_a_killed_one(start_daemon, folder):
    first = start_daemon()
    first.expects_faults = True
    first.process.kill()
    first.process.wait()
    with pytest.raises(feedd.DaemonError, match="no feedd daemon is running"):
        open_loader(folder)
    start_daemon(directory=first.directory)
    assert count_samples(open_loader(folder)) == 50


def test_a_killed_client_gives_everything_back(start_daemon, folder):
    daemon = start_daemon("--io", "threads")
    survivor = open_loader(folder)
    wait_for(lambda: survivor.stats()["ready_batches"] == 3, "the ring to fill")
    engine, supervisor = daemon.engine, psutil.Process(daemon.process.pid)

    def resources():
        return engine.num_fds(), supervisor.num_fds(), ring_mappings(engine.pid)

    before = resources()
    script = f"""
        loader = open_loader({str(folder)!r})
        print("running")
        while True:
            list(loader)
    """
    for _ in range(2):
        with Trainer(script) as first, Trainer(script) as second:
            try:
                assert first.says() == second.says() == "running"
                assert len(ring_mappings(engine.pid)) == 3
            finally:
                first.kill()
                second.kill()
        wait_for(lambda: resources() == before, "the clients' resources")
    assert count_samples(survivor) == 50


def test_a_forked_child_keeps_only_the_batches_that_were_held(start_daemon, folder):
    daemon = start_daemon()
    script = f"""
        import ctypes, mmap
        loader = open_loader({str(folder)!r}, transform=feedd.transforms.Resize((512, 512)))
        held = next(iter(loader))[0]
        expected = held.copy()
        if os.fork() == 0:
            print(os.getpid())
            sys.stdin.readline()
            (ring,) = (line for line in open("/proc/self/maps") if " rw-s " in line)
            start, end = (int(number, 16) for number in ring.split()[0].split("-"))
            resident = ctypes.create_string_buffer((end - start) // mmap.PAGESIZE)
            ctypes.CDLL(None).mincore(
                ctypes.c_void_p(start), ctypes.c_size_t(end - start), resident)
            batches = resident.raw.count(1) * mmap.PAGESIZE / held.nbytes
            print(round(batches), (held == expected).all())
    """
    with Trainer(script) as trainer:
        child = psutil.Process(int(trainer.says()))
        trainer.kill()
        wait_for(lambda: not daemon.streams(), "the stream to end")
        wait_for(lambda: not ring_mappings(daemon.engine.pid), "the ring to be unmapped")
        assert not has_ended(child)
        print(file=trainer.stdin, flush=True)
        assert trainer.says() == "1 True"
