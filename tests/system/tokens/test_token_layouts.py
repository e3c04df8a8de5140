"""The three layouts, on random corpora in every format, against token_rows.py."""

import functools
from itertools import pairwise
from random import Random

import numpy as np
import pytest
import token_files
from loading import digest, load
from token_files import counting, flat, joined, megatron
from token_rows import (
    EXTRAS,
    IGNORED,
    all_rows,
    best_fit_padding,
    delivered,
    only,
    padded,
    pieces_in,
    pieces_to_pack,
    row_of,
    token_rows,
    windows,
)

import feedd

LAYOUTS = ["windows", "packed", "padded"]
MARK = 7
FILE_DTYPES = {
    "flat": ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"],
    "llmc": ["u2", "u4"],
    "npy": ["u1", "<u2", ">u2", ">i4", "<u4", ">i8"],
    "megatron": ["u1", "i1", "i2", "u2", "i4", "i8"],
}
FORMATS = [*FILE_DTYPES, "arrow", "mds", "mds_bytes"]


def cut(random, items, parts):
    """Some parts may be empty."""
    cuts = sorted(random.choices(range(len(items) + 1), k=parts - 1))
    return [items[a:b] for a, b in pairwise([0, *cuts, len(items)])]


def cut_like(parts, items):
    return [items[a:b] for a, b in pairwise(np.cumsum([0, *map(len, parts)]))]


class Case:
    """A random corpus on disk, with random options."""

    def __init__(self, folder, form, layout, seed):
        self.random = random = Random(f"{form} {layout} {seed}")
        self.numbers = np.random.default_rng(random.getrandbits(32))
        self.folder = folder / f"{form}-{layout}-{seed}"
        self.folder.mkdir()
        self.seq_len, self.shift = random.choice([1, 2, 5, 16, 33, 100]), random.random() < 0.5
        self.dtype = random.choice(FILE_DTYPES.get(form, ["i2", "i4", "i8"]))
        self.options = {
            "seq_len": self.seq_len,
            "layout": layout,
            "shift": self.shift,
            "pad_id": random.choice([0, MARK, 70_000]),
            "output_dtype": random.choice(["int64", "int32"]),
        }
        self.make_documents(form)
        self.make_labels()
        if form in FILE_DTYPES:
            self.write_files(form)
        else:
            self.write_columns(form)
        print(self.folder.name, self.dtype, self.options)

    def make_documents(self, form):
        """`stored` has the format's own bounds, which marks must override."""
        random, row = self.random, self.seq_len
        marks = ["eos_id", "bos_id"] + [None] * 3 * (form not in ("flat", "llmc", "npy"))
        mark = random.choice(marks)
        sizes = [0, 1, 2, row - 1, row, row + 1, row + 2, 2 * row, 2 * row + 1, 9 * row + 3]
        lengths = random.choices([*sizes, *random.choices(range(row + 2), k=20)], k=25)
        lengths.insert(random.randrange(25), row + 2)
        may_be_empty = not mark and form != "mds"
        limit = min(np.iinfo(self.dtype).max, 2**31 - 1) + 1
        self.stored = self.documents = [
            self.numbers.integers(MARK + 1, limit, n) for n in lengths if n or may_be_empty
        ]
        if mark:
            self.options[mark] = MARK
            edge = -1 if mark == "eos_id" else 0
            for document in self.documents:
                if document is not self.documents[edge] or random.random() < 0.5:
                    document[edge] = MARK
            self.stored = list(filter(len, cut(random, joined(self.documents), 30)))

    def make_labels(self):
        self.parallel = self.random.choice([None, "labels", "mask"])
        tokens = joined(self.documents)
        kept = self.numbers.random(len(tokens)) < (0.7 if self.parallel else 1)
        values = self.numbers.permutation(tokens) if self.parallel == "labels" else tokens
        targets = np.where(kept, values, IGNORED)
        self.labels = cut_like(self.documents, targets)
        self.stored_parallel = cut_like(self.stored, targets if self.parallel == "labels" else kept)

    def write_files(self, form):
        random = self.random
        write = getattr(token_files, form)
        if form == "megatron":
            write = functools.partial(write, sentence=random.choice([None, 3]))
        shards = list(filter(len, cut(random, self.stored, random.choice([1, 3, 20]))))
        paths = [write(self.folder / f"{n:02}.bin", s, self.dtype) for n, s in enumerate(shards)]
        self.source = random.choice([paths, self.folder / "[0-9]*.bin"])
        if form == "flat":
            self.options["dtype"] = np.dtype(self.dtype)
        if self.parallel:
            write = random.choice([flat, token_files.npy, megatron])
            dtype = random.choice(["i4", "i8"] if self.parallel == "labels" else ["u1", "i4"])
            for number, shard in enumerate(cut_like(shards, self.stored_parallel)):
                write(self.folder / f"parallel{number:02}.bin", shard, dtype)
            self.options[self.parallel] = self.folder / "parallel*.bin"
            if write is flat:
                self.options["labels_dtype"] = np.dtype(dtype)

    def write_columns(self, form):
        columns = {"other": self.stored_parallel, "words": self.stored}
        self.options["column"] = "words"
        if self.parallel:
            self.options[self.parallel] = "other"
        path = self.folder / "data"
        if form == "arrow":
            codec = self.random.choice([None, None, "zstd"])
            self.source = token_files.arrow(path, columns, self.dtype, compression=codec)
            return
        encoding = "bytes" if form == "mds_bytes" else "ndarray"
        self.source = token_files.mds(path, columns, self.dtype, encoding, size_limit=16_000)
        if encoding == "bytes":
            self.options["dtype"] = np.dtype(self.dtype)
            if self.parallel:
                self.options["labels_dtype"] = np.dtype(self.dtype)

    def tokens(self, extras):
        return feedd.Tokens(self.source, extras=extras, max_truncated_share=1, **self.options)

    def expected_rows(self):
        given = self.documents, self.labels, self.seq_len, self.shift
        if self.options["layout"] == "windows":
            return windows(*given)
        if self.options["layout"] == "padded":
            return padded(*given, self.options["pad_id"])
        # Ties may put a piece in one row or another, so take the daemon's choice and judge that.
        pieces, rows = pieces_to_pack(*given), list(map(pieces_in, all_rows(self.tokens(EXTRAS))))
        assert sorted(piece for row in rows for piece in row) == sorted(pieces)
        padding = sorted(self.seq_len - sum(len(inputs) for inputs, _ in row) for row in rows)
        assert padding == best_fit_padding([len(inputs) for inputs, _ in pieces], self.seq_len)
        return [row_of(row, self.seq_len, self.options["pad_id"]) for row in rows]

    def check_stats(self, stats, rows):
        filled = sum(sum(row["attention_mask"]) for row in rows)
        assert stats["padding_share"] == pytest.approx(1 - filled / (len(rows) * self.seq_len))
        targets = sum(max(len(document) - self.shift, 0) for document in self.documents)
        truncated = 1 - filled / targets if self.options["layout"] == "padded" else 0
        assert stats["truncated_share"] == pytest.approx(truncated)

    def check(self):
        random, expected = self.random, self.expected_rows()
        for extras in (random.sample(EXTRAS, 4), random.sample(EXTRAS, random.randrange(3))):
            names = "inputs", "targets", *extras
            order = {"shuffle": random.random() < 0.5, "seed": random.randrange(99)}
            with load(self.tokens(extras), random.choice([3, 8, 50]), **order) as loader:
                assert len(loader.dataset) == len(expected)
                self.check_stats(loader.stats(), expected)
                batches = list(loader)
            assert sorted(delivered(batches)) == list(enumerate(only(names, expected)))
            kinds = {"cu_seqlens": "int32", "loss_mask": "bool", "attention_mask": "bool"}
            dtypes = [(name, kinds.get(name, self.options["output_dtype"])) for name in names]
            assert [(name, part.dtype) for name, part in batches[0].asdict().items()] == dtypes


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", FORMATS)
def test_random_corpora(tmp_path, form, layout):
    for seed in range(6):
        Case(tmp_path, form, layout, seed).check()


def check_tiny_documents(folder):
    """Far more reads than a row usually has, and each too far from the next to join it."""
    documents = counting([2, 9001, 3] * 400)
    paths = [megatron(folder / f"{n}", documents[n::3], "i4") for n in (0, 2)]
    paths.append(megatron(folder / "apart", documents, "i4"))
    tokens = feedd.Tokens(paths, seq_len=1000, layout="packed", extras=EXTRAS)
    with load(tokens, 256) as loader:
        shared = [int(i) for batch in loader for i in batch.ids[batch["positions"][:, -1] != 999]]
    rows = all_rows(tokens, sampler=shared)
    tiny = [document for document in documents if len(document) < 4] * 2
    pieces = list(map(pieces_in, rows))
    assert [len(row) for row in pieces] == [500, 700, 400]
    assert sorted(p for row in pieces for p in row) == sorted(pieces_to_pack(tiny, tiny, 1000))
    assert rows == [row_of(row, 1000) for row in pieces]


def check_tiny_files(folder):
    documents = counting([0, 1, 2, 1] * 75)
    for number, document in enumerate(documents):
        flat(folder / f"{number:03}.tiny", [document])
    rows = token_rows(folder / "*.tiny", seq_len=149, dtype="uint16")
    assert len(rows) == 2 and rows == only(rows[0], windows(documents, documents, 149))


def test_hundreds_of_documents_in_a_row(tmp_path):
    check_tiny_documents(tmp_path)


def test_hundreds_of_files_in_a_row(tmp_path):
    check_tiny_files(tmp_path)


@pytest.mark.threads
@pytest.mark.parametrize("io", ["threads", "uring"])
def test_rows_that_the_reader_fetches(start_daemon, tmp_path, io):
    start_daemon("--workers", 3, "--io", io)
    for form in FORMATS:
        for layout in LAYOUTS:
            Case(tmp_path, form, layout, io).check()
    check_tiny_documents(tmp_path)
    check_tiny_files(tmp_path)


def test_examples_of_each_layout(tmp_path):
    """Written out, lest the reference share a mistake with the daemon."""
    path = flat(tmp_path / "a.bin", [[1, 2, 9], [3, 9], [4, 5, 6, 7, 8, 10, 9]])
    options = {"seq_len": 4, "dtype": "uint16", "eos_id": 9, "extras": EXTRAS}

    def columns(**more):
        (batch,) = load(feedd.Tokens(path, **options, **more))
        return [part.tolist() for part in batch]

    assert columns() == [
        [[1, 2, 9, 3], [9, 4, 5, 6]],
        [[2, 9, 3, 9], [4, 5, 6, 7]],
        [[0, 1, 2, 0], [0, 0, 1, 2]],
        [0, 3, 4, 5, 8],
        [[1, 1, 0, 1], [0, 1, 1, 1]],
        [[1, 1, 1, 1], [1, 1, 1, 1]],
    ]
    assert columns(layout="padded", pad_id=50) == [
        [[1, 2, 50, 50], [3, 50, 50, 50], [4, 5, 6, 7]],
        [[2, 9, -100, -100], [9, -100, -100, -100], [5, 6, 7, 8]],
        [[0, 1, 0, 1], [0, 0, 1, 2], [0, 1, 2, 3]],
        [0, 2, 4, 5, 8, 12],
        [[1, 1, 0, 0], [1, 0, 0, 0], [1, 1, 1, 1]],
        [[1, 1, 0, 0], [1, 0, 0, 0], [1, 1, 1, 1]],
    ]
    inputs, targets, *_ = columns(layout="packed", shift=False)
    assert sorted(zip(inputs, targets, strict=True)) == [
        ([1, 2, 9, 0], [-100, 2, 9, -100]),
        ([3, 9, 0, 0], [-100, 9, -100, -100]),
        ([4, 5, 6, 7], [-100, 5, 6, 7]),
        ([8, 10, 9, 0], [-100, 10, 9, -100]),
    ]


@pytest.mark.parametrize(
    ("shift", "golden"), [(True, "db88ec078bba225b"), (False, "3992fe0383c06d63")]
)
@pytest.mark.arm
def test_the_packing_is_pinned(tmp_path, shift, golden):
    """Saved states count rows, so a change here makes them resume with other tokens."""
    path = megatron(tmp_path / "a", counting([n * n % 89 for n in range(500)]))
    tokens = feedd.Tokens(path, seq_len=48, layout="packed", shift=shift)
    assert digest(b"".join(part.tobytes() for batch in load(tokens) for part in batch)) == golden
