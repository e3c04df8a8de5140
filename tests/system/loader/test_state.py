"""Saving a loader's place, and resuming from it."""

import json
import os
import shutil
from itertools import islice

import pytest
from loading import augmented, digest, ids, joined, load, place, ranks, rows

import feedd


def after(loader, batches):
    for _ in islice(loader, batches):
        pass
    return loader.state_dict()


def resumed(state, loader):
    loader.load_state_dict(json.loads(json.dumps(state)))
    return loader


def test_a_resumed_run_is_the_rest_of_the_run(folder):
    whole = augmented(folder)
    expected = rows(whole) + rows(whole)
    loader = resumed(after(augmented(folder), 3), augmented(folder))
    assert rows(loader) + rows(loader) == expected[24:]


@pytest.mark.parametrize(("batch_size", "world_size"), [(5, 1), (4, 3), (1, 7), (64, 2)])
def test_state_is_equal_on_all_ranks_and_loads_at_any_size(folder, batch_size, world_size):
    first, second = (after(loader, 3) for loader in ranks(folder, 3, 2))
    assert first == second
    loaders = [resumed(first, loader) for loader in ranks(folder, batch_size, world_size)]
    assert rows(joined(loaders)) == rows(augmented(folder))[18:]


@pytest.mark.parametrize("options", [{}, {"drop_last": True}, {"pad_last": True}], ids=str)
def test_saved_on_the_last_batch_and_after_the_loop(folder, options):
    loader = augmented(folder, **options)
    on_last = [loader.state_dict() for _ in loader][-1]
    after_loop = loader.state_dict()
    assert place(loader) == (1, 0)
    next_epoch = rows(loader)

    loader = resumed(on_last, augmented(folder, **options))
    assert list(loader) == []
    assert rows(loader) == next_epoch
    assert list(resumed(on_last, augmented(folder, 1))) == []
    assert rows(resumed(after_loop, augmented(folder, **options))) == next_epoch


def test_before_serves_loops_that_fetch_ahead(folder):
    loader = augmented(folder)
    last, ahead = list(loader)[-1], next(iter(loader))
    assert place(loader, before=ahead) == (1, 0)
    assert rows(resumed(loader.state_dict(before=last), augmented(folder))) == rows([last])
    with pytest.raises(feedd.SpecError, match="takes a Batch"):
        loader.state_dict(before=tuple(last))


def test_only_the_saved_epoch_keeps_the_position(folder):
    loader = load(folder)
    loader.set_epoch(4)
    state = after(loader, 5)
    for epoch, first in [(4, 40), (5, 0), (0, 0)]:
        resumed(state, loader).set_epoch(epoch)
        assert loader.epoch == epoch
        assert ids(loader) == list(range(first, 50))
    assert len(ids(resumed(state, loader))) == 10
    loader.set_epoch(4)
    assert len(ids(loader)) == 50


def test_a_load_ends_the_pass(folder):
    loader = load(folder)
    state, iterator = loader.state_dict(), iter(loader)
    next(iterator)
    loader.load_state_dict(state)
    with pytest.raises(feedd.SpecError, match="out of date"):
        next(iterator)


def test_resuming_far_on_prepares_nothing_in_between(folder):
    far = augmented(folder)
    far.set_epoch(2**62)
    state = after(far, 6)
    loader = resumed(state, augmented(folder, 1, rank=1, world_size=2**31, prefetch=1))
    far.set_epoch(2**62)
    assert rows(loader) == rows(far)[-1:]
    assert loader.stats()["samples_prepared"] <= 4


# Saved by the first release. Every later one must load it and go on with the same bytes.
SAVED = {
    "version": 1,
    "epoch": 3,
    "position": 16,
    "order": "shuffled",
    "order_version": 1,
    "seed": "7",
    "samples": 50,
    "fingerprint": "366633709e1bec02-e85e77c32d070f46",
    "extra": "",
}


@pytest.mark.arm
def test_the_first_releases_state_is_still_written(folder):
    loader = augmented(folder)
    loader.set_epoch(3)
    assert after(loader, 2) == SAVED


@pytest.mark.arm
def test_the_first_releases_state_still_loads(folder):
    delivered = rows(resumed(SAVED, augmented(folder)))
    assert digest(b"".join(image for _, image in delivered)) == "bf91a289e2fbe11c"


def test_a_copied_dataset_resumes(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "elsewhere", copy_function=shutil.copyfile)
    os.utime(copy / "class0/00.ppm", (0, 0))
    assert rows(resumed(SAVED, augmented(copy))) == rows(resumed(SAVED, augmented(folder)))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda path: path.unlink(), "had 50 samples, and this one has 49"),
        (lambda path: path.rename(path.with_stem("00a")), "names"),
        (lambda path: (path.parents[1] / "a").mkdir(), "names"),
        (lambda path: path.write_bytes(path.read_bytes() + b"\n"), "sizes"),
    ],
)
def test_a_changed_dataset_is_named(folder, tmp_path, change, named):
    copy = shutil.copytree(folder, tmp_path / "copy")
    change(copy / "class0/00.ppm")
    with pytest.raises(feedd.SpecError, match=named):
        resumed(SAVED, augmented(feedd.ImageFolder(copy, allow_empty=True)))


@pytest.mark.parametrize(
    ("state", "named"),
    [
        ({**SAVED, "seed": "8"}, "seed 8, and this loader has 7"),
        ({**SAVED, "order": "sequential"}, "shuffle off, and this loader has shuffle on"),
        ({**SAVED, "order": "sampler"}, "a sampler"),
        ({**SAVED, "order_version": 2}, "order version 2"),
        ({**SAVED, "version": 2}, "later feedd"),
        ({**SAVED, "extra": "news"}, "later feedd"),
        ({**SAVED, "position": 51}, "past the end"),
        ({**SAVED, "position": -1}, "position must be at least 0"),
        ({**SAVED, "epoch": 1.5}, "epoch must be an integer"),
        ({**SAVED, "fingerprint": None}, "not what Loader.state_dict"),
        ({"epoch": 3}, "it has no 'version'"),
        (None, "not what Loader.state_dict"),
    ],
)
def test_a_refused_state_is_explained_and_moves_nothing(folder, state, named):
    loader = augmented(folder)
    iterator = iter(loader)
    next(iterator)
    with pytest.raises(feedd.SpecError, match=named):
        loader.load_state_dict(state)
    assert rows(iterator) == rows(augmented(folder))[8:]
