"""Many kills, many streams, and neighbours that do their worst."""

import contextlib
import itertools
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from daemons import SUPPORT, Trainer, ring_mappings, wait_for
from loading import augmented, rows
from raw_client import RawClient
from shards import encoded, write_tar


@pytest.mark.alone
@pytest.mark.plain_build_only
def test_random_kills_under_two_ranks():
    command = [sys.executable, SUPPORT / "chaos.py", "30", "1"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_64_streams_at_once_outlive_their_engine(start_daemon, folder):
    expected = [rows(augmented(folder, 5, seed=seed)) for seed in range(4)]
    daemon = start_daemon("--workers", 4)
    daemon.expects_faults = True
    all_open = threading.Barrier(65, timeout=60)

    def run(number):
        with augmented(folder, 5, seed=number % 4) as loader:
            steps = iter(loader)
            first = next(steps)
            all_open.wait()
            all_open.wait()
            return rows([first, *steps]), loader.stats()["recoveries"]

    with ThreadPoolExecutor(64) as pool:
        results = pool.map(run, range(64))
        all_open.wait()
        streams = len(daemon.streams())
        daemon.engine.kill()
        all_open.wait()
        assert list(results) == [(pixels, 1) for pixels in expected] * 16
    assert streams == 64
    wait_for(lambda: not ring_mappings(daemon.engine.pid), "the rings to be unmapped")


@pytest.mark.plain_build_only
def test_a_frozen_client_holds_up_no_one_and_goes_on_later(folder):
    expected = rows(augmented(folder))
    script = f"""
        loader = open_loader({str(folder)!r}, prefetch=8)
        print("open")
        print(sum(int(batch.ids.sum()) for _ in range(100) for batch in loader))
    """
    with Trainer(script) as trainer:
        trainer.says()
        trainer.send_signal(signal.SIGSTOP)
        try:
            assert rows(augmented(folder, timeout=30)) == expected
        finally:
            trainer.send_signal(signal.SIGCONT)
        assert trainer.says() == str(100 * sum(range(50)))


def scribble(client, choices):
    """Mostly on the slots, since nonsense in the header soon ends the stream."""
    for slot in range(4):
        client.queue(slot, rows=50, flags=choices.randrange(2))
    client.submit()
    for _ in range(200):
        first = 0 if choices.random() < 0.02 else client.layout.first_slot
        at = choices.randrange(first, client.layout.first_slot if first == 0 else client.ring_size)
        size = min(choices.choice([1, 8, 4096]), client.ring_size - at)
        client.ring[at : at + size] = choices.randbytes(size)
    client.ring[:4608] = choices.randbytes(4608)
    client.ring_bell()


def test_scribbling_on_busy_rings_changes_no_other_streams_bytes(start_daemon, folder, tmp_path):
    daemon = start_daemon("--workers", 3)
    members = [[(f"{n}.png", encoded(n)), (f"{n}.txt", b"text" * n**2)] for n in range(50)]
    shard = write_tar(tmp_path / "a.tar", itertools.chain(*members))
    fields = '[{"name": "png", "type": "Image"}, {"name": "txt", "type": "Str"}]'
    transform = '[{"op": "RandomResizedCrop", "size": 32}, {"op": "RandomHorizontalFlip"}]'
    expected, bystander = rows(augmented(folder, 2)), augmented(folder, 2)
    given, choices = [], random.Random(0)
    for batch in bystander:
        given.append(batch)
        with RawClient(daemon) as client, contextlib.suppress(ConnectionResetError):
            client.start(shard, batch_size=50, fields=fields, transform=transform)
            scribble(client, choices)
    assert rows(given) == expected and bystander.stats()["recoveries"] == 0
    wait_for(lambda: len(ring_mappings(daemon.engine.pid)) == 1, "the rings to be unmapped")
