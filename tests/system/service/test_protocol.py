"""A client that gets the protocol or the ring wrong loses its own stream, and no other."""

import contextlib
import os
import random
import re
import resource
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from daemons import Daemon, count_samples, open_loader, ring_mappings, wait_for
from raw_client import HEADER, RawClient, frame


@pytest.fixture(scope="module")
def own_daemon():
    # One test keeps thousands of streams without a ring.
    with Daemon("--workers", 3, config="[daemon]\nclient_timeout = 600") as daemon:
        yield daemon


@pytest.fixture
def target(own_daemon, folder, monkeypatch):
    """A daemon with a bystander, who must come to no harm."""
    monkeypatch.setenv("FEEDD_RUNTIME_DIR", str(own_daemon.directory))
    with open_loader(folder) as bystander:
        yield own_daemon
        assert count_samples(bystander) == 50
    wait_for(lambda: not own_daemon.streams(), "the streams to end")
    wait_for(lambda: not ring_mappings(own_daemon.engine.pid), "the rings to be unmapped")


@pytest.fixture
def client(target):
    with RawClient(target) as client:
        yield client


def test_a_request_is_filled(client, folder):
    client.start(folder)
    client.queue(1, position=7, stride=2)
    client.submit()
    wait_for(lambda: client.is_ready(1), "the batch")
    assert client.ids(1) == (7, 9, 11, 13, 15)
    assert not client.report(1).HasField("error")


@pytest.mark.parametrize("name", ["feedd.sock", "admin.sock"])
@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"GET / HTTP/1.0\r\n\r\n", "not a feedd message"),
        (HEADER.pack(b"FD", 99, 0), "protocol version 99.*upgrade"),
        (HEADER.pack(b"FD", 1, 2**32 - 1), "the limit is"),
        (HEADER.pack(b"FD", 1, 3) + b"\xff\xff\xff", "cannot be parsed"),
        (HEADER.pack(b"FD", 1, 0), "out of turn|one Query"),
    ],
)
def test_a_bad_frame_is_answered_with_its_fault(target, name, data, complaint):
    with RawClient(target, name) as client:
        client.send(data)
        assert re.search(complaint, client.last_words())


@pytest.mark.parametrize("name", ["feedd.sock", "admin.sock"])
@pytest.mark.parametrize("length", [3, 9])
def test_half_a_frame_holds_no_one_up(target, folder, name, length):
    with RawClient(target, name) as client:
        client.send(frame(query={"serial": 1})[:length])
        assert count_samples(open_loader(folder)) == 50
        assert target.status()["engines"][0]["answering"]
        client.socket.shutdown(socket.SHUT_WR)
        assert "closed" in client.last_words()


@pytest.mark.parametrize(
    ("stage", "body"),
    [(None, body) for body in ("attach", "query", "adopt", "setup", "reserved", "reload", "error")]
    + [("open", "open"), ("start", "open"), ("start", "attach")],
)
def test_a_message_out_of_turn_is_refused(client, folder, stage, body):
    if stage:
        getattr(client, stage)(folder)
    client.send(frame(**{body: {}}))
    assert "out of turn" in client.last_words()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"paths": []}, "one path"),
        ({"paths": [b"/a\0b"]}, "NUL"),
        ({"paths": [b"relative"]}, "absolute path"),
        ({"batch_size": 0, "cpus": [2**32 - 1]}, "batch_size"),
        ({"prefetch": 63}, "prefetch"),
        ({"transform": "[" * 5000}, "bad JSON"),
        ({"fields": "[1]"}, "a name and a type"),
    ],
)
def test_a_bad_open_is_refused(client, folder, options, complaint):
    client.send_open(folder, **options)
    assert complaint in client.last_words()


def test_open_needs_a_root(client):
    client.send(frame(open={}))
    assert "no root directory" in client.last_words()


def test_attach_needs_a_ring(client, folder):
    client.open(folder)
    client.send(frame(attach={}))
    assert "no ring" in client.last_words()


def test_a_ring_must_be_memory(client, folder):
    client.open(folder)
    with socket.socket(socket.AF_UNIX) as other:
        client.send(frame(attach={}), other.fileno())
    assert "tmpfs or a memfd" in client.last_words()


def test_a_ring_must_be_large_enough(client, folder):
    client.open(folder)
    client.attach(client.ring_size - 1)
    assert "its layout needs" in client.last_words()


@pytest.mark.parametrize("nonsense", [{"slot": 4}, {"rows": 0}, {"rows": 6}, {"flags": 2}])
def test_a_senseless_request_ends_the_stream(client, folder, nonsense):
    client.start(folder)
    client.queue(**{"slot": 0, **nonsense})
    client.submit()
    assert "makes no sense" in client.last_words()


def test_ids_from_outside_the_dataset_fail_their_batch(client, folder):
    client.start(folder)
    at = client.slot_offset(0) + client.layout.ids_offset
    struct.pack_into("<5q", client.ring, at, 0, 1, -1, 50, 2)
    client.queue(0, flags=1)
    client.submit()
    wait_for(lambda: client.is_ready(0), "the batch")
    assert "index -1 is not in the dataset" in client.report(0).error.text


@pytest.mark.parametrize("shuffle", [False, True])
def test_any_position_gives_a_sample_of_the_dataset(client, folder, shuffle):
    client.start(folder, shuffle=shuffle)
    client.queue(0, epoch=2**64 - 1, position=2**64 - 2, stride=2**32 - 1)
    client.submit()
    wait_for(lambda: client.is_ready(0), "the batch")
    assert not client.report(0).HasField("error")
    assert all(0 <= sample < 50 for sample in client.ids(0))


@pytest.mark.threads
@pytest.mark.parametrize("damage", ["scribble", "cut all", "cut the slots"])
def test_damage_to_a_busy_ring_ends_the_stream(client, folder, damage):
    client.start(folder, batch_size=2000)
    for slot in range(4):
        client.queue(slot, rows=2000)
    if damage == "cut the slots":
        client.file.truncate(client.layout.first_slot)
    client.submit()
    if damage == "scribble":
        client.ring[:] = random.Random(0).randbytes(client.ring_size)
    elif damage == "cut all":
        client.file.truncate(0)
    client.ring_bell()
    assert ("makes no sense" if damage == "scribble" else "truncated") in client.last_words()


def test_status_survives_a_ring_truncated_at_rest(target, client, folder):
    client.start(folder)
    client.file.truncate(0)
    assert len(target.streams()) == 2
    client.ring_bell()
    assert "truncated" in client.last_words()


@pytest.mark.plain_build_only
def test_the_status_of_thousands_of_streams_arrives(target, tmp_path):
    count, (soft, hard) = 2800, resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 4 * count:
        pytest.skip(f"this user may open only {hard} files")
    (tmp_path / "a.ppm").write_bytes(b"P6 1 1 255\nabc")
    long_path = os.fspath(tmp_path) + "/." * 512
    with contextlib.ExitStack() as clients:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        clients.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))

        def open_one(_):
            clients.enter_context(RawClient(target)).open(long_path, name="n" * 255, job="j" * 255)

        with ThreadPoolExecutor(16) as threads:
            list(threads.map(open_one, range(count)))
        assert len(target.streams()) == count + 1
