"""cache="encoded" and cache="decoded": the same bytes, read and decoded once."""

import os
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
import small_datasets
from daemons import (
    FOREIGN_ROOT,
    Trainer,
    feedctl,
    private_mib,
    wait_for,
    with_own_mounts,
)
from loading import (
    AUGMENT,
    added_by_a_pass,
    augmented,
    contents,
    epochs,
    indexed,
    load,
    numbered,
    pixels_of,
)
from PIL import Image
from shards import encoded

import feedd
from feedd import transforms as T

KINDS = ["encoded", "decoded"]


def in_memory(daemon):
    return [cache for cache in daemon.caches() if cache["place"] == "memory"]


def write_noise(root, count, side):
    root.mkdir()
    for number in range(count):
        pixels = np.random.default_rng(number).integers(0, 256, (side, side, 3), np.uint8)
        Image.fromarray(pixels).save(root / f"{number:03}.ppm")
    return root


@pytest.fixture(scope="module")
def server(server):
    numbered(server.files / "images", 120)
    return server


@pytest.mark.parametrize("kind", small_datasets.KINDS)
def test_no_format_gets_other_bytes(tmp_path, kind):
    open_it = small_datasets.opener(kind, tmp_path / "data")
    expected = epochs(open_it(), 3)
    for cache in KINDS:
        with open_it(cache=cache) as loader:
            assert [contents(loader) for _ in range(3)] == expected
            assert loader.stats()["cache_hits"] > 0


def random_chain(generator):
    size = generator.randrange(9, 60)
    steps = [
        T.Resize(size, generator.choice(["nearest", "bilinear", "bicubic"])),
        T.Resize((size, 33)),
        T.CenterCrop(size),
        T.Pad(3, 7, generator.choice(["constant", "reflect"])),
        T.Grayscale(3),
        T.RandomCrop(8),
        T.RandomResizedCrop(size),
        T.RandomHorizontalFlip(),
        T.ColorJitter(0.4, 0.4),
        T.RandomRotation(30),
    ]
    endings = [[], [T.ToTensor()], [T.ToTensor(), T.Normalize([0.4] * 3, [0.2] * 3)]]
    last = generator.choice([T.CenterCrop(24), T.Resize((20, 24)), T.RandomResizedCrop(24)])
    return [*generator.sample(steps, generator.randrange(4)), last, *generator.choice(endings)]


def test_no_chain_gets_other_bytes(tmp_path):
    generator = random.Random(0)
    for number, codec in enumerate(["jpeg", "png", "jpeg", "jpeg"]):
        image = Image.frombytes("RGB", (70 + 9 * number, 61), generator.randbytes(20000))
        (exif := Image.Exif())[274] = 1 + 2 * number
        image.convert("L" if number == 2 else "RGB").save(tmp_path / f"{number}.{codec}", exif=exif)
    for _ in range(80):
        field = feedd.Image(exif_transpose=generator.random() < 0.5)
        options = {"transform": random_chain(generator), "fields": {"image": field}}
        options["channels_last"] = generator.random() < 0.5
        cached = epochs(augmented(tmp_path, cache="decoded", **options))
        assert cached == epochs(augmented(tmp_path, **options)), options


@pytest.mark.parametrize("cache", KINDS)
def test_a_full_cache_reads_nothing(folder, cache):
    with indexed(folder, 50, transform=AUGMENT, cache=cache) as loader:
        first = contents(loader)
        assert added_by_a_pass(loader, "cache_hits", "bytes_read") == (50, 0)
        assert contents(loader) != first


def test_jobs_share_what_comes_before_the_first_random_step(start_daemon, folder):
    daemon = start_daemon()

    def hits(*steps, **options):
        with indexed(folder, 50, transform=steps, cache="decoded", **options) as loader:
            return added_by_a_pass(loader, "cache_hits")[0]

    assert hits(T.Resize(20), T.RandomCrop(16)) == 0
    assert hits(T.Resize(20), T.RandomResizedCrop(9), T.ToTensor(), seed=3, batch_size=5) == 50
    assert hits(T.Resize(20, "bicubic"), T.RandomCrop(16)) == 0
    assert hits(T.RandomCrop(16), T.Resize(20)) == 0
    sizes = [cache["bytes"] / cache["entries"] for cache in in_memory(daemon)]
    assert np.allclose(sizes, [20 * 24 * 3, 20 * 24 * 3, 40 * 48 * 3], atol=1000)


@pytest.mark.parametrize("cache", KINDS)
def test_a_cache_of_two_fifths_of_the_data_hits_two_fifths_of_the_time(
    start_daemon, tmp_path, cache
):
    root = write_noise(tmp_path / "noise", 100, 180)
    budget = 40 * 180 * 180 * 3
    daemon = start_daemon("--memory-cache", budget)
    order = list(range(100))
    with indexed(root, 100, sampler=order, transform=AUGMENT, cache=cache) as loader:
        hits = []
        for epoch in range(4):
            random.Random(epoch).shuffle(order)
            hits += added_by_a_pass(loader, "cache_hits")
        assert hits == [0, 39, 39, 39]  # the fortieth's room goes to bookkeeping
        assert in_memory(daemon)[0]["bytes"] <= budget


@pytest.mark.threads
def test_a_sweep_reads_and_decodes_each_file_once(start_daemon, server):
    start_daemon("--workers", 4)
    source = server.mount / "images"
    expected = [epochs(augmented(source, seed=seed, staging=False)) for seed in range(4)]
    start_daemon("--workers", 4).caches()
    wait_for(lambda: not server.take_log(), "the last prefetch to end", pause=0.05)
    jobs = [augmented(source, seed=seed, staging=False, cache="decoded") for seed in range(4)]
    with server.delaying(0.003), ThreadPoolExecutor(4) as threads:
        list(threads.map(len, jobs))
        assert list(threads.map(lambda job: [contents(job), contents(job)], jobs)) == expected
    paths = [path for path, _, _ in server.take_reads()]
    assert len(paths) == len(set(paths)) == 120
    assert (
        sum(s["samples_prepared"] - s["cache_hits"] for s in map(feedd.Loader.stats, jobs)) == 120
    )


@pytest.mark.threads
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_job_that_was_making_a_sample_holds_no_other_back(start_daemon, server, fate):
    source = server.mount / "images"
    expected = epochs(augmented(source, staging=False), 1)
    daemon = start_daemon()
    script = f"""
        crop = feedd.transforms.RandomCrop(4)
        job = open_loader({str(source)!r}, transform=crop, cache="decoded", staging=False)
        print(len(job))
    """
    with Trainer(script) as other:
        with server.stalling("read"):
            other.says()
            loader = augmented(source, staging=False, cache="decoded", timeout=30)
            wait_for(lambda: len(loader) and len(daemon.streams()) == 2, "both")
            other.send_signal(fate)
        assert epochs(loader, 1) == expected
        other.kill()


@pytest.mark.parametrize("cache", KINDS)
def test_a_new_loader_notices_a_file_that_was_rewritten(tmp_path, cache):
    """In a folder large enough for an index, nothing but the file itself would tell."""
    write_noise(root := tmp_path / "noise", 4, 8)
    for number in range(10_000):
        os.link(root / "003.ppm", root / f"filler{number}.ppm")
    contents(indexed(root, 3, cache=cache))
    shutil.copyfile(root / "002.ppm", root / "001.ppm")
    time.sleep(0.02)
    with indexed(root, 3, cache=cache) as loader:
        ((images,),) = loader
        assert np.array_equal(images, [pixels_of(root / f"00{n}.ppm") for n in range(3)])
    (root / "000.ppm").touch()
    time.sleep(0.02)  # a tick of the files' clock
    with indexed(root, 3, cache=cache) as loader:
        contents(loader)
        assert added_by_a_pass(loader, "cache_hits") == (3,)


def test_labels_that_differ_only_in_their_bytes_are_told_apart(tmp_path):
    np.arange(100, dtype=np.uint16).tofile(tmp_path / "tokens.bin")
    for label in (7, 9):
        (path := tmp_path / str(label) / "labels.bin").parent.mkdir()
        np.full(100, label, np.uint16).tofile(path)
        os.utime(path, (0, 0))
        tokens = feedd.Tokens(
            tmp_path / "tokens.bin", seq_len=4, dtype="uint16", labels=path, labels_dtype="uint16"
        )
        with load(tokens, cache="encoded") as loader:
            assert {int(targets.max()) for _, targets in loader} == {label}


def test_one_key_may_mean_other_columns_for_another_type(tmp_path):
    table = pa.table({"n": [5], "s": ["five"]})
    with pa.ipc.new_file(tmp_path / "0.arrow", table.schema) as writer:
        writer.write_table(table)
    for field, value in [(feedd.Int, 5), (feedd.Str, "five")]:
        with load(tmp_path / "0.arrow", fields={"x": field(key="n;s")}, cache="encoded") as loader:
            assert [values[0] for (values,) in loader] == [value]


@pytest.mark.parametrize("cache", KINDS)
def test_damage_is_met_in_every_epoch(tmp_path, cache):
    for number in range(6):
        (tmp_path / f"{number}.png").write_bytes(encoded(number)[: 200 if number == 4 else None])
    skipping = epochs(augmented(tmp_path, on_error="skip", cache=cache), 3)
    assert skipping == epochs(augmented(tmp_path, on_error="skip"), 3)
    with pytest.raises(feedd.DataError, match=r"4\.png"):
        epochs(augmented(tmp_path, cache=cache))


@pytest.mark.plain_build_only
def test_memory_is_given_back_when_the_machine_is_short_of_it(start_daemon, tmp_path):
    def leave_free(kib):
        with open(meminfo, "r+") as file:
            file.write(f"MemAvailable: {kib:16} kB\n")

    (meminfo := tmp_path / "meminfo").touch()
    leave_free(1 << 40)
    prefix = with_own_mounts(f"mount --bind {meminfo} /proc/meminfo")
    daemon = start_daemon(prefix=prefix, config=FOREIGN_ROOT)
    root = write_noise(tmp_path / "noise", 200, 260)
    with indexed(root, 200, transform=T.RandomCrop(8), cache="decoded") as loader:
        first = contents(loader)
        full = private_mib(daemon.engine.pid)
        leave_free(1)
        wait_for(lambda: private_mib(daemon.engine.pid) < full - 30, "38 MiB to be freed")
        loader.set_epoch(0)
        assert contents(loader) == first and in_memory(daemon)[0]["entries"] == 0
        leave_free(1 << 40)
        wait_for(lambda: added_by_a_pass(loader, "cache_hits") == (200,), "it to fill again")
    assert "memory is short" in daemon.log


def test_a_cache_that_no_one_uses_makes_way(start_daemon, tmp_path):
    start_daemon("--memory-cache", "1M")
    old, new = (write_noise(tmp_path / name, 10, 180) for name in ("old", "new"))
    epochs(indexed(old, 10, cache="encoded"))
    with indexed(new, 10, cache="encoded") as loader:
        wait_for(lambda: added_by_a_pass(loader, "cache_hits") == (10,), "room")


@pytest.mark.threads
def test_dropping_a_cache_under_a_loader_changes_nothing(start_daemon, folder):
    expected = epochs(augmented(folder), 6)
    daemon = start_daemon()
    with augmented(folder, cache="decoded") as loader:
        for epoch in expected:
            steps = iter(loader)
            first = contents([next(steps)])
            (cache,) = in_memory(daemon)
            assert (cache["kind"], cache["source"], cache["in_use"]) == ("decoded", str(folder), 1)
            assert feedctl("cache", "drop", cache["id"]).returncode == 0
            assert first + contents(steps) == epoch
    wait_for(lambda: daemon.caches("drop", "--all") == [], "it to be gone")


def test_another_kind_is_refused(folder):
    with pytest.raises(feedd.SpecError, match='"encoded", "decoded" or None, not True'):
        load(folder, cache=True)
