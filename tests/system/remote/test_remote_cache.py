"""What is fetched, how often, and what the disk cache then holds."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import token_files
from daemons import feedctl, wait_for
from loading import augmented, contents, epochs, load
from object_stores.records import RECORD, bytes_in, one_pass, open_shards, write_shards

import feedd


def used_bytes(folder):
    """Of the disk: a copy's file has holes where nothing was fetched."""
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512 if path.is_file() else 0
    return total


@pytest.fixture(params=["shards", "images", "tokens"])
def dataset(request, shards, folder, minio, tmp_path):
    """A function that opens it, its local and remote sources, and its size."""
    if request.param == "shards":
        return open_shards, shards.local, shards.remote, shards.size
    if request.param == "images":
        return augmented, folder, minio.upload(folder), bytes_in(folder)
    (root := tmp_path / "tokens").mkdir()
    token_files.llmc(root / "a.bin", token_files.counting([5_000_000]))

    def open_tokens(at, **options):
        return load(feedd.Tokens(f"{at}/a.bin", seq_len=8192), shuffle=True, **options)

    return open_tokens, root, minio.upload(root), bytes_in(root)


def test_later_epochs_and_jobs_request_no_data(dataset, s3, own_daemon):
    open_at, local, remote, size = dataset
    expected = epochs(open_at(local))
    with open_at(remote) as loader:
        assert contents(loader) == expected[0]
        assert size * 0.99 <= s3.data_bytes <= size * 1.05
        s3.clear_log()
        assert contents(loader) == expected[1]
    assert one_pass(open_at(remote)) == expected[0]
    wait_for(lambda: not own_daemon.streams(), "the streams to close")
    own_daemon.restart(signal.SIGTERM)
    assert one_pass(open_at(remote)) == expected[0]
    assert not s3.data_log


@pytest.mark.threads
def test_four_ranks_fetch_each_byte_once(dataset, s3, own_daemon):
    open_at, local, remote, size = dataset
    s3.latency = 0.01

    def run_ranks(source):
        def run(rank):
            return one_pass(open_at(source, rank=rank, world_size=4))

        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(run, range(4)))

    assert run_ranks(remote) == run_ranks(local)
    assert s3.data_bytes <= size * 1.05


def test_requests_overlap_and_neighbours_are_joined(shards, folder, minio, s3, own_daemon):
    s3.latency = 0.03
    one_pass(augmented(minio.upload(folder), 2, prefetch=1))
    assert s3.most_in_flight >= 16
    s3.clear_log()
    one_pass(open_shards(shards.remote))
    assert len(s3.data_log) <= 2 * shards.size >> 20


@pytest.mark.parametrize("block", [1, 8])
def test_four_times_the_quota_stays_inside_it(block, minio, s3, start_daemon, cache, tmp_path):
    pattern = write_shards(local := tmp_path / "shards", 12, 32)
    expected = epochs(open_shards(f"{local}{pattern}", shuffle_block=block))
    quota, most = bytes_in(local) // 4, 0
    start_daemon("--cache-dir", cache, "--cache-size", quota)
    with open_shards(minio.upload(local) + pattern, shuffle_block=block) as loader:
        len(loader)
        s3.clear_log()
        for epoch in expected:
            for batch, same in zip(loader, epoch, strict=True):
                assert contents([batch]) == [same]
                most = max(most, used_bytes(cache))
    assert quota / 4 < most <= quota
    # Less than the data in each epoch, though the loader has also begun a third.
    assert s3.data_bytes < 2 * bytes_in(local)
    assert s3.data_bytes / len(s3.data_log) > block * RECORD * 0.4


def test_a_damaged_copy_is_fetched_again(minio, s3, own_daemon, cache, tmp_path):
    pattern = write_shards(local := tmp_path / "shards", 2, 96)
    url, expected = minio.upload(local) + pattern, one_pass(open_shards(f"{local}{pattern}"))
    assert one_pass(open_shards(url)) == expected
    wait_for(lambda: not any(entry["in_use"] for entry in own_daemon.caches()), "the holds to end")
    target = (local / "1.tar").read_bytes()[5000:5032]
    (copy,) = [path for path in cache.rglob("*") if path.is_file() and target in path.read_bytes()]
    with copy.open("r+b") as file:
        file.seek(copy.read_bytes().index(target))
        file.write(bytes(32))
    s3.clear_log()
    assert one_pass(open_shards(url, on_error="skip")) == expected
    assert {request.path[-5:] for request in s3.data_log} == {"1.tar"}
    s3.clear_log()
    assert one_pass(open_shards(url)) == expected and not s3.data_log


def test_warming_fetches_all_that_a_job_needs(folder, minio, s3, own_daemon):
    url = minio.upload(folder)
    assert (result := feedctl("cache", "warm", url)).returncode == 0, result.stderr
    s3.clear_log()
    assert one_pass(augmented(url)) == one_pass(augmented(folder)) and not s3.data_log


def test_status_counts_what_the_server_saw(shards, s3, own_daemon):
    s3.fail(r"1\.tar", "503", "500", method="GET")
    with open_shards(shards.remote) as loader:
        contents(loader)
        (stream,) = own_daemon.streams()
    traffic = stream["remote"]["traffic"]
    assert (traffic["requests"], traffic["retries"], traffic["throttled"]) == (len(s3.log), 2, 1)
    assert traffic["bytes"] == pytest.approx(sum(request.sent for request in s3.log), abs=1000)
