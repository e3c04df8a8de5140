"""Splits by range and by position. test_stable_splits.py has the default kind of fraction."""

import shutil
from dataclasses import replace
from functools import partial
from itertools import pairwise
from random import Random

import numpy as np
import pytest
from loading import digest, ids, load, rows
from token_files import arrow, counting, joined, megatron, npy, save
from token_rows import (
    EACH_DOCUMENT,
    EXTRAS,
    all_rows,
    as_lists,
    check_layouts,
    documents_of,
    padded,
    stream_of,
)

import feedd

MARK = 1
LENGTHS = [n * n % 23 + 2 for n in range(100)]
EACH_TOKEN = {"seq_len": 1, "shift": False}

split_by_position = partial(feedd.split, by="position")


def numbers(path, count):
    return save(path, np.arange(count))


def values(source, **options):
    return [value for batch in load(source, 256, **options) for value in batch[0].tolist()]


def corpus(folder, kind):
    """Gives the documents, and a source in which they are stored, or marked by `kind`."""
    documents = counting(LENGTHS, MARK + 1)
    if kind == "arrow":
        return documents, feedd.Tokens(arrow(folder / "a", {"ids": documents}), **EACH_TOKEN)
    if kind == "megatron":
        paths = [
            megatron(folder / f"{n}", documents[n : n + 25], sentence=5) for n in (0, 25, 50, 75)
        ]
        return documents, feedd.Tokens(paths, **EACH_TOKEN)
    for document in documents:
        document[-1 if kind == "eos_id" else 0] = MARK
    shards = np.array_split(joined(documents), 7)
    paths = [npy(folder / f"{n}", [shard]) for n, shard in enumerate(shards)]
    return documents, feedd.Tokens(paths, **EACH_TOKEN, **{kind: MARK})


@pytest.mark.parametrize("count", [10, 97, 1000])
def test_stretches_of_samples_share_nothing_and_leave_nothing_out(tmp_path, count):
    path, random = numbers(tmp_path / "a.npy", count), Random(count)
    whole = values(feedd.Split(path, fraction=(0, 1)))
    assert sorted(whole) == list(range(count))
    for parts in (2, 3, 4):
        weights = [random.uniform(1, 2) for _ in range(parts)]
        given = [values(part) for part in split_by_position(path, *weights)]
        assert sorted(joined(given)) == list(range(count))
        for part, weight in zip(given, weights, strict=True):
            assert abs(len(part) - count * weight / sum(weights)) < 1


def test_round_fractions_give_round_sizes(tmp_path):
    """In floating point, 0.29 * 100 is below 29 and 0.07 * 100 is above 7."""
    path = numbers(tmp_path / "a.npy", 100)
    for weights in [(98, 1, 1), (7, 22, 28, 43), (0.7, 0.1, 0.2)]:
        sizes = [len(load(part).dataset) for part in split_by_position(path, *weights)]
        assert sizes == [round(100 * weight / sum(weights)) for weight in weights]


@pytest.mark.arm
def test_a_split_of_samples_is_pinned_whatever_the_seed_and_the_path(tmp_path):
    """A change here moves held-out samples into the training data."""
    for seed, name in enumerate(["a.npy", "b.npy"]):
        _, held_out = split_by_position(numbers(tmp_path / name, 1000), 9, 1)
        assert digest(bytes(np.array(values(held_out, seed=seed)))) == "82ddf084b75cfe28"
        shuffled = values(held_out, seed=seed, shuffle=True)
        assert shuffled != values(held_out) and sorted(shuffled) == sorted(values(held_out))


def test_each_part_of_a_folder_has_all_classes(folder):
    label_of = {image: index // 10 for index, image in rows(load(folder))}
    for part, size in zip(split_by_position(folder, 3, 2), [30, 20], strict=True):
        batches = list(loader := load(part))
        labels = [label for batch in batches for label in batch["label"].tolist()]
        assert labels == [label_of.pop(image) for _, image in rows(batches)]
        assert set(labels) == set(range(5)) and ids(batches) == list(range(size))
        assert loader.dataset.classes == [f"class{n}" for n in range(5)]


@pytest.mark.parametrize("bounds", [(0, 10), (10, None), (49, 50), (0, None)])
def test_a_range_of_samples_is_in_order_and_stays_as_data_grows(tmp_path, bounds):
    for count in (50, 70):
        path = numbers(tmp_path / "a.npy", count)
        assert values(feedd.Split(path, range=bounds)) == list(range(count))[slice(*bounds)]


def test_damage_is_named_and_replaced_within_its_part(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "class4/43.ppm").write_bytes(b"P6 ")
    held_out = feedd.Split(feedd.ImageFolder(copy), range=(40, None))
    with pytest.raises(feedd.DataError, match=r"43\.ppm"):
        list(load(held_out))
    for seed in range(5):
        (batch,) = load(held_out, 10, on_error="skip", seed=seed)
        assert batch["label"].tolist() == [4] * 10 and np.flatnonzero(~batch.valid).tolist() == [3]


def test_bare_tokens_are_split_in_order(tmp_path):
    paths = [npy(tmp_path / f"{n}", [shard]) for n, shard in enumerate(counting([300, 1, 699], 0))]
    source = feedd.Tokens(paths, **EACH_TOKEN)
    parts = [stream_of(part) for part in split_by_position(source, 3, 6, 1)]
    assert parts == [list(range(*bounds)) for bounds in pairwise([0, 300, 900, 1000])]
    assert stream_of(feedd.Split(source, range=(299, 303))) == [299, 300, 301, 302]
    (batch,) = load(feedd.Split(replace(source, seq_len=4, shift=True), range=(298, 310)))
    assert batch["targets"].tolist() == [[299, 300, 301, 302], [303, 304, 305, 306]]
    assert batch.ids.tolist() == [0, 1]


@pytest.mark.parametrize("kind", ["megatron", "arrow"])
def test_a_fraction_is_of_stored_documents(tmp_path, kind):
    documents, source = corpus(tmp_path, kind)
    parts = [
        documents_of(part)
        for part in split_by_position(replace(source, **EACH_DOCUMENT), 25, 74, 1)
    ]
    assert parts == [as_lists(documents[a:b]) for a, b in pairwise([0, 25, 99, 100])]


@pytest.mark.parametrize("kind", ["eos_id", "bos_id"])
def test_a_cut_moves_on_to_the_end_of_its_document(tmp_path, kind):
    documents, source = corpus(tmp_path, kind)
    tokens, ends = joined(documents).tolist(), np.cumsum(LENGTHS)
    for cut in [1, *range(ends[40] - 1, ends[42] + 2), len(tokens) - LENGTHS[-1]]:
        end = ends[np.searchsorted(ends, cut)]
        parts = split_by_position(source, cut, len(tokens) - cut)
        assert [stream_of(part) for part in parts] == [tokens[:end], tokens[end:]], cut


def test_a_cut_moves_through_a_long_document(tmp_path):
    shards = [[np.full(400_000, 5)], [np.full(400_000, 5), [MARK, 6, 7, MARK]]]
    paths = [npy(tmp_path / f"{n}", shard) for n, shard in enumerate(shards)]
    source = feedd.Tokens(paths, eos_id=MARK, **EACH_TOKEN)
    assert stream_of(feedd.Split(source, fraction=(0.01, 1), by="position")) == [6, 7, MARK]


@pytest.mark.parametrize(
    "bounds", [{"fraction": (0.31, 0.77), "by": "position"}, {"range": (26, 61)}], ids=str
)
@pytest.mark.parametrize("kind", ["megatron", "arrow", "eos_id", "bos_id"])
def test_rows_of_any_layout_are_made_after_the_split(tmp_path, kind, bounds):
    documents, source = corpus(tmp_path, kind)
    own = documents_of(feedd.Split(replace(source, **EACH_DOCUMENT), **bounds))
    first = as_lists(documents).index(own[0])
    part = documents[first : first + len(own)]
    assert own == as_lists(part)
    assert (first, first + len(own)) == bounds.get("range", pytest.approx((31, 77), abs=3))
    for seq_len in (7, 50):
        check_layouts(feedd.Split(source, **bounds), part, seq_len)


def test_labels_and_statistics_are_split_with_the_tokens(tmp_path):
    documents, labels = counting([3, 9, 2, 6]), counting([3, 9, 2, 6], 100)
    files = {"source": megatron(tmp_path / "a", documents), "labels": npy(tmp_path / "b", labels)}
    source = feedd.Tokens(**files, seq_len=4, layout="padded", extras=EXTRAS)
    part = feedd.Split(source, range=(2, None))
    assert all_rows(part) == padded(documents[2:], labels[2:], 4)
    stats = load(part).stats()
    assert (stats["padding_share"], stats["truncated_share"]) == pytest.approx((3 / 8, 1 / 6))


def test_a_split_of_a_mix_splits_each_source(tmp_path):
    paths = [npy(tmp_path / f"{n}", [shard]) for n, shard in enumerate(counting([100, 20], 0))]
    a, b = (feedd.Tokens(path, **EACH_TOKEN) for path in paths)
    _, held_out = split_by_position(feedd.Mix([(a, 1), (b, 1)]), 9, 1)
    (batch,) = loader = load(held_out, 20, epoch_size=20)
    assert sorted(batch["inputs"].ravel()) == [*range(90, 100), *[118] * 5, *[119] * 5]
    assert list(loader.dataset.parts) == [range(10), range(10, 12)]


@pytest.mark.parametrize("tokens", [False, True])
def test_a_state_is_refused_by_another_split(tmp_path, tokens):
    path = numbers(tmp_path / "a.npy", 1000)
    source = feedd.Tokens(path, **EACH_TOKEN) if tokens else path
    first, second = feedd.split(source, 1, 1)
    next(steps := iter(loader := load(first, shuffle=True)))
    state = loader.state_dict()
    for other in (
        second,
        source,
        feedd.Split(source, range=(50, 100)),
        replace(first, by="position"),
    ):
        with pytest.raises(feedd.SpecError, match="split"):
            load(other, shuffle=True).load_state_dict(state)
    (again := load(feedd.Split(source, fraction=(0, 0.5)), shuffle=True)).load_state_dict(state)
    assert rows(again) == rows(steps)


@pytest.mark.parametrize(
    ("bounds", "named"),
    [
        ({}, "fraction.*range"),
        ({"fraction": (0, 1), "range": (0, 1)}, "fraction.*range"),
        ({"fraction": 0.1}, "pair"),
        ({"fraction": (0, 1.5)}, "0 to 1"),
        ({"fraction": (0.6, 0.4)}, "fraction|split"),
        ({"fraction": (0.5, 0.5)}, "fraction|split"),
        ({"fraction": (0.501, 0.502), "by": "position"}, "split has none"),
        ({"fraction": (0.5, 0.500001)}, 'split has none.*by="position"'),
        ({"fraction": (0, 1), "by": "name"}, "by"),
        ({"range": (-1, None)}, "start"),
        ({"range": (5, 5)}, "range|split"),
        ({"range": (6, 5)}, "range|split"),
        ({"range": (0, 101)}, r"\b100\b"),
        ({"range": (100, None)}, "range|split"),
    ],
    ids=str,
)
def test_bad_bounds(tmp_path, bounds, named):
    path = numbers(tmp_path / "a.npy", 100)
    for source in (path, feedd.Tokens(path, **EACH_TOKEN), corpus(tmp_path, "megatron")[1]):
        with pytest.raises(feedd.SpecError, match=named):
            len(load(feedd.Split(source, **bounds)))


def test_what_cannot_be_split(folder):
    half = feedd.Split(folder, fraction=(0, 0.5))
    for source, bounds, named in [
        (half, {"fraction": (0, 0.5)}, "split again"),
        (feedd.Mix([(half, 1)]), {"fraction": (0, 0.5)}, "split again"),
        (feedd.Mix([(folder, 1)]), {"range": (0, 5)}, "Mix has no range"),
    ]:
        with pytest.raises(feedd.SpecError, match=named):
            len(load(feedd.Split(source, **bounds)))
