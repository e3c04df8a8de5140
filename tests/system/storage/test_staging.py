"""Data on shared storage is copied to the cache folder once, and then read there."""

import fcntl
import itertools
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import small_datasets
from daemons import feedctl, program, wait_for
from loading import AUGMENT, added_by_a_pass, augmented, contents, epochs, indexed, load, numbered
from PIL import Image
from shards import write_tar

import feedd

NAMES = (f"data{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def server(server):
    if subprocess.check_output(["stat", "-fc", "%T", server.files]).strip() == b"tmpfs":
        pytest.skip("nothing is staged in a tmpfs, and the temporary folder is one")
    return server


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def stager(start_daemon, cache):
    return start_daemon("--cache-dir", cache)


def both_paths(server):
    name = next(NAMES)
    return server.files / name, server.mount / name


def small_files(server, count=30):
    local, remote = both_paths(server)
    numbered(local, count)
    return local, remote


def write_shard(path, seed, rows):
    generator = random.Random(seed)
    write_tar(path, [(f"{row}.x", generator.randbytes(10_000)) for row in range(rows)])


def large_files(server, count=1, rows=200):
    """Of 10 kB rows."""
    local, remote = both_paths(server)
    for number in range(count):
        write_shard(local / f"{number}.tar", number, rows)
    return f"{local}/*.tar", f"{remote}/*.tar"


def rows_of(pattern, count=200, **options):
    return indexed(pattern, count, fields={"x": feedd.Bytes()}, **options)


def images_of(folder, **options):
    return indexed(folder, 30, transform=AUGMENT, **options)


def staged(daemon):
    return [cache for cache in daemon.caches() if cache["kind"] == "staged"]


def await_copies(daemon, *counts):
    wait_for(lambda: [cache["entries"] for cache in staged(daemon)] == list(counts), "the copies")


def await_idle(daemon):
    wait_for(lambda: not any(cache["in_use"] for cache in staged(daemon)), "the loaders to end")


@pytest.mark.parametrize("kind", small_datasets.KINDS)
def test_no_format_gets_other_bytes(server, kind):
    open_it = small_datasets.opener(kind, *both_paths(server))
    expected = epochs(open_it(staging=False), 3)
    for cache in (None, "decoded"):
        assert epochs(open_it(cache=cache), 3) == expected


@pytest.mark.threads
def test_small_files_are_read_once(stager, server):
    local, remote = small_files(server)
    server.take_log()
    with images_of(remote) as loader:
        assert contents(loader) == contents(images_of(local))
        assert len(server.take_reads()) == 30
        await_copies(stager, 30)
        read, from_copies = added_by_a_pass(loader, "bytes_read", "bytes_read_staged")
        assert read == from_copies > 0 and server.take_log() == []


@pytest.mark.threads
@pytest.mark.parametrize("direct_io", ["never", "always"])
def test_large_files_are_copied_once_for_all_ranks(start_daemon, server, cache, direct_io):
    daemon = start_daemon("--cache-dir", cache, config=f"[daemon]\ndirect_io = {direct_io}\n")
    local, remote = large_files(server, 2)
    loaders = [rows_of(remote, sampler=[rank, 200 + rank]) for rank in range(4)]
    list(map(len, loaders))
    server.take_log()
    for loader in loaders:
        contents(loader)
    await_copies(daemon, 2)
    assert 4e6 < sum(size for _, _, size in server.take_reads()) < 5e6
    with rows_of(remote, 400) as loader:
        len(loader)
        server.take_log()
        assert contents(loader) == contents(rows_of(local, 400))
        assert server.take_reads() == []


def test_parquet_files_with_values_in_place_are_copied(stager, server):
    local, remote = both_paths(server)
    local.mkdir()
    blobs = [os.urandom(30_000) for _ in range(8)]
    pq.write_table(pa.table({"blob": blobs}), local / "a.parquet")
    with load(remote / "a.parquet") as loader:
        assert [batch["blob"] for batch in loader] == [blobs]
        await_copies(stager, 1)
        wait_for(lambda: contents(loader) and server.take_log() == [], "reads from the copy")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_copies_outlive_the_daemon(stager, server, ending):
    _, remote = small_files(server)
    with images_of(remote) as loader:
        first = contents(loader)
        if ending == signal.SIGKILL:
            await_copies(stager, 30)
            stager.engine.kill()
    stager.expects_faults = True
    stager.restart(ending)
    server.take_log()
    assert epochs(images_of(remote))[0] == first
    assert [call for call, *_ in server.take_log()] == ["open"] * 30


def test_kills_in_the_middle_of_copying_change_no_byte(stager, server):
    stager.expects_faults = True
    local, remote = small_files(server, 250)
    expected, given = epochs(augmented(local), 3), []
    with server.delaying(0.002), augmented(remote) as loader:
        for epoch in range(3):
            given.append([])
            for step, batch in enumerate(loader):
                given[-1] += contents([batch])
                if step == 10 + epoch:
                    stager.engine.kill()
    assert given == expected


@pytest.mark.parametrize("keeps_time", [False, True])
def test_a_changed_file_is_read_again(stager, server, keeps_time):
    local, remote = large_files(server, 3, rows=20)
    stager.caches("warm", remote)
    path = local.replace("*", "1")
    before = os.stat(path)
    write_shard(Path(path), 99, 20)
    if keeps_time:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    changed = os.stat(path).st_ctime_ns
    wait_for(lambda: os.stat(remote.replace("*", "1")).st_ctime_ns == changed, "FUSE to see it")
    with rows_of(remote, 60) as loader:
        assert contents(loader) == contents(rows_of(local, 60))
        wait_for(lambda: contents(loader) and server.take_log() == [], "a new copy")


def test_what_is_over_the_budget_stays_where_it_is(start_daemon, server, cache):
    daemon = start_daemon("--cache-dir", cache, "--cache-size", "1400K")
    local, remote = large_files(server, 10, rows=20)
    with rows_of(remote) as loader:
        assert [contents(loader), contents(loader)] == epochs(rows_of(local))
        await_copies(daemon, 5)
        server.take_log()
        contents(loader)
        assert len({path for path, _, _ in server.take_reads()}) == 5
    assert sum(path.stat().st_size for path in cache.glob("staged/*")) <= 1400 << 10
    assert wait_for(lambda: daemon.log.count("stays on shared storage"), "the log") == 1


def test_the_least_recently_used_dataset_makes_way(start_daemon, server, cache):
    daemon = start_daemon("--cache-dir", cache, "--cache-size", "1400K")
    a, b, c = (large_files(server, 2, rows=20)[1] for _ in range(3))
    for source in a, b, a, c:
        epochs(rows_of(source, 40))
        await_idle(daemon)
    assert [each["source"] for each in staged(daemon)] == [a, c]


def test_a_stuck_cache_folder_holds_up_no_worker(stager, server, cache, folder):
    _, remote = small_files(server)
    stager.caches()
    with open(cache / "locks" / "total", "a") as total:
        fcntl.flock(total, fcntl.LOCK_EX)
        assert epochs(images_of(remote, timeout=10)) and epochs(images_of(folder, timeout=10))
    await_copies(stager, 30)


def test_a_copy_that_is_cut_short_wastes_nothing(stager, server, cache):
    local, remote = large_files(server, 2, rows=20)
    write_shard(Path(local.replace("*", "1")), 1, 1500)
    for _ in range(3):
        with rows_of(remote, sampler=[0, 20]) as loader:
            len(loader)
            with server.delaying(0.1):
                contents(loader)
                await_copies(stager, 1)
                loader.close()
                await_idle(stager)
    assert staged(stager)[0]["bytes"] < 22e6
    stager.caches("warm", remote)
    assert staged(stager)[0]["entries"] == 2
    assert epochs(rows_of(remote, 1520), 1) == epochs(rows_of(local, 1520), 1)


def test_warming_finishes_what_a_loader_began(stager, server):
    _, remote = large_files(server, rows=1500)
    with rows_of(remote, 1) as loader:
        len(loader)
        with server.delaying(0.05):
            contents(loader)
            with subprocess.Popen([program("feedctl"), "cache", "warm", remote]) as warming:
                loader.close()
    assert warming.returncode == 0 and staged(stager)[0]["entries"] == 1


def test_a_rewrite_within_one_tick_of_a_coarse_clock_is_seen(stager, server):
    local, remote = both_paths(server)
    local.mkdir()
    path, source = local / "0.png", remote / "0.png"
    with server.keeping_whole_seconds():
        wait_for(lambda: time.time() % 1 < 0.5, "the start of a second")
        for level in (1, 2):
            Image.new("L", (4, 4), level).save(path, "BMP")
            with indexed(remote, 1, cache="encoded") as loader:
                assert [batch[0].max() for batch in loader] == [level]
        assert source.stat().st_ctime_ns % 10**9 == 0


def test_ranks_that_also_cache_in_memory_open_each_file_once(stager, server):
    _, remote = small_files(server)
    loaders = [images_of(remote, cache="encoded") for _ in range(3)]
    list(map(len, loaders))
    server.take_log()
    list(map(epochs, loaders))
    assert len(server.take_log()) == 30 + 30


def test_two_daemons_share_one_copy(start_daemon, stager, server, cache):
    _, remote = small_files(server)
    with images_of(remote) as first:
        expected = contents(first)
        await_copies(stager, 30)
        start_daemon("--cache-dir", cache)
        server.take_log()
        assert epochs(images_of(remote))[0] == expected
        assert server.take_reads() == []


@pytest.mark.parametrize("damage", ["header", "list", "cut"])
def test_a_damaged_pack_is_made_again(stager, server, cache, damage):
    _, remote = small_files(server)
    expected = epochs(images_of(remote))
    await_idle(stager)
    (pack,) = cache.glob("staged/*")
    whole = bytearray(pack.read_bytes().rstrip(b"\0"))
    whole[20 if damage == "header" else -1] ^= 1
    pack.write_bytes(whole[:5000] if damage == "cut" else whole)
    server.take_log()
    assert epochs(images_of(remote), 1) == expected[:1]
    assert len(server.take_reads()) == 30
    await_copies(stager, 30)


def flip_a_bit(cache, original, keeps_time=False):
    """In the middle of the original's copy."""
    (pack,) = cache.glob("staged/*")
    before, wanted = pack.stat(), Path(original).read_bytes()
    middle = len(wanted) // 2
    with open(pack, "r+b") as file:
        file.seek(file.read().rindex(wanted) + middle)
        file.write(bytes([wanted[middle] ^ 1]))
    if keeps_time:
        os.utime(pack, ns=(before.st_atime_ns, before.st_mtime_ns))


def await_passes_from_copies(loader, server, expected):
    def is_from_copies():
        server.take_log()
        loader.set_epoch(0)
        assert contents(loader) == expected
        return server.take_reads() == []

    wait_for(is_from_copies, "a pass that reads no original")


@pytest.mark.threads
@pytest.mark.parametrize("direct_io", ["never", "always"])
def test_silent_damage_to_a_small_copy_is_mended(start_daemon, server, cache, direct_io):
    daemon = start_daemon("--cache-dir", cache, config=f"[daemon]\ndirect_io = {direct_io}\n")
    local, remote = small_files(server)
    (expected,) = epochs(images_of(local), 1)
    daemon.caches("warm", remote)
    await_idle(daemon)
    flip_a_bit(cache, local / "only/007.png", keeps_time=True)
    with images_of(remote) as loader:
        len(loader)
        server.take_log()
        assert contents(loader) == expected
        assert len(server.take_reads()) == 1
        await_passes_from_copies(loader, server, expected)
    assert "a staged copy is damaged" in daemon.log


@pytest.mark.threads
@pytest.mark.parametrize("direct_io", ["never", "always"])
def test_a_large_copy_that_is_overwritten_in_use_is_mended(start_daemon, server, cache, direct_io):
    daemon = start_daemon("--cache-dir", cache, config=f"[daemon]\ndirect_io = {direct_io}\n")
    local, remote = large_files(server, 2, rows=201)
    (expected,) = epochs(rows_of(local, 402), 1)
    with rows_of(remote, 402) as loader:
        await_passes_from_copies(loader, server, expected)
        for name in "010":
            await_copies(daemon, 2)
            time.sleep(0.3)  # for the daemon's last write
            flip_a_bit(cache, local.replace("*", name))
            await_passes_from_copies(loader, server, expected)


@pytest.mark.parametrize("rows", [21, 501])
def test_a_shard_copy_that_is_silently_damaged_between_jobs_is_mended(stager, server, cache, rows):
    local, remote = large_files(server, 2, rows)
    (expected,) = epochs(rows_of(local, 2 * rows), 1)
    stager.caches("warm", remote)
    await_idle(stager)
    stager.restart(signal.SIGTERM)
    flip_a_bit(cache, local.replace("*", "1"), keeps_time=True)
    with rows_of(remote, 2 * rows) as loader:
        await_passes_from_copies(loader, server, expected)
    await_idle(stager)
    with rows_of(remote, 2 * rows) as loader:
        len(loader)
        server.take_log()
        assert contents(loader) == expected and server.take_reads() == []


def test_the_blocks_of_a_copy_are_verified_once(stager, server):
    _, remote = large_files(server)
    stager.caches("warm", remote)
    await_idle(stager)
    with rows_of(remote) as loader:
        len(loader)
        time.sleep(0.1)  # opening sets the pack's time, and a recent time vouches for nothing
        first, second = (added_by_a_pass(loader, "bytes_read_staged")[0] for _ in range(2))
        assert second < 1.1 * 200 * 10_000 < first


def test_sound_copies_are_kept(start_daemon, stager, server, cache):
    local, remote = large_files(server)
    (expected,) = epochs(rows_of(local), 1)
    stager.caches("warm", remote)
    await_idle(stager)
    os.utime(next(cache.glob("staged/*")))
    server.take_log()
    stager.caches("warm", remote)
    assert sum(size for _, _, size in server.take_reads()) < 1e6
    await_idle(stager)
    with rows_of(remote) as first:
        len(first)
        start_daemon("--cache-dir", cache)
        with rows_of(remote) as second:
            len(second)
            server.take_log()
            assert contents(first) == contents(second) == expected
            assert server.take_reads() == []


def test_a_pack_that_is_cut_in_use_is_done_without(stager, server, cache):
    _, remote = small_files(server)
    with images_of(remote) as loader:
        expected = contents(loader)
        await_copies(stager, 30)
        os.truncate(next(cache.glob("staged/*")), 4500)
        loader.set_epoch(0)
        assert contents(loader) == expected
    assert "no longer used" in stager.log


def test_it_can_be_turned_off_and_leaves_local_data_alone(start_daemon, stager, server):
    local, remote = small_files(server)
    epochs(images_of(local))
    epochs(images_of(remote, staging=False))
    assert staged(stager) == []
    assert "not read from shared storage" in feedctl("cache", "warm", local).stderr
    start_daemon(config="[daemon]\nstaging = no\n")
    server.take_log()
    epochs(images_of(remote))
    assert len(server.take_reads()) == 60
    assert "staging = no" in feedctl("cache", "warm", remote).stderr


@pytest.mark.threads
def test_feedctl_warms_lists_and_drops(stager, server, cache):
    local, remote = both_paths(server)
    shutil.copytree(small_files(server)[0], local / "odd\x1b[31m")
    remote /= "odd\x1b[31m"
    (listed,) = stager.caches("warm", remote)
    assert (listed["kind"], listed["place"], listed["entries"]) == ("staged", "disk", 30)
    assert listed["source"] == str(remote).replace("\x1b", r"\x1b")
    assert listed["source"] in feedctl("cache").stdout
    with server.stalling("read"), images_of(remote, timeout=10) as loader:
        contents(loader)
        refusal = feedctl("cache", "drop", listed["id"])
        assert refusal.returncode == 1 and "close the loaders" in refusal.stderr
    await_idle(stager)
    assert stager.caches("drop", listed["id"])[0]["dropped"]
    assert not any(cache.glob("staged/*"))
    assert "there is no cache" in feedctl("cache", "drop", listed["id"]).stderr


def test_warming_says_when_there_is_no_room(start_daemon, server, cache):
    start_daemon("--cache-dir", cache, "--cache-size", "1M")
    result = feedctl("cache", "warm", large_files(server)[1])
    assert result.returncode == 1 and "0.tar: a file of 2.3 MiB is more than" in result.stderr


@pytest.mark.parametrize("words", ["warm", "drop", "drop 12 --all", "list x", "drop /data", "x"])
def test_wrong_arguments(words):
    assert feedctl("cache", *words.split()).returncode == 2
