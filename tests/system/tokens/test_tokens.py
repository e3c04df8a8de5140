"""A loader of tokens: its outputs, states and indexes, and its recovery."""

import json
import pickle
import shutil
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from daemons import wait_for
from loading import ids, joined, load, ranks
from token_files import arrow, counting, flat, megatron, npy
from token_rows import EXTRAS, all_rows, delivered, only, rows_in

import feedd

pytest_plugins = ["simulator"]

DOCUMENTS = counting([n * n % 37 for n in range(1, 122)])
JAX = pytest.param("jax", marks=pytest.mark.plain_build_only)


@pytest.fixture
def packed(tmp_path):
    megatron(tmp_path / "a", DOCUMENTS[:50]), megatron(tmp_path / "b", DOCUMENTS[50:])
    return feedd.Tokens(tmp_path / "*.bin", seq_len=32, layout="packed", extras=EXTRAS)


def shuffled(source, batch_size=8, **options):
    return load(source, batch_size, shuffle=True, seed=5, **options)


def state_after(loader, batches):
    assert len(list(islice(loader, batches))) == batches
    return json.loads(json.dumps(loader.state_dict()))


def test_the_defaults(tmp_path):
    path = flat(tmp_path / "a.bin", [range(100)])
    loader = feedd.Loader(feedd.Tokens(path, seq_len=8, dtype="uint16"), batch_size=5)
    assert (len(loader), len(loader.dataset), loader.dataset.classes) == (3, 12, [])
    for step, (inputs, targets) in enumerate(loader):
        expected = torch.arange(96).view(12, 8)[5 * step :][:5]
        assert inputs.dtype == targets.dtype == torch.int64
        assert inputs.is_contiguous() and targets.is_contiguous()
        assert torch.equal(inputs, expected)
        inputs.zero_()
        assert torch.equal(targets, expected + 1)


@pytest.mark.parametrize(
    ("options", "extras"),
    [
        ({"layout": "packed"}, ()),
        ({"layout": "padded"}, ("attention_mask",)),
        ({"layout": "padded", "extras": ()}, ()),
        ({"layout": "padded", "extras": "positions"}, ("positions",)),
    ],
)
def test_the_default_extras(packed, options, extras):
    source = feedd.Tokens(packed.source, seq_len=16, **options)
    assert load(source).peek().names == ("inputs", "targets", *extras)


def test_the_seed_moves_rows_and_changes_none(packed):
    rows, orders = list(enumerate(all_rows(packed))), set()
    for seed in range(2):
        loader = load(packed, shuffle=True, seed=seed)
        for _ in range(2):
            batches = list(loader)
            assert sorted(delivered(batches)) == rows and len(batches) == len(loader)
            orders.add(tuple(ids(batches)))
    assert len(orders) == 4


@pytest.mark.parametrize("output", ["torch", "numpy", JAX])
def test_outputs_that_are_peeked_held_copied_and_short(packed, output):
    packed = replace(packed, seq_len=70)  # shorter rows of masks are always copied
    rows = all_rows(packed, 1)
    loader = load(packed, 4, output=output)
    peeked, batches = loader.peek(), list(loader)
    assert loader.stats()["copied_batches"] > 0 and len(batches[-1].ids) == len(rows) % 4 > 0
    loader.close()
    assert rows_in(peeked) == rows[:4]
    assert delivered(batches) == list(enumerate(rows))
    assert rows_in(pickle.loads(pickle.dumps(batches[-1]))) == rows[-(len(rows) % 4) :]
    integer = "int32" if output == "jax" else "int64"
    for batch in (peeked, batches[0], batches[-1]):
        dtypes = [str(part.dtype).removeprefix("torch.") for part in batch]
        assert dtypes == [integer, integer, integer, "int32", "bool", "bool"]
        assert batch["cu_seqlens"].ndim == 1


@pytest.mark.parametrize("last", [{}, {"pad_last": True}], ids=str)
def test_cu_seqlens_cover_fillers(packed, last):
    rows = all_rows(packed)
    batches = joined(ranks(packed, 3, 3, load, epoch_size=20, **last))
    assert not all(batch.valid.all() for batch in batches)
    for batch in batches:
        assert rows_in(batch) == [rows[index] for index in batch.ids]


def test_cu_seqlens_cover_substitutes(packed):
    rows = all_rows(packed)
    batches = list(load(replace(packed, vocab_size=int(DOCUMENTS[-9][0])), on_error="skip"))
    assert not all(batch.valid.all() for batch in batches)
    for batch in batches:
        assert rows_in(batch) == [rows[index] for index in batch.ids]


def test_cu_seqlens_with_a_document_at_every_place(tmp_path):
    path = npy(tmp_path / "a.npy", [np.zeros(64 * 500 + 1)])
    (batch,) = load(feedd.Tokens(path, seq_len=500, eos_id=0, extras=["cu_seqlens"]), 64)
    assert np.array_equal(batch["cu_seqlens"], np.arange(64 * 500 + 1))


def test_attention_by_cu_seqlens_sees_each_document_alone(tmp_path):
    """A running mean of the inputs stands for causal attention."""
    source = feedd.Tokens(megatron(tmp_path / "a", DOCUMENTS), seq_len=40, extras=EXTRAS)
    (batch,) = load(replace(source, layout="packed"), 99, output="torch")
    stretches = batch["inputs"].view(-1).tensor_split(batch["cu_seqlens"][1:-1].tolist())
    positions = batch["positions"].view(-1)
    means = torch.cat([stretch.cumsum(0) for stretch in stretches]) / (positions + 1)
    alone = [np.cumsum(d[:-1]) / np.arange(1, len(d)) for d in DOCUMENTS]
    assert sorted(means[batch["loss_mask"].view(-1)].tolist()) == sorted(np.concatenate(alone))


def test_fields_rename_and_convert(packed):
    fields = {
        "ends": feedd.Offsets(key="cu_seqlens"),
        "labels": feedd.Array(key="targets", dtype="int16"),
        "weights": feedd.Array(key="loss_mask", dtype="float32"),
        "inputs": feedd.Array(),
    }
    for batch, plain in zip(load(packed, fields=fields), load(packed), strict=True):
        assert batch.names == tuple(fields)
        assert [part.dtype for part in batch] == ["int32", "int16", "float32", "int64"]
        for name, key in zip(fields, ["cu_seqlens", "targets", "loss_mask", "inputs"], strict=True):
            assert np.array_equal(batch[name], plain[key])
    with pytest.raises(feedd.SpecError, match="fit"):
        list(load(packed, fields={"inputs": feedd.Array(dtype="uint8")}))


def test_on_a_gpu(machine, handoff, packed):
    script = """
    ITEM_SIZES["int32"] = 4
    source = feedd.Tokens(PATH, seq_len=32, layout="packed", extras=EXTRAS)
    host = host_loader(source=source, batch_size=7)
    expected = [*host, *host]
    assert len({batch["cu_seqlens"].shape for batch in expected}) > 2
    loader = gpu_loader(source=source, batch_size=7, handoff=HANDOFF)
    batches = [loader.peek(), *loader, *loader]
    assert all(isinstance(part, DeviceTensor) for part in batches[1])
    same(batches, [expected[0], *expected])
    same(pinned_loader(source=source, batch_size=7), expected[: len(host)])
    """
    machine.run(script, HANDOFF=handoff, PATH=str(packed.source), EXTRAS=EXTRAS)


@pytest.mark.parametrize("layout", ["windows", "packed", "padded"])
def test_a_copied_corpus_resumes_at_another_world_size(packed, tmp_path_factory, layout):
    source = replace(packed, layout=layout)
    copy = tmp_path_factory.mktemp("copy") / "corpus"
    shutil.copytree(source.source.parent, copy, copy_function=shutil.copyfile)
    state = state_after(shuffled(source, 3, rank=1, world_size=2), 4)
    loaders = ranks(replace(source, source=copy / "{a,b}"), 2, 5, shuffled)
    for loader in loaders:
        loader.load_state_dict(state)
    assert delivered(joined(loaders)) == delivered(shuffled(source))[24:]


@pytest.mark.parametrize(
    ("saved", "change", "named"),
    [
        ({}, {"seq_len": 33}, "seq_len"),
        ({"layout": "padded"}, {"seq_len": 33}, "seq_len"),
        ({}, {"layout": "windows"}, "layout"),
        ({"layout": "windows"}, {"shift": False}, "shift"),
        ({}, {"eos_id": 5}, "eos_id"),
        ({"eos_id": 5}, {"eos_id": 6}, "eos_id"),
        ({"eos_id": 5}, {"eos_id": None, "bos_id": 5}, "[eb]os_id"),
    ],
    ids=str,
)
def test_a_state_of_other_rows_is_refused(packed, saved, change, named):
    source = replace(packed, **saved)
    state = state_after(shuffled(source), 1)
    with pytest.raises(feedd.SpecError, match=named) as caught:
        shuffled(replace(source, **change)).load_state_dict(state)
    assert not any(name in str(caught.value) for name in {"seq_len", "layout", "shift"} - {named})


def test_a_state_of_other_data_is_refused(packed, tmp_path):
    state = state_after(shuffled(packed), 1)
    for names in ("{b,a}", "a"):
        with pytest.raises(feedd.SpecError, match=r"names|samples"):
            shuffled(replace(packed, source=tmp_path / names)).load_state_dict(state)

    path = arrow(tmp_path / "c.arrow", {"en": DOCUMENTS, "fr": DOCUMENTS[::-1]})
    state = state_after(shuffled(replace(packed, source=path, column="en")), 1)
    with pytest.raises(feedd.SpecError, match="column"):
        shuffled(replace(packed, source=path, column="fr")).load_state_dict(state)


def test_a_state_loads_with_other_outputs(packed):
    loader = shuffled(replace(packed, extras=[], output_dtype="int32", vocab_size=50_000))
    loader.load_state_dict(state_after(shuffled(packed), 2))
    expected = only(["inputs", "targets"], all_rows(packed, shuffle=True, seed=5))
    assert [row for _, row in delivered(loader)] == expected[16:]


def indexes_in(cache):
    paths = [path for path in cache.glob("indexes/*") if path.suffix != ".lock"]
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


def test_indexes_are_built_once_and_only_where_needed(start_daemon, packed, tmp_path):
    start_daemon("--cache-dir", cache := tmp_path / "cache")
    all_rows(replace(packed, layout="windows", extras=["attention_mask"]))
    all_rows(replace(packed, layout="windows", eos_id=5))
    assert not indexes_in(cache)
    rows = all_rows(packed)
    built = indexes_in(cache)
    start_daemon("--cache-dir", cache)
    all_rows(packed, shuffle=True, seed=9, rank=2, world_size=3)
    all_rows(replace(packed, layout="windows", seq_len=9))
    assert built and indexes_in(cache) == built

    for path in built:
        content = bytearray(path.read_bytes())
        content[-9] ^= 1
        path.unlink()  # the last stream may still have it mapped
        path.write_bytes(content)
    assert all_rows(packed) == rows


def test_without_a_cache_folder_indexes_live_in_memory(start_daemon, packed, tmp_path, caplog):
    rows = all_rows(packed)
    start_daemon("--cache-dir", tmp_path / "a.bin" / "cache")
    assert all_rows(packed) == rows and "cache" in caplog.text


def test_a_mixed_packed_run_outlives_its_engines(start_daemon, packed):
    daemon = start_daemon("--workers", 2)
    daemon.expects_faults = True
    mix = feedd.Mix([(packed, 2), (replace(packed, layout="windows"), 1)], endless=True)
    expected = delivered(islice(shuffled(mix), 40))
    loader = shuffled(mix)
    steps = iter(loader)
    held = list(islice(steps, 10))
    for _ in range(3):
        (engine := daemon.engine).kill()
        wait_for(lambda engine=engine: not engine.is_running(), "the engine's end")
        held += islice(steps, 10)
    assert delivered(held) == expected and loader.stats()["recoveries"] == 3
