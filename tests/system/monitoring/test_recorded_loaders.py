"""status, top and doctor show loaders that PyTorch runs, and what was recorded in them."""

import copy
import gc
import json
import logging
import mmap
import os
import pickle
import re
import signal
import struct
import threading
import time
from itertools import islice
from multiprocessing import get_context

import numpy as np
import psutil
import pytest
import torch
from daemons import Daemon, feedctl, wait_for
from doctoring import doctor, expect, report, sleeping, streams, training, verdict
from PIL import Image
from raw_client import RawClient, frame
from recording import Calls, Swapped, photo
from scraping import metrics_text
from torch.utils.data import ConcatDataset, Dataset, DistributedSampler, Subset, TensorDataset
from torchvision import transforms

import feedd.torch

# What only feedd.Loader and the native path have.
FOREIGN_ADVICE = re.compile(
    r"cache=|shuffle_block|prefetch=|staging|transform=|epoch_size|--workers"
)


@pytest.fixture(scope="module")
def shared_daemon(cache_dir):
    """Of its own, so that no other file's loaders are listed."""
    with Daemon() as daemon:
        yield daemon


@pytest.fixture(autouse=True)
def no_earlier_loaders(daemon):
    gc.collect()
    wait_for(lambda: not daemon.streams(), "earlier loaders to go")


@pytest.fixture(scope="module")
def jpeg(tmp_path_factory):
    photo().save(path := tmp_path_factory.mktemp("photos") / "one.jpg")
    return path


class Photos(Dataset):
    """Python needs the pixels of one sample in `period`."""

    steps = transforms.Compose([transforms.CenterCrop(16), transforms.ToTensor()])

    def __init__(self, path, period=4, seconds=0.0):
        self.root, self.path, self.period, self.seconds = path.parent, path, period, seconds

    def __len__(self):
        return 4000

    def __getitem__(self, index):
        time.sleep(self.seconds)
        image = Image.open(self.path).convert("RGB")
        if index % self.period == 0:
            return torch.from_numpy(np.array(image)[:16, :16]).permute(2, 0, 1) / 255
        return self.steps(image)


PIXELS_LINE = Photos.__getitem__.__code__.co_firstlineno + 4


def numbers(count=10):
    return TensorDataset(torch.arange(count))


def shown(daemon, loader):
    """Runs passes until the loader is listed. Gives its stream, and the number of passes."""
    passes = []

    def run_and_look():
        passes.append(sum(1 for _ in loader))
        return [stream for stream in daemon.streams() if stream["trainer"]]

    (stream,) = wait_for(run_and_look, "the loader to be listed")
    return stream, len(passes)


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "persistent_workers": True}])
def test_status_gives_the_share_recorded_and_the_line_that_made_the_rest_real(
    daemon, jpeg, options
):
    loader = Swapped(Subset(Photos(jpeg), range(20)), 8, **options)
    _, passes = shown(daemon, loader)
    list(loader)
    (stream,) = daemon.streams()
    assert (stream["name"], stream["source"]) == ("", f"Photos({jpeg.parent})")
    assert (stream["pid"], stream["batch_size"]) == (os.getpid(), 8)
    trainer, recording, samples = stream["trainer"], stream["recording"], 20 * (passes + 1)
    assert (trainer["epoch"], trainer["epoch_gaps"]) == (passes, passes)
    assert (trainer["steps"], stream["samples"]) == (3 * (passes + 1), samples)
    assert stream["bytes_read"] == samples * jpeg.stat().st_size
    assert stream["decode_seconds"] > 0
    assert recording["num_workers"] == options.get("num_workers", 0)
    assert recording["recorded_share"] == 0.75
    site = {"call": "numpy.array", "file": __file__, "line": PIXELS_LINE, "images": samples // 4}
    assert recording["call_sites"] == [site]

    assert (
        f"made real   25% by numpy.array at {__file__}:{PIXELS_LINE}\n" in feedctl("status").stdout
    )
    assert re.search(
        rf'recording_images_total{{.*outcome="real"}} {samples // 4}\n', metrics_text()
    )


def test_the_imported_class_is_shown_by_its_name_with_its_samplers_epoch(daemon):
    dataset = ConcatDataset([numbers(), Calls(lambda index: (torch.tensor(index),), 6), numbers()])
    sampler = DistributedSampler(dataset, 2, 0)
    loader = feedd.torch.DataLoader(dataset, 4, sampler=sampler, name="train")
    sampler.set_epoch(41)
    stream, _ = shown(daemon, loader)
    assert (stream["name"], stream["source"]) == ("train", "TensorDataset + Calls")
    assert (stream["trainer"]["epoch"], stream["recording"]["recorded_share"]) == (41, 0)


def test_an_endless_pass_follows_its_samplers_epoch(daemon):
    class Repeating:
        def __init__(self, sampler):
            self.sampler = sampler

        def __iter__(self):
            while True:
                yield from ([index] for index in self.sampler)

    sampler = DistributedSampler(numbers(), 1, 0)
    batches = iter(Swapped(numbers(), batch_sampler=Repeating(sampler), num_workers=1))
    sampler.set_epoch(3)
    epochs = wait_for(
        lambda: next(batches) and [each["trainer"]["epoch"] for each in daemon.streams()], "it"
    )
    assert epochs == [3]


def run_rank(rank):
    os.environ.update(RANK=str(rank), WORLD_SIZE="2", MASTER_PORT="29511")
    train, held_out = Swapped(numbers(), 4), Swapped(numbers(), 4)
    while True:
        list(train), list(held_out), time.sleep(0.02)


def test_ranks_form_a_job_for_each_of_their_loaders(daemon):
    ranks = [get_context("fork").Process(target=run_rank, args=[rank]) for rank in (0, 1)]
    for rank in ranks:
        rank.start()
    try:
        wait_for(lambda: sum(bool(each["trainer"]) for each in daemon.streams()) == 4, "the ranks")
        status = daemon.status()
    finally:
        for rank in ranks:
            rank.kill()
            rank.join()
    (engine,) = status["engines"]
    names = "TensorDataset", "TensorDataset #2"
    assert sorted((s["source"], s["job_rank"], s["job_size"]) for s in engine["streams"]) == [
        (name, number, 2) for name in names for number in (0, 1)
    ]
    assert sorted((job["source"], job["ranks"]) for job in status["jobs"]) == [
        (n, 2) for n in names
    ]


# Doctor


def slow_number(index):
    time.sleep(0.002)
    return index


def slow_start(_):
    time.sleep(0.1)


class SlowToUnpickle:
    def __reduce__(self):
        return time.sleep, (0.02,)


def slow_to_receive(_):
    return SlowToUnpickle()


@pytest.mark.plain_build_only
@pytest.mark.parametrize(
    ("wanted", "remedy", "samples", "options"),
    [
        ("no_workers", "Raise num_workers", 4000, {}),
        ("slow_dataset", "num_workers", 4000, {"num_workers": 1}),
        (
            "epoch_gaps",
            "persistent_workers=True",
            16,
            {"num_workers": 1, "worker_init_fn": slow_start},
        ),
        ("receiving", "collate_fn", 4000, {"num_workers": 2, "collate_fn": slow_to_receive}),
    ],
)
def test_doctor_advises_only_what_a_data_loader_has(daemon, wanted, remedy, samples, options):
    with training(Swapped(Calls(slow_number, samples), 4, **options), sleeping(0.002)):
        wait_for(daemon.streams, "the loader to be listed")
        (stream,) = streams(expect(wanted))
    assert remedy in stream["verdict"]["remedy"]
    assert not FOREIGN_ADVICE.search(json.dumps([stream["verdict"], stream["also"]]))


@pytest.mark.plain_build_only
def test_doctor_and_top_name_the_call_that_needs_the_pixels(daemon, jpeg, tmp_path):
    with training(Swapped(Photos(jpeg, period=1, seconds=0.002), 4, num_workers=1)):
        wait_for(daemon.streams, "the loader to be listed")
        found = expect("real_images")
        frame = feedctl("top", "--seconds", 0.3, env=os.environ | {"COLUMNS": "200"}).stdout
    place = f"{os.path.basename(__file__)}:{PIXELS_LINE}"
    assert re.search(rf"Real +100% +numpy.array .*{place}", frame), frame
    assert re.search(r"> Photos\(", frame), frame
    assert re.search(f"Move numpy.array after .*{place}", verdict(found)["remedy"])
    assert streams(found)[0]["recorded_share"] == 0

    (saved := tmp_path / "saved.json").write_text(json.dumps(found))
    assert report(saved) == found
    text = " ".join(doctor(saved).split())
    assert f"0% of samples were recorded. 100% were made real by numpy.array at {__file__}" in text
    public = doctor("--public", saved) + doctor("--public", "--json", saved)
    assert "100% were made real" in public
    assert not re.search("Photos|numpy|test_recorded", public)


@pytest.mark.plain_build_only
def test_doctor_tells_when_a_budget_keeps_workers_from_the_daemon(start_daemon, jpeg):
    daemon = start_daemon(config="[user]\nmemory = 1M\n")
    with training(Swapped(Photos(jpeg, seconds=0.002), 4, num_workers=1)):
        wait_for(daemon.streams, "the loader to be listed")
        assert "100% of its samples" in verdict(expect("no_renderer"))["evidence"]


def test_a_wait_that_never_ends_is_seen(daemon):
    is_listed, may_go_on = threading.Event(), threading.Event()

    def sample(index):
        return index if not is_listed.is_set() or may_go_on.wait() else None

    with training(Swapped(Calls(sample, 4000), 4), sleeping(0.01)):
        try:
            wait_for(daemon.streams, "the loader to be listed")
            is_listed.set()
            wait_for(lambda: daemon.streams()[0]["no_progress_seconds"] > 2, "the wait to grow")
            (stream,) = streams(report("--seconds", 0.1))
        finally:
            may_go_on.set()
    assert stream["verdict"]["title"] == "the Dataset is stuck"
    assert stream["figures"]["wait_seconds"] > 0.05
    assert "timeout=" not in stream["verdict"]["remedy"]  # which needs workers


# Being watched does no harm


def test_a_loader_comes_back_with_its_totals_after_its_engine_is_killed(start_daemon, caplog):
    daemon = start_daemon()
    daemon.expects_faults = True
    loader = Swapped(numbers(), 5)
    with caplog.at_level(logging.DEBUG, "feedd"):
        _, before = shown(daemon, loader)
        daemon.engine.kill()
        wait_for(lambda: daemon.status()["engine_failures"], "the engine to die")
        stream, after = shown(daemon, loader)
    assert (stream["samples"], stream["trainer"]["epoch"] + 1) == (
        10 * (before + after),
        before + after,
    )
    assert not caplog.records


def test_a_frozen_daemon_delays_nothing_and_is_sent_little(start_daemon):
    daemon = start_daemon()
    shown(daemon, Swapped(numbers()))
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        end = time.monotonic() + 1.5
        while time.monotonic() < end:
            assert len(list(Swapped(numbers(), 5))) == 2
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    first = Swapped(numbers())
    stream, _ = shown(daemon, first)
    assert stream["id"] <= 5  # one for each connection that the daemon was ever offered


def test_thousands_of_loaders_take_few_descriptors_and_leave_none(daemon):
    process = psutil.Process()
    shown(daemon, Swapped(numbers()))
    before = process.num_fds()
    loaders = [Swapped(numbers(1)) for _ in range(2000)]
    end = time.monotonic() + 2.5  # in which more than 32 could connect
    while time.monotonic() < end:
        for loader in loaders:
            next(iter(loader))
    assert 1 < len(daemon.streams()) <= 32
    assert process.num_fds() <= before + 33
    del loaders, loader
    assert process.num_fds() <= before + 1
    assert not [each for each in process.memory_maps() if "feedd-monitor" in each.path]
    wait_for(lambda: not daemon.streams(), "the streams to end")


def test_copies_and_forked_children_leave_a_loaders_figures_alone(daemon):
    loader = Swapped(numbers(), 2)
    before, _ = shown(daemon, loader)
    assert vars(pickle.loads(pickle.dumps(loader))).keys() == vars(Swapped(numbers())).keys()
    assert len(list(copy.deepcopy(loader))) == 5
    batches = iter(loader)
    if (child := os.fork()) == 0:
        try:
            list(islice(batches, 3)), list(loader)
            del batches, loader
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    next(batches)
    (stream,) = [each for each in daemon.streams() if each["id"] == before["id"]]
    assert stream["samples"] == before["samples"] + 2


def test_a_users_names_stay_text(daemon, jpeg):
    dataset = Photos(jpeg, period=1)
    code = Photos.__getitem__.__code__.replace(co_filename="é" * 200 + '\x1b[2J"\n\udcff.py')
    kind = type("Photos\x1b[2J", (Photos,), {"__getitem__": type(Photos.__init__)(code, globals())})
    dataset.__class__, dataset.root = kind, "/a\0b\udcff"
    loader = Swapped(Subset(dataset, range(4)), 2)
    loader.feedd_name = "\x1b]0;title\x07"
    stream, _ = shown(daemon, loader)
    assert stream["recording"]["call_sites"][0]["file"].endswith(r'\x1b[2J"\n\udcff.py')
    for command in ["status"], ["metrics"], ["top", "--seconds", 0.1], ["doctor", "--seconds", 0.1]:
        output = feedctl(*command).stdout
        assert "]0;title" in output
        assert output.replace("\n", "").isprintable()


def test_a_page_of_nonsense_or_cut_short_harms_only_its_own_figures(daemon):
    size = 4 * mmap.PAGESIZE
    with RawClient(daemon) as client, open(os.memfd_create("page"), "r+b", 0) as page:
        page.write(struct.pack("<Q", 2**64 - 1) * (size // 8))
        root = os.open("/", os.O_PATH | os.O_DIRECTORY)
        client.send(frame(open_monitor={"dataset": "Junk", "age_ns": 2**64 - 1}), root)
        os.close(root)
        client.send(frame(attach={}), page.fileno())
        assert client.receive()[0].HasField("started")
        assert len(daemon.streams()[0]["recording"]["call_sites"]) == 16
        for command in ["status"], ["metrics"], ["doctor", "--seconds", 0.1]:
            assert "Junk" in feedctl(*command).stdout
        page.truncate(0)
        assert daemon.streams()[0]["samples"] == 0
        client.send(frame(attach={}), page.fileno())
        assert "only one page" in client.last_words()


def test_pytorchs_profiler_and_patches_still_see_each_batch(monkeypatch):
    def marks(kind):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            list(kind(numbers(), 5))
        return [event.name for event in profile.events() if "DataLoader" in event.name]

    assert marks(Swapped) == marks(torch.utils.data.DataLoader) != []
    monkeypatch.setattr(torch.utils.data.dataloader._BaseDataLoaderIter, "__next__", lambda _: 7)
    assert next(iter(Swapped(numbers()))) == 7
