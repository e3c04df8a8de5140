"""Long rows and unpacked Arrow buffers count against the budgets."""

import os
import random
import shutil
import time
from functools import partial
from pathlib import Path

import pyarrow as pa
import pytest
from daemons import wait_for
from loading import load, write_images
from shards import write_tar

import feedd

MIB = 2**20


def charged(daemon):
    return daemon.status()["budgets"]["memory"]["used"]


def spilled(daemon):
    descriptors = Path(f"/proc/{daemon.engine.pid}/fd").iterdir()
    files = [fd for fd in descriptors if "feedd-spill" in os.path.realpath(fd)]
    return sum(file.stat().st_blocks * 512 for file in files)


def with_long_rows(tmp_path, size):
    """Ten batches of 64. The second has three long rows, which opening does not come across."""
    rows = [random.Random(n).randbytes(size if n in (70, 71, 72) else 16) for n in range(640)]
    path = tmp_path / "a.tar"
    write_tar(path, [(f"{n:03}.bin", row) for n, row in enumerate(rows)])
    return load(path, 64, fields={"bin": feedd.Bytes()}, shuffle=False, prefetch=2), rows


def test_long_rows_are_charged_until_they_are_delivered(start_daemon, tmp_path):
    daemon = start_daemon(config="[node]\nmemory = 16M\n")
    loader, rows = with_long_rows(tmp_path, 3 * MIB)
    with loader:
        batches = iter(loader)
        assert next(batches)["bin"] == rows[:64]
        ring = daemon.streams()[0]["ring_bytes"]
        wait_for(lambda: spilled(daemon) >= 9 * MIB, "the long rows")
        assert ring + 9 * MIB <= charged(daemon) <= ring + 10 * MIB
        held = next(batches)
        wait_for(lambda: charged(daemon) == ring, "the share to come back")
        assert spilled(daemon) == 0
        assert held["bin"] == rows[64:128]
        assert [row for batch in batches for row in batch["bin"]] == rows[128:]
        for _ in range(3):
            assert [row for batch in loader for row in batch["bin"]] == rows
    wait_for(lambda: charged(daemon) == 0, "the loader's share to come back")


@pytest.mark.parametrize("section", ["node", "user"])
def test_long_rows_over_the_budget_are_refused(start_daemon, tmp_path, section):
    daemon = start_daemon(config=f"[{section}]\nmemory = 8M\n")
    loader, rows = with_long_rows(tmp_path, 3 * MIB)
    with loader:
        batches = iter(loader)
        assert next(batches)["bin"] == rows[:64]
        for _ in range(2):  # the batch is not lost
            with pytest.raises(feedd.SpecError, match=rf"budget is 8.0 MiB.*\[{section}\] memory"):
                next(batches)
        assert spilled(daemon) <= charged(daemon) <= 8 * MIB


def test_large_ragged_images_are_charged_and_refused_over_the_budget(start_daemon, tmp_path):
    daemon = start_daemon(config="[node]\nmemory = 8M\n")
    write_images(tmp_path, [f"a/{n:03}.png" for n in range(640)])
    write_images(tmp_path, ["a/070.png"], (1024, 1024))
    write_images(tmp_path, ["a/134.png"], (2048, 2048))
    with load(tmp_path, 64, ragged=True, prefetch=1) as loader:
        batches = iter(loader)
        next(batches)
        wait_for(lambda: spilled(daemon) >= 3 * MIB, "the large image")
        assert charged(daemon) >= daemon.streams()[0]["ring_bytes"] + 3 * MIB
        assert next(batches)["image"][6].shape == (3, 1024, 1024)
        with pytest.raises(feedd.SpecError, match=r"134\.png.*budget is 8.0 MiB"):
            next(batches)
    wait_for(lambda: charged(daemon) == 0, "the loader's share to come back")


def test_later_batches_leave_an_earlier_one_its_room(start_daemon, tmp_path):
    """The long rows of any one batch fit the budget, and those of two do not."""
    start_daemon(config="[node]\nmemory = 8M\n")
    long_rows = {n for first in (70, 134, 198) for n in (first, first + 1)}
    rows = [random.Random(n).randbytes(5 * MIB // 2 if n in long_rows else 16) for n in range(640)]
    write_tar(path := tmp_path / "a.tar", [(f"{n:03}.bin", row) for n, row in enumerate(rows)])
    with load(path, 64, fields={"bin": feedd.Bytes()}, shuffle=False, prefetch=4) as loader:
        for _ in range(3):
            batches = []
            for batch in loader:
                batches.append(batch["bin"])
                time.sleep(0.02)  # for the engine to get ahead
            assert [row for batch in batches for row in batch] == rows


@pytest.fixture(scope="module", params=["zstd", "lz4"])
def packed(request, tmp_path_factory):
    """24 buffers that unpack to 256 KiB each."""
    rows = [random.Random(n).randbytes(1024) * 16 for n in range(384)]
    path = tmp_path_factory.mktemp("arrow") / "a.arrow"
    return write_arrow(path, rows, request.param), rows


def write_arrow(path, rows, compression):
    table = pa.table({"x": rows})
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_stream(path, table.schema, options=options) as writer:
        writer.write_table(table, 16)
    return path


def open_arrow(path, **options):
    return load(path, 32, fields={"x": feedd.Bytes()}, shuffle=True, **options)


def rows_of(loader):
    found = {id: row for batch in loader for id, row in zip(batch.ids, batch["x"], strict=True)}
    return [found[id] for id in range(len(found))]


def caches_by_kind(daemon):
    return {cache["kind"]: cache for cache in daemon.caches()}


@pytest.fixture
def start_diskless(start_daemon, tmp_path):
    """Starts a daemon whose disk cache has no room for an unpacked copy."""
    return partial(start_daemon, "--cache-dir", tmp_path / "cache", "--cache-size", "1M")


def test_loaders_share_unpacked_buffers_until_they_are_dropped(start_diskless, packed):
    daemon, (path, rows) = start_diskless(), packed
    with open_arrow(path) as first, open_arrow(path, seed=1) as second:
        assert rows_of(first) == rows
        assert rows_of(second) == rows
        assert second.stats()["bytes_read"] == 0 < first.stats()["bytes_read"]
        cache = caches_by_kind(daemon)["unpacked"]
        assert cache["in_use"] and cache["source"] == str(path)
        assert 6 * MIB < cache["bytes"] < 6.1 * MIB
        daemon.caches("drop", cache["id"])
        assert rows_of(second) == rows
        assert second.stats()["bytes_read"] > 0


def test_unpacked_buffers_stay_in_the_budget(start_diskless, packed):
    daemon, (path, rows) = start_diskless(config="[daemon]\nmemory_cache = 2M\n"), packed
    with open_arrow(path) as loader:
        assert rows_of(loader) == rows
        wait_for(
            lambda: MIB / 2 < caches_by_kind(daemon)["unpacked"]["bytes"] <= 2 * MIB, "evictions"
        )


def test_a_buffer_that_is_larger_than_the_budget_is_read(start_diskless, packed, caplog):
    start_diskless(config="[daemon]\nmemory_cache = 64K\n")
    with open_arrow(packed[0]) as loader:
        assert rows_of(loader) == packed[1]
    assert "shuffling may be slow" in caplog.text and "raise --cache-size" in caplog.text


def test_a_shuffled_file_is_unpacked_once_to_the_disk(start_daemon, packed, tmp_path):
    path, rows = packed
    daemon = start_daemon("--cache-dir", tmp_path, config="[daemon]\nmemory_cache = 64K\n")

    def copies():
        return [(file, file.stat().st_mtime_ns) for file in tmp_path.glob("shards/" + "?" * 16)]

    with load(path, 32, sampler=range(len(rows))) as sampled:
        assert rows_of(sampled) == rows
        (copy,) = copies()
    with open_arrow(path) as loader:
        assert rows_of(loader) == rows
        assert "unpacked" not in caches_by_kind(daemon)
    with load(shutil.copy(path, tmp_path / "other.arrow"), 32) as in_order:
        assert rows_of(in_order) == rows
    assert copies() == [copy]

    with open(copy[0], "r+b") as damaged:
        damaged.seek(3 * MIB)
        damaged.write(b"damage")
    with open_arrow(path) as loader:
        assert rows_of(loader) == rows


def test_unpacked_buffers_give_way_to_samples(start_diskless, packed):
    daemon, (path, rows) = start_diskless(config="[daemon]\nmemory_cache = 9M\n"), packed
    with open_arrow(path) as loader:
        assert rows_of(loader) == rows
        with open_arrow(path, cache="encoded") as cached:
            wait_for(
                lambda: (
                    rows_of(cached) == rows and caches_by_kind(daemon)["encoded"]["bytes"] > 4 * MIB
                ),
                "the samples",
            )
            assert caches_by_kind(daemon)["unpacked"]["bytes"] < 5 * MIB


def test_a_rewritten_file_does_not_get_its_old_buffers(daemon, tmp_path):
    for letter in b"ab":
        rows = [bytes([letter]) * 1000] * 32
        with open_arrow(write_arrow(tmp_path / "a.arrow", rows, "zstd")) as loader:
            assert rows_of(loader) == rows
