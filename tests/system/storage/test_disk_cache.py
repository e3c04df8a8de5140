"""The disk cache: one quota for every kind of entry, and copies that are checked."""

import fcntl
import gc
import gzip
import mmap
import os
import pickle
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from daemons import wait_for
from loading import contents, load, numbered
from shards import keys, text_tar, write_tar
from tokenising import BYTES

import feedd
from feedd import _cache_folder, _drafts

QUOTA = 256 << 10
LABEL = {"cls": feedd.Int()}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def small(cache, start_daemon):
    return start_daemon("--cache-dir", cache, "--cache-size", QUOTA)


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def listed(daemon, *command):
    """The entries, once the loaders that were closed have let go of theirs."""
    wait_for(lambda: not any(entry["in_use"] for entry in daemon.caches()), "the holds to end")
    return daemon.caches(*command)


def long_names(path, count):
    """A shard whose index takes about 100 bytes a sample."""
    return text_tar(path, [f"{number:090}" for number in range(count)])


def packed(path, count=40):
    write_tar(path, [(f"{number}.cls", b"77777") for number in range(count)])
    path.write_bytes(gzip.compress(path.read_bytes()))
    return path


def labels(source, **options):
    with load(source, fields=LABEL, **options) as loader:
        return [label for batch in loader for label in batch["cls"].tolist()]


def copy_in(cache):
    (copy,) = cache.glob("shards/" + "?" * 16)
    return copy


@contextmanager
def rotting(path, target):
    """Gives a function that flips a bit of the last `target`, and leaves the file's times alone.

    Only the first write to a mapped page moves the times, and that is made before the yield.
    """
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        place = mapped.rfind(target)
        mapped[place] ^= 0
        changed_ns = os.fstat(file.fileno()).st_ctime_ns

        def rot():
            mapped[place] ^= 1
            if os.fstat(file.fileno()).st_ctime_ns != changed_ns:
                pytest.skip("the page was written back")

        yield rot


def corpus(path, size, **options):
    path.write_text(random.Random(path.name).randbytes(size // 2).hex())
    return feedd.Text(path, tokenizer=BYTES, seq_len=4096, **options)


def test_indexes_are_evicted_least_recently_used_first(small, cache, tmp_path):
    shards = {name: long_names(tmp_path / f"{name}.tar", 1000) for name in "abc"}
    for name in "abac":
        keys(shards[name], batch_size=1000)
        entries = listed(small)
    assert [(entry["kind"], entry["source"]) for entry in entries] == [
        ("indexes", str(shards[name])) for name in "ac"
    ]
    assert bytes_in(cache) <= QUOTA


def test_an_index_over_the_quota_lives_in_memory(small, cache, tmp_path, caplog):
    assert len(keys(long_names(tmp_path / "a.tar", 3000), batch_size=1000)) == 3000
    assert "indexed anew each time" in caplog.text and "--cache-size" in caplog.text
    assert not listed(small) and bytes_in(cache) < 4096


def test_an_entry_is_held_until_its_last_loader_closes(small, tmp_path):
    shard = packed(tmp_path / "a.tgz")
    with load(shard, fields=LABEL) as first:
        len(first)
        labels(shard)
        wait_for(lambda: len(small.streams()) == 1, "the second stream to close")
        entries = small.caches("drop", "--all")
        assert len(entries) == 2 and not any(entry["dropped"] for entry in entries)
    assert all(entry["dropped"] for entry in listed(small, "drop", "--all"))
    assert not small.caches()


def test_files_of_an_earlier_release_are_counted_and_others_left_alone(small, cache, tmp_path):
    old = ["indexes/" + "f" * 16, "shards/" + "1" * 16, f"manifests/{'a' * 32}.csv"]
    old += [f"text/v1-{'b' * 32}/part.bin"]
    for name in *old, "text/notes.txt":
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_bytes(bytes(QUOTA))
    assert [entry["bytes"] for entry in small.caches()] == [QUOTA] * 4
    assert labels(packed(tmp_path / "a.tgz")) == [77777] * 40
    assert not any((cache / name).exists() for name in old) and (cache / "text/notes.txt").exists()


@pytest.mark.parametrize("damage", ["bit", "bit_and_old_time", "cut"])
def test_a_damaged_copy_is_unpacked_again(small, cache, tmp_path, damage):
    labels(shard := packed(tmp_path / "a.tgz"))
    copy = copy_in(cache)
    sound, status = copy.read_bytes(), copy.stat()
    copy.write_bytes(sound[:999] if damage == "cut" else sound.replace(b"77777", b"77776", 1))
    if damage == "bit_and_old_time":
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert labels(shard) == [77777] * 40 and copy.read_bytes() == sound


def test_each_block_of_a_copy_is_verified_once_for_all_loaders(cache, start_daemon, tmp_path):
    daemon = start_daemon("--cache-dir", cache)
    labels(shard := packed(tmp_path / "a.tgz", 400))
    listed(daemon)
    with load(shard, fields=LABEL) as first:
        contents(first)
        assert first.stats()["bytes_read"] > 300 * 1024
        with load(shard, fields=LABEL) as second:
            contents(second)
            assert second.stats()["bytes_read"] < 400 * 10


def test_a_timeout_names_the_process_that_has_the_lock(small, cache, tmp_path):
    keys(shard := text_tar(tmp_path / "a.tar", "ab"))
    (sidecar,) = cache.glob("indexes/*.lock")
    sidecar.with_suffix("").unlink()
    with open(sidecar) as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # as if the engine that signed it were frozen
        with pytest.raises(feedd.Error, match=f"locked by process {small.engine.pid} on "):
            keys(shard, timeout=0.5)


def test_descriptors_do_not_grow_with_sources_or_loaders(cache, start_daemon, tmp_path):
    daemon = start_daemon("--cache-dir", cache)
    mix = feedd.Mix([(packed(tmp_path / f"{number}.tgz", 1), 1) for number in range(100)])
    counts = []
    with load(mix, fields=LABEL) as one, load(mix, fields=LABEL) as other:
        for loader in one, other:
            len(loader)
            counts.append(len(os.listdir(f"/proc/{daemon.engine.pid}/fd")))
    assert counts[0] < 100 and counts[1] - counts[0] < 20


@pytest.mark.plain_build_only
def test_tokenised_text_is_under_the_quota(small, cache, tmp_path):
    own = corpus(tmp_path / "own.txt", 50_000, cache_dir=tmp_path / "own")
    first = contents(load(own))
    for name in "abcd":
        contents(load(corpus(tmp_path / f"{name}.txt", 50_000)))
        entries = listed(small)
    assert [entry["source"] for entry in entries] == [f"{tmp_path}/{name}.txt" for name in "cd"]
    assert {entry["kind"] for entry in entries} == {"text"} and bytes_in(cache) <= QUOTA
    small.caches("drop", "--all")
    assert not any((cache / "text").iterdir()) and bytes_in(tmp_path / "own") > 100_000
    assert contents(load(own)) == first


@pytest.mark.plain_build_only
@pytest.mark.parametrize("form", ["text", "prepared", "pickled"])
def test_a_loader_holds_its_tokens_before_it_opens(small, tmp_path, form):
    text = corpus(tmp_path / "a.txt", 50_000)
    loader = load(text.prepare() if form == "prepared" else text)
    if form == "pickled":
        loader = pickle.loads(pickle.dumps(loader))
    (entry,) = small.caches("drop", "--all")
    assert entry["in_use"] and not entry["dropped"]
    assert contents(loader)


@pytest.mark.plain_build_only
def test_a_drop_in_manifest_is_listed_checked_and_dropped(small, cache, tmp_path):
    from torchvision import datasets, transforms

    import feedd.torch

    def targets():
        steps = transforms.Compose([transforms.CenterCrop(4), transforms.ToTensor()])
        dataset = datasets.ImageFolder(tmp_path / "images", steps)
        return [batch.tolist() for _, batch in feedd.torch.DataLoader(dataset, 4)]

    numbered(tmp_path / "images", 4)
    expected = targets()
    (manifest,) = cache.glob("manifests/*.files")
    manifest.write_bytes(manifest.read_bytes()[:-2] + b"9\0")
    assert targets() == expected
    assert {entry["kind"] for entry in listed(small, "drop", "--all")} == {"indexes", "manifests"}
    assert not any((cache / "manifests").iterdir())


def test_a_copy_that_is_damaged_under_a_loader_is_unpacked_again(small, cache, tmp_path):
    shard = packed(tmp_path / "a.tgz")
    with load(shard, fields=LABEL, on_error="skip") as loader:
        expected = contents(loader)
        copy = copy_in(cache)
        sound = copy.read_bytes()
        copy.write_bytes(sound.replace(b"77777", b"7x777"))
        assert [contents(loader) for _ in range(9)] == [expected] * 9
    assert copy.read_bytes() == sound


def test_a_damaged_original_is_blamed(small, cache, tmp_path):
    write_tar(shard := tmp_path / "a.tgz", [("0.cls", b"junk")])
    shard.write_bytes(gzip.compress(shard.read_bytes()))
    with pytest.raises(feedd.DataError, match=f"{shard}: sample '0'"):
        labels(shard)


@pytest.mark.parametrize("memory", [None, "encoded"])
@pytest.mark.parametrize(("target", "has_index"), [(b"77777", True), (b"199.cls", False)])
def test_rot_in_a_copy_reaches_no_batch_cache_or_index(
    cache, start_daemon, tmp_path, memory, target, has_index
):
    daemon = start_daemon("--cache-dir", cache)
    labels(shard := packed(tmp_path / "a.tgz", 200))
    with rotting(copy_in(cache), target) as rot:
        labels(shard)
        listed(daemon)
        rot()
    for index in [] if has_index else cache.glob("indexes/*"):
        index.unlink()
    assert labels(shard, cache=memory) == labels(shard, cache=memory) == [77777] * 200


def test_rot_in_tokenised_text_is_mended(small, tmp_path):
    text = corpus(tmp_path / "a.txt", 20_000)
    expected = contents(load(text, 1))
    (part,) = text.prepare().source
    with rotting(part, part.read_bytes()[5000:5040]) as rot:
        text.prepare()
        rot()
    assert contents(load(text, 1)) == expected


def test_the_users_files_with_hashes_in_their_names_are_left_alone(small, cache):
    key = "2a1df75c6bce91ab"
    names = [f"shards/train-00000-of-00001-{key}.parquet", f"shards/{key}.tar", f"shards/{key}/a"]
    names += [f"text/{key * 2}.txt", f"text/{key * 2}/a.txt", f"indexes/{key * 2}"]
    names += [f"manifests/val-{key}.csv", f"staged/{key}.jpg.part", "seek/2024010112000000.log"]
    for name in names:
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_bytes(b"mine")
    assert small.caches("drop", "--all") == []
    assert all((cache / name).exists() for name in names)


@pytest.mark.plain_build_only
def test_a_manifests_draft_is_evicted_only_once_it_is_abandoned(small, cache, monkeypatch):
    manifest = cache / "manifests" / f"{'ab' * 16}.csv"
    manifest.parent.mkdir(parents=True)
    found = []

    def drop_while_writing(fd):
        found.extend(small.caches("drop", "--all"))

    monkeypatch.setattr(os, "fsync", drop_while_writing)
    held = _cache_folder.hold(manifest)
    _drafts.write_whole(manifest, b"path,label\n", replace=False)
    assert manifest.exists() and found and not any(entry["dropped"] for entry in found)
    del held
    manifest.rename(manifest.with_suffix(".draft"))
    small.caches("drop", "--all")
    assert not any(manifest.parent.iterdir())


@pytest.mark.plain_build_only
def test_prepared_tokens_stay_while_another_loader_needs_room(small, tmp_path):
    train = corpus(tmp_path / "train.txt", 100_000).prepare()
    contents(load(corpus(tmp_path / "val.txt", 100_000)))
    assert contents(load(train))


@pytest.mark.plain_build_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_holds_tokens_that_its_parent_lets_go(small, tmp_path):
    loader = load(corpus(tmp_path / "a.txt", 50_000))
    ours, theirs = socket.socketpair()
    if (child := os.fork()) == 0:
        ours.close()
        theirs.send(b"!")
        theirs.recv(1)
        os._exit(0)
    with ours, theirs:
        ours.recv(1)
        del loader
        gc.collect()
        (entry,) = small.caches("drop", "--all")
    os.waitpid(child, 0)
    assert not entry["dropped"]
    assert small.caches("drop", "--all")[0]["dropped"]


def test_a_copy_waits_for_the_room_of_a_loader_that_is_closing(small, cache, tmp_path):
    first, second = (packed(tmp_path / name, 80) for name in ("a.tgz", "b.tgz"))
    with ThreadPoolExecutor() as pool:
        with load(first, fields=LABEL) as loader:
            len(loader)
            assert 2 * copy_in(cache).stat().st_size > QUOTA
            later = pool.submit(labels, second)
            wait_for(lambda: len([*cache.glob("shards/*.lock")]) == 2, "the unpacking to begin")
        assert later.result() == [77777] * 80
