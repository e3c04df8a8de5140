"""Time in which the whole job is suspended counts toward no timeout."""

import signal
import time
from contextlib import contextmanager

import psutil
import pytest
from daemons import Trainer, open_loader, wait_for

import feedd

pytestmark = pytest.mark.plain_build_only

TIMEOUT = 1.5


@contextmanager
def stopped(*processes):
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            process.send_signal(signal.SIGCONT)


def suspend(*processes):
    with stopped(*processes):
        time.sleep(TIMEOUT + 0.3)


def trainer_that_waits(folder, before, then):
    return Trainer(f"""
        loader = feedd.Loader({str(folder)!r}, batch_size=5, output="numpy", timeout={TIMEOUT})
        {before}
        print("ready")
        input()
        print("waiting")
        print({then}, loader.stats()["recoveries"])
    """)


def let_wait(trainer):
    print(file=trainer.stdin, flush=True)
    assert trainer.says() == "waiting"
    time.sleep(0.1)


@pytest.mark.parametrize("before", ["pass", "len(loader)"], ids=["opening", "batch"])
def test_the_job_goes_on_with_the_same_engine(start_daemon, folder, before):
    daemon = start_daemon("--engine-timeout", TIMEOUT)
    with open_loader(folder), trainer_that_waits(folder, before, "len(list(loader))") as trainer:
        assert trainer.says() == "ready"
        engine = daemon.engine
        with stopped(engine):  # it wakes last, so that both the others find it silent
            let_wait(trainer)
            suspend(trainer, daemon.process)
            time.sleep(0.1)
        assert trainer.says() == "10 0"
        assert daemon.engine == engine


def test_a_recovery_goes_on(start_daemon, folder):
    daemon = start_daemon()
    with trainer_that_waits(folder, "len(loader)", "len(list(loader))") as trainer:
        assert trainer.says() == "ready"
        daemon.end(signal.SIGTERM)
        let_wait(trainer)
        with stopped(trainer):
            daemon.start()
            time.sleep(TIMEOUT + 0.3)
        assert trainer.says() == "10 1"


def test_an_idle_daemon_stays(start_daemon, folder):
    daemon = start_daemon("--idle-exit", TIMEOUT)
    suspend(daemon.process)
    time.sleep(0.2)
    assert psutil.Process(daemon.process.pid).status() != psutil.STATUS_ZOMBIE
    wait_for(lambda: daemon.process.poll() == 0, "the daemon to exit")


def test_an_engine_that_is_stopped_alone_times_out_on_time(start_daemon, folder):
    daemon = start_daemon()
    with open_loader(folder, timeout=TIMEOUT) as loader, stopped(daemon.engine):
        began = time.monotonic()
        with pytest.raises(feedd.DaemonError, match="the engine is frozen"):
            list(loader)
        assert TIMEOUT <= time.monotonic() - began < 2 * TIMEOUT
