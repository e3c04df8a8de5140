"""feedctl doctor names bottlenecks that are really there. test_doctor_files.py has the rest."""

import contextlib
import os
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from daemons import Daemon, Trainer, count_samples, open_loader, wait_for
from doctoring import (
    THUMBNAIL,
    add_huge_photo,
    doctor,
    expect,
    report,
    sleeping,
    streams,
    training,
    verdict,
    verdicts,
    write_photos,
)
from shards import write_tar
from sysfs_trees import add_node

import feedd
from feedd import transforms

pytest_plugins = ["simulator"]
pytestmark = pytest.mark.plain_build_only

BYTES = {"bin": feedd.Bytes()}


@pytest.fixture(scope="module")
def shared_daemon(cache_dir):
    """One worker is full on any machine."""
    with Daemon("--workers", 1, config="[daemon]\nstaging = no\n") as daemon:
        yield daemon


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos") / "noise")


def records(path, count, size, **options):
    write_tar(path, [(f"{number}.bin", bytes(size)) for number in range(count)])
    return {"fields": BYTES, "shuffle": True, **options}


@pytest.fixture
def start_limited_daemon(bench_module, monkeypatch):
    """Takes one of the benchmark's makers of cgroups, by name, and its limits."""
    with contextlib.ExitStack() as stack:

        def start(maker, *limits, **options):
            try:
                cgroup = stack.enter_context(getattr(bench_module("node.cgroups"), maker)(*limits))
            except bench_module("node").UnavailableError as error:
                pytest.skip(str(error))
            prefix = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', cgroup / "cgroup.procs"]
            daemon = Daemon("--workers", 1, prefix=prefix, **options)
            stack.callback(daemon.stop)
            monkeypatch.setenv("FEEDD_RUNTIME_DIR", str(daemon.directory))

        yield start


def test_it_is_quiet_on_a_healthy_run(folder):
    with training(open_loader(folder), sleeping(0.08)):
        found = expect("model")
    (stream,) = streams(found)
    assert found["input_bound"] is False and found["warnings"] == found["jobs"] == []
    assert stream["also"] == [] and not stream["critical"]


def test_it_does_not_guess_without_steps(folder):
    assert doctor("--seconds", 0.01) == "Too little to judge: no stream was seen.\n"
    with open_loader(folder):
        found = report("--seconds", 0.01)
    assert verdicts(found) == ["too_few_steps"] and found["input_bound"] is None


def test_decoding(photos):
    with training(open_loader(photos, batch_size=2, transform=THUMBNAIL)):
        found = expect("decoding")
    assert found["input_bound"] and streams(found)[0]["critical"]
    assert 'cache="decoded"' in verdict(found)["remedy"]
    if len(os.sched_getaffinity(0)) > 1 and streams(found)[0]["figures"]["cpu_quota"] != 1:
        assert "Raise workers from 1 " in verdict(found)["remedy"]


def test_transforms(folder):
    steps = [transforms.Resize((400, 400)), transforms.GaussianBlur(51, 9), THUMBNAIL]
    with training(open_loader(folder, transform=steps)):
        expect("transforms")


def test_a_loop_that_takes_more_batches_at_once_than_are_prefetched(folder):
    steps = [transforms.Resize((300, 300)), transforms.GaussianBlur(21, 5), THUMBNAIL]
    loader = open_loader(folder, transform=steps, batch_size=1, prefetch=1)
    ends = [time.monotonic()]

    def accumulate():
        """After each eighth batch, rests for three times as long as those took."""
        ends.append(time.monotonic())
        if len(ends) > 8:
            time.sleep(3 * (ends[-1] - ends[0]))
            ends[:] = [time.monotonic()]

    with training(loader, accumulate):
        expect("late_batches")


def test_a_rare_slow_sample_is_named(folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "data")
    add_huge_photo(root / "class2" / "huge.jpg")
    with training(open_loader(root, transform=THUMBNAIL)):
        evidence = verdict(expect("slow_samples"))["evidence"]
    assert "class2/huge.jpg" in evidence and ".ppm" not in evidence


@pytest.mark.parametrize("size", [2_000, 100_000])
def test_small_file_latency(server, size):
    options = records(server.files / f"{size}.tar", 200, size, batch_size=4)
    loader = open_loader(server.mount / f"{size}.tar", **options)
    with server.delaying(0.02), training(loader):
        assert "shuffle_block" in verdict(expect("small_file_latency"))["remedy"]


def test_storage_bandwidth_with_reads_of_that_same_size(server):
    options = records(server.files / "thin.tar", 400, 100_000, batch_size=4, prefetch=40)
    loader = open_loader(server.mount / "thin.tar", **options)
    with server.limiting(20e6), training(loader):
        figures = streams(expect("storage_bandwidth"))[0]["figures"]
    assert figures["storage_bytes"] / figures["seconds"] < 30e6


def test_gaps_between_epochs(server):
    """With a sampler, nothing is fetched across epochs. Within one, all is fetched at once."""
    options = records(server.files / "short.tar", 12, 100, batch_size=1, prefetch=12, shuffle=False)
    loader = open_loader(server.mount / "short.tar", sampler=range(12), **options)
    with server.delaying(0.03), training(loader, sleeping(0.002)):
        expect("epoch_gaps")


def test_page_cache_thrash(tmp_path, bench_module, start_limited_daemon):
    options = records(path := tmp_path / "large.tar", 300, 256 << 10, batch_size=4)
    with path.open() as file:
        os.fsync(file)
    page_cache = bench_module("node.page_cache")
    page_cache.evict(path)  # so that its pages are charged to the daemon
    if page_cache.resident_share(path) > 0.5:
        pytest.skip("the temporary folder is in memory")
    config = "[daemon]\ndirect_io = never\n[node]\nmemory = 1G\n"
    start_limited_daemon("memory_cgroup", 40 << 20, config=config)
    loader = open_loader(path, **options)
    count_samples(loader)
    with training(loader):
        assert "may use 0.0419 GB" in verdict(expect("page_cache_thrash"))["evidence"]


def test_a_cpu_quota(photos, start_limited_daemon):
    start_limited_daemon("cpu_cgroup", 2_000, 20_000)
    with training(open_loader(photos, batch_size=1, transform=THUMBNAIL)):
        expect("cpu_quota")


def test_contention_for_the_daemons_cpu(photos, start_daemon):
    pinned = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
    daemon = start_daemon("--workers", 1, prefix=pinned)
    loader = open_loader(photos, batch_size=2, transform=THUMBNAIL)
    before = daemon.status()["engines"][0]["usage"]["cpu_seconds"]
    batches = sum(1 for _ in loader)
    batch_seconds = (daemon.status()["engines"][0]["usage"]["cpu_seconds"] - before) / batches
    with contextlib.ExitStack() as stack:
        for _ in range(7):
            busy = stack.enter_context(
                subprocess.Popen([*pinned, "sh", "-c", "while :; do :; done"])
            )
            stack.callback(busy.kill)
        with training(loader, sleeping(2 * batch_seconds)):
            expect("cpu_contention")


def test_another_job_that_takes_the_workers(folder, photos):
    script = f"""
        steps = [feedd.transforms.Resize((8, 8))]
        loader = open_loader({str(photos)!r}, transform=steps, prefetch=30)
        print("begun")
        while True:
            for batch in loader:
                pass
    """
    with training(open_loader(folder, batch_size=1)), Trainer(script) as other:
        try:
            other.says()
            expect("other_jobs", "decoding")
        finally:
            other.kill()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is one CPU")
def test_workers_on_another_made_up_numa_node(photos, start_daemon, tmp_path, monkeypatch):
    near, far = sorted(os.sched_getaffinity(0))[:2]
    add_node(tmp_path, 0, near, [10, 20])
    add_node(tmp_path, 1, far, [20, 10])
    monkeypatch.setenv("FEEDD_SYSFS_ROOT", str(tmp_path))
    start_daemon("--workers", 1, prefix=["taskset", "-c", str(far)])
    with ThreadPoolExecutor(1, initializer=os.sched_setaffinity, initargs=(0, [near])) as pinned:
        loader = pinned.submit(open_loader, photos, batch_size=2, transform=THUMBNAIL).result()
    with training(loader):
        assert "has no workers" in verdict(expect("remote_numa"))["evidence"]


def test_a_rank_whose_storage_hangs(folder, server):
    shutil.copytree(folder, server.files / "hanging")
    with (
        open_loader(folder, rank=0, world_size=2),
        open_loader(server.mount / "hanging", rank=1, world_size=2) as hanging,
        ThreadPoolExecutor(1) as trainer,
        server.stalling("read"),
    ):
        trainer.submit(count_samples, hanging)
        wait_for(lambda: verdicts(report("--seconds", 0.2)) == ["too_few_steps", "stuck"], "it")
        text = doctor("--seconds", 0.01)
    assert text.startswith("Input holds training back.") and "rank 1    stall 100%  stuck" in text


def test_a_straggling_rank(folder, server):
    shutil.copytree(folder, server.files / "folder")
    barrier = threading.Barrier(3)

    def all_reduce():
        with contextlib.suppress(threading.BrokenBarrierError):
            barrier.wait()

    with contextlib.ExitStack() as stack:
        stack.enter_context(server.delaying(0.04))
        for rank, source in enumerate([folder, server.mount / "folder", folder]):
            loader = open_loader(source, batch_size=1, prefetch=2, rank=rank, world_size=3)
            stack.enter_context(training(loader, all_reduce))
        stack.callback(barrier.abort)
        (job,) = expect("waits_for_straggler", "small_file_latency", "waits_for_straggler")["jobs"]
    assert (job["verdict"]["id"], job["straggler"], job["ranks_seen"]) == ("straggler", 1, 3)


def test_python_steps(folder):
    def slow(image):
        time.sleep(0.005)
        return image

    steps = [THUMBNAIL, transforms.ToImage(), slow]
    with training(open_loader(folder, output="torch", transform=steps), sleeping(0.005)):
        expect("trainer_python")


def drop_in(folder, **options):
    from torchvision.datasets import ImageFolder
    from torchvision.transforms import v2

    from feedd.torch import DataLoader

    steps = v2.Compose([v2.Resize((8, 8)), v2.ToImage()])
    return DataLoader(ImageFolder(folder, steps), **options)


def test_the_drop_in_loader_counts_no_step_as_input_when_rows_are_left_over(folder, daemon):
    loader = drop_in(folder, batch_sampler=[range(10), *([index] for index in range(10, 20))])
    known = {stream["id"] for stream in daemon.streams()}
    for _ in loader:
        time.sleep(0.03)
    (trainer,) = (stream["trainer"] for stream in daemon.streams() if stream["id"] not in known)
    assert trainer["client_seconds"] < 0.15 and trainer["step_seconds"] > 0.3


# The stand-in for PyTorch frees no tensor, so this one reuses them.
ON_A_GPU = """
    gpu().allocate = functools.cache(gpu().allocate)
    loader = gpu_loader(handoff=HANDOFF, batch_size=1)
    next(iter(loader))
    print("begun")
    while True:
        for batch in loader:
            gpu().compute(STEP_MS)
"""


def start_on_simulator(machine, monkeypatch, handoff, *, upload_ms, step_ms):
    settings = {"upload_us": 1000 * upload_ms}
    monkeypatch.setenv("FEEDD_RUNTIME_DIR", str(machine.start_daemon(**settings).directory))
    assert machine.start(ON_A_GPU, settings, HANDOFF=handoff, STEP_MS=step_ms).says() == "begun"


def test_the_copy_to_a_simulated_gpu(machine, handoff, monkeypatch):
    start_on_simulator(machine, monkeypatch, handoff, upload_ms=40, step_ms=0)
    assert "normalize_on_device=True" in verdict(expect("host_to_device"))["remedy"]


def test_a_cpu_that_runs_ahead_of_a_simulated_gpu(machine, monkeypatch):
    start_on_simulator(machine, monkeypatch, "ipc", upload_ms=1, step_ms=80)
    assert expect("cpu_ahead_of_gpu")["input_bound"] is False


def normalised(mean, std, *first):
    scaling = transforms.ToDtype("float32", scale=True)
    return [*first, THUMBNAIL, scaling, transforms.Normalize(mean, std)]


@pytest.mark.parametrize(
    "mean, std, warns",
    [(0.5, 0.25, False), (0.50001, 0.25, False), (0.48, 0.25, True), (0.5, 0.5, True)],
)
def test_an_idle_eval_loader_that_normalises_differently(folder, mean, std, warns):
    train = normalised([0.5] * 3, [0.25] * 3, transforms.RandomHorizontalFlip())
    evaluate = normalised([0.5, 0.5, mean], [0.25, 0.25, std])
    with (
        open_loader(folder, transform=train, name="train"),
        open_loader(folder, transform=evaluate, name="eval"),
    ):
        warnings = report("--seconds", 0.01)["warnings"]
    assert [warning["id"] for warning in warnings] == ["normalization_differs"] * warns
    if warns:
        said = f"the mean is 0.5, 0.5, {mean} and the std 0.25, 0.25, {std}."
        assert f"'eval', with no random steps, {said}" in warnings[0]["evidence"]
