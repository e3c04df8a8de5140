"""Budgets, and what the supervisor does about frozen engines and clients that misbehave."""

import contextlib
import errno
import os
import random
import re
import socket
import time

import psutil
import pytest
from daemons import Trainer, count_samples, feedctl, has_ended, open_loader, wait_for
from raw_client import RawClient, frame

import feedd

GPU = {"uuid": bytes(16), "total_bytes": 2**34}


@pytest.fixture
def clients():
    with contextlib.ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(RawClient(*arguments))


def in_use(daemon):
    return {name: budget["used"] for name, budget in daemon.status()["budgets"].items()}


@pytest.mark.plain_build_only
@pytest.mark.parametrize(
    ("budget", "options", "complaint"),
    [
        ("[node]\nmemory = 800K", {}, r"0\.6 MiB of memory, others use 0\.6 MiB, .* is 0\.8"),
        ("[user]\nmemory = 800K", {}, r"your others use 0\.6 MiB, .*\[user\] memory"),
        ("[node]\npinned_memory = 1M", {"gpu": GPU}, r"of pinned memory, others use 0\.6"),
        ("[user]\ndevice_memory = 3M", {"gpu": GPU, "device_slots": True}, r"others use 2\.0"),
        ("[user]\nstreams = 1", {}, "this user has 1 streams"),
        ("[node]\nconnections = 1", {}, "this node has 1 connections"),
        ("[user]\nengines = 1", {}, "this user has 1 engines"),
    ],
)
def test_a_budget_holds_across_engines(start_daemon, clients, folder, budget, options, complaint):
    daemon = start_daemon("--workers", 1, config=budget)
    first, second, third = (clients(daemon) for _ in range(3))
    first.open(folder, **options)
    second.send_open(folder, body="open_trial", **options)
    (returning := clients(daemon)).send_open(folder, "open_trial", reopening=True, **options)
    assert returning.receive()[0].error.code == errno.EBUSY
    assert re.search(complaint, second.last_words())
    first.socket.close()
    wait_for(lambda: in_use(daemon)["connections"] == 0, "the share to come back")
    third.open(folder, body="open_trial", **options)
    assert in_use(daemon)["memory"] == third.ring_size


def test_the_default_budget_refuses_a_ring_larger_than_memory(daemon, clients, folder):
    client = clients(daemon)
    huge = '[{"op": "Resize", "size": [60000, 60000]}]'
    client.send_open(folder, transform=huge, batch_size=6, prefetch=62)
    assert "MiB of memory" in client.last_words()


@pytest.mark.plain_build_only
@pytest.mark.parametrize(
    ("path_count", "json_size", "complaint"),
    [
        (2000, 0, "does not exist"),
        (17000, 0, "the limit is 67108864"),
        (1, 2**22, "limit is 4194304"),
    ],
)
def test_a_long_request_is_heard_and_a_longer_one_refused(path_count, json_size, complaint):
    paths = [f"/{'missing/' * 500}{number}.tar" for number in range(path_count)]
    fields = {"name" * (json_size // 4): feedd.Image()} if json_size else None
    with pytest.raises(feedd.Error, match=complaint):
        open_loader(paths, fields=fields)


def test_a_trial_has_an_engine_to_itself_whose_death_harms_nobody(start_daemon, clients, folder):
    daemon = start_daemon("--workers", 2)
    bystander, ending, crashing = open_loader(folder), clients(daemon), clients(daemon)
    ending.start(folder, body="open_trial")
    crashing.start(folder, body="open_trial")
    engines = daemon.status()["engines"]
    assert [(e["trial"], e["workers"]) for e in engines] == [(False, 2), (True, 1), (True, 1)]
    usual, *trials = (psutil.Process(engine["pid"]) for engine in engines)
    ending.socket.close()
    trials[1].kill()
    wait_for(lambda: not any(each.is_running() for each in trials), "the trials to be reaped")
    assert daemon.status()["engine_failures"] == 0 and daemon.log.count("data fault") == 1
    assert count_samples(bystander) == 50 and daemon.engine == usual


@pytest.mark.plain_build_only
def test_a_frozen_engine_is_killed_but_not_one_suspended_with_its_daemon(start_daemon, folder):
    daemon = start_daemon("--engine-timeout", 0.8)
    daemon.expects_faults = True
    loader = open_loader(folder)
    engine, supervisor = daemon.engine, psutil.Process(daemon.process.pid)
    supervisor.suspend()
    engine.suspend()
    time.sleep(1.1)
    supervisor.resume()
    engine.resume()
    assert daemon.status()["engines"][0]["pid"] == engine.pid

    engine.suspend()
    assert count_samples(loader) == 50
    wait_for(lambda: not engine.is_running(), "the engine to be reaped")
    assert daemon.status()["last_failure"].endswith("was killed: it was frozen for 0.8 s")
    assert in_use(daemon)["streams"] == 1


@pytest.mark.parametrize("name", ["feedd.sock", "admin.sock"])
@pytest.mark.parametrize("sent", [b"", b"FD\1"])
def test_a_silent_connection_is_dropped(start_daemon, clients, name, sent):
    client = clients(start_daemon(config="[daemon]\nclient_timeout = 0.05"), name)
    with contextlib.suppress(BrokenPipeError):
        client.socket.send(sent)
    assert "no request came" in client.last_words()


def test_half_a_request_or_a_missing_ring_holds_nothing_for_long(start_daemon, clients, folder):
    daemon = start_daemon("--workers", 1, config="[daemon]\nclient_timeout = 0.5")
    request, root = frame(open={"batch_size": 5}), os.open("/", os.O_PATH | os.O_DIRECTORY)
    bystander = open_loader(folder)
    before = in_use(daemon)
    (halting := clients(daemon)).send(request[:-1], root)
    os.close(root)
    (ringless := clients(daemon)).open(folder)
    assert "no whole request came" in halting.last_words()
    assert "no ring came" in ringless.last_words()
    wait_for(lambda: in_use(daemon) == before, "their shares to come back")
    assert count_samples(bystander) == 50


@pytest.mark.parametrize(("name", "most"), [("feedd.sock", 256), ("admin.sock", 32)])
def test_idle_connections_are_limited(start_daemon, clients, name, most):
    daemon = start_daemon()
    for _ in range(most + 1):
        client = clients(daemon, name)
        if name == "admin.sock":
            client.send(frame(query={}))
            client.socket.recv(1, socket.MSG_PEEK)
    assert f"has {most} connections" in client.last_words()


def test_a_caller_that_never_reads_is_dropped(start_daemon, clients):
    client = clients(start_daemon(), "admin.sock")
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            client.socket.sendall(frame(query={}) * 1000)
    assert feedctl("health").returncode == 0


def test_a_root_must_be_a_directory(daemon, clients):
    client = clients(daemon)
    with open(__file__) as file:
        client.send(frame(open={}), file.fileno())
    assert "O_PATH | O_DIRECTORY" in client.last_words()


def test_a_crowd_of_bad_clients_harms_nobody_and_leaves_nothing(start_daemon, folder):
    daemon = start_daemon("--workers", 2, "--io", "threads")
    bystander = open_loader(folder)
    assert count_samples(bystander) == 50
    processes = daemon.engine, psutil.Process(daemon.process.pid)

    def resources():
        return [each.num_fds() for each in processes], in_use(daemon)

    wait_for(lambda: bystander.stats()["ready_batches"] == 3, "the ring to fill")
    before, chance = resources(), random.Random(0)
    request = frame(open={"paths": [os.fsencode(folder)], "batch_size": 5, "prefetch": 2})
    with contextlib.ExitStack() as crowd:
        root = os.open("/", os.O_PATH | os.O_DIRECTORY)
        crowd.callback(os.close, root)
        frozen = crowd.enter_context(Trainer(f"kept = open_loader({str(folder)!r}); print()"))
        crowd.callback(frozen.kill)
        frozen.stdout.readline()
        psutil.Process(frozen.pid).suspend()
        for _ in range(100):
            client = RawClient(daemon, chance.choice(["feedd.sock"] * 4 + ["admin.sock"]))
            half, garbage = request[: chance.randrange(1, len(request))], chance.randbytes(40)
            data = chance.choice([request, half, garbage, half + garbage, request + garbage])
            crowd.enter_context(client).send(data, *[root] * chance.choice([0, 1, 1, 1, 5]))
        assert count_samples(bystander) == count_samples(open_loader(folder)) == 50
        assert feedctl("health").returncode == 0
    wait_for(lambda: resources() == before, "everything to come back")
    assert not has_ended(processes[0])
