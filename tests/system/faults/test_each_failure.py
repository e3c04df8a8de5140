"""Fails each allocation and each read in turn. For CUDA's calls, see test_handoff_faults.py."""

import contextlib
import errno
import functools
import itertools
import json
import mmap
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import small_datasets
from daemons import Daemon, build_under_test, has_ended, wait_for
from file_server import serving
from raw_client import RawClient

from feedd.sources import request_of, with_classes

PID, KIND, COUNTDOWN, SKIPS_START_UP, SKIPS_JSON = range(5)  # as in tests/faults/inject.h
ALLOCATION, READ = range(2)

# An error must name its cause, and blame neither the request nor the data's bytes.
CAUSES = {ALLOCATION: "memory", READ: "Input/output error|Bad file descriptor"}
WRONG_BLAME = errno.EINVAL, errno.EBADMSG

ROLES = "client", "supervisor", "engine"
DATASETS = ["image_folder", "manifest", "webdataset", "npy", "mds", "arrow", "huggingface"]
DATASETS += ["packed_tokens", "litdata", "mix_of_splits", "regrouped_and_numbered", "indexed_tar"]
STEPS = [{"op": "RandomResizedCrop", "size": 8}, {"op": "ToTensor"}]


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def shared_mappings(pid):
    """Without the list of converters that iconv maps at its first use."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    return len(re.findall(r"^\S+ r.-s (?!.*/gconv/)", maps, re.MULTILINE))


class Rig:
    """A daemon and a client that fail to order. LeakSanitizer judges their heaps as they exit."""

    def __init__(self, stack, directory, dataset, io="threads", warm=False, all_caches=False):
        (directory / "data").mkdir()
        source, fields, *classes = getattr(small_datasets, dataset)(directory / "data")
        if all_caches:
            server = stack.enter_context(serving(directory))
            (directory / "data").rename(server.files / "data")
            (directory / "data").symlink_to(server.mount / "data")
        specs = [
            {"name": name, **(spec if isinstance(spec, dict) else {"type": spec})}
            for name, spec in fields.items()
        ]
        with open(directory / "orders", "w+b") as file:
            file.truncate(20)
            self.orders = memoryview(mmap.mmap(file.fileno(), 0)).cast("i")
        environment = {**os.environ, "FEEDD_TEST_ORDERS": file.name}
        programs = build_under_test() / "tests" / "faults"

        in_memory = tempfile.TemporaryDirectory(dir="/dev/shm")  # each trial syncs its files
        self.cache = Path(stack.enter_context(in_memory)) / "cache"
        if all_caches:
            self.cache = directory / "cache"  # nothing is staged in memory
        flags = ["--workers", 1, "--cache-dir", self.cache, *(["--io", io] if io else [])]
        self.daemon = Daemon(*flags, executable=programs / "feedd", env=environment)
        self.daemon.expects_faults = True  # an engine that cannot hear its supervisor is replaced
        stack.callback(self.daemon.stop)
        steps = STEPS if "image" in fields else []
        paths, options = with_classes(request_of(source), *classes or [None])
        texts = json.dumps(options) if options else "", json.dumps(specs), json.dumps(steps)
        self.client = subprocess.Popen(
            [programs / "digest_stream", "decoded" if all_caches else "", *texts, *paths],
            env={**environment, "FEEDD_RUNTIME_DIR": str(self.daemon.directory)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        stack.callback(self.stop_client)
        self.right = self.run_stream()
        assert self.right[0] == 0, self.right
        self.engine = self.daemon.engine
        self.warm, self.all_caches = warm, all_caches
        self.least = {}

    def stop_client(self):
        self.client.communicate()
        assert self.client.returncode == 0

    def run_stream(self):
        print(file=self.client.stdin, flush=True)
        code, text = self.client.stdout.readline().rstrip().split(" ", 1)
        return int(code), text

    def pid_of(self, role):
        if has_ended(self.engine):  # the supervisor then holds less too
            wait_for(lambda: not self.engine.is_running(), "the old engine to be reaped")
            assert self.run_stream() == self.right
            self.engine, self.least = self.daemon.engine, {}
            self.await_rest()
        others = {"client": self.client, "supervisor": self.daemon.process}
        return others.get(role, self.engine).pid

    def is_at_rest(self, role, measure):
        """Whether it holds no more than it ever has between streams."""
        try:
            now = measure(self.pid_of(role))
        except OSError:
            return False
        self.least[role, measure] = min(self.least.get((role, measure), now), now)
        return now == self.least[role, measure] and now > 0

    def await_rest(self):
        wait_for(lambda: not self.daemon.streams(), "the stream to end")
        for case in itertools.product(ROLES, [descriptors, shared_mappings]):
            wait_for(lambda case=case: self.is_at_rest(*case), f"{case} to come back")

    def drop_caches(self):
        """Gives whether none is in use. A sanitized feedctl takes too long to start."""
        with RawClient(self.daemon) as client:
            client.send_with_root(cache_query={"drop_all": True})
            return not any(cache.in_use for cache in client.receive()[0].caches.caches)

    def fail_call(self, victim, kind, nth, skips_start_up):
        """Gives the error's text, which is empty if all came right; or None if N is too high."""
        wait_for(lambda: self.is_at_rest(victim, descriptors), f"rest before {nth}", pause=0.001)
        if not self.warm:
            shutil.rmtree(self.cache, ignore_errors=True)
        if self.all_caches:
            wait_for(self.drop_caches, "the caches to go", pause=0.001)
        self.orders[PID], self.orders[KIND] = self.pid_of(victim), kind
        self.orders[SKIPS_START_UP], self.orders[COUNTDOWN] = skips_start_up, nth
        code, text = outcome = self.run_stream()
        wait_for(lambda: self.is_at_rest(victim, descriptors), f"rest after {nth}", pause=0.001)
        reached, self.orders[COUNTDOWN] = self.orders[COUNTDOWN] <= 0, 0
        if outcome == self.right:
            return "" if reached else None
        assert reached and code and code not in WRONG_BLAME, (nth, outcome)
        assert re.search(CAUSES[kind], text), (nth, outcome)
        if self.warm or self.all_caches or any(self.cache.glob("*/" + "[0-9a-f]" * 16)):
            assert self.run_stream() == self.right, f"call {nth} spoiled the cache"
        return text

    def fail_each(self, victim, kind, skips_start_up=False, skips_json=True):
        """Gives the texts of the errors. See tests/faults/skips.c for what can be skipped."""
        self.await_rest()
        self.orders[SKIPS_JSON] = skips_json
        trials = (self.fail_call(victim, kind, nth, skips_start_up) for nth in itertools.count(1))
        texts = list(itertools.takewhile(lambda text: text is not None, trials))
        self.await_rest()
        errors = list(filter(None, texts))
        print(f"{len(texts)} calls failed in turn, and {len(errors)} gave an error")
        return errors


@pytest.fixture
def start_rig(tmp_path):
    with contextlib.ExitStack() as stack:
        yield functools.partial(Rig, stack, tmp_path)


@pytest.mark.parametrize("dataset", [*DATASETS, "views_and_mask"])
def test_each_allocation_in_the_engine(start_rig, dataset):
    """What all datasets share is swept once, with a request that has options and several paths."""
    rig, skips = start_rig(dataset), dataset != "mix_of_splits"
    assert len(rig.fail_each("engine", ALLOCATION, skips_start_up=skips, skips_json=skips)) > 50
    assert not re.search("Segmentation|Aborted", rig.daemon.log)


@pytest.mark.plain_build_only
@pytest.mark.parametrize("dataset", ["audio", "webp_and_tiff"])
def test_each_allocation_in_libraries_that_crash_for_it(start_rig, dataset):
    """libsndfile, soxr, libwebp and libtiff do, and the client then goes on with a new engine."""
    assert len(start_rig(dataset).fail_each("engine", ALLOCATION, skips_start_up=True)) > 50


@pytest.mark.parametrize("victim", ["client", "supervisor"])
def test_each_allocation_elsewhere(start_rig, victim):
    assert start_rig("manifest").fail_each(victim, ALLOCATION)


@pytest.mark.parametrize("dataset", [*DATASETS, "parquet"])
def test_each_read(start_rig, dataset):
    assert len(start_rig(dataset).fail_each("engine", READ)) > 5


def test_each_read_through_io_uring(start_rig):
    errors = start_rig("npy", io="uring").fail_each("engine", READ)
    for action in ("open", "read"):
        assert any(f"cannot {action} the file: Bad file descriptor" in text for text in errors)


@pytest.mark.parametrize("kind", [ALLOCATION, READ], ids=["allocation", "read"])
def test_each_with_an_index_and_seek_tables_in_the_cache(start_rig, kind):
    assert len(start_rig("photos", warm=True).fail_each("engine", kind, skips_start_up=True)) > 5


def test_each_allocation_where_workers_read_for_themselves(start_rig):
    """This also sweeps the start-up of a stream that has a transform."""
    assert len(start_rig("photos", io=None).fail_each("engine", ALLOCATION)) > 50


def test_each_allocation_while_staging_and_caching(start_rig):
    assert len(start_rig("manifest", all_caches=True).fail_each("engine", ALLOCATION)) > 50
