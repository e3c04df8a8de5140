"""Direct reads, merged reads and the block shuffle."""

import os
import random
import subprocess

import numpy as np
import pytest
import small_datasets
from daemons import FOREIGN_ROOT, Daemon, wait_for, with_own_mounts
from loading import AUGMENT, augmented, contents, epochs, ids, joined, load, numbered, ranks, rows
from shards import write_tar

import feedd

BYTES = {"bin": feedd.Bytes()}


@pytest.fixture(scope="module", params=["uring", "threads"])
def direct_daemon(request, cache_dir):
    with Daemon("--io", request.param, config="[daemon]\ndirect_io = always\n") as daemon:
        yield daemon


def write_records(path, sizes):
    values = [random.Random(number).randbytes(size) for number, size in enumerate(sizes)]
    write_tar(path, [(f"{number}.bin", value) for number, value in enumerate(values)])
    return values


def cached_bytes(path):
    return int(subprocess.check_output(["fincore", "-bno", "RES", path]))


def evict(path):
    with open(path) as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if cached_bytes(path):
        pytest.skip("the temporary folder is in memory")


@pytest.mark.parametrize("kind", small_datasets.KINDS)
def test_direct_reads_give_the_same_bytes(direct_daemon, tmp_path, monkeypatch, kind):
    open_it = small_datasets.opener(kind, tmp_path / "data")
    expected = epochs(open_it(), 3)
    monkeypatch.setenv("FEEDD_RUNTIME_DIR", str(direct_daemon.directory))
    assert epochs(open_it(), 3) == expected


@pytest.mark.threads
@pytest.mark.parametrize("block", [1, 7])
def test_records_of_any_size_at_any_place(direct_daemon, tmp_path, monkeypatch, block):
    generator = random.Random(block)
    sizes = [generator.choice([0, 1, 512, 4095, 4096, 4097, 70_001]) for _ in range(150)]
    values = write_records(tmp_path / "0.tar", [*sizes, 9 << 20, 3])
    monkeypatch.setenv("FEEDD_RUNTIME_DIR", str(direct_daemon.directory))
    with load(tmp_path / "0.tar", fields=BYTES, shuffle=True, shuffle_block=block) as loader:
        given = {int(i): v for each in loader for i, v in zip(each.ids, each[0], strict=True)}
    assert given == dict(enumerate(values))


@pytest.mark.parametrize(("free_kib", "is_direct"), [(15_000, True), (25_000, False)])
def test_only_data_that_fits_goes_into_the_page_cache(start_daemon, tmp_path, free_kib, is_direct):
    write_records(shard := tmp_path / "0.tar", [100_000] * 200)
    evict(shard)
    (tmp_path / "meminfo").write_text(f"MemAvailable: {free_kib} kB\n")
    prefix = with_own_mounts(f"mount --bind {tmp_path}/meminfo /proc/meminfo")
    daemon = start_daemon(prefix=prefix, config=FOREIGN_ROOT)
    with load(shard, fields=BYTES, shuffle=True) as loader:
        contents(loader)
        assert daemon.streams()[0]["direct_io"] == is_direct
    # Opening reads a few samples in the ordinary way, to size the ring.
    assert cached_bytes(shard) == pytest.approx(0 if is_direct else 20e6, abs=5e6)


@pytest.mark.parametrize("order", [{}, {"shuffle": True, "shuffle_block": 32}], ids=str)
def test_neighbours_are_read_together(server, order):
    values = write_records(server.files / (name := f"{len(order)}.tar"), [20_000] * 128)
    options = {"fields": BYTES, "staging": False, "prefetch": 1, **order}
    with load(server.mount / name, 128, **options) as loader:
        batch = next(iter(loader))
        assert batch[0] == [values[index] for index in batch.ids]
        stats = loader.stats()
    assert stats["reads"] / stats["samples_prepared"] < 1 / 9


def test_one_worker_keeps_many_reads_in_flight(start_daemon, server):
    start_daemon("--workers", 1)
    numbered(server.files / "images", 100)
    sized = {"transform": AUGMENT, "staging": False}
    server.take_log()
    with server.stalling("read", "png"), load(server.mount / "images", 50, **sized) as loader:
        len(loader)
        opened = set()
        wait_for(lambda: opened.update(server.take_log()) or len(opened) >= 16, "16 open files")


@pytest.mark.parametrize("block", [2, 7, 49, 50, 1000])
def test_blocks_are_runs_of_neighbours_and_cover_the_epoch(folder, block):
    with augmented(folder, shuffle_block=block) as loader:
        orders = [ids(loader) for _ in range(4)]
    for order in orders:
        assert sorted(order) == list(range(50))
        for start in range(0, 50, block):
            assert set(np.diff(order[start : start + block]) % 50) <= {1}
    assert len(set(map(tuple, orders))) > 2


def test_blocks_are_one_order_at_any_world_size(folder):
    with augmented(folder, shuffle_block=6) as loader:
        expected = rows(loader)
    first = ranks(folder, 2, 4, shuffle_block=6)
    passes = list(map(iter, first))
    given = rows(next(steps) for _ in range(2) for steps in passes)
    second = ranks(folder, 5, 3, shuffle_block=6)
    for loader in second:
        loader.load_state_dict(first[0].state_dict())
    assert given + rows(joined(second)) == expected


def test_a_state_is_of_one_block_size(folder):
    state = augmented(folder, shuffle_block=6).state_dict()
    with pytest.raises(feedd.SpecError, match="shuffle_block=6, and this loader has 1"):
        len(loader := augmented(folder)) and loader.load_state_dict(state)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [({"shuffle_block": 4}, "turn shuffle on"), ({"shuffle_block": 0}, "must be from 1 to")],
)
def test_a_wrong_block_is_refused(folder, options, complaint):
    with pytest.raises(feedd.SpecError, match=complaint):
        len(load(folder, **options))
