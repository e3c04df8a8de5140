"""The figures of a stream, against the trainer's own clock and the kernel's."""

import io
import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from daemons import feedctl, wait_for
from loading import AUGMENT, augmented, contents, indexed, load, numbered
from PIL import Image

from feedd import transforms as T

STAGES = "cached_read", "decode", "transform", "collate"


@pytest.fixture(scope="module")
def server(server):
    numbered(server.files / "images", 200)
    return server


def from_server(server, count, batch_size=1, **options):
    options = {"transform": AUGMENT, "staging": False, "prefetch": 1, **options}
    return indexed(server.mount / "images", count, batch_size=batch_size, **options)


def timed_pass(loader, step_seconds):
    """The waits, and the time in all."""
    waits, steps = [], iter(loader)
    len(loader)
    began = time.perf_counter()
    while True:
        asked = time.perf_counter()
        if next(steps, None) is None:
            return np.array(waits), asked - began
        waits.append(time.perf_counter() - asked)
        time.sleep(step_seconds)


def write_photo(path, side, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (side, side, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", progressive=True)
    path.write_bytes(file.getvalue())


@pytest.mark.alone
@pytest.mark.plain_build_only
@pytest.mark.parametrize("delay", [0, 0.012, 0.03])
def test_the_stall_ratio_agrees_with_the_trainers_clock(start_daemon, server, delay):
    daemon = start_daemon()
    with server.delaying(delay), from_server(server, 25) as loader:
        waits, total = timed_pass(loader, 0.02)
        stats, (stream,), text = loader.stats(), daemon.streams(), feedctl("status").stdout
    for figures in stats, stream["trainer"]:
        assert figures["stall_ratio"] == pytest.approx(waits.sum() / total, abs=0.02)
        parts = sum(figures[f"{part}_seconds"] for part in ("wait", "client", "step"))
        assert parts == pytest.approx(total, rel=0.03)
    if delay == 0.03:
        assert stream["trainer"]["critical"] and "(critical)" in text
        assert stats["wait_p50_seconds"] == pytest.approx(np.median(waits), rel=0.15)


@pytest.mark.plain_build_only
def test_one_long_wait_shows_in_the_tail_and_by_name(start_daemon, server):
    daemon = start_daemon()
    with from_server(server, 60) as loader, ThreadPoolExecutor(1) as threads:
        steps = iter(loader)
        contents(next(steps) for _ in range(30))
        with server.stalling("read", "040.png"):
            contents(next(steps) for _ in range(10))
            rest = threads.submit(contents, steps)
            wait_for(lambda: daemon.streams()[0]["trainer"]["wait_seconds"] > 1, "a long wait")
        rest.result()
        (stream,) = daemon.streams()
    trainer = stream["trainer"]
    assert trainer["wait_p50_seconds"] < 0.1 < 0.5 < trainer["wait_p99_seconds"]
    assert trainer["wait_p99_seconds"] == pytest.approx(trainer["longest_wait_seconds"], rel=0.07)
    slowest = stream["slowest"][0]
    assert slowest["name"].endswith("/040.png") and slowest["read_seconds"] > 0.5


@pytest.mark.alone
@pytest.mark.plain_build_only
def test_stage_times_add_up_to_the_engines_cpu_time(start_daemon, tmp_path):
    for number in range(8):
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        write_photo(tmp_path / f"{number % 2}/{number}.jpg", 300, number)
    daemon = start_daemon("--workers", 1)
    steps = [T.RandomResizedCrop(256), T.ColorJitter(0.4, 0.4, 0.4), T.ToTensor()]
    options = {"sampler": list(range(8)) * 30, "batch_transform": T.MixUp(num_classes=2)}
    with load(tmp_path, transform=steps, **options) as loader:
        shares = []
        for _ in range(12):
            before, cpu = loader.stats(), sum(daemon.engine.cpu_times()[:2])
            for _ in loader:
                pass
            after, cpu = loader.stats(), sum(daemon.engine.cpu_times()[:2]) - cpu
            times = [after[f"{stage}_seconds"] - before[f"{stage}_seconds"] for stage in STAGES]
            shares.append(sum(times) / cpu)
            if abs(shares[-1] - 1) < 0.1 and len(shares) > 1:
                break
    print(f"the stages' share of the CPU time: {shares}")
    assert min(times) > 0 and shares[-1] == pytest.approx(1, abs=0.1)


def test_queue_depth_and_epoch_gaps(start_daemon, folder):
    daemon = start_daemon()
    with augmented(folder, 10) as loader:
        for _ in range(3):
            steps = iter(loader)
            while wait_for(lambda: loader.stats()["ready_batches"] == 3, "a full queue"):
                if next(steps, None) is None:
                    break
            time.sleep(0.2)
        trainer = daemon.streams()[0]["trainer"]
    assert (trainer["steps"], trainer["samples"], trainer["epoch"]) == (15, 150, 2)
    assert trainer["depth_counts"] == [0, 0, 0, 15] and trainer["longest_wait_seconds"] == 0
    assert (trainer["epoch_gaps"], trainer["epoch_gap_seconds"]) == (2, 0)


@pytest.mark.plain_build_only
def test_a_sampler_leaves_a_gap_between_epochs_and_the_pause_is_no_step(server):
    with server.delaying(0.03), from_server(server, 1) as loader:
        contents(loader)
        time.sleep(0.5)
        contents(loader)
        stats = loader.stats()
    assert 0.03 < stats["epoch_gap_seconds"] < stats["wait_seconds"] and stats["step_seconds"] < 0.4


def test_the_costliest_sample_is_named(start_daemon, tmp_path):
    daemon = start_daemon()
    numbered(tmp_path, 100)
    write_photo(tmp_path / "only" / "077\x1b[2J.jpg", 1500)
    with indexed(tmp_path, 101, transform=AUGMENT) as loader:
        contents(loader), contents(loader)
        (stream,) = daemon.streams()
    assert len({sample["id"] for sample in stream["slowest"]}) == 5
    assert stream["slowest"][0]["name"] == rf"{tmp_path}/only/077\x1b[2J.jpg"
    assert stream["slow_samples"] >= 2 and stream["slow_seconds"] >= stream["slowest"][0]["seconds"]


@pytest.mark.plain_build_only
def test_python_steps_count_as_input(folder):
    def slow(image):
        time.sleep(0.004)
        return image

    with load(folder, transform=[T.CenterCrop(8), slow, T.ToTensor()], output="torch") as loader:
        for _ in loader:
            pass
        stats = loader.stats()
    assert stats["client_seconds"] > 0.2 and stats["stall_ratio"] > 0.7


def test_a_slow_sampler_counts_as_input(folder):
    class Sampler:
        def __iter__(self):
            time.sleep(0.1)
            for index in range(50):
                time.sleep(0.004)
                yield index

    with augmented(folder, 5, shuffle=False, sampler=Sampler()) as loader:
        contents(loader)
        assert loader.stats()["client_seconds"] > 0.3


@pytest.mark.plain_build_only
def test_the_skew_between_ranks(start_daemon, server, monkeypatch):
    start_daemon()
    monkeypatch.setenv("WORLD_SIZE", "3")
    loaders = []
    for rank in range(3):
        monkeypatch.setenv("RANK", str(rank))
        loaders.append(from_server(server, 4, rank=0, world_size=1))
        with server.delaying(0.05 * (rank == 1)):
            contents(loaders[-1])
    (job,) = json.loads(feedctl("status", "--json").stdout)["jobs"]
    assert (job["ranks"], job["slowest_rank"]) == (3, 1) and job["skew_seconds"] > 0.05


def test_a_recovery_keeps_the_loaders_figures(start_daemon, folder):
    daemon = start_daemon()
    daemon.expects_faults = True
    with augmented(folder, 5, prefetch=1) as loader:
        contents(loader)
        before = loader.stats()
        daemon.engine.kill()
        contents(loader)
        after = loader.stats()
        assert daemon.streams()[0]["trainer"]["steps"] <= 10
    assert after["wait_seconds"] > before["wait_seconds"]
    assert after["longest_wait_seconds"] >= 0.5 * after["recovery_seconds"] > 0


@pytest.mark.plain_build_only
def test_an_engine_that_missed_the_start_of_a_window_has_no_figures_in_it(start_daemon, folder):
    daemon = start_daemon()
    with augmented(folder) as loader, ThreadPoolExecutor(1) as thread:
        contents(loader)
        daemon.engine.suspend()
        try:
            window = thread.submit(feedctl, "top", "--json", "--seconds", 1.5)
            time.sleep(3)  # the supervisor gives up on it after 2 s
        finally:
            daemon.engine.resume()
        (engine,) = json.loads(window.result().stdout)["engines"]
    assert not engine["answering"] and engine["streams"] == []
