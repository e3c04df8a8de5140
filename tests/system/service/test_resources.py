"""What the daemon takes of memory, CPU and descriptors."""

import contextlib
import itertools
import os
import re
import resource
import time
from pathlib import Path

import psutil
import pytest
from daemons import count_samples, open_loader, ring_mappings, wait_for
from PIL import Image
from raw_client import RawClient

import feedd
from feedd import transforms

pytestmark = pytest.mark.plain_build_only

TRAINING = {"transform": transforms.RandomResizedCrop(224), "shuffle": True}


def memory_mib(daemon):
    """Resident, with libraries counted in both processes, and without the rings."""
    status = "".join(
        Path(f"/proc/{pid}/status").read_text() for pid in (daemon.process.pid, daemon.engine.pid)
    )
    return sum(map(int, re.findall(r"Rss(?:Anon|File):\s+(\d+)", status))) / 1024


def allowance_mib(workers):
    return 32 + 4 * workers


@pytest.mark.parametrize(("workers", "io"), [(1, None), (2, None), (16, None), (16, "threads")])
def test_memory_on_real_photos(start_daemon, data, workers, io):
    daemon = start_daemon("--workers", workers, *(["--io", io] if io else []))
    loader = open_loader(data / "imagenet-200", batch_size=16, **TRAINING)
    peak = max(memory_mib(daemon) for _ in loader)
    print(f"{workers} workers: {peak:.1f} MiB")
    assert peak <= allowance_mib(workers)


def test_memory_returns_after_very_large_images(start_daemon, tmp_path):
    image = Image.linear_gradient("L").resize((6000, 4000)).convert("RGB")
    image.save(tmp_path / "a.jpg", progressive=True)
    image.save(tmp_path / "b.bmp")
    image.save(tmp_path / "c.tiff", compression="tiff_adobe_deflate", strip_size=2**30)
    image.resize((4000, 3000)).save(tmp_path / "d.webp", lossless=True, method=0)
    daemon = start_daemon("--workers", 2)
    loader = open_loader(tmp_path, batch_size=4, prefetch=1, **TRAINING)
    assert count_samples(loader) == 4
    wait_for(lambda: loader.stats()["ready_batches"], "the ring to fill")
    print(f"after large images: {memory_mib(daemon):.1f} MiB")
    assert memory_mib(daemon) <= allowance_mib(2)
    (tmp_path / "b.bmp").unlink()


@pytest.mark.parametrize("flags", [[], ["--io", "threads"]])
def test_no_thread_runs_while_rings_are_full(start_daemon, folder, flags):
    daemon = start_daemon("--workers", 20, *flags)
    loaders = [open_loader(folder) for _ in range(2)]
    assert [count_samples(loader) for loader in loaders] == [50, 50]

    def activity():
        processes = daemon.engine, psutil.Process(daemon.process.pid)
        tasks = [task for each in processes for task in Path(f"/proc/{each.pid}/task").iterdir()]
        switches = [re.findall(r"ctxt_switches:.*", (t / "status").read_text()) for t in tasks]
        return switches, [each.cpu_times() for each in processes]

    def sleeps_through_a_second():
        before = activity()
        time.sleep(1.1)
        return activity() == before

    wait_for(lambda: all(each.stats()["ready_batches"] == 3 for each in loaders), "full rings")
    time.sleep(0.1)
    assert wait_for(sleeps_through_a_second, "the daemon to sleep", seconds=10)


def test_idle_readers_do_not_count_as_waiting_for_storage(start_daemon, folder):
    readers = 8
    start_daemon("--workers", 8 * readers)

    def blocked():
        return int(re.search(r"procs_blocked (\d+)", Path("/proc/stat").read_text())[1])

    with open_loader(folder) as loader:
        wait_for(lambda: loader.stats()["ready_batches"] == 3, "a full ring")
        time.sleep(0.1)
        assert wait_for(lambda: blocked() < readers, "the node's iowait to end", seconds=10)


def test_an_engine_inherits_no_stray_descriptor(start_daemon, folder, tmp_path):
    with (tmp_path / "stray").open("w") as stray:
        daemon = start_daemon(pass_fds=[stray.fileno()])
    with open_loader(folder):
        assert stray.name not in [file.path for file in daemon.engine.open_files()]


def test_many_short_streams_leave_nothing(start_daemon, folder):
    daemon = start_daemon("--workers", 2)

    def churn(times):
        for _ in range(times):
            with open_loader(folder) as loader:
                next(iter(loader))
        wait_for(lambda: not ring_mappings(daemon.engine.pid), "the rings to be unmapped")
        return memory_mib(daemon)

    memory = churn(50)
    descriptors = daemon.engine.num_fds()
    assert churn(300) < memory + 2
    wait_for(lambda: daemon.engine.num_fds() <= descriptors, "the descriptors")


@contextlib.contextmanager
def spare_descriptors(process, spare):
    """Lets `process` open only so many more files."""
    limits = process.rlimit(resource.RLIMIT_NOFILE)
    table = f"/proc/{process.pid}/fd"
    free = (fd for fd in itertools.count() if not os.path.lexists(f"{table}/{fd}"))
    process.rlimit(resource.RLIMIT_NOFILE, (next(itertools.islice(free, spare, None)), limits[1]))
    try:
        yield
    finally:
        process.rlimit(resource.RLIMIT_NOFILE, limits)


def test_an_engine_out_of_descriptors_keeps_its_streams(start_daemon, folder):
    daemon = start_daemon()
    bystander = open_loader(folder)
    wait_for(lambda: bystander.stats()["ready_batches"] == 3, "the ring to fill")
    engine = daemon.engine
    with spare_descriptors(engine, 0), pytest.raises(feedd.DaemonError):
        open_loader(folder)
    assert "out of descriptors" in daemon.log
    with spare_descriptors(engine, 1), pytest.raises(feedd.DaemonError, match="too many open"):
        open_loader(folder)
    assert count_samples(bystander) == count_samples(open_loader(folder)) == 50


def test_a_read_without_a_descriptor_loses_no_batch(start_daemon, folder):
    daemon = start_daemon()
    with open_loader(folder) as loader:
        batches, ids = iter(loader), []
        ids += next(batches).ids.tolist()
        with (
            spare_descriptors(daemon.engine, 0),
            pytest.raises(feedd.DaemonError, match="many open"),
        ):
            for batch in batches:
                ids += batch.ids.tolist()
        assert sorted(ids + [id for batch in batches for id in batch.ids.tolist()]) == [*range(50)]


def test_a_supervisor_out_of_descriptors_accepts_later(start_daemon, folder):
    daemon = start_daemon()
    with spare_descriptors(psutil.Process(daemon.process.pid), 0):
        client = RawClient(daemon)
        wait_for(lambda: "cannot accept" in daemon.log, "the complaint")
    with client:
        client.open(folder)
        assert len(daemon.streams()) == 1
