"""A split by fraction: new data moves nothing from one part to another."""

from dataclasses import replace
from itertools import combinations
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from loading import digest, load, write_images
from shards import text_tar
from token_files import arrow, arrow_table, counting, flat, joined, mds, megatron, save
from token_rows import (
    EACH_DOCUMENT,
    as_lists,
    check_layouts,
    documents_of,
    stream_of,
)

import feedd

MARK = 1
WEIGHTS = (7, 2, 1)


def column(source, field, **options):
    batches = load(source, 256, fields={"value": field}, **options)
    return [value for batch in batches for value in np.asarray(batch[0]).tolist()]


def check_growth(parts_at, counts, tolerance):
    """`parts_at(count)` gives a list of what is in each part, for a dataset of that size."""
    earlier = [set()] * len(WEIGHTS)
    for count in counts:
        parts = parts_at(count)
        assert sum(map(len, parts)) == len(set().union(*parts)) == count
        known = set().union(*earlier)
        assert [set(part) & known for part in parts] == earlier
        earlier = [*map(set, parts)]
    shares = [len(part) / counts[-1] for part in earlier]
    assert shares == pytest.approx([weight / sum(WEIGHTS) for weight in WEIGHTS], rel=tolerance)


def in_folder(path, names):
    return write_images(path, [f"class{name % 3}/{name}.png" for name in names]), "path"


def in_paired_folders(path, names):
    sides = [write_images(path / side, [f"{name}.png" for name in names]) for side in "ab"]
    return feedd.PairedFolders(*sides), "path"


def in_manifest(path, names):
    write_images(path, [f"{name}.png" for name in names])
    (path / "list.txt").write_text("".join(f"{name}.png\n" for name in sorted(names)))
    return path / "list.txt", "path"


def in_shards(path, names):
    return [text_tar(path / f"{n}.tar", sorted(names)[n::3]) for n in range(3)], "__key__"


@pytest.mark.parametrize("write", [in_folder, in_paired_folders, in_manifest, in_shards])
def test_a_named_sample_stays_wherever_others_are_added(tmp_path, write):
    names = Random(0).sample(range(10**6), 500)

    def parts_at(count):
        source, key = write(tmp_path / f"{count}", names[:count])
        return [column(part, feedd.Str(key=key)) for part in feedd.split(source, *WEIGHTS)]

    check_growth(parts_at, [100, 101, 500], tolerance=0.3)


def in_array(path, numbers):
    return save(path / "n.npy", numbers)


def in_tables(path, numbers):
    pieces = np.split(numbers, range(700, len(numbers), 700))
    return [arrow_table(path / f"{n}.arrow", pa.table({"n": p}), 99) for n, p in enumerate(pieces)]


@pytest.mark.parametrize("write", [in_array, in_tables])
def test_a_row_without_a_name_stays_when_rows_are_appended(tmp_path, write):
    def parts_at(count):
        (tmp_path / f"{count}").mkdir()
        parts = feedd.split(write(tmp_path / f"{count}", np.arange(count)), *WEIGHTS)
        return [column(part, feedd.Int(key="n")) for part in parts]

    check_growth(parts_at, [10, 11, 512, 513, 3000], tolerance=0.02)


@pytest.mark.arm
def test_the_parts_are_pinned_whatever_the_seed_and_the_place(folder, tmp_path):
    """A change here moves held-out samples into the training data."""
    documents = documents_for("eos_id", 400)
    sources = {
        "names": (folder, feedd.Str(key="path")),
        "rows": (in_array(tmp_path, np.arange(1000)), feedd.Int(key="n")),
        "documents": (corpus(tmp_path / "a", "megatron", documents), feedd.Array(key="inputs")),
        "marked": (corpus(tmp_path / "b", "eos_id", documents), feedd.Array(key="inputs")),
        "tokens": (corpus(tmp_path / "c", "bare", documents), feedd.Array(key="inputs")),
    }
    for seed in range(2):
        assert {
            name: digest(repr(column(feedd.split(source, 4, 1)[1], field, seed=seed)).encode())
            for name, (source, field) in sources.items()
        } == {
            "names": "57d7f9910aab9e2f",
            "rows": "8334ad1f7de5e1a5",
            "documents": "31e34809c62d003e",
            "marked": "0ca420105c8818bb",
            "tokens": "fee8eb1546a94e1d",
        }


def test_a_part_of_sorted_data_is_not_sorted_by_class(folder):
    _, held_out = feedd.split(folder, 1, 1)
    labels = column(held_out, feedd.Int(key="label"))
    assert set(labels) == set(range(5)) and len(set(labels[:10])) > 3


def documents_for(kind, count):
    documents = counting([n * n % 23 + 2 for n in range(count)], MARK + 1)
    for document in documents if kind.endswith("_id") else ():
        document[-1 if kind == "eos_id" else 0] = MARK
    return documents


def corpus(path, kind, documents):
    path.mkdir()
    options = {"seq_len": 1, "shift": False}
    if kind in ("arrow", "mds"):
        write = arrow if kind == "arrow" else mds
        return feedd.Tokens(write(path / "a", {"ids": documents}), **options)
    write = megatron if kind == "megatron" else flat
    starts = range(0, len(documents), 170)
    paths = [write(path / f"{start}", documents[start : start + 170]) for start in starts]
    marks = {kind: MARK} if kind.endswith("_id") else {}
    return feedd.Tokens(paths, dtype="uint16", **options, **marks)


@pytest.mark.parametrize("kind", ["megatron", "arrow", "mds", "eos_id", "bos_id"])
def test_a_document_stays_whole_in_its_part_when_documents_are_appended(tmp_path, kind):
    def parts_at(count):
        source = corpus(tmp_path / f"{count}", kind, documents := documents_for(kind, count))
        parts = feedd.split(replace(source, **EACH_DOCUMENT), *WEIGHTS)
        parts = [[*map(tuple, documents_of(part))] for part in parts]
        assert set().union(*parts) == {*map(tuple, as_lists(documents))}
        return parts

    check_growth(parts_at, [40, 41, 170, 1500], tolerance=0.15)


def test_a_bare_token_stays_when_tokens_are_appended(tmp_path):
    def parts_at(count):
        source = corpus(tmp_path / f"{count}", "bare", [np.arange(count)])
        return [stream_of(part) for part in feedd.split(source, *WEIGHTS)]

    check_growth(parts_at, [300, 301, 5000, 20_000], tolerance=0.125)


@pytest.mark.parametrize("seq_len", [1, 7, 100])
def test_a_window_of_bare_tokens_is_a_run_of_the_corpus(tmp_path, seq_len):
    source = corpus(tmp_path / "a", "bare", [np.arange(30_000)])
    seen = []
    for part in feedd.split(replace(source, seq_len=seq_len, shift=True), *WEIGHTS):
        inputs, targets = (
            np.array(column(part, feedd.Array(key=k))) for k in ("inputs", "targets")
        )
        assert (targets == inputs + 1).all() and (np.diff(inputs) == 1).all()
        seen.append({*inputs.flat, *targets.flat})
    assert not any(one & other for one, other in combinations(seen, 2))
    assert sum(map(len, seen)) > 30_000 - 60 * seq_len


@pytest.mark.parametrize("kind", ["megatron", "arrow", "eos_id", "bos_id"])
def test_rows_of_any_layout_are_made_after_the_split(tmp_path, kind):
    source = corpus(tmp_path / "a", kind, documents_for(kind, 200))
    for part in feedd.split(source, 1, 1):
        own = [*map(np.array, documents_of(replace(part, source=replace(source, **EACH_DOCUMENT))))]
        assert stream_of(part) == joined(own).tolist()
        check_layouts(part, own, 25)


def test_labels_go_with_their_tokens_and_damage_is_named_in_its_file(tmp_path):
    documents = counting([4] * 100)
    labels = megatron(tmp_path / "labels", [document + 1000 for document in documents])
    source = feedd.Tokens(megatron(tmp_path / "a", documents), seq_len=3, labels=labels)
    _, held_out = feedd.split(replace(source, layout="padded"), 3, 1)
    (batch,) = load(held_out, 100)
    assert (batch["targets"] == batch["inputs"] + 1001).all()
    first = batch["inputs"][batch["inputs"] >= 200][0]
    narrow = replace(held_out, source=replace(held_out.source, labels=None, vocab_size=200))
    with pytest.raises(feedd.DataError, match=rf"a\.bin.*token {first - 1}\b"):
        list(load(narrow, 1))
