"""Indexes: built once, kept, and never trusted when they are stale or damaged."""

import os
import random
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from shards import TEXT, encoded, keys, samples, text_tar, write_tar
from torchvision.datasets import ImageFolder

import feedd

LETTERS = list("abcdef")


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def shards(tmp_path):
    for number, names in enumerate(["ab", "", "cdef"]):
        text_tar(tmp_path / f"{number}.tar", names)
    return tmp_path / "*.tar"


def index_in(cache):
    (index,) = (path for path in (cache / "indexes").iterdir() if path.suffix != ".lock")
    return index


def identity(path):
    return path.stat().st_ino, path.stat().st_mtime_ns


def test_an_index_outlives_its_daemon(start_daemon, cache, shards):
    start_daemon("--cache-dir", cache)
    assert keys(shards) == LETTERS
    built = identity(index_in(cache))
    start_daemon("--cache-dir", cache)
    assert keys(shards) == LETTERS and identity(index_in(cache)) == built
    assert index_in(cache).stat().st_mode & 0o077 == 0


@pytest.mark.threads
def test_ranks_that_open_together_map_one_index(start_daemon, cache, tmp_path):
    for number in range(20):
        text_tar(tmp_path / f"{number}.tar", range(200))
    daemon = start_daemon("--cache-dir", cache)

    def open_rank(rank):
        options = {"fields": TEXT, "output": "numpy", "rank": rank, "world_size": 8}
        loader = feedd.Loader(tmp_path / "*.tar", batch_size=10, **options)
        assert len(loader) == 50
        return loader

    with ThreadPoolExecutor(8) as threads:
        loaders = list(threads.map(open_rank, range(8)))
    maps = Path(f"/proc/{daemon.engine.pid}/maps").read_text().splitlines()
    inodes = [int(line.split()[4]) for line in maps if str(cache) in line]
    assert inodes == [index_in(cache).stat().st_ino] * len(loaders)


def test_changed_data_is_indexed_again(start_daemon, cache, shards, tmp_path):
    start_daemon("--cache-dir", cache)
    assert keys(shards) == LETTERS
    before = (tmp_path / "0.tar").stat()
    text_tar(tmp_path / "0.tar", "xyz")
    os.utime(tmp_path / "0.tar", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (tmp_path / "0.tar").stat().st_size == before.st_size
    assert keys(shards) == list("xyzcdef") and index_in(cache)


def test_a_damaged_index_is_built_again(start_daemon, cache, shards):
    start_daemon("--cache-dir", cache)
    expected, rng = samples(shards), random.Random(0)
    for trial in range(60):
        index = bytearray(index_in(cache).read_bytes())
        place = rng.randrange(len(index))
        index[place] ^= 1 << rng.randrange(8)
        (path := index_in(cache)).unlink()  # the last stream may still have it mapped
        path.write_bytes(index[:place] if trial % 4 == 0 else index)
        assert samples(shards) == expected


def test_an_unusable_cache_folder_costs_only_a_warning(start_daemon, cache, shards, caplog):
    cache.write_text("a file")
    start_daemon("--cache-dir", cache / "below")
    assert keys(shards) == LETTERS
    assert "must be indexed anew each time" in caplog.text


def test_an_index_takes_32_bytes_a_sample_besides_names(start_daemon, cache, tmp_path):
    fields = {"jpg": bytes(20_000), "json": bytes(900), "txt": b"x"}
    members = [
        (f"{n:06}.{field}", content) for n in range(500) for field, content in fields.items()
    ]
    start_daemon("--cache-dir", cache)
    assert len(keys(write_tar(tmp_path / "a.tar", members))) == 500
    assert index_in(cache).stat().st_size < 500 * (32 + len("000000jpgjsontxt"))


def test_thousands_of_shards_under_a_limit_of_1024_files(start_daemon, cache, tmp_path):
    shard = text_tar(tmp_path / "0.tar", "a").read_bytes()[:3072]
    for number in range(1, 2500):
        (tmp_path / f"{number}.tar").write_bytes(shard)
    daemon = start_daemon("--cache-dir", cache)
    assert keys(tmp_path / "0.tar") == ["a"]
    daemon.engine.rlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    assert len(keys(tmp_path / "{0..2499}.tar", batch_size=500, shuffle=True)) == 2500


@pytest.fixture
def large_folder(tmp_path):
    """Too large to be listed at each open. Links are quicker to make than files."""
    (image := tmp_path / "image.png").write_bytes(encoded(0))
    for number in range(10_200):
        (folder := tmp_path / "images" / f"class{number % 34}" / "deep").mkdir(0o777, True, True)
        os.link(image, folder / f"{number}.png")
    time.sleep(0.05)  # an index of a folder that is still changing is not trusted
    return tmp_path / "images"


LISTING = {"path": feedd.Str(), "label": feedd.Int()}


def test_a_large_folder_is_listed_again_only_when_it_changes(start_daemon, cache, large_folder):
    def check():
        listed = samples(large_folder, LISTING, batch_size=1000)
        expected = ImageFolder(large_folder).samples
        assert [(f"{large_folder}/{path}", label) for path, label in listed] == expected
        return identity(index_in(cache))

    start_daemon("--cache-dir", cache)
    built = check()
    assert check() == built
    (large_folder / "class7/deep/new.png").write_bytes(encoded(1))
    assert check() != built
    (large_folder / "class7/deep/new.png").rename(large_folder / "class9/moved.png")
    check()


@pytest.mark.parametrize("listed", [False, True], ids=["folder", "manifest"])
def test_a_file_rewritten_in_place_is_found_at_its_read(start_daemon, cache, large_folder, listed):
    source = large_folder.with_suffix(".txt") if listed else large_folder
    if listed:
        source.write_text("\n".join(map(str, large_folder.rglob("*.png"))))
    start_daemon("--cache-dir", cache)
    assert samples(source, None, sampler=[0])
    (large_folder.parent / "image.png").write_bytes(rewritten := encoded(1, "BMP"))
    time.sleep(0.05)  # within a tick of the clock, it could have been written under the loader
    assert samples(source, {"image": feedd.Bytes()}, sampler=[0]) == [(rewritten,)]


def test_a_small_folder_leaves_nothing_in_the_cache(start_daemon, cache, folder):
    start_daemon("--cache-dir", cache)
    assert len(samples(folder, None)) == 50 and not cache.exists()
