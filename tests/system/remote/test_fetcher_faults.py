"""feedd-fetch's retries and races."""

import random
import time

import pytest
from daemons import wait_for
from fetching import Fetcher, cat, error_of, failure, listing
from object_stores.server import QUICK_FAULTS, Response
from object_stores.static import Static

MIB = 1 << 20
CONTENT = random.Random(0).randbytes(MIB)


@pytest.fixture
def web(serve, tmp_path):
    (tmp_path / "x.bin").write_bytes(CONTENT)
    return serve(Static(tmp_path))


@pytest.fixture
def url(web):
    return f"{web.url}/x.bin"


def test_every_fault_is_retried(s3, minio, web):
    folder = minio.upload(web.root)
    s3.fail("list-type", "cut", "reset", "503")
    assert list(listing(folder)) == ["x.bin"]
    s3.clear_log()
    s3.fail_share(0.2)
    ranges = [(offset, 8192) for offset in range(0, MIB, 8192)]
    with Fetcher() as fetcher:
        assert b"".join(fetcher.read_all(f"{folder}/x.bin", ranges)) == CONTENT
    faults = [request.fault for request in s3.log if request.fault]
    assert set(faults) == set(QUICK_FAULTS)
    assert 0 < fetcher.traffic.throttled <= faults.count("429") + faults.count("503")
    assert fetcher.traffic.throttled < fetcher.traffic.retries <= len(faults)


def test_a_cut_body_goes_on_where_it_ended(web, url):
    web.fail("", *["cut"] * 5)
    assert cat(url, patience=0) == CONTENT
    assert web.data_bytes == MIB


def test_a_new_version_restarts_the_read(web, url):
    old = {"ETag": '"old"', "Content-Range": f"bytes 0-99/{MIB}"}
    web.fail("", Response(206, old, bytes(100)))
    assert cat(url) == CONTENT
    assert [request.range[0] for request in web.log] == [0, 100, 0]


def test_cat_fails_if_the_object_changes(web, url):
    old = {"ETag": '"old"', "Content-Range": f"bytes 0-{MIB - 1}/{2 * MIB}"}
    (web.root / "x.bin").write_bytes(CONTENT * 2)
    web.fail("", Response(206, old, bytes(MIB)))
    assert failure("cat", url) == "EIO: the object changed while it was read"


def test_retry_after_is_honoured(web, url):
    web.fail("", Response(503, {"Retry-After": "1"}))
    assert cat(url) == CONTENT
    assert web.log[1].time - web.log[0].time >= 1
    web.fail("", Response(429, {"Retry-After": "86400"}))
    assert failure("cat", url).startswith("ECOMM: the server asks for a wait of 86400 s")


def test_it_gives_up_with_the_last_cause_and_then_quickly(web, url):
    web.fail("", "500", forever=True)
    with Fetcher([f"{url}?hush"], patience=1) as fetcher:
        text = error_of(fetcher.ask("STAT", url))
        assert text.startswith("ECOMM: gave up after")
        assert text.endswith(f"127.0.0.1:{web.port} answered HTTP 500 Internal Server Error")
        assert web.log[-1].time - web.log[0].time >= 0.9
        assert "after 3 tries" in error_of(fetcher.ask("STAT", url))
        web.heal()
        assert error_of(fetcher.ask("STAT", url)) is None
        web.fail("", *["500"] * 3)
        assert error_of(fetcher.ask("STAT", url)) is None


def test_only_a_host_that_has_answered_is_waited_for(web, url):
    with Fetcher(patience=1.5) as fetcher:
        fetcher.read(url)
        web.stop()
        started = time.monotonic()
        assert error_of(fetcher.ask("STAT", url)).startswith("ECOMM")
        assert time.monotonic() - started >= 1.4
    text = failure("stat", f"{url}?hush")
    assert text.startswith("ECOMM: gave up after 3 tries")
    assert "connect" in text and "hush" not in text


def test_a_suspension_uses_up_no_patience(fetchers, web, url):
    with Fetcher(patience=1.1) as fetcher:
        fetcher.read(url)
        (process,) = fetchers.running()

        # libcurl sends the request again by itself once, since its connection was an old one.
        web.fail("", "stall", "reset", "500", "500")
        fetcher.send("READ", url, length=1)
        wait_for(lambda: len(web.log) > 1, "the request")
        process.suspend()
        web.drop_connections()
        time.sleep(1.15)
        process.resume()
        assert error_of(fetcher.receive()) is None


@pytest.mark.parametrize("fault", ["stall", "stall_body"])
def test_a_slow_request_is_raced(web, url, fault):
    with Fetcher() as fetcher:
        fetcher.read(url)
        web.clear_log()
        web.fail("", fault)
        assert fetcher.read(url) == CONTENT
    assert (fetcher.traffic.races, fetcher.traffic.retries) == (1, 0)
    assert web.data_bytes == MIB


def test_few_requests_are_raced_when_all_are_slow(web, url):
    ranges = [(offset, 1024) for offset in range(64)]
    with Fetcher() as fetcher:
        fetcher.read(url)
        web.latency = 2.5
        fetcher.read_all(url, ranges)
    assert 1 <= fetcher.traffic.races <= 8


def test_a_stall_is_retried_if_its_race_stalls_too(web, url):
    with Fetcher(patience=8) as fetcher:
        fetcher.read(url)
        web.fail("", "stall", "stall")
        assert fetcher.read(url) == CONTENT
    assert fetcher.traffic.retries == 1
