"""A Loader's Python steps in worker processes: all but the speed is as in the trainer."""

import gc
import multiprocessing
import os
import pickle
import random
import signal
import threading
import time
import traceback

import numpy as np
import pytest
import torch
from loading import contents, epochs, ids, load, numbered, place
from PIL import ImageOps

import feedd
from feedd import transforms as own
from feedd._transforms import runner

pytestmark = pytest.mark.plain_build_only


def noisy(image):
    return image + torch.rand(image.shape) + np.random.rand() + random.random()


def own_pid(image):
    return torch.tensor(os.getpid())


def number_of(image):
    return image.getpixel((0, 0))[0]


def with_steps(source, *steps, **options):
    options = {"batch_size": 4, "num_workers": 2, **options}
    return load(source, transform=[own.RandomCrop(4), *steps], **options)


def with_noise(source, **options):
    return with_steps(source, own.ToTensor(), noisy, **options)


def pids_of(batches):
    return {pid for batch in batches for pid in batch[0].tolist()}


@pytest.fixture
def twenty(tmp_path):
    return numbered(tmp_path, 20)


@pytest.fixture
def eager(monkeypatch):
    """By default, workers start after the first batch, however cheap."""
    monkeypatch.setattr(runner, "default_workers", lambda: 2)
    for name in "_LEAST_PASS_SECONDS", "_LEAST_BATCH_SECONDS", "_SECONDS_PER_BYTE":
        monkeypatch.setattr(runner, name, 0)


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": True, "rank": 1, "world_size": 2, "pad_last": True},
        {"sampler": [*range(40, 3, -1)], "channels_last": True},
    ],
)
def test_bytes_do_not_depend_on_the_number_of_workers(folder, options):
    generator = torch.get_rng_state()
    alone, *others = (epochs(with_noise(folder, num_workers=n, **options)) for n in (0, 1, 3))
    assert others == [alone, alone]
    assert alone[0] != alone[1]
    assert torch.equal(torch.get_rng_state(), generator)


def test_workers_run_at_once_and_ahead_of_the_loop(twenty):
    together, ran = multiprocessing.Barrier(2), multiprocessing.Semaphore(0)

    def meet(image):
        if number_of(image) in (0, 4):
            together.wait(30)
        ran.release()
        return own_pid(image)

    with with_steps(twenty, meet) as loader:
        batches = iter(loader)
        first = next(batches)
        assert all(ran.acquire(timeout=30) for _ in range(8))
        assert (place(loader), loader.stats()["batches"]) == ((0, 4), 1)
        pids = pids_of([first, *batches])
    assert len(pids - {os.getpid()}) == 2


@pytest.mark.parametrize("options", [{"shuffle": True}, {"sampler": range(19, -1, -1)}])
def test_states_peeks_and_epochs_are_at_the_delivered_batch(twenty, options):
    expected = epochs(with_noise(twenty, num_workers=0, **options), 3)
    with with_noise(twenty, **options) as loader, with_noise(twenty, **options) as resumed:
        batches = iter(loader)
        assert contents([next(batches), next(batches), loader.peek()]) == expected[0][:3]
        resumed.load_state_dict(state := loader.state_dict())
        assert contents(resumed) == expected[0][2:]
        loader.set_epoch(2)
        assert contents(loader) == expected[2]
        next(iter(loader))
        loader.load_state_dict(state)
        assert contents(loader) == expected[0][2:]


def test_held_batches_keep_their_values_and_strides(folder):
    with with_noise(folder, output="torch") as loader:
        held = [*loader, *loader]
    with with_noise(folder, output="torch", num_workers=0) as loader:
        for batch, expected in zip(held, [*loader, *loader], strict=True):
            assert torch.equal(batch[0], expected[0])
            assert batch[0].stride() == expected[0].stride()


def test_errors_come_at_their_own_batch(twenty):
    def picky(image):
        if number_of(image) == 5:
            raise LookupError("not five")
        return image

    (twenty / "only/013.png").write_bytes(b"\x89PNG damaged")
    with with_steps(twenty, picky) as loader:
        batches = iter(loader)
        assert ids([next(batches)]) == [0, 1, 2, 3]
        with pytest.raises(LookupError, match="not five") as caught:
            next(batches)
        assert traceback.extract_tb(caught.tb)[-1].name == "picky"
        assert ids([next(batches)]) == [8, 9, 10, 11]
        with pytest.raises(feedd.DataError, match=r"013\.png"):
            next(batches)
        assert place(loader) == (0, 12)
        assert [batch[0][:, 0, 0, 0].tolist() for batch in batches] == [[16, 17, 18, 19]]


def test_a_skipped_sample_is_reported_once(twenty, caplog):
    (twenty / "only/013.png").write_bytes(b"\x89PNG damaged")
    with with_steps(twenty, own_pid, on_error="skip") as loader:
        assert os.getpid() not in pids_of(loader)
    assert caplog.text.count("013.png") == 1


def test_a_dead_worker_is_named_and_loses_no_batch(twenty, tmp_path_factory):
    fuse = tmp_path_factory.mktemp("fuse")

    def die_once(image):
        if number_of(image) == 9 and fuse.exists():
            fuse.rmdir()
            os.kill(os.getpid(), signal.SIGKILL)
        return image

    with with_steps(twenty, die_once) as loader:
        batches, given = iter(loader), []
        with pytest.raises(feedd.Error, match=r"worker \d+, .* was killed by signal 9"):
            given.extend(batches)
        assert place(loader) == (0, 4 * len(given))
        assert ids([*given, *batches]) == [*range(20)]


def test_workers_go_on_after_the_engine_is_killed(folder, start_daemon):
    daemon = start_daemon()
    daemon.expects_faults = True
    (expected,) = epochs(with_noise(folder, num_workers=0), 1)
    with with_noise(folder) as loader:
        batches = iter(loader)
        first = next(batches)
        daemon.engine.kill()
        assert contents([first, *batches]) == expected
        assert loader.stats()["recoveries"] == 1


def test_ctrl_c_while_a_worker_is_busy_loses_no_batch(twenty):
    trainer, has_signalled = os.getpid(), multiprocessing.Event()

    def interrupt(image):
        if number_of(image) == 0 and not has_signalled.is_set():
            has_signalled.set()
            time.sleep(0.1)
            for pid in trainer, os.getpid():
                os.kill(pid, signal.SIGINT)
            time.sleep(0.1)
        return image

    with with_steps(twenty, interrupt) as loader:
        batches = iter(loader)
        with pytest.raises(KeyboardInterrupt):
            next(batches)
        assert ids(batches) == [*range(20)]


@pytest.mark.parametrize("ending", ["close", "break", "drop", "finish"])
def test_no_worker_is_left(twenty, ending):
    before = {*multiprocessing.active_children()}
    loader = with_steps(twenty, own_pid)
    batches = iter(loader)
    next(batches)
    workers = {*multiprocessing.active_children()} - before
    assert len(workers) == 2
    gc.disable()
    try:
        if ending == "close":
            loader.close()
        elif ending == "break":
            del batches
        elif ending == "drop":
            del loader, batches
        else:
            list(batches)
        assert not any(worker.is_alive() for worker in workers)
    finally:
        gc.enable()


def test_close_from_another_thread_ends_a_wait_for_a_worker(twenty):
    loader = with_steps(twenty, lambda image: time.sleep(0.1) or image)
    closing = threading.Timer(0.2, loader.close)
    closing.start()
    with pytest.raises(feedd.SpecError, match="closed"):
        list(loader)
    closing.join()


@pytest.mark.parametrize("is_daemonic", [False, True])
def test_a_child_process_may_use_the_loader(twenty, is_daemonic):
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    with with_steps(twenty, own_pid) as loader:
        batches = iter(loader)
        next(batches)
        child = context.Process(target=lambda: results.put(pids_of(loader)), daemon=is_daemonic)
        child.start()
        child.join()
        assert child.exitcode == 0
        assert (results.get() == {child.pid}) == is_daemonic
        assert len(pids_of(batches) - {os.getpid()}) == 2


def test_a_loader_in_a_pass_can_be_pickled(twenty):
    with with_steps(twenty, ImageOps.flip) as loader:
        batches = iter(loader)
        next(batches)
        with pickle.loads(pickle.dumps(loader)) as copy:
            assert contents(copy) == contents(batches)


def test_waiting_for_workers_counts_as_time_in_python(twenty):
    with with_steps(twenty, lambda image: time.sleep(0.02) or image, num_workers=1) as loader:
        list(loader)
        stats = loader.stats()
    assert stats["client_seconds"] > 0.3 > stats["step_seconds"]


def test_by_default_a_cheap_step_stays_in_the_trainer(twenty):
    with with_steps(twenty, own_pid, num_workers=None) as loader:
        assert pids_of([*loader, *loader]) == {os.getpid()}


def test_by_default_a_costly_step_moves_to_workers_that_see_each_passs_settings(folder, eager):
    calls, settings = [], {}

    def add(image):
        calls.append(time.sleep(0.002))
        return noisy(image) + settings["epoch"]

    def two_passes(**options):
        calls.clear()
        with with_steps(folder, own.ToTensor(), add, **options) as loader:
            return [settings.update(epoch=epoch) or contents(loader) for epoch in range(2)]

    expected, calls_alone = two_passes(num_workers=0), len(calls)
    assert two_passes(num_workers=None) == expected
    assert len(calls) < calls_alone / 2


@pytest.mark.parametrize("trouble", ["other values", "no fork", "exited with status 3"])
def test_by_default_steps_that_workers_cannot_repeat_stay(twenty, eager, caplog, trouble):
    trainer = os.getpid()

    def one_pass(**options):
        generator = random.Random(1)

        def step(image):
            if os.getpid() != trainer and trouble == "no fork":
                raise RuntimeError("no fork")
            if os.getpid() != trainer and "exited" in trouble:
                os._exit(3)
            return generator.random()

        return epochs(with_steps(twenty, step, **options))

    assert one_pass(num_workers=None) == one_pass(num_workers=0)
    (warning,) = (message for message in caplog.messages if "stay in the trainer" in message)
    assert trouble in warning


def test_the_default_is_this_ranks_share_of_the_cpus(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 32)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(6))
    for quota, ranks, expected in ("max", 1, 6), ("max", 8, 4), (600, 2, 3), (600, 4, 0):
        monkeypatch.setattr(runner.Path, "read_text", lambda path, quota=quota: f"{quota} 100")
        monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
        assert runner.default_workers() == expected
