"""The small GPT resumes exactly, and the snippets of docs/language-models.md do what it says."""

import io
import re
import runpy
import shlex
import struct
import sys
from contextlib import redirect_stdout, suppress
from itertools import islice, pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import feedd

ROOT = Path(__file__).resolve().parents[3]
PAGE = (ROOT / "docs/language-models.md").read_text()
SEQ_LEN = 32

pytestmark = pytest.mark.plain_build_only


def snippets(heading, language="python"):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)


def execute(snippet, **variables):
    exec(snippet, scope := {"feedd": feedd, **variables})
    return scope


class Terminal(io.StringIO):
    """At which someone presses Ctrl-C when a certain line appears."""

    def __init__(self, last_line):
        super().__init__()
        self.last_line = last_line

    def write(self, text):
        if text.startswith(self.last_line):
            raise KeyboardInterrupt
        return super().write(text)


def test_gpt_learns_and_resumes_with_the_same_losses(tmp_path, monkeypatch, start_daemon):
    monkeypatch.chdir(tmp_path)
    _, script, *flags = shlex.split(snippets("A small GPT", "sh")[0].splitlines()[1])
    Path(flags[0]).write_bytes(PAGE.encode()[:4000])  # 31 steps, so the resumed run wraps
    flags += ["--seq-len=16", "--batch-size=8", "--width=32", "--layers=1"]
    flags += ["--steps=60", "--save-every=10"]

    def run(checkpoint, until="never"):
        """In this process, since another would spend seconds on importing PyTorch."""
        monkeypatch.setattr(sys, "argv", [script, *flags, f"--checkpoint={checkpoint}"])
        with redirect_stdout(Terminal(until)) as printed, suppress(KeyboardInterrupt):
            runpy.run_path(str(ROOT / script), run_name="__main__")
        return printed.getvalue().splitlines()

    unbroken = run("unbroken.pt")
    losses = [float(line.split()[-1]) for line in unbroken]
    assert len(losses) == 60
    assert np.mean(losses[-10:]) < 0.75 * losses[0]

    assert run("gpt.pt", until="step 27:") == unbroken[:26]
    rewound = torch.load("gpt.pt")
    start_daemon()
    assert run("gpt.pt") == unbroken[20:]
    weights = [torch.load(name)["model"] for name in ("gpt.pt", "unbroken.pt")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)

    # The curve does depend on the loader's state.
    rewound["loader"]["position"] = 0
    torch.save(rewound, "rewound.pt")
    diverged = run("rewound.pt", until="step 25:")
    assert len(diverged) == 4 and set(diverged).isdisjoint(unbroken)


def test_nanogpt(tmp_path, monkeypatch):
    for split, first in ("train", 0), ("val", 50_000):
        np.arange(first, first + 4000, dtype="<u2").tofile(tmp_path / f"{split}.bin")
    set_up, fetch, save, load = snippets("nanoGPT")

    def train(rank, world_size, steps, checkpoint=None):
        """As its loop: a batch is fetched ahead, and rank 0 evaluates and saves at each step."""
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", str(world_size))
        options = {"block_size": SEQ_LEN, "batch_size": 4 // world_size, "device": "cpu"}
        script, seen = execute(set_up, data_dir=tmp_path, checkpoint=checkpoint, **options), []
        if checkpoint:
            exec(load, script)
        exec(fetch, script)
        for _ in range(steps):
            seen.append((script["X"], script["Y"]))
            exec(fetch, script)
            if rank == 0:
                assert script["get_batch"]("train")[0].max() < 4000
                assert script["get_batch"]("val")[0].min() >= 50_000
                script["checkpoint"] = {}
                exec(save, script)
        assert all(torch.equal(x + 1, y) and y.is_contiguous() for x, y in seen)
        return torch.stack([x for x, _ in seen]), script["checkpoint"]

    unbroken, _ = train(0, 1, 40)
    assert sorted(unbroken[:31, :, 0].flatten().tolist()) == [*range(0, 124 * SEQ_LEN, SEQ_LEN)]
    (first, checkpoint), (second, _) = train(0, 2, 7), train(1, 2, 7)
    assert torch.equal(torch.cat([first, second], dim=1), unbroken[:7])
    assert torch.equal(train(0, 1, 33, checkpoint)[0], unbroken[7:])


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """In Megatron's format. Token k of document d is 100 (d + 1) + k."""
    prefix = tmp_path_factory.mktemp("megatron") / "corpus"
    lengths = np.random.default_rng(0).integers(2, 50, 100)
    documents = [100 * (number + 1) + np.arange(length) for number, length in enumerate(lengths)]
    np.concatenate(documents).astype("<u2").tofile(f"{prefix}.bin")
    arrays = lengths.astype("<i4"), 2 * (lengths.cumsum() - lengths), np.arange(101)
    header = struct.pack("<9sQBQQ", b"MMIDIDX", 1, 8, 100, 101)
    Path(f"{prefix}.idx").write_bytes(header + b"".join(array.tobytes() for array in arrays))
    return SimpleNamespace(prefix=prefix, documents=[document.tolist() for document in documents])


def positions_in(tokens):
    """They start again with each row, and where the document changes. Padding is document 0."""
    positions = []
    for row in tokens.view(-1, SEQ_LEN).tolist():
        positions.append(0)
        for last, token in pairwise(row):
            positions.append(positions[-1] + 1 if last // 100 == token // 100 else 0)
    return positions


def test_torchtitan(corpus, monkeypatch):
    monkeypatch.setenv("RANK", "5")  # the global ones, which must not count
    monkeypatch.setenv("WORLD_SIZE", "8")
    make = execute(*snippets("torchtitan"))["TokenLoader"]

    def step(rank, size, count, state=None):
        shape = {"seq_len": SEQ_LEN, "tokens_per_batch": 4 * SEQ_LEN // size}
        loader = make(corpus.prefix, dp_rank=rank, dp_world_size=size, **shape)
        if state:
            loader.load_state_dict(state)
        micro_batches, state = list(islice(loader, count)), loader.state_dict()
        loader.close()
        for given, labels in micro_batches:
            inputs = given["input"]
            assert inputs.shape == labels.shape == given["positions"].shape == (128 // size,)
            assert torch.equal(labels, torch.where(inputs > 0, inputs + 1, -100))
            assert given["positions"].tolist() == positions_in(inputs)
        return torch.stack([given["input"] for given, _ in micro_batches]), state

    unbroken, _ = step(0, 1, 24)
    assert set(unbroken.flatten().tolist()) - {0} == {t for d in corpus.documents for t in d[:-1]}
    (first, state), (second, same_state) = step(0, 2, 12), step(1, 2, 12)
    assert state == same_state
    assert torch.equal(torch.cat([first, second], dim=1), unbroken[:12])
    assert torch.equal(step(0, 1, 12, state)[0], unbroken[12:])


def test_megatron(corpus):
    make = execute(*snippets("Megatron"))["megatron_batches"]
    following = dict(pairwise(token for document in corpus.documents for token in document))
    last_tokens = torch.tensor([document[-1] for document in corpus.documents])

    def take(count, consumed, rank, size):
        args = SimpleNamespace(seq_length=SEQ_LEN, micro_batch_size=4 // size, seed=1234)
        args.consumed_train_samples = consumed
        batches = list(islice(make(corpus.prefix, args, rank, size), count))
        for batch in batches:
            assert list(batch) == ["tokens", "labels", "loss_mask", "position_ids"]
            tokens, labels, mask, positions = batch.values()
            assert labels.flatten().tolist() == [following[t] for t in tokens.flatten().tolist()]
            torch.testing.assert_close(mask, torch.isin(tokens, last_tokens, invert=True).float())
            assert positions.flatten().tolist() == positions_in(tokens)
        return torch.stack([batch["tokens"] for batch in batches])

    resumed = [take(5, 25 * 4, rank, 2) for rank in range(2)]
    assert torch.equal(torch.cat(resumed, dim=1), take(30, 0, 0, 1)[25:])


def calls_of_model(snippet, corpus):
    calls = []

    def model(**arguments):
        calls.append(arguments)
        return SimpleNamespace(loss=torch.zeros((), requires_grad=True))

    model.device = torch.device("cpu")
    execute(snippet, model=model, path=corpus.prefix, seq_len=SEQ_LEN, pad_token_id=7)
    return calls


def test_hugging_face_padded(corpus):
    rows = []
    for call in calls_of_model(snippets("Hugging Face models")[0], corpus):
        assert list(call) == ["input_ids", "labels", "attention_mask"]
        inputs, labels, mask = call.values()
        assert torch.equal(mask, inputs != 7)
        assert torch.equal(labels, inputs.where(mask, -100))
        rows += [row[kept].tolist() for row, kept in zip(inputs, mask, strict=True)]
    assert sorted(rows) == [document[:SEQ_LEN] for document in corpus.documents]


def test_hugging_face_packed(corpus):
    tokens = []
    for call in calls_of_model(snippets("Hugging Face models")[1], corpus):
        (inputs,), (labels,), (positions,) = call["input_ids"], call["labels"], call["position_ids"]
        assert positions.tolist() == positions_in(inputs)
        # The model pairs each input with the next label, so none may reach into another document.
        assert torch.equal(labels, inputs.where((positions > 0) & (inputs > 0), -100))
        ends = [*(positions == 0).nonzero().flatten().tolist(), len(inputs)]
        assert call["cu_seq_lens_q"].tolist() == call["cu_seq_lens_k"].tolist() == ends
        assert call["use_cache"] is False
        assert call["max_length_q"] == call["max_length_k"] >= max(np.diff(ends))
        tokens += inputs[inputs > 0].tolist()
    assert sorted(tokens) == [token for document in corpus.documents for token in document]
