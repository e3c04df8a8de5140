"""Shards that are compressed whole, and the cache's budget."""

import bz2
import gzip
import io
import lzma
import os
import random
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pyarrow
import pytest
from daemons import wait_for
from loading import load

import feedd

CODECS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lambda content: lzma.compress(content, preset=0),
    "zstd": lambda content: pyarrow.compress(content, "zstd", asbytes=True),
}


def tar(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def shard(path, text="a", padding=0):
    path.write_bytes(gzip.compress(tar({"0.bin": bytes(padding), "0.txt": text.encode()})))
    return path


def open_texts(source, key="txt"):
    return load(source, fields={"text": feedd.Str(key=key)})


def texts(source, key="txt"):
    with open_texts(source, key) as loader:
        return [text for batch in loader for text in batch["text"]]


def copies(cache):
    return {path.name: path.stat() for path in cache.glob("shards/" + "[0-9a-f]" * 16)}


@pytest.fixture
def cache(tmp_path, start_daemon):
    start_daemon("--cache-dir", tmp_path / "cache", "--cache-size", "1M")
    return tmp_path / "cache"


@pytest.mark.parametrize("codec", CODECS)
def test_each_codec_by_content_in_joined_streams(tmp_path, codec):
    # Longer than the buffers on both sides.
    expected = [random.Random(n).randbytes(1000).hex() + " " * 2000 for n in range(300)]
    whole = tar({f"{n}.txt": text.encode() for n, text in enumerate(expected)})
    (path := tmp_path / "shard").write_bytes(b"".join(map(CODECS[codec], [whole[:99], whole[99:]])))
    assert texts(path) == expected


@pytest.mark.parametrize("codec", CODECS)
def test_cut_and_damaged_data_names_the_original(tmp_path, cache, codec):
    packed = CODECS[codec](tar({"0.txt": b"text"}))
    for content, cause in [(packed[:-1], "cut short"), (packed[:6] + b"\xff" * 99, "")]:
        (path := tmp_path / "a.tar").write_bytes(content)
        with pytest.raises(feedd.DataError, match=f"{path}: its {codec} data is {cause}"):
            texts(path)
    assert not copies(cache) and not list(cache.glob("shards/*.part"))


def test_a_file_that_is_written_to_meanwhile_leaves_no_copy(tmp_path, start_daemon):
    start_daemon("--cache-dir", cache := tmp_path / "cache")
    (path := tmp_path / "a.tar").write_bytes(
        bz2.compress(tar({"0.txt": b"a"})) + bz2.compress(bytes(1 << 20)) * 100
    )

    def has_begun():
        return any(part.stat().st_size for part in cache.glob("shards/*.part"))

    with ThreadPoolExecutor() as pool:
        opening = pool.submit(texts, path)
        wait_for(has_begun, "unpacking to begin", pause=0.001)
        os.utime(path, (1, 1))
        with pytest.raises(feedd.DataError, match=f"{path}: .*written to while it was being"):
            opening.result()
    assert not copies(cache)


def test_errors_inside_name_the_original(tmp_path):
    (path := tmp_path / "a.tgz").write_bytes(gzip.compress(tar({"0.txt": bytes(900)})[:1000]))
    with pytest.raises(feedd.DataError, match=f"{path}: .*cut short"):
        texts(path)
    path.write_bytes(gzip.compress(tar({"0.txt": b"a", "1.cls": b"1"})))
    with pytest.raises(feedd.DataError, match=f"{path}: sample '1'"):
        texts(path)


def test_a_real_shard(data):
    with tarfile.open(path := data / "webdataset/sample.tgz") as archive:
        expected = [archive.extractfile(m).read().decode() for m in archive if ".cls" in m.name]
    assert texts(path, "cls") == expected != []


def test_plain_and_compressed_shards_mix_and_are_unpacked_once(tmp_path, cache):
    (tmp_path / "0.tar").write_bytes(tar({"BZh9.txt": b"0"}))
    paths = [tmp_path / "0.tar", *(shard(tmp_path / f"{n}.tgz", str(n)) for n in range(1, 30))]
    assert texts(paths) == list(map(str, range(30)))
    inodes = {name: status.st_ino for name, status in copies(cache).items()}
    assert len(inodes) == 29
    with open(cache / "shards" / min(inodes)):  # so that its inode cannot be used again
        assert texts(paths[::-1]) == list(map(str, range(30)))[::-1]
        assert inodes == {name: status.st_ino for name, status in copies(cache).items()}
    assert texts(shard(paths[1], "changed")) == ["changed"]


def test_the_least_recently_used_is_evicted(tmp_path, start_daemon):
    cache, names = tmp_path / "cache", {}
    paths = {name: shard(tmp_path / f"{name}.tgz", name, 400_000) for name in "abc"}
    for name in "abac":
        daemon = start_daemon("--cache-dir", cache, "--cache-size", "1M")
        before = copies(cache).keys()
        assert texts(paths[name]) == [name]
        names |= dict.fromkeys(copies(cache).keys() - before, name)
        wait_for(lambda daemon=daemon: not daemon.streams(), "the stream to close")
    assert sorted(names[copy] for copy in copies(cache)) == ["a", "c"]


def test_shards_in_use_stay_even_for_another_daemon(tmp_path, cache, start_daemon):
    first, second = (shard(tmp_path / f"{name}.tgz", name, 600_000) for name in "ab")
    with open_texts(first) as loader:
        len(loader)
        start_daemon("--cache-dir", cache, "--cache-size", "1M")
        with pytest.raises(feedd.SpecError, match=f"{second}: .*1.0 MiB.*--cache-size"):
            texts(second)
        assert [batch["text"] for batch in loader] == [["a"]]

    def fits():
        try:
            return texts(second) == ["b"]
        except feedd.SpecError:
            return False

    wait_for(fits, "the first shard to be let go")
    assert len(copies(cache)) == 1


def test_what_a_dead_process_left_is_cleared(tmp_path, cache):
    (cache / "shards").mkdir(parents=True)
    (left := cache / "shards" / f"{1:016x}.part").write_bytes(bytes(1 << 20))
    assert texts(shard(tmp_path / "a.tgz")) == ["a"]
    assert not left.exists()


def test_many_shards_under_a_low_file_limit(tmp_path, start_daemon):
    start_daemon(prefix=["prlimit", "--nofile=256"])
    paths = [shard(tmp_path / f"{n}.tgz", str(n)) for n in range(300)]
    assert texts(paths) == list(map(str, range(300)))


def test_without_a_cache_folder_only_plain_shards_work(tmp_path, start_daemon):
    (plain := tmp_path / "a.tar").write_bytes(tar({"0.txt": b"a"}))
    start_daemon("--cache-dir", plain / "cache")
    with pytest.raises(feedd.Error, match=r"a\.tgz: it is compressed, and needs a cache folder"):
        texts(shard(tmp_path / "a.tgz"))
    assert texts(plain) == ["a"]


def test_a_small_shard_whose_bytes_sum_to_a_blank_tar_checksum(tmp_path):
    packed = gzip.compress(tar({"0.txt": b"a"}), mtime=0)
    excess, name = 256 + sum(byte - 256 * (byte > 127) for byte in packed), b""
    while excess:
        step = max(-128, min(127, -excess))
        name, excess = name + bytes([step % 256]), excess + step
    # Flag 8 adds a file name, and the time's first byte makes up for the flag.
    content = packed[:3] + b"\x08\xf8" + packed[5:10] + name + b"\0" + packed[10:]
    assert len(content) <= 148, "it must end before the checksum field"
    (path := tmp_path / "a.tgz").write_bytes(content)
    assert texts(path) == ["a"]
