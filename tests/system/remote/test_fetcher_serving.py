"""feedd-fetch on an engine's socket."""

import random

import pytest
from fetching import Fetcher, error_of
from object_stores.server import Response
from object_stores.static import Static
from raw_client import frame

CONTENT = random.Random(0).randbytes(100_000)


@pytest.fixture
def web(serve, tmp_path):
    for name in "0.bin", "1.bin", "2.bin", "mds/index.json", "mds2/index.json":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(CONTENT)
    return serve(Static(tmp_path))


@pytest.mark.parametrize("store", ["s3", "web", "web without ranges", "hub"])
def test_ranges_touch_only_their_part_of_the_buffer(request, web, store):
    web.ranges = store != "web without ranges"
    folder = web.url
    if store == "s3":
        folder = request.getfixturevalue("s3").upstream.upload(web.root)
    elif store == "hub":
        folder = request.getfixturevalue("hub").upload(web.root)
    with Fetcher() as fetcher:
        whole = fetcher.ask("STAT", f"{folder}/0.bin").object
        assert whole.size == len(CONTENT)
        assert (whole.modified_seconds > 1.7e9) == (store != "hub")
        for offset, length in (0, 1), (7, 50_000), (99_990, 100), (100_000, 5), (1 << 40, 5):
            fetcher.buffer[:60_000] = b"." * 60_000
            where = {"offset": offset, "length": length, "buffer_offset": 3}
            assert fetcher.ask("READ", f"{folder}/0.bin", **where).object == whole
            expected = b"..." + CONTENT[offset : offset + length]
            assert fetcher.buffer[:60_000] == expected.ljust(60_000, b".")


def test_requests_overlap_and_are_counted(web):
    web.latency = 0.3
    ranges = [(offset, 1000) for offset in range(0, 100_000, 1000)]
    with Fetcher() as fetcher:
        assert b"".join(fetcher.read_all(f"{web.url}/0.bin", ranges)) == CONTENT
    traffic = fetcher.traffic
    assert web.most_in_flight > 20
    assert (traffic.requests - traffic.races, traffic.retries) == (100, 0)
    assert len(CONTENT) <= traffic.bytes <= len(CONTENT) + 1000 * traffic.races
    assert 30 <= traffic.first_byte_seconds <= traffic.seconds


def test_a_short_range_is_completed(web):
    web.etag = web.last_modified = False
    web.fail("", Response(206, {"Content-Range": "bytes 0-9/100000"}, CONTENT[:10]))
    with Fetcher() as fetcher:
        assert fetcher.read(f"{web.url}/0.bin", 0, 100) == CONTENT[:100]
    assert [request.range for request in web.log] == [(0, 100), (10, 100)]


@pytest.mark.parametrize(
    "where",
    [
        {"length": 0},
        {"length": Fetcher.BUFFER_SIZE + 1},
        {"length": 2, "buffer_offset": Fetcher.BUFFER_SIZE - 1},
        {"length": 2, "buffer_offset": 2**64 - 1},
        {"length": 2, "offset": 2**64 - 1},
    ],
)
def test_a_read_out_of_bounds_is_refused(web, where):
    with Fetcher() as fetcher:
        reply = fetcher.ask("READ", f"{web.url}/0.bin", id=7, **where)
    assert (reply.id, error_of(reply)) == (7, "EINVAL: the read is empty, or out of bounds")
    assert web.log == []


def test_only_urls_are_fetched(web):
    with Fetcher() as fetcher:
        for url in f"file://{web.root}/0.bin", f"{web.root}/0.bin", f"{web.url}/0.bin\0", "":
            assert error_of(fetcher.ask("STAT", url)).startswith("EINVAL")


def test_a_stray_message_ends_it():
    fetcher = Fetcher()
    fetcher.socket.sendall(frame(attach={}))
    assert fetcher.replies.read() == b""
    assert "not for a fetcher" in fetcher.close()


def test_it_exits_with_requests_in_flight(web):
    web.fail("0.bin", "stall")
    with Fetcher() as fetcher:
        fetcher.send("STAT", f"{web.url}/0.bin")
        fetcher.ask("STAT", f"{web.url}/1.bin")


def test_a_secret_is_put_back_only_where_its_source_reaches(serve, web):
    other = serve(Static(web.root))
    with_login = web.url.replace("//", "//me:pw@")
    secrets = [f"{web.url}/{{0..1}}.bin?a", f"{with_login}/mds/?b", f"{web.url}/mds/deep?c"]
    with Fetcher(secrets) as fetcher:
        for name in "0.bin", "1.bin", "2.bin", "mds/index.json", "mds2/index.json", "mds/deep/x.y":
            fetcher.ask("STAT", f"{web.url}/{name}")
        fetcher.ask("STAT", f"{other.url}/0.bin")
    sent = [(request.target, request.headers["Authorization"]) for request in web.log + other.log]
    assert sent == [
        ("/0.bin?a", None),
        ("/1.bin?a", None),
        ("/2.bin", None),
        ("/mds/index.json?b", "Basic bWU6cHc="),
        ("/mds2/index.json", None),
        ("/mds/deep/x.y?c", None),
        ("/0.bin", None),
    ]


def test_patterns_that_overlap_with_different_secrets_are_refused(web):
    with Fetcher([f"{web.url}/{{0,1}}.bin?id=1", f"{web.url}/{{1,2}}.bin?id=2"]) as fetcher:
        assert error_of(fetcher.ask("STAT", f"{web.url}/0.bin")) is None
        assert "differ only in their query" in error_of(fetcher.ask("STAT", f"{web.url}/1.bin"))
