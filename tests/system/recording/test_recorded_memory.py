"""Recorded tensors are real and stay their holder's, whatever the script or the daemon does."""

import gc
import io
import logging
import os
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from daemons import wait_for
from PIL import Image
from recording import Calls, Swapped, assert_alike, counting, encoded, photo, recorded, unchanged
from torch.utils.data import DataLoader, IterableDataset, default_collate
from torchvision import transforms as v1
from torchvision import tv_tensors

from feedd._recording import iterators

FILES = [encoded(photo(160 + n, 130, n), quality=95) for n in range(24)]
TO_TENSOR = v1.Compose([v1.CenterCrop(128), v1.ToTensor()])


def image_at(index):
    return Image.open(io.BytesIO(FILES[index % len(FILES)])).convert("RGB")


def tensor_at(index):
    return TO_TENSOR(image_at(index))


def assert_as_pytorch(dataset, passes=1, **options):
    """Holds every batch until the end."""
    results = []
    for cls in (Swapped, DataLoader):
        torch.manual_seed(0)
        loader = cls(dataset() if callable(dataset) else dataset, **options)
        results.append([batch for _ in range(passes) for batch in loader])
    assert_alike(*results, 1e-6)


def buffers_of(pid="self"):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if "memfd:feedd-images" in line}


@pytest.mark.parametrize(
    "read",
    [
        torch.tensor,
        torch.Tensor,
        lambda tensor: tensor.as_subclass(torch.Tensor),
        lambda tensor: tv_tensors.wrap(tensor, like=tv_tensors.Image(torch.zeros(3, 1, 1))),
        lambda tensor: torch.from_dlpack(torch.utils.dlpack.to_dlpack(tensor)),
        lambda tensor: tensor.share_memory_(),
        lambda tensor: tensor.numpy(),
    ],
)
@pytest.mark.filterwarnings("ignore:To copy construct")
def test_no_route_reads_a_tensor_unfilled(read):
    def copied():
        return np.array(torch.as_tensor(read(tensor_at(0))).tolist())

    ours, counts = recorded(copied)
    assert counts.recorded == 1
    assert_alike(ours, copied(), 1e-6)


def joined(samples):
    batch = default_collate(samples).mul_(2)
    return batch, torch.cat(samples)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("collate_fn", [None, unchanged, joined])
def test_held_batches_are_never_overwritten(workers, collate_fn):
    options = {"num_workers": workers, "persistent_workers": workers > 0}
    assert_as_pytorch(Calls(tensor_at, 90), 2, batch_size=6, collate_fn=collate_fn, **options)


@pytest.mark.parametrize("workers", [0, 1])
def test_dropped_batches_are_reused_and_all_is_freed(workers, daemon):
    gc.collect()
    before, addresses = buffers_of(), set()
    for number, batch in enumerate(Swapped(Calls(tensor_at, 120), 4, num_workers=workers)):
        assert_alike(batch[1], tensor_at(4 * number + 1), 1e-6)
        addresses.add(batch.data_ptr())
    assert len(addresses) <= 6
    assert buffers_of() > before
    del batch
    assert buffers_of() <= before
    wait_for(lambda: not buffers_of(daemon.engine.pid), "the engine to unmap them")


def test_default_collation_copies_nothing():
    addresses = []

    def noting(index):
        addresses.append((tensor := tensor_at(index)).data_ptr())
        return {"image": tensor}

    (batch,) = Swapped(Calls(noting, 5), 5)
    assert [row.data_ptr() for row in batch["image"]] == addresses


class Caching(Calls):
    def __init__(self, function, finish):
        super().__init__(function, 12)
        self.finish, self.cache = finish, {}

    def __getitem__(self, index):
        if index not in self.cache:
            self.cache[index] = self.function(index)
        return self.finish(self.cache[index])


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("steps", [(tensor_at, unchanged), (image_at, TO_TENSOR)])
def test_what_a_dataset_keeps_survives_changes_to_batches(steps, workers):
    loader = Swapped(Caching(*steps), 4, num_workers=workers, persistent_workers=workers > 0)
    for _ in range(3):
        for number, batch in enumerate(loader):
            assert_alike(batch[2], tensor_at(4 * number + 2), 1e-6)
            batch.zero_()


def test_one_tensor_in_two_outputs_gives_two_batches():
    ((first, second),) = Swapped(Calls(lambda index: [tensor_at(index)] * 2, 3), 3)
    first.zero_()
    assert_alike(second[1], tensor_at(1), 1e-6)


def test_a_forked_child_keeps_a_batch_that_its_parent_drops():
    batches = iter(Swapped(Calls(tensor_at, 40), 2))
    batch, (wait, go) = next(batches), os.pipe()
    want = batch.numpy().copy()
    if (pid := os.fork()) == 0:
        os.read(wait, 1)
        os._exit(int(not np.array_equal(batch.numpy(), want)))
    for batch in batches:  # noqa: B007
        pass
    os.write(go, b"x")
    assert os.waitpid(pid, 0)[1] == 0
    os.close(wait), os.close(go)


class Stream(IterableDataset):
    """Shuffles finished tensors, so that they outlive their fetches."""

    def __iter__(self):
        waiting = []
        for index in range(60):
            waiting.append(tensor_at(index))
            if len(waiting) > 20:
                yield waiting.pop(torch.randint(20, ()).item())


def sized_at(index):
    return v1.ToTensor()(image_at(index).crop((0, 0, 20 + index * 37 % 140, 30 + index % 90)))


def threaded_at(index):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(TO_TENSOR, [image_at(index), image_at(index + 1)]))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        (Stream(), {"batch_size": 4}),
        (Calls(tensor_at, 5), {"batch_size": None}),
        (Calls(sized_at, 60), {"batch_size": 3, "collate_fn": unchanged}),
        (Calls(image_at, 6), {"batch_size": 2, "collate_fn": unchanged}),
        (Calls(threaded_at, 4), {"batch_size": 2}),
    ],
    ids=["iterable", "unbatched", "sizes vary", "images", "threads"],
)
def test_other_ways_of_loading(dataset, options, workers):
    assert_as_pytorch(dataset, num_workers=workers, **options)


def test_images_outlive_their_loader():
    (images,) = Swapped(
        Calls(lambda n: image_at(n).rotate(9).convert("L"), 2), 2, collate_fn=unchanged
    )
    gc.collect()
    assert_alike(images, [image_at(n).rotate(9).convert("L") for n in range(2)])


def test_a_file_that_changes_after_load_keeps_its_pixels(tmp_path):
    def load():
        (path := tmp_path / "a.jpg").write_bytes(FILES[0])
        image = Image.open(path).convert("RGB")
        path.write_bytes(FILES[1])
        return TO_TENSOR(image), TO_TENSOR(Image.open(path))

    assert_alike(recorded(load)[0], load(), 1e-6)


def test_seek_tables_are_kept_by_content(start_daemon, tmp_path):
    start_daemon("--cache-dir", tmp_path)
    files = [encoded(photo(600, 500, n), quality=97) for n in range(3)]
    dataset = Calls(lambda index: TO_TENSOR(Image.open(io.BytesIO(files[index]))), 3)

    def stored():
        assert_as_pytorch(dataset)
        (store,) = [path for path in tmp_path.rglob("*") if path.stat().st_size > 1 << 19]
        return store, store.stat().st_size

    store, size = stored()
    files.reverse()
    assert stored() == (store, size)
    with store.open("r+b") as file:
        file.seek(size - 2000)
        file.write(bytes(1000))
    assert stored()[1] > size


@pytest.mark.parametrize("budget", ["1M", "21M", "23M"])
def test_a_full_budget_only_costs_speed(start_daemon, budget):
    small = start_daemon(config=f"[node]\nmemory = {budget}\n")
    loader = iter(Swapped(Calls(tensor_at, 24), 8))
    assert_alike(next(loader), default_collate([*map(tensor_at, range(8))]), 1e-6)
    memory = small.status()["budgets"]["memory"]
    assert memory["used"] <= memory["limit"]
    assert (memory["used"] > 0) == (budget != "1M")
    assert_as_pytorch(Calls(tensor_at, 24), batch_size=8, num_workers=1)


def test_an_engine_that_dies_between_the_check_and_the_render(start_daemon):
    own = start_daemon()
    own.expects_faults = True

    def killing(index):
        image = image_at(index)
        if index == 5:
            own.engine.send_signal(signal.SIGKILL)
        return TO_TENSOR(image.transpose(1))

    with counting() as seen:
        ours = list(Swapped(Calls(killing, 16), 4))
    want = list(DataLoader(Calls(lambda index: TO_TENSOR(image_at(index).transpose(1)), 16), 4))
    assert_alike(ours, want, 1e-6)
    assert seen[-1].recorded == 4


def test_recording_rests_while_it_finds_nothing_and_then_goes_on():
    def sample(index):
        return tensor_at(index) if index >= 300 else torch.zeros(3, 128, 128)

    with counting() as seen:
        assert_as_pytorch(Calls(sample, 340), batch_size=2)
    assert [counts.recorded for counts in seen] == [2] * 11  # from the 160th batch on


@pytest.mark.parametrize("workers", [0, 2])
def test_without_a_daemon_it_runs_and_says_so_once(workers, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("FEEDD_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setattr(iterators, "_has_warned", False)
    with caplog.at_level(logging.WARNING, "feedd"):
        assert_as_pytorch(Calls(tensor_at, 8), 2, batch_size=2, num_workers=workers)
    (record,) = caplog.records
    assert "no feedd daemon is running" in record.message


def test_forked_workers_cannot_change_the_trainers_tensors():
    (batch,) = Swapped(Calls(tensor_at, 8), 8)
    want = batch.clone()
    list(DataLoader(Calls(lambda index: batch[index].zero_().sum(), 8), 8, num_workers=1))
    assert torch.equal(batch, want)


def test_a_fork_in_the_middle_of_a_batch():
    def forking(index):
        if index == 3:
            os.waitpid(os.fork() or os._exit(0), 0)
        return tensor_at(index)

    assert_as_pytorch(Calls(forking, 16), batch_size=8)


@pytest.mark.parametrize("raised", [TimeoutError, ValueError])
def test_a_signals_exception_reaches_the_script(start_daemon, raised):
    own = start_daemon()

    def interrupt(*_):
        own.engine.resume()
        raise raised

    def interrupted(index):
        image = image_at(index)
        if index == 1:
            own.engine.suspend()
            wait_for(lambda: own.engine.status() == "stopped", "the engine to stop")
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGUSR1]).start()
            with pytest.raises(raised):
                TO_TENSOR(image)
        return TO_TENSOR(image)

    before = signal.signal(signal.SIGUSR1, interrupt)
    try:
        (batch,) = Swapped(Calls(interrupted, 4), 4)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert_alike(batch, default_collate([*map(tensor_at, range(4))]), 1e-6)


def test_a_kept_thumbnail_does_not_keep_its_original():
    kept = []
    list(Swapped(Calls(lambda index: kept.append(image_at(index).resize((8, 8))) or 0, 2)))
    assert all(image._im.pixels and not hasattr(image._im, "source") for image in kept)


def test_rows_that_later_steps_replace_share_their_memory():
    addresses = set()

    def shrunk(index):
        addresses.add((tensor := tensor_at(index)).data_ptr())
        return tensor[:, ::8, ::8].clone()

    list(Swapped(Calls(shrunk, 32), 32))
    assert len(addresses) == 3


def test_a_table_that_samples_view_is_shared_once():
    table = torch.rand(1 << 12, 128)
    dataset = Calls(lambda index: (tensor_at(index), table[index]), 4)
    batches = Swapped(dataset, num_workers=1, collate_fn=unchanged)
    assert [row.is_shared() for ((_, row),) in batches] == [False, True, True, True]


def test_collating_inside_a_dataset_copies():
    def clip(index):
        frames = [tensor_at(index), tensor_at(index + 1)]
        return default_collate(frames).zero_(), frames[0]

    assert_as_pytorch(Calls(clip, 2))


def test_a_dataset_that_owns_its_iterator_is_freed():
    dataset = Calls(tensor_at, 4)
    dataset.batches = iter(Swapped(dataset))
    next(dataset.batches)
    reference = weakref.ref(dataset)
    del dataset
    gc.collect()
    assert reference() is None
