"""A batch that you hold is yours; and waiting for one blocks nothing else."""

import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

import psutil
import pytest
from daemons import wait_for
from loading import augmented, ids, load, place, rows

import feedd


@pytest.fixture
def expected(folder):
    """Three epochs, each batch read before the next was asked for."""
    loader = augmented(folder)
    return [rows(loader) for _ in range(3)]


@pytest.mark.threads
@pytest.mark.parametrize("prefetch", [1, 2, 3])
def test_any_number_can_be_held(folder, expected, prefetch):
    loader = augmented(folder, 2, prefetch=prefetch)
    held = [list(loader) for _ in range(3)]
    assert [rows(batches) for batches in held] == expected
    copied = loader.stats()["copied_batches"]
    assert copied > 0
    del held
    assert len(rows(loader)) == 50
    assert loader.stats()["copied_batches"] == copied


def test_a_view_holds_its_batch(folder, expected):
    loader = augmented(folder)
    view = next(iter(loader))["image"][3]
    assert rows(loader) == expected[1]
    assert view.tobytes() == expected[0][3][1]


def test_changes_in_place_last_and_reach_no_other_batch(folder, expected):
    loader, held, seen = augmented(folder), [], []
    for number, batch in enumerate(loader):
        seen += rows([batch])
        batch["image"][:] = batch["label"][:] = batch.ids[:] = number
        held.append(batch)
    assert (seen, rows(loader)) == (expected[0], expected[1])
    for number, batch in enumerate(held):
        assert all((part == number).all() for part in (*batch, batch.ids))


def test_batches_outlive_their_loader_and_each_other(folder, expected):
    with augmented(folder) as loader:
        held = list(loader)
    del loader, held[1]
    assert rows(held) == expected[0][:8] + expected[0][16:]
    held[0]["image"][:] = 1
    assert (held[0]["image"] == 1).all()


@pytest.mark.threads
def test_leaving_early_again_and_again(folder, expected):
    loader = augmented(folder)
    for turn in range(100):
        loader.set_epoch(turn % 3)
        assert rows(islice(loader, 1 + turn % 2)) == expected[turn % 3][: 8 + turn % 2 * 8]
    assert loader.stats()["copied_batches"] == 0


def test_evaluating_in_the_middle_of_training(folder, expected):
    evaluation, trained = load(folder), []
    for batch in augmented(folder):
        assert ids(evaluation) == list(range(50))
        trained += rows([batch])
    assert trained == expected[0]


def test_keeping_labels_and_ids_forces_no_copy(folder):
    loader = load(folder, 2)
    kept = [(batch["label"], batch.ids, batch.valid) for batch in loader]
    assert [labels.tolist() for labels, _, _ in kept] == [[step // 5] * 2 for step in range(25)]
    stats = loader.stats()
    assert (stats["copied_batches"], stats["held_batches"]) == (0, 0)
    assert (stats["batches"], stats["samples"]) == (25, 50)


def test_prefetch_runs_on_into_the_next_epoch(folder):
    loader = load(folder)
    assert len(ids(islice(loader, len(loader)))) == 50
    wait_for(lambda: loader.stats()["ready_batches"] == 3, "the next epoch's batches")
    assert loader.stats()["samples_prepared"] == 50 + 3 * 8


def test_other_threads_may_read_and_release(folder, expected):
    loader = augmented(folder, 1)
    with ThreadPoolExecutor(2) as pool:
        parts = [pool.submit(rows, [batch]) for batch in loader]
    assert [row for part in parts for row in part.result()] == expected[0]


@contextmanager
def stopped(process):
    process.suspend()
    try:
        wait_for(lambda: process.status() == psutil.STATUS_STOPPED, "the process to stop")
        yield
    finally:
        process.resume()


@contextmanager
def interrupted():
    """The signal comes from a Python thread, which cannot run unless the GIL is released."""
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            timer.start()
            yield
        assert caught.value.__context__ is None
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def test_ctrl_c_while_waiting_moves_nothing(folder, expected, start_daemon):
    daemon, loader, taken = start_daemon(), augmented(folder, 2, timeout=20), []
    iterator = iter(loader)
    taken.append(next(iterator))
    with stopped(daemon.engine):
        with interrupted():
            for batch in iterator:
                taken.append(batch)
        with interrupted():
            loader.peek()
        assert place(loader) == (0, 2 * len(taken))
    assert rows([*taken, *iterator]) == expected[0]


def test_ctrl_c_before_the_first_batch_spends_no_epoch(folder, expected, start_daemon):
    daemon, loader = start_daemon(), augmented(folder, timeout=20)
    loader.peek()
    with stopped(daemon.engine), interrupted():
        loader.set_epoch(2)
        next(iter(loader))
    assert rows(loader) == expected[2]


def test_ctrl_c_while_opening(folder, expected, start_daemon):
    daemon, loader = start_daemon(), augmented(folder, timeout=20)
    loader.set_epoch(1)
    with stopped(psutil.Process(daemon.process.pid)), interrupted():
        len(loader)
    assert rows(loader) == expected[1]


def test_ctrl_c_while_a_batch_is_wrapped_loses_nothing(folder, expected, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    iterator = iter(augmented(folder))
    first = next(iterator)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(feedd.Batch, "__init__", interrupt)
        next(iterator)
    assert rows([first, *iterator]) == expected[0]


def test_another_thread_may_close_a_waiting_loader(folder, start_daemon):
    daemon, loader = start_daemon(), load(folder, timeout=20)
    loader.peek()
    with stopped(daemon.engine), pytest.raises(feedd.SpecError, match="closed"):
        loader.set_epoch(5)
        threading.Timer(0.2, loader.close).start()
        next(iter(loader))


def in_child(function):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(function()))
    child.start()
    sender.close()
    result = receiver.recv()
    child.join()
    assert child.exitcode == 0
    return result


forks = pytest.mark.filterwarnings(r"ignore:.*fork\(\)")


@forks
def test_an_unopened_loader_pickles_and_forks(folder, expected):
    loader = augmented(folder)
    loader.set_epoch(1)
    assert rows(pickle.loads(pickle.dumps(loader))) == expected[1]
    assert in_child(lambda: rows(loader)) == expected[1]
    assert rows(loader) == expected[1]


@forks
def test_copies_of_an_open_loader_go_on_from_its_place(folder, expected):
    loader = augmented(folder)
    iterator = iter(loader)
    first = next(iterator)
    assert rows(pickle.loads(pickle.dumps(loader))) == expected[0][8:]
    assert in_child(lambda: rows(loader)) == expected[0][8:]
    assert rows([first, *iterator]) == expected[0]


@forks
def test_a_child_cannot_disturb_its_parent(folder, expected):
    loader = augmented(folder)
    iterator = iter(loader)
    held = [next(iterator), next(iterator)]

    def meddle():
        with pytest.raises(feedd.SpecError, match="after fork"):
            next(iterator)
        loader.close()
        held.clear()
        return place(loader)

    assert in_child(meddle) == (0, 16)
    assert rows([*held, *iterator]) == expected[0]
