"""feedd.Text: readers, tokenizers and the cache, against `tokenizers` itself."""

import bz2
import codecs
import gzip
import json
import lzma
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import hf_hub_download
from loading import load
from shards import keys, text_tar, write_tar
from tokenising import BYTES, END, build, bytewise, documents, encode, stored_texts
from tokenizers import Tokenizer, models

import feedd
from feedd import _progress
from feedd._text import cache, cutting, encoder, megatron, patterns, preparing, records

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# The daemon's share is that of any tokens or strings, which other files put to the sanitizers.
pytestmark = pytest.mark.plain_build_only

GPT2 = "openai-community/gpt2"
AWKWARD = [
    "plain",
    " two\nlines\r\n",
    "nul \0, \u2028, \x85, \x0c",
    "é 日本 😀",
    '"\\',
    "x" * 70_000,
]
WORDS = ["the", "of", "don't", "I'll", "12345678", "naïve", "e\u0301", "日本語。", "😀", "a-b"]
WORDS += ["...", "\n", "\n\n", "\t", "<|endoftext|>"]


def prose(rng, words):
    return "".join(rng.choice(WORDS) + rng.choice(["", " ", " ", "   "]) for _ in range(words))


def lines_of(texts, **options):
    return "".join(json.dumps({"text": text}, **options) + "\n" for text in texts)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.fixture
def text(tmp_path):
    defaults = {"tokenizer": BYTES, "seq_len": 4, "cache_dir": tmp_path / "cache"}
    return lambda source, **options: feedd.Text(source, **{**defaults, **options})


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(cache, "SMALLEST_PART", 500)
    monkeypatch.setattr(encoder, "_BATCH_PASSAGES", 4)


@pytest.fixture(autouse=True)
def no_fsync(monkeypatch):
    """Hundreds would be slow on a busy disk. The workers in other processes still call it."""
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.fixture
def tokenised(monkeypatch):
    """Collects the texts that are given to the tokenizer."""
    seen, original = [], encoder.Encoder._encode_batch

    def spy(self, batch, corpus):
        seen.extend(passage.text for passage in batch)
        return original(self, batch, corpus)

    monkeypatch.setattr(encoder.Encoder, "_encode_batch", spy)
    return seen


@pytest.fixture(scope="module")
def gpt2():
    return hf_hub_download(GPT2, "tokenizer.json")


def parts(source):
    files = [path.with_suffix(end) for path in source.prepare().source for end in (".bin", ".idx")]
    return [(path.name, path.read_bytes()) for path in files]


def numbered(count, start=0):
    return [f"document {number} " + "ab" * (number % 23) for number in range(start, start + count)]


def test_text_equals_the_output_of_gpt2s_tokenizer(tmp_path, text, gpt2):
    rng = random.Random(0)
    manual = Path(__file__).resolve().parents[3].joinpath("docs/python.md").read_text()
    corpus = ["Hello world", manual, *AWKWARD[:-1], prose(rng, 30_000)]
    assert len(corpus[-1]) > cutting.PASSAGE
    path = write(tmp_path / "a.jsonl.gz", gzip.compress(lines_of(corpus).encode()))
    expected = [[*ids, 50256] for ids in encode(Tokenizer.from_file(gpt2), corpus)]
    assert expected[0] == [15496, 995, 50256]
    assert documents(text(path, tokenizer=gpt2)) == expected

    stream = np.concatenate(expected)
    by_name = text(path, tokenizer=GPT2, eos_token="<|endoftext|>", seq_len=128)
    inputs, targets = map(np.concatenate, zip(*load(by_name, 64), strict=True))
    assert len(inputs) == (len(stream) - 1) // 128
    assert np.array_equal(inputs.ravel(), stream[: inputs.size])
    assert np.array_equal(targets.ravel(), stream[1 : inputs.size + 1])
    assert len([*tmp_path.glob("cache/*/*.bin")]) == 1


# Readers

PLAIN = lines_of(AWKWARD, ensure_ascii=False)
HALVES = PLAIN.encode()[:50], PLAIN.encode()[50:]
SKIPPED_FRAME = b"\x50\x2a\x4d\x18\x02\0\0\0hi"
JSON_LINES = {
    "escaped.jsonl": lines_of(AWKWARD),
    "bom-crlf.jsonl": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "joined-boms.jsonl": PLAIN.replace("\n", "\n\ufeff"),
    "blank-lines.json": "\n \n" + PLAIN.replace("\n", "\n\t\r\n\n"),
    "no-last-newline.ndjson": PLAIN[:-1],
    "odd-members.jsonl": PLAIN.replace("{", '{"a": NaN, "b": "\\ud800", "c": {"text": 1}, '),
    "empty-strings.jsonl": lines_of([""]) + PLAIN + lines_of([""]),
    "wiki_00": PLAIN,
    "named-wrongly.txt": PLAIN,
    "not-compressed.jsonl.gz": PLAIN,
    "utf-16.jsonl": PLAIN.encode("utf-16"),
    "utf-16-be.jsonl": codecs.BOM_UTF16_BE + PLAIN.encode("utf-16-be"),
    "utf-32.jsonl": PLAIN.encode("utf-32"),
    "gzip-members.jsonl": b"".join(map(gzip.compress, HALVES)),
    "zstd-frames.jsonl": SKIPPED_FRAME + b"".join(map(zstd.compress, HALVES)),
    "xz-streams.jsonl": bytes(8).join(map(lzma.compress, [b"", *HALVES])) + bytes(4),
    "bzip2-streams.jsonl": b"".join(map(bz2.compress, [b"", *HALVES])),
}


@pytest.mark.parametrize("name", JSON_LINES)
def test_json_lines_as_people_save_them(tmp_path, text, name):
    assert stored_texts(text(write(tmp_path / name, JSON_LINES[name]))) == AWKWARD


def test_zstd_with_a_long_window(tmp_path, text):
    packer = zstd.ZstdCompressor()
    frame = bytearray(packer.compress(PLAIN.encode()) + packer.flush())
    frame[5] = (31 - 10) << 3  # as `zstd --long=31` declares it
    assert stored_texts(text(write(tmp_path / "a.zst", frame))) == AWKWARD


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ("file", ["[1] one\n two\u2028\n \n\nthree\n", "é"]),
        ("line", ["[1] one", " two\u2028", "three", "é"]),
        ("paragraph", ["[1] one\n two\u2028", "three", "é"]),
    ],
)
def test_text_files(tmp_path, text, document, expected):
    write(tmp_path / "books/a.txt", "\ufeff[1] one\r\n two\u2028\r\n \r\n\r\nthree\r\n")
    write(tmp_path / "books/b/empty.txt", "")
    write(tmp_path / "books/b/z.txt.gz", gzip.compress("é".encode("utf-16")))
    write(tmp_path / "books/.DS_Store", bytes(100))
    assert stored_texts(text(tmp_path / "books", document=document)) == expected


def test_the_format_and_the_column_can_be_chosen(tmp_path, text):
    path = write(tmp_path / "a.json", line := '{"text": "one", "body": "two"}')
    assert stored_texts(text(path, column="body")) == ["two"]
    assert stored_texts(text(path, format="text")) == [line]
    with pytest.raises(feedd.DataError, match="line 1: it is not JSON"):
        text(write(tmp_path / "a.txt", "words"), format="jsonl").prepare()


GOOD = b'{"text": "good"}\n\n'
BAD = [
    ("a.jsonl", GOOD + b'{"text": "cut', "line 3: it is not JSON: Unterminated string"),
    ("a.jsonl", GOOD + b'{"text": "a"} {"text": "b"}', "line 3: it is not JSON: Extra data"),
    ("a.json", b'{\n  "text": "a"\n}', "line 1: .* one whole object"),
    ("a.jsonl", GOOD + b'"text"', "line 3: it is a string, not an object"),
    ("a.jsonl", GOOD + b'{"body": "a"}', r"line 3: it has no 'text'.*\['body'\]"),
    ("a.jsonl", GOOD + b'{"text": null}', "line 3: 'text' is null"),
    ("a.jsonl", GOOD + b'{"text": NaN}', "line 3: 'text' is a number"),
    ("a.jsonl", GOOD + b'{"text": ["a"]}', "line 3: 'text' is an array"),
    ("a.jsonl", GOOD + b'{"text": "\\ud83d"}', "line 3: 'text' has the lone surrogate"),
    ("a.jsonl", GOOD + b'{"text": "caf\xe9"}', "line 3: it is not valid UTF-8, after .*caf"),
    ("a.jsonl", GOOD + b"[" * 200_000, "line 3: .*(recursion|overflow)"),
    ("a.json", b'\n[{"text": "a"}]', "line 2: it is a JSON array"),
    ("dump", b'[\n  {"text": "a"}\n]', "line 1: it is a JSON array"),
    ("a.txt", b"line\n" * 20_000 + b"caf\xe9", "line 20001: it is not valid UTF-8"),
    ("a.txt", "a\n\ud800b".encode("utf-16", "surrogatepass"), "line 2: it is not valid UTF-16"),
    ("a.txt", "words".encode("utf-16-le"), "UTF-16 without a byte-order mark"),
    ("a.csv", b"text\nwords\n", "is a table"),
    ("a.parquet", b"PAR1\x15\x04", "cut short"),
    ("a.lzma", lzma.compress(b"words", lzma.FORMAT_ALONE), "plain, gzip, zstd, xz or bzip2"),
    ("a.gz", gzip.compress(gzip.compress(GOOD)), "compressed twice"),
    ("a.txt", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ("a.txt", b"line\n" * 2000 + bytes(100), "line 2001: it turns to zeros"),
    ("a.jsonl", GOOD * 500 + bytes(100), "line 1001: it turns to zeros"),
    ("a.gz", gzip.compress(GOOD) + bytes(5000), "ends in zeros"),
    ("a.xz", lzma.compress(GOOD) + bytes(5000), "ends in zeros, as"),
    ("a.xz", lzma.compress(GOOD) + b"?" + lzma.compress(GOOD)[1:], "read .*xz"),
    ("a.bz2", bz2.compress(GOOD) + bytes(40), "read .*bz2"),
    ("a.jsonl", lines_of(["", ""]), "has no text"),
    ("a.gz", gzip.compress(PLAIN.encode())[:-8] + bytes(8), "CRC"),
    ("a.zst", zstd.compress(GOOD) + b"more bytes", "cannot read"),
]


@pytest.mark.parametrize(("name", "content", "problem"), BAD, ids=[case[2] for case in BAD])
def test_bad_input_is_named(tmp_path, text, name, content, problem):
    path = write(tmp_path / name, content)
    with pytest.raises(feedd.DataError, match=problem) as raised:
        text(path).prepare()
    assert raised.value.path == str(path) and str(path) in str(raised.value)


@pytest.mark.parametrize(
    ("name", "codec"), {"a.gz": gzip, "a.zst": zstd, "a.xz": lzma, "a.bz2": bz2}.items()
)
def test_a_compressed_file_is_never_read_short(tmp_path, text, name, codec):
    first, second = codec.compress(GOOD * 400), codec.compress(GOOD)
    whole = len(first) + len(second)
    for size in 0, 1, 5, len(first) - 1, len(first) + 1, len(first) + 12, whole - 1:
        with pytest.raises(feedd.DataError, match=name):
            text(write(tmp_path / name, (first + second)[:size])).prepare()


@pytest.mark.parametrize("codec", [lzma, bz2])
def test_streams_that_are_longer_than_a_read(tmp_path, text, codec):
    rng = random.Random(0)
    lines = [rng.randbytes(90).hex(" ") for _ in range(1500)]
    content = "\n".join(lines).encode()
    path = write(
        tmp_path / "a", codec.compress(content[:300_001]) + codec.compress(content[300_001:])
    )
    stored = b"".join(part.read_bytes() for part in text(path, document="line").prepare().source)
    assert np.frombuffer(stored, "u2").tolist() == [n for s in lines for n in (*s.encode(), END)]


@pytest.mark.parametrize(
    "options", [{"format": "jsonl"}, {"document": "line"}, {"document": "paragraph"}], ids=str
)
def test_the_limit_on_a_line(tmp_path, text, monkeypatch, options):
    monkeypatch.setattr(records, "MAX_LINE", 1000)
    fits = json.dumps({"text": "a"})
    path = write(tmp_path / "a.txt", f"{fits:1000}\n\n{fits:1000}")
    assert len(documents(text(path, **options))) == 2
    with pytest.raises(feedd.DataError, match=r"b\.txt, line 3: .*limit of 1,000 characters"):
        text(write(tmp_path / "b.txt", f"{fits}\n\n{fits:1001}\n"), **options).prepare()


def test_the_limit_on_a_text_that_cannot_be_cut(tmp_path, text, monkeypatch):
    monkeypatch.setattr(cutting, "PASSAGE", 700)
    monkeypatch.setattr(cutting, "MAX_UNCUT", 3000)
    assert stored_texts(text(write(tmp_path / "a.txt", "word " * 900))) == ["word " * 900]
    with pytest.raises(feedd.DataError, match=r"b\.txt: .*'ACGT.*limit of 3,000 bytes"):
        text(write(tmp_path / "b.txt", "ACGT" * 900)).prepare()


def test_names_are_escaped_as_the_daemon_escapes_them(tmp_path, text, monkeypatch, caplog):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    name, shown = os.fsdecode(b"\x1b[2J\n\xc2\x9b\xff\xc3\xa9"), r"\x1b[2J\x0a\xc2\x9b\xffé"
    path = write(tmp_path / f"{name}.jsonl", "{bad")
    for fail in text(path).prepare, text(f"{path}.absent").prepare, lambda: len(load(path)):
        with pytest.raises(feedd.Error, match=re.escape(shown)):
            fail()
    assert caplog.messages and all(message.isprintable() for message in caplog.messages)


def write_arrow(path, values):
    table = pa.table({"text": pa.array(values, pa.string())})
    path.parent.mkdir(exist_ok=True)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)
    return path


def test_string_columns(tmp_path, text, small_parts, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    arrow = write_arrow(tmp_path / "no-extension", [*numbered(300), ""])
    empty = write_arrow(tmp_path / "empty.arrow", [])
    members = [(f"{n}.text", words.encode()) for n, words in enumerate(numbered(20, 300))]
    tar = write(
        tmp_path / "a.tar.gz", gzip.compress(write_tar(tmp_path / "t", members).read_bytes())
    )
    source = text([arrow, empty, tar, write(tmp_path / "a.jsonl", lines_of(numbered(5, 320)))])
    whole = parts(source)
    for path in source.prepare().source[1::8]:
        path.unlink()
    assert parts(source) == whole
    monkeypatch.undo()
    assert stored_texts(source) == numbered(325)

    with pytest.raises(feedd.DataError, match=r"null\.arrow.*row 1.*null"):
        text(write_arrow(tmp_path / "null.arrow", ["a", None])).prepare()
    with pytest.raises(feedd.SpecError, match="body"):
        text(arrow, column="body").prepare()


def test_patterns_give_what_the_daemons_do(tmp_path):
    names = ["a/08", "a/09", "a/10", "a/.11", "B/x", "b/x", "b/é", "v[1]/x", "v1/x", "{a,b}/y"]
    for number, name in enumerate(names):
        text_tar(tmp_path / name, [str(number)])
    found = ["*/x", "a/*", "a/.*", "a/{08..10}", "a/{10..08..2}", "{b,a}/*", "{a..b}/[!x]*"]
    found += ["v[1]/*", "v[0-9]/?", "{a,b}/*", "a/0[^8]", "{a/{09,08},b/x}", "b/../a//1?"]
    for pattern in found:
        paths = patterns.expand(f"{tmp_path}/{pattern}")
        assert keys(paths) == keys(f"{tmp_path}/{pattern}"), pattern
    for pattern in "a/{8..10}", "c*", "**/x", "a/{08", "a/{08}", "a/08/x":
        for expand in patterns.expand, keys:
            with pytest.raises(feedd.SpecError, match=r"does not exist|not supported"):
                expand(f"{tmp_path}/{pattern}")


def test_sources_that_are_refused(tmp_path, text):
    write(tmp_path / "set/a.jsonl", GOOD)
    write(tmp_path / "set/README.md", "About")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty").mkdir()
    for name, problem in ("set", "README"), ("pipe", "not a regular file"), ("empty", "no files"):
        with pytest.raises(feedd.SpecError, match=problem):
            text(tmp_path / name).prepare()


# Tokenizers


def random_tokenizer(kind, rng):
    letters = sorted({*"".join(WORDS), *"▁é"})
    specials = {"specials": ["<s>", "<|endoftext|>"], "template": "<s> A"}
    if kind == "word pieces":
        names = ["?", *letters, "the", "don", *(f"##{letter}" for letter in letters)]
        model = {"type": "WordPiece", "unk_token": "?", "continuing_subword_prefix": "##"}
        model |= {"vocab": {n: i for i, n in enumerate(names)}, "max_input_chars_per_word": 100}
        return build(model, pre_tokenizer={"type": "BertPreTokenizer"}, **specials)
    # Merges run across words, and a space is put before the text, as in Llama 2.
    pieces, merges = [*prose(rng, 300).replace(" ", "▁")], {}
    while len(merges) < 150:
        at = rng.randrange(len(pieces) - 1)
        merges.setdefault(joined := pieces[at] + pieces[at + 1], pieces[at : at + 2])
        pieces[at : at + 2] = [joined]
    vocabulary = {name: number for number, name in enumerate([*letters, *merges])}
    steps = [{"type": "NFC"}, {"type": "Prepend", "prepend": "▁"}]
    steps.append({"type": "Replace", "pattern": {"String": " "}, "content": "▁"})
    model = {"type": "BPE", "vocab": vocabulary, "merges": [*merges.values()]}
    return build(model, normalizer={"type": "Sequence", "normalizers": steps}, **specials)


@pytest.mark.parametrize("kind", ["word pieces", "merges across words"])
def test_cutting_a_long_document_changes_no_token(tmp_path, text, monkeypatch, tokenised, kind):
    monkeypatch.setattr(cutting, "PASSAGE", 700)
    tokenizer = random_tokenizer(kind, rng := random.Random(kind))
    corpus = [prose(rng, 10_000), "a" * 3000 + " " * 3000 + prose(rng, 500), prose(rng, 20)]
    paths = [write(tmp_path / f"{n}.txt", words) for n, words in enumerate(corpus)]
    assert documents(text(paths, tokenizer=tokenizer, append_eos=False)) == encode(
        tokenizer, corpus
    )
    assert len(tokenised) > 50


def test_a_document_too_long_for_one_sequence(tmp_path, text, monkeypatch):
    monkeypatch.setattr(cutting, "PASSAGE", 700)
    monkeypatch.setattr(megatron, "MAX_SEQUENCE", 1000)
    corpus = ["word " * 1000, "next"]
    source = text(write(tmp_path / "a.jsonl", lines_of(corpus)))
    assert stored_texts(source) == corpus
    sequences, starts = np.frombuffer(parts(source)[1][1], "<u8", 2, 18)
    assert sequences > 5 and starts == 3


def test_special_tokens_truncation_and_padding(tmp_path, text):
    path = write(tmp_path / "a.jsonl", lines_of(["abc", "d"]))
    truncation = {"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0}
    padding = {"direction": "Right", "strategy": {"Fixed": 9}, "pad_to_multiple_of": None}
    padding |= {"pad_id": 0, "pad_type_id": 0, "pad_token": "<s>"}

    def stored(template, **options):
        given = bytewise("</s>", "<s>", template=template, truncation=truncation, padding=padding)
        found = documents(text(path, tokenizer=given, **options))
        assert np.count_nonzero(row := encode(given, ["abcd"])[0]) == 3 and len(row) == 9
        return found

    assert stored("<s> A") == stored("<s> A </s>") == [[257, *b"abc", 256], [257, *b"d", 256]]
    assert stored("</s> A")[1] == [256, *b"d", 256]
    assert stored("<s> A </s>", add_special_tokens=False)[1] == [*b"d", 256]
    assert stored("<s> A", append_eos=False)[1] == [257, *b"d"]
    assert stored("A", eos_token="<s>")[1] == [*b"d", 257]
    assert stored("A", eos_token=0)[1] == [*b"d", 0]


def test_ties_are_broken_as_the_given_tokenizer_does(tmp_path, text):
    """With version 0 of the library, these scores do not survive JSON."""
    scores = [("?", 0.0), ("-", -9.360311508178711), ("---", -10.192508697509766)]
    tokenizer = Tokenizer(models.Unigram(scores, 0))
    corpus = ["-" * length for length in range(4, 40)]
    path = write(tmp_path / "a.jsonl", lines_of(corpus))
    assert documents(text(path, tokenizer=tokenizer, append_eos=False)) == encode(tokenizer, corpus)


def test_the_end_token_is_found_or_asked_for(tmp_path, text):
    path = write(tmp_path / "a.txt", "a</s>")
    tokenizer = bytewise("</s>", "<eos>")
    saved = write(tmp_path / "model/tokenizer.json", tokenizer.to_str())
    with pytest.raises(feedd.SpecError, match=r"give eos_token=.*'</s>', '<eos>'"):
        text(path, tokenizer=saved).prepare()
    for given, declared in (saved, "<eos>"), (str(saved.parent), {"content": "<eos>"}):
        write(tmp_path / "model/tokenizer_config.json", json.dumps({"eos_token": declared}))
        assert documents(text(path, tokenizer=given)) == [[*b"a", 256, 257]]
    fast = SimpleNamespace(backend_tokenizer=tokenizer, eos_token="</s>", split_special_tokens=True)
    assert documents(text(path, tokenizer=fast)) == [[*b"a</s>", 256]]


def test_parquet(tmp_path, text):
    texts = ["one", "two words " * 2000, "three"]
    (hub := tmp_path / "data").mkdir()
    for name, rows in {
        "train-00000": texts[:2],
        "train-00001": texts[2:],
        "test-00000": "x",
    }.items():
        pq.write_table(pa.table({"text": [*rows]}), hub / f"{name}-of-00002.parquet")
    lines = write(tmp_path / "a.jsonl", "\n".join(json.dumps({"text": row}) for row in texts))
    assert documents(text(hub / "train-*")) == documents(text(lines))
    with pytest.raises(feedd.SpecError, match=r"several splits.*test-\*.parquet, train-\*"):
        text(hub).prepare()


def write_texts(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"text": [name]}), folder / name)
    return folder


@pytest.mark.parametrize(
    "names",
    [
        ["train.parquet", "test.parquet"],
        ["train/0.parquet", "test/0.parquet"],
        ["en/0.pq", "fr/0.pq"],
    ],
)
def test_the_splits_of_a_parquet_folder_are_not_joined(tmp_path, text, names):
    with pytest.raises(feedd.SpecError, match="several splits or subsets: pass a pattern"):
        text(write_texts(tmp_path / "tables", names)).prepare()


def test_a_parquet_folder_has_the_files_that_a_loader_reads(tmp_path, text):
    taken = ["data/y=1/part-0.parquet", "data/y=2/part-0.parquet"]
    folder = write_texts(tmp_path / "hub", [*taken, "data/_temporary/0.parquet", "old.parquet"])
    write(folder / "README.md", "About")
    write(folder / "data/_SUCCESS", "")
    assert documents(text(folder)) == documents(text([folder / name for name in taken]))
    write(folder / "more.jsonl", '{"text": "more"}')
    with pytest.raises(feedd.SpecError, match=r"several kinds.*more\.jsonl"):
        text(folder).prepare()


@pytest.mark.parametrize("other", [[1, 2], [b"\xff", b"\xfe"], pa.nulls(2, pa.string())])
def test_columns_that_cannot_be_prompts_do_not_hide_the_text(tmp_path, text, other):
    columns = {"text": ["one", "two"], "prompt": other, "completion": other}
    pq.write_table(pa.table(columns), path := tmp_path / "a.parquet")
    lines = write(tmp_path / "a.jsonl", '{"text": "one"}\n{"text": "two"}')
    assert documents(text(path)) == documents(text(lines))


@pytest.mark.parametrize(("largest", "width"), [(65535, 2), (65536, 4)])
def test_tokens_are_stored_as_narrow_as_they_fit(tmp_path, text, largest, width):
    model = {"type": "WordLevel", "vocab": {"a": 1, "z": largest}, "unk_token": "<unk>"}
    tokenizer = build(model, pre_tokenizer={"type": "Whitespace"})
    source = text(write(tmp_path / "a.txt", "a z"), tokenizer=tokenizer, append_eos=False)
    assert documents(source) == [[1, largest]]
    assert len(parts(source)[0][1]) == 2 * width and source.prepare().vocab_size == largest + 1
    with pytest.raises(feedd.DataError, match=r"b\.txt: the tokenizer fails .* 'a unknown'"):
        text(write(tmp_path / "b.txt", "a unknown"), tokenizer=tokenizer, eos_token=1).prepare()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"layout": "stacked"}, "layout"),
        ({"extras": ["position"]}, "position"),
        ({"output_dtype": "uint8"}, "output_dtype"),
        ({"seq_len": 0}, "seq_len"),
        ({"seq_len": "8"}, "seq_len"),
        ({"document": "page"}, "document"),
        ({"format": "csv"}, "format"),
        ({"eos_token": "<end>"}, "no token '<end>'"),
        ({"eos_token": 257}, "no token 257"),
        ({"eos_token": False}, "append_eos=False"),
        ({"tokenizer": "missing/tokenizer.json"}, "No such file"),
        ({"tokenizer": __file__}, "cannot load the tokenizer"),
        ({"tokenizer": str.split}, "fast tokenizer"),
        ({"tokenizer": bytewise(dropout=0.1)}, "dropout"),
    ],
)
def test_bad_options_are_refused_before_tokenising(tmp_path, text, tokenised, options, problem):
    with pytest.raises(feedd.SpecError, match=problem):
        text(write(tmp_path / "a.jsonl", GOOD), **options).prepare()
    assert not tokenised


def test_without_the_extra(tmp_path, text, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(feedd.SpecError, match=r"needs tokenizers.*\[text\]"):
        text(write(tmp_path / "a.jsonl", GOOD)).prepare()


# The cache


def test_rows_mixes_and_splits_share_the_default_cache(tmp_path, text, tokenised, cache_dir):
    path = write(tmp_path / "a.jsonl", lines_of(["abc", "de", "f", "ghi"]))
    options = {"layout": "padded", "shift": False, "pad_id": 7, "extras": ["positions"]}
    source = text(path, cache_dir=None, output_dtype="int32", **options)
    first, second = feedd.split(source, 1, 1)
    inputs, _, positions = next(iter(load(feedd.Mix([(first, 1), (second, 1)]))))
    rows = [[*b"abc", END], [*b"de", END, 7], [*b"f", END, 7, 7], [*b"ghi", END]]
    assert sorted(inputs.tolist()) == rows and inputs.dtype == positions.dtype == np.int32
    assert (
        text(path, cache_dir=None, seq_len=2).prepare().source[0].parents[1] == cache_dir / "text"
    )
    assert len(tokenised) == 4


def test_a_state_follows_the_tokens_and_not_their_paths(tmp_path, text):
    loader = load(text(write(tmp_path / "a.jsonl", lines_of(numbered(9)))), shuffle=True)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()

    copy = write(tmp_path / "copy/b.zst", zstd.compress(lines_of(numbered(9)).encode()))
    resumed = load(text(copy, cache_dir=tmp_path / "elsewhere"), shuffle=True)
    resumed.load_state_dict(state)
    assert [b[0].tolist() for b in resumed] == [b[0].tolist() for b in batches] != []
    as_long = write(tmp_path / "c.jsonl", lines_of(numbered(9)).replace("ab", "ba"))
    for other in text(as_long), text(copy, eos_token=0):
        with pytest.raises(feedd.SpecError, match="names"):
            load(other, shuffle=True).load_state_dict(state)


def test_only_what_changed_is_tokenised_again(tmp_path, text, small_parts, tokenised):
    def check(folder, corpus, most):
        tokenised.clear()
        found = parts(text(folder))
        assert len(tokenised) <= most
        assert found == parts(text(folder, cache_dir=tmp_path / f"fresh-{time.monotonic_ns()}"))
        assert stored_texts(text(folder)) == corpus

    write(tmp_path / "set/0.jsonl", lines_of(numbered(90)))
    last = write(tmp_path / "set/1.jsonl", lines_of(numbered(10, 90)) + "oops")
    with pytest.raises(feedd.DataError, match=r"1\.jsonl, line 11"):
        text(tmp_path / "set").prepare()
    write(last, lines_of(numbered(10, 90)))
    check(tmp_path / "set", numbered(100), most=30)
    check(shutil.copytree(tmp_path / "set", tmp_path / "copy"), numbered(100), most=0)

    write(tmp_path / "copy/2.jsonl", lines_of(numbered(10, 100)))
    check(tmp_path / "copy", numbered(110), most=30)
    check(tmp_path / "set", numbered(100), most=0)

    before = last.stat()
    write(last, last.read_text().replace("document 99", "DOCUMENT 99"))
    os.utime(last, ns=(before.st_atime_ns, before.st_mtime_ns))
    changed = numbered(1, 99)[0].replace("document", "DOCUMENT")
    check(tmp_path / "set", [*numbered(99), changed], most=30)


@pytest.mark.parametrize("document", ["file", "line", "paragraph"])
def test_a_damaged_cache_is_mended(tmp_path, text, small_parts, tokenised, document):
    rng = random.Random(document)
    for number in range(12):
        write(tmp_path / f"set/{number:02}.txt", prose(rng, 60))
    source = text(tmp_path / "set", document=document)
    whole, cost = parts(source), len(tokenised)
    first, *others = source.prepare().source
    (ledger,) = first.parent.glob("*.json")
    untouched = first.stat().st_mtime_ns
    for path in others:
        path = rng.choice([path, path.with_suffix(".idx")])
        content = path.read_bytes()
        damaged = rng.choice([None, content[:-2], content[:-1] + b"\x7f"])
        path.unlink() if damaged is None else path.write_bytes(damaged)
        tokenised.clear()
        assert parts(source) == whole and 0 < len(tokenised) < cost
    for damaged in ledger.read_text().replace("[0, 0]", "[0, 1]"), "[", "7":
        ledger.write_text(damaged)
        assert parts(source) == whole
    assert first.stat().st_mtime_ns == untouched


def test_a_read_only_copy_of_the_cache_serves(tmp_path, text, tokenised, monkeypatch):
    path = write(tmp_path / "a.jsonl", GOOD)
    folder = text(path).prepare().source[0].parent
    copy = shutil.copytree(folder, tmp_path / "copy" / folder.name)
    (copy / "lock").unlink()
    (copy / "progress").unlink()
    before = {file: file.stat().st_ctime_ns for file in copy.iterdir()}
    monkeypatch.setattr(os, "access", lambda *_: False)  # modes would not stop root
    assert stored_texts(text(path, cache_dir=copy.parent)) == ["good"] == tokenised
    assert {file: file.stat().st_ctime_ns for file in copy.iterdir()} == before
    with pytest.raises(feedd.Error, match=r"cannot keep tokens in .*a\.jsonl"):
        text(path, cache_dir=path).prepare()


def test_a_source_that_changes_meanwhile(tmp_path, text, small_parts, monkeypatch):
    path = write(tmp_path / "a.jsonl", lines_of(numbered(60)))
    original = megatron.Writer.end_document

    def append(writer):
        original(writer)
        if writer.documents == 3:
            write(path, lines_of(numbered(61)))

    with monkeypatch.context() as patch:
        patch.setattr(megatron.Writer, "end_document", append)
        with pytest.raises(feedd.DataError, match=r"a\.jsonl changed while"):
            text(path).prepare()
    assert stored_texts(text(path)) == numbered(61)


def test_a_write_that_fails_loses_no_part(tmp_path, text, small_parts, tokenised, monkeypatch):
    corpus = [*numbered(60), "x" * 100_000]
    source = text(write(tmp_path / "a.jsonl", lines_of(corpus)))
    monkeypatch.setattr(preparing, "_try_rows", lambda *_: None)  # its ring is a file too
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(feedd.Error, match=r"cannot keep tokens in .*cache.*too large"):
            source.prepare()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not [*tmp_path.glob("cache/*/*.draft")]
    tokenised.clear()
    assert stored_texts(source) == corpus and len(tokenised) < 20


# Sends itself a signal when it is about to put a file in place for the nth time.
WORKER = """
import itertools, os, sys
import feedd
from feedd._text import cache

folder, signal, nth = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
calls, replace = itertools.count(1), os.replace
cache.SMALLEST_PART = 500

def signalling(*paths):
    if next(calls) == nth:
        os.kill(os.getpid(), signal)
    replace(*paths)

os.replace = signalling
feedd.Text(f"{folder}/a.gz", tokenizer=folder, seq_len=4, cache_dir=f"{folder}/cache").prepare()
"""


@pytest.fixture
def worker(tmp_path, small_parts):
    write(tmp_path / "a.gz", gzip.compress(lines_of(numbered(100)).encode()))
    write(tmp_path / "tokenizer.json", BYTES.to_str())
    write(tmp_path / "tokenizer_config.json", "{}")
    started = []

    def start(*signal_and_nth):
        arguments = [str(int(number)) for number in signal_and_nth]
        started.append(subprocess.Popen([sys.executable, "-c", WORKER, tmp_path, *arguments]))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_it_carries_on_after_sigkill(tmp_path, text, worker, tokenised):
    for nth in 4, 5, 6:  # before a part's .bin, its .idx, and the ledger
        assert worker(signal.SIGKILL, nth).wait() == -signal.SIGKILL
    carried_on = parts(text(tmp_path / "a.gz"))
    assert 0 < len(tokenised) < 70 and not [*tmp_path.glob("cache/*/*.draft")]
    assert carried_on == parts(text(tmp_path / "a.gz", cache_dir=tmp_path / "unbroken"))


@pytest.mark.parametrize("fate", [signal.SIGCONT, signal.SIGKILL])
def test_waiting_for_a_frozen_worker(tmp_path, text, worker, tokenised, monkeypatch, caplog, fate):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    frozen = worker(signal.SIGSTOP, 7)
    os.waitpid(frozen.pid, os.WUNTRACED)
    with pytest.raises(feedd.Error, match=f"process {frozen.pid} on .* has not moved"):
        text(tmp_path / "a.gz", timeout=0.05).prepare()
    assert re.search(rf"waiting: process {frozen.pid} .* tokenising .*a\.gz.*% read", caplog.text)
    assert not tokenised

    sleep = time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: (frozen.send_signal(fate), sleep(seconds)))
    assert stored_texts(text(tmp_path / "a.gz")) == numbered(100)
    took_over = fate == signal.SIGKILL
    assert 0 < len(tokenised) < 80 if took_over else not tokenised
    assert any(message.startswith("tokenising") for message in caplog.messages) == took_over


def test_time_in_which_the_whole_job_is_suspended_is_no_timeout(
    tmp_path, text, worker, monkeypatch
):
    frozen = worker(signal.SIGSTOP, 7)
    os.waitpid(frozen.pid, os.WUNTRACED)
    sleep, pauses = time.sleep, []

    def suspended_at_first(seconds):
        pauses.append(seconds)
        if len(pauses) == 2:
            sleep(0.6)  # as a pause stretches under SIGSTOP
        if len(pauses) == 3:
            frozen.kill()
            frozen.wait()

    monkeypatch.setattr(time, "sleep", suspended_at_first)
    assert stored_texts(text(tmp_path / "a.gz", timeout=0.5)) == numbered(100) and len(pauses) >= 3


def test_a_large_corpus_is_checked_once_a_day(tmp_path, text, monkeypatch):
    (path := tmp_path / "a.jsonl").write_text(lines_of(["good"]))
    monkeypatch.setattr(cache, "_ALWAYS_CHECKED_TOKENS", 0)
    text(path).prepare()
    reads, stock, now = [], cache.digest_of_files, time.time()
    monkeypatch.setattr(cache, "digest_of_files", lambda *given: reads.append(1) or stock(*given))

    def checks(later=0):
        monkeypatch.setattr(cache, "time", SimpleNamespace(time=lambda: now + later))
        reads.clear()
        assert stored_texts(text(path)) == ["good"]
        return len(reads)

    checks()
    assert [checks(), checks(cache._DAY), checks(cache._DAY)] == [0, 1, 0]
    (part,) = tmp_path.rglob("*.bin")
    part.write_bytes(bytes(part.stat().st_size))
    assert checks(cache._DAY) > 0
