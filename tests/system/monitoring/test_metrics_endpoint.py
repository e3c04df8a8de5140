"""Metrics over HTTP."""

import contextlib
import http.client
import random
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from daemons import count_samples, feedctl, open_loader, wait_for
from scraping import metrics, parse, promtool

REQUEST = b"GET /metrics HTTP/1.1\r\nHost: feedd\r\n\r\n"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def served(start_daemon):
    port = free_port()
    daemon = start_daemon(config=f"[daemon]\nmetrics_listen = {port}\n")
    daemon.port = port
    return daemon


def reconfigure(daemon, port, more=""):
    daemon.config.write_text(f"[daemon]\nmetrics_listen = {port}\n{more}")
    return feedctl("reload")


def sockets(daemon):
    return psutil.Process(daemon.process.pid).net_connections("inet")


def addresses(daemon):
    return [tuple(each.laddr) for each in sockets(daemon) if each.status == psutil.CONN_LISTEN]


def scrape(port):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as client:
        client.request("GET", "/metrics")
        response = client.getresponse()
        assert response.status == 200
        assert response.getheader("Content-Type").startswith("text/plain; version=0.0.4")
        return response.read().decode()


def connect(port, first_bytes=b""):
    client = socket.create_connection(("127.0.0.1", port), timeout=30)
    with contextlib.suppress(ConnectionError):
        client.sendall(first_bytes)
    return client


def status_of(port, request):
    """None if the daemon only hung up."""
    with connect(port, request) as client, contextlib.suppress(ConnectionError):
        return int(answer.split()[1]) if (answer := client.recv(64)) else None


def test_it_is_off_by_default_binds_loopback_and_follows_reloads(start_daemon):
    daemon = start_daemon(config="")
    port = free_port()
    assert sockets(daemon) == []
    assert reconfigure(daemon, port).returncode == 0
    assert addresses(daemon) == [("127.0.0.1", port)]

    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = other.getsockname()[1]
        refusal = reconfigure(daemon, taken, "metrics_names = yes\n")
        assert refusal.returncode == 1
        assert f"cannot listen on 127.0.0.1:{taken}: Address already in use" in refusal.stderr
        assert "feedd_build_info" in scrape(port)

        # At the start, that must not keep anyone from training.
        daemon.restart(signal.SIGTERM)
        assert "going on without metrics" in daemon.log and sockets(daemon) == []
    assert feedctl("reload").returncode == 0 and addresses(daemon) == [("127.0.0.1", taken)]
    assert reconfigure(daemon, "no").returncode == 0 and sockets(daemon) == []


def test_it_names_nobody_unless_it_is_told_to(served, folder):
    with open_loader(folder, name="secret") as loader:
        assert count_samples(loader) == 50
        assert served.engine.net_connections("inet") == []
        text = scrape(served.port)
        (steps,) = parse(text)["feedd_trainer_steps_total"]
        assert steps.value == 10 and set(steps.labels) == {"engine", "stream", "loader", "rank"}
        assert not any(word in text for word in ("secret", str(folder), "uid=", "train_job="))

        reconfigure(served, served.port, "metrics_names = yes\n")
        assert parse(scrape(served.port))["feedd_stream_info"] == metrics()["feedd_stream_info"]
    promtool("check", "metrics", input=text)


def test_garbage_is_refused(served):
    port = served.port
    assert status_of(port, REQUEST) == 200
    assert status_of(port, REQUEST.replace(b"/metrics", b"/../etc/passwd")) == 404
    for request in (
        b"\r\n\r\n",
        b"GET\r\n\r\n",
        b"\x16\x03\x01" + random.Random(0).randbytes(4096) + b"\r\n\r\n",
        REQUEST.replace(b"GET", b"POST"),
        REQUEST.replace(b"Host: feedd", b"Content-Length: -1"),
        REQUEST.replace(b"Host: feedd", b"Content-Length: 999999999999"),
        REQUEST.replace(b"Host: feedd", b"Transfer-Encoding: chunked") + b"ffffffff\r\nabc",
        REQUEST.replace(b"feedd", b"x" * 100_000),
        b"GET /" + b"x" * 1_000_000,
    ):
        assert status_of(port, request) in (None, 400, 413, 501), request[:80]
    assert status_of(port, REQUEST * 3) == 200
    wait_for(lambda: len(sockets(served)) == 1, "every connection to be closed")


def test_silent_slow_and_vanishing_clients_lock_nobody_out(served, folder):
    port = served.port
    with contextlib.ExitStack() as stack:
        for number in range(48):
            stack.enter_context(connect(port, REQUEST[: number % 20]))
        assert "feedd_build_info" in scrape(port)
        assert len(sockets(served)) <= 1 + 16
        assert count_samples(open_loader(folder)) == 50
    for number in range(40):
        with connect(port, REQUEST) as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", number % 2, 0))
    wait_for(lambda: len(sockets(served)) == 1, "every connection to be closed")
    with ThreadPoolExecutor(8) as pool:
        assert all("feedd_build_info" in text for text in pool.map(scrape, [port] * 8))

    def is_cut_off():
        with contextlib.suppress(ConnectionError):
            return not trickle.send(b"x")
        return True

    reconfigure(served, port, "client_timeout = 0.2\n")
    with connect(port, b"GET /") as trickle:
        wait_for(is_cut_off, "a client that never finishes to be cut off", seconds=20, pause=0.02)


def test_a_frozen_engine_is_reported_and_holds_up_no_reload(served, folder):
    loader, port = open_loader(folder), free_port()
    served.engine.suspend()
    try:
        assert [each.value for each in parse(scrape(served.port))["feedd_engine_answering"]] == [0]
        with connect(served.port, REQUEST):
            assert reconfigure(served, port).returncode == 0
    finally:
        served.engine.resume()
    assert count_samples(loader) == 50
    wait_for(lambda: parse(scrape(port))["feedd_engine_answering"][0].value, "it to answer")
