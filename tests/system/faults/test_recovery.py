"""The loop goes on with the same batches when the engine or the daemon goes."""

import itertools
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from daemons import count_samples, has_ended, open_loader, ring_mappings, wait_for
from loading import augmented, load
from shards import TEXT, text_tar, write_tar

import feedd


@pytest.fixture
def victim(start_daemon):
    daemon = start_daemon("--workers", 2)
    daemon.expects_faults = True
    return daemon


def kill_engine(daemon, number=signal.SIGKILL):
    (engine := daemon.engine).send_signal(number)
    wait_for(lambda: not engine.is_running(), "the engine's end")


def endless(loader):
    return itertools.chain.from_iterable(itertools.repeat(loader))


def contents(batch):
    parts = *batch, batch.ids, batch.valid
    return [part if isinstance(part, list) else part.tobytes() for part in parts]


def take(steps, count):
    return [contents(next(steps)) for _ in range(count)]


BLOWS = {
    "engine killed": kill_engine,
    "engine terminated": lambda daemon: kill_engine(daemon, signal.SIGTERM),
    "daemon killed": lambda daemon: daemon.restart(signal.SIGKILL),
    "daemon restarted": lambda daemon: daemon.restart(signal.SIGTERM),
}


@pytest.mark.parametrize("blow", BLOWS)
def test_the_loop_goes_on_and_held_batches_stay(victim, folder, blow):
    expected = take(endless(augmented(folder)), 25)
    rings = len(ring_mappings(os.getpid()))
    loader = augmented(folder)
    steps, held = endless(loader), []
    for _ in range(4):
        held += itertools.islice(steps, 5)
        BLOWS[blow](victim)
    held += itertools.islice(steps, 5)
    assert list(map(contents, held)) == expected
    stats = loader.stats()
    assert stats["recoveries"] == 4 and stats["samples_prepared"] >= stats["samples"]
    held[0][0][:] = 1
    del held
    assert len(ring_mappings(os.getpid())) <= rings + 1


@pytest.mark.plain_build_only
def test_own_indices_are_replayed_though_the_sampler_runs_once(victim, folder):
    indices = np.random.default_rng(0).integers(0, 50, 83).tolist()
    loader = load(folder, 4, sampler=iter(indices))
    given = []
    for step, batch in enumerate(loader):
        given += batch.ids.tolist()
        if step in (0, 6, 12):
            kill_engine(victim)
    assert given == indices and loader.stats()["recoveries"] == 3


def test_skipped_samples_and_their_substitutes_are_the_same(victim, folder, tmp_path):
    source = shutil.copytree(folder, tmp_path / "images")
    for path in sorted(source.rglob("*.ppm"))[3::7]:
        path.write_bytes(b"rubbish")
    options = {"batch_size": 4, "on_error": "skip", "max_errors": 12}
    reference, loader = augmented(source, **options), augmented(source, **options)
    expected, steps, given = take(iter(reference), 13), iter(loader), []
    for count in 1, 6, 6:
        given += take(steps, count)
        kill_engine(victim)
    assert given == expected
    assert loader.stats()["skipped"] == reference.stats()["skipped"] >= 7


def test_long_rows_and_seeks_while_the_engine_is_gone(victim, tmp_path):
    members = [(f"{n}.txt", b"%d" % n * (100000 if n % 20 == 19 else 1)) for n in range(200)]
    source = write_tar(tmp_path / "a.tar", members)
    reference, loader = (load(source, 20, fields=TEXT, shuffle=True) for _ in range(2))
    reference.set_epoch(5)
    expected = list(map(contents, reference))
    next(iter(loader))
    kill_engine(victim)
    loader.set_epoch(5)
    assert contents(loader.peek())
    assert list(map(contents, loader)) == expected


@pytest.mark.plain_build_only
def test_it_reopens_what_it_opened_wherever_the_process_has_moved(victim, folder, monkeypatch):
    monkeypatch.chdir(folder)
    loader = open_loader("class1", batch_size=1)
    monkeypatch.chdir("/")
    monkeypatch.setenv("FEEDD_RUNTIME_DIR", "/nonexistent")
    kill_engine(victim)
    assert count_samples(loader) == 10 and loader.stats()["recoveries"] == 1


@pytest.mark.plain_build_only
def test_a_missing_daemon_is_waited_for_until_the_timeout(victim, folder):
    expected = take(iter(augmented(folder, 2)), 25)
    loader = augmented(folder, 2, timeout=0.3)
    steps = iter(loader)
    given = take(steps, 1)
    victim.end(signal.SIGTERM)
    with pytest.raises(feedd.DaemonError, match=f"of 0.3 s.* in {victim.directory} to come back"):
        given += map(contents, steps)
    assert loader.state_dict()["position"] == 2 * len(given) and loader.stats()["ring_bytes"] == 0
    victim.start()
    assert given + list(map(contents, steps)) == expected


@pytest.mark.plain_build_only
def test_a_long_absence_is_logged_while_other_threads_run_and_may_close(victim, folder, caplog):
    loader = open_loader(folder)
    victim.end(signal.SIGTERM)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(count_samples, loader)
        wait_for(lambda: f"{victim.directory} to come back" in caplog.text, "the warning")
        loader.close()
        assert "closed" in str(running.exception(timeout=30))


@pytest.mark.plain_build_only
def test_a_death_wakes_a_sleeping_client(victim, folder):
    loader = open_loader(folder)
    (engine := victim.engine).suspend()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(count_samples, loader)
        wait_for(lambda: loader.stats()["wait_seconds"] > 0.05, "the client to sleep")
        engine.kill()
        assert running.result(timeout=30) == 50
    assert has_ended(engine)


@pytest.mark.plain_build_only
def test_a_frozen_engine_is_replaced_before_a_longer_timeout(start_daemon, folder):
    daemon = start_daemon("--engine-timeout", 0.5)
    daemon.expects_faults = True
    expected, loader = take(iter(augmented(folder)), 7), augmented(folder)
    steps = iter(loader)
    given = take(steps, 1)
    daemon.engine.suspend()
    assert given + take(steps, 6) == expected and loader.stats()["recoveries"] >= 1


@pytest.mark.plain_build_only
@pytest.mark.parametrize("budget", ["[user]\nstreams = 1", "[node]\nmemory = 1M"])
def test_a_loader_whose_place_was_taken_waits_for_room(start_daemon, folder, budget):
    daemon = start_daemon(config=budget)
    loader = open_loader(folder, timeout=0.5)
    daemon.restart(signal.SIGTERM)
    with open_loader(folder), pytest.raises(feedd.DaemonError, match="the daemon to have room"):
        count_samples(loader)
    assert count_samples(loader) == 50


@pytest.mark.plain_build_only
def test_a_loader_that_can_never_fit_again_does_not_wait(start_daemon, folder):
    daemon = start_daemon(config="")
    loader = open_loader(folder)
    daemon.config.write_text("[node]\nmemory = 100K")
    daemon.restart(signal.SIGTERM)
    with pytest.raises(feedd.SpecError, match=r"the budget is 0\.1 MiB"):
        count_samples(loader)


def rewrite(path):
    """Other bytes, of the same size and with an old time, as `cp -p` and `rsync` leave them."""
    data = path.read_bytes()
    with path.open("r+b") as file:  # an engine that is reading ahead must never see it empty
        file.write(data.replace(b"text", b"TEXT") if b"text" in data else data[:-1] + b"!")
    os.utime(path, (1e9, 1e9))


def images(tmp_path, folder):
    source = shutil.copytree(folder / "class0", tmp_path / "images")
    return source, source / "09.ppm", {}


def manifest(tmp_path, folder):
    source, last, _ = images(tmp_path, folder)
    (source / "list.txt").write_text("".join(f"{n:02}.ppm\n" for n in range(10)))
    return source / "list.txt", last, {}


def shards(tmp_path, folder):
    paths = [text_tar(tmp_path / f"{n}.tar", range(5 * n, 5 * n + 5)) for n in range(2)]
    return paths, paths[-1], {"fields": TEXT}


def arrays(tmp_path, folder):
    np.save(path := tmp_path / "a.npy", np.arange(40).reshape(10, 4))
    return path, path, {"fields": {"a": feedd.Array()}}


FORMATS = pytest.mark.parametrize("make", [images, manifest, shards, arrays])


@FORMATS
def test_a_file_rewritten_under_a_running_stream_is_named(tmp_path, folder, make):
    source, path, options = make(tmp_path, folder)
    loader = open_loader(source, batch_size=1, prefetch=1, on_error="skip", **options)
    rewrite(path)
    with pytest.raises(feedd.DataError, match="written to since it was listed") as caught:
        count_samples(loader)
    assert caught.value.path == str(path)
    assert count_samples(open_loader(source, **options)) == 10


@FORMATS
@pytest.mark.plain_build_only
def test_a_rewrite_is_noticed_by_the_next_engine_but_chmod_is_none(victim, tmp_path, folder, make):
    source, path, options = make(tmp_path, folder)
    loader = open_loader(source, batch_size=1, prefetch=1, **options)
    path.chmod(0o640)
    os.link(path, tmp_path / "backup")
    assert count_samples(loader) == 10
    kill_engine(victim)
    assert count_samples(loader) == 10
    kill_engine(victim)
    rewrite(path)
    with pytest.raises(feedd.DataError, match=r"has changed since .* have been written to"):
        count_samples(loader)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda path: path.unlink(), "had 10 samples, and now has 9"),
        (lambda path: path.rename(path.with_stem("zz")), "other names"),
        (lambda path: os.truncate(path, 9), "other sizes"),
        (lambda path: shutil.rmtree(path.parent), "reopen the stream: .* does not exist"),
    ],
)
@pytest.mark.plain_build_only
def test_a_dataset_that_changed_meanwhile_is_refused(victim, tmp_path, folder, change, complaint):
    source, path, _ = images(tmp_path, folder)
    loader = open_loader(source, batch_size=1, prefetch=1)
    kill_engine(victim)
    change(path)
    for _ in range(2):
        with pytest.raises(feedd.Error, match=complaint):
            count_samples(loader)


@pytest.mark.plain_build_only
def test_a_touch_before_the_loader_opens_spoils_no_cached_index(tmp_path):
    (tmp_path / "a.txt").write_text("image.png\n" * 10001)
    shutil.copy(text_tar(tmp_path / "any", "a"), tmp_path / "image.png")
    options = {"fields": {"image": feedd.Bytes()}}
    open_loader(tmp_path / "a.txt", **options).close()
    os.utime(tmp_path / "image.png", (1e9, 1e9))
    time.sleep(0.02)  # file times move in ticks
    assert len(next(iter(open_loader(tmp_path / "a.txt", **options))).ids) == 5
