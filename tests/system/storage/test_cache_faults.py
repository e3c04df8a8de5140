"""A cache folder whose disk is full, or whose files are cut while they are in use."""

import contextlib
import gzip
import os
from pathlib import Path

import pytest
from daemons import FOREIGN_ROOT, wait_for, with_own_mounts
from shards import TEXT, keys, samples, text_tar, write_tar

import feedd

DISK_SIZE = 2 << 20


@pytest.fixture
def small_disk(start_daemon, tmp_path):
    """Starts a daemon that would keep far more in its cache than fits there. Gives the disk."""
    (disk := tmp_path / "disk").mkdir()
    prefix = with_own_mounts(f"mount -t tmpfs -o size={DISK_SIZE} none {disk}")
    daemon = start_daemon(
        "--cache-dir", disk / "cache", "--cache-size", "1G", prefix=prefix, config=FOREIGN_ROOT
    )
    return daemon, Path(f"/proc/{daemon.process.pid}/root{disk}")


def fill(disk, spare=0):
    with open(disk / "filler", "wb", buffering=0) as file:
        with contextlib.suppress(OSError):
            while file.write(bytes(DISK_SIZE)):
                pass
        file.truncate(file.tell() - spare)


def packed_shard(path, size):
    write_tar(path, [(f"{path.stem}.txt", b"text"), (f"{path.stem}.bin", bytes(size))])
    path.write_bytes(gzip.compress(path.read_bytes(), 1))
    return path


def files_in(folder):
    return [path.name for path in folder.glob("????????????????*") if path.suffix != ".lock"]


@pytest.mark.parametrize("spare", [0, 8192])
def test_an_index_that_does_not_fit_lives_in_memory(small_disk, tmp_path, caplog, spare):
    _, disk = small_disk
    names = [f"{number:090}" for number in range(200)]
    shard = text_tar(tmp_path / "a.tar", names)
    fill(disk, spare)
    assert keys(shard, batch_size=100) == names
    assert "indexed anew each time" in caplog.text and "free space on its disk" in caplog.text
    assert files_in(disk / "cache/indexes") == []
    (disk / "filler").unlink()
    assert keys(shard, batch_size=100) == names and len(files_in(disk / "cache/indexes")) == 1


def test_a_shard_that_does_not_fit_is_refused_until_there_is_room(small_disk, tmp_path):
    _, disk = small_disk
    kept, new = packed_shard(tmp_path / "a.tgz", 1), packed_shard(tmp_path / "b.tgz", 500_000)
    with feedd.Loader(kept, fields=TEXT, batch_size=1, output="numpy") as running:
        len(running)
        fill(disk)
        with pytest.raises(feedd.SpecError, match=f"{new}: .*free space on its disk"):
            keys(new)
        assert [batch["key"] for batch in running] == [["a"]] and keys(kept) == ["a"]
    assert len(files_in(disk / "cache/shards")) == 1
    (disk / "filler").unlink()
    assert keys(new) == ["b"]


def test_a_disk_that_fills_up_evicts_what_is_not_in_use(small_disk, tmp_path):
    daemon, disk = small_disk
    for name in "abcde":
        assert keys(packed_shard(tmp_path / f"{name}.tgz", 700_000)) == [name]
        wait_for(lambda: not daemon.streams(), "the stream to close")
    assert len(files_in(disk / "cache/shards")) == 2


@pytest.mark.parametrize(
    ("count", "left"), [(20, 0), (20, 200), (900, 5000)], ids=["all", "within_a_page", "half"]
)
def test_an_index_cut_under_a_stream_is_built_again(start_daemon, tmp_path, count, left):
    daemon = start_daemon("--cache-dir", tmp_path / "cache")
    shard = text_tar(tmp_path / "a.tar", range(count))
    expected = samples(shard, batch_size=100)
    options = {"batch_size": count // 20, "prefetch": 1, "on_error": "skip", "output": "numpy"}
    with feedd.Loader(shard, fields=TEXT, **options) as loader:
        steps = iter(loader)
        batches = [next(steps)]
        wait_for(lambda: loader.stats()["ready_batches"], "the engine to rest")
        (index,) = (tmp_path / "cache/indexes").glob("?" * 16)
        size = index.stat().st_size
        daemon.expects_faults = True
        os.truncate(index, left)
        batches += steps
    assert [sample for batch in batches for sample in zip(*batch, strict=True)] == expected
    assert index.stat().st_size == size and daemon.status()["engine_failures"] == 1
