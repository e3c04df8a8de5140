"""Corpora of a realistic size or spread. Times are printed, for `pytest -s`."""

import os
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from loading import load
from token_files import megatron_index
from token_rows import IGNORED, best_fit_padding

import feedd

FILES, FILE_TOKENS, SEQ_LEN = 2000, 500_000_000, 2048


@pytest.fixture
def sparse_corpus(tmp_path):
    for number in range(FILES):
        with open(tmp_path / f"{number:04}.bin", "wb") as file:
            file.truncate(2 * FILE_TOKENS)
    yield tmp_path
    shutil.rmtree(tmp_path)


def plant_window(folder, row):
    """Each token depends on its place alone, since neighbours share one."""
    places = np.arange(row * SEQ_LEN, (row + 1) * SEQ_LEN + 1)
    tokens = (places % 65_521 + 1).astype("u2")
    for number in np.unique(places // FILE_TOKENS):
        here = places // FILE_TOKENS == number
        with open(folder / f"{number:04}.bin", "r+b") as file:
            os.pwrite(file.fileno(), tokens[here].tobytes(), 2 * (places[here][0] % FILE_TOKENS))
    return tokens


def first_batch(source, state=None, **options):
    start = time.perf_counter()
    with load(source, **options) as loader:
        if state:
            loader.load_state_dict(state)
        batch = next(iter(loader))
        place = state["position"] if state else 0
        print(f"first batch, at row {place:,}: {time.perf_counter() - start:.3f} s")
    return batch


@pytest.mark.plain_build_only
def test_a_trillion_tokens_need_no_index_and_little_memory(start_daemon, sparse_corpus):
    daemon = start_daemon("--workers", 2, "--cache-dir", cache := sparse_corpus / "cache")
    options = {"dtype": "uint16", "eos_id": 0, "extras": ["positions"]}
    source = feedd.Tokens(sparse_corpus / "*.bin", seq_len=SEQ_LEN, **options)
    assert not first_batch(source, shuffle=True)["inputs"].any()

    def check(batch, planted):
        assert np.array_equal(batch["inputs"], np.array(planted)[:, :-1])
        assert np.array_equal(batch["targets"], np.array(planted)[:, 1:])

    rows = (10**12 - 1) // SEQ_LEN
    for shuffle in (False, True):
        with load(source, shuffle=shuffle) as loader:
            assert len(loader.dataset) == rows
            state = {**loader.state_dict(), "position": 8 * 10**7}
        ids = first_batch(source, state, shuffle=shuffle).ids.tolist()
        assert (ids != list(range(8 * 10**7, 8 * 10**7 + 8))) == shuffle
        planted = [plant_window(sparse_corpus, row) for row in ids]
        check(first_batch(source, state, shuffle=shuffle), planted)

    last_and_across_files = [rows - 1, 1999 * FILE_TOKENS // SEQ_LEN]
    planted = [plant_window(sparse_corpus, row) for row in last_and_across_files]
    check(first_batch(source, sampler=last_and_across_files), planted)

    status = Path(f"/proc/{daemon.engine.pid}/status").read_text()
    peak_mib = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024
    print(f"the engine's peak: {peak_mib:.1f} MiB")
    assert peak_mib < 100 and not list(cache.glob("indexes/*"))


def sparse_megatron(folder, lengths, dtype="u2"):
    (folder / "a.idx").write_bytes(megatron_index(lengths, dtype))
    with open(folder / "a.bin", "wb") as file:
        file.truncate(sum(lengths) * np.dtype(dtype).itemsize)
    return folder / "a"


@pytest.mark.parametrize("seq_len", [2048, 8192])
def test_best_fit_wastes_under_one_percent(tmp_path, seq_len):
    """The spread is like that of web pages: a median of 600 tokens, and a long tail."""
    lengths = (np.random.default_rng(0).lognormal(6.4, 1.0, 10_000).astype(int) + 2).tolist()
    source = sparse_megatron(tmp_path, lengths)
    loader = load(feedd.Tokens(source, seq_len=seq_len, layout="packed", output_dtype="int32"), 64)
    padding = np.concatenate([(targets == IGNORED).sum(1) for _, targets in loader])
    pieces = [min(seq_len, n - 1 - done) for n in lengths for done in range(0, n - 1, seq_len)]
    assert sorted(padding) == best_fit_padding(pieces, seq_len)
    print(f"{padding.mean() / seq_len:.4%} of {len(padding)} rows is padding")
    assert loader.stats()["padding_share"] == pytest.approx(padding.mean() / seq_len)
    assert padding.mean() / seq_len < 0.01


def test_documents_are_packed_two_to_the_twentieth_at_a_time(tmp_path):
    """Each document repeats its own number, and ends with 0."""
    count = 2**20 + 5000
    lengths = np.random.default_rng(0).integers(2, 6, count)
    lengths[1000 : 2**20 - 1000] = 1  # these have no input, and so take no time
    tokens = np.repeat(np.arange(1, count + 1, dtype="i4"), lengths)
    tokens[np.cumsum(lengths) - 1] = 0
    tokens.tofile(path := tmp_path / "a.bin")
    source = feedd.Tokens(path, seq_len=127, dtype="int32", eos_id=0, layout="packed")
    batches = [(inputs.copy(), targets.copy()) for inputs, targets in load(source, 512)]
    inputs, targets = map(np.concatenate, zip(*batches, strict=True))
    assert np.array_equal(np.bincount(inputs.ravel(), minlength=count + 1)[1:], lengths - 1)
    assert np.array_equal(np.sort(inputs[targets == 0]), np.flatnonzero(lengths > 1) + 1)
    assert np.array_equal(inputs[targets > 0], targets[targets > 0])
    later, earlier = (inputs > 2**20).any(1), ((inputs > 0) & (inputs <= 2**20)).any(1)
    assert np.array_equal(later, ~earlier)


def test_documents_beyond_four_gibibytes(tmp_path):
    path = sparse_megatron(tmp_path, [2**31 - 1, 2**31 - 1, 2**20, 3], "i4")
    with open(path.with_suffix(".bin"), "r+b") as file:
        file.seek(-12, os.SEEK_END)
        file.write(np.array([5, 6, 7], "i4").tobytes())
    (batch,) = load(feedd.Tokens(path, seq_len=3, layout="padded", max_truncated_share=1))
    assert batch["targets"].tolist() == [[0, 0, 0]] * 3 + [[6, 7, IGNORED]]


@pytest.mark.plain_build_only
def test_the_longest_row(tmp_path):
    tokens = np.resize(np.arange(251, dtype="u1"), 2**24 + 1)
    tokens.tofile(path := tmp_path / "a.bin")
    source = feedd.Tokens(path, seq_len=2**24, dtype="uint8", output_dtype="int32")
    with load(source, 1, prefetch=1) as loader:
        ((inputs, targets),) = loader
        assert np.array_equal(inputs[0], tokens[:-1]) and np.array_equal(targets[0], tokens[1:])
