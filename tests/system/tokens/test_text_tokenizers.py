"""Tokenizers that are given by their folder, against AutoTokenizer."""

import json
import sys

import pytest
from tokenising import build, bytewise, documents, encode

import feedd

transformers = pytest.importorskip("transformers")  # which cannot have version 1 of tokenizers
pytestmark = pytest.mark.plain_build_only

CORPUS = ["Hello <|tool|> World", " hello  <eos>é"]
BYTES = bytewise("<eos>")
TOOL = {"content": "<|tool|>", "special": True}


def pieces(kind, words, specials, **model):
    vocabulary = {word: number for number, word in enumerate(words)}
    return build({"type": kind, "vocab": vocabulary, **model}, specials)


WORD_PIECES = pieces(
    "WordPiece",
    ["[UNK]", "hello", "Hello", "world", "e", "é"],
    ["<eos>", "[CLS]", "[SEP]"],
    unk_token="[UNK]",
    continuing_subword_prefix="##",
    max_input_chars_per_word=100,
)
LETTERS = pieces("BPE", sorted({*"".join(CORPUS), "▁"}), ["<eos>", "<s>"], merges=[])

GPT2, LLAMA = {"tokenizer_class": "GPT2Tokenizer"}, {"tokenizer_class": "LlamaTokenizer"}
CHANGES = {
    "added tokens": (BYTES, {"added_tokens_decoder": {"257": TOOL}}, {}),
    "extra tokens": (BYTES, {"additional_special_tokens": ["<|tool|>"]}, {}),
    "prefix space": (BYTES, {**GPT2, "add_prefix_space": True}, {}),
    "split": (BYTES, {"split_special_tokens": True}, {}),
    "map": (BYTES, {}, {"special_tokens_map.json": {"pad_token": "<|tool|>"}}),
    "added file": (BYTES, {}, {"added_tokens.json": {"<|tool|>": 257}}),
    "lower case": (WORD_PIECES, {"tokenizer_class": "BertTokenizer", "do_lower_case": True}, {}),
    "legacy": (LETTERS, {**LLAMA, "legacy": True}, {}),
    "not legacy": (LETTERS, {**LLAMA, "legacy": False, "add_bos_token": True}, {}),
}


def save(folder, tokenizer, config, others=()):
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(tokenizer.to_str())
    files = {"tokenizer_config.json": {"eos_token": "<eos>", **config}, **dict(others)}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def by_transformers(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return [[*ids, tokenizer.eos_token_id] for ids in tokenizer(CORPUS)["input_ids"]]


@pytest.fixture
def by_feedd(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in CORPUS))
    options = {"seq_len": 4, "cache_dir": tmp_path / "cache"}
    return lambda tokenizer: documents(feedd.Text(path, tokenizer=tokenizer, **options))


@pytest.mark.parametrize("change", CHANGES)
def test_settings_are_applied_or_refused(tmp_path, by_feedd, monkeypatch, change):
    tokenizer = CHANGES[change][0]
    folder = save(tmp_path / "model", tokenizer, {})
    plain = by_feedd(folder)  # whose cache must not serve again
    save(folder, *CHANGES[change])
    assert by_feedd(folder) == by_transformers(folder) != plain

    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(feedd.SpecError, match=r"may change its tokens.*transformers"):
        by_feedd(folder)
    assert by_feedd(folder / "tokenizer.json") == plain
    assert [ids[:-1] for ids in plain] == encode(tokenizer, CORPUS)


def test_a_models_config_chooses_the_class(tmp_path, by_feedd):
    folder = save(tmp_path / "model", WORD_PIECES, {}, {"config.json": {"model_type": "bert"}})
    assert by_feedd(folder) == by_transformers(folder) != by_feedd(folder / "tokenizer.json")


def test_what_transformers_saved_of_a_plain_tokenizer_needs_none(tmp_path, by_feedd, monkeypatch):
    given = transformers.PreTrainedTokenizerFast(tokenizer_object=BYTES, eos_token="<eos>")
    given.add_special_tokens({"additional_special_tokens": ["<|tool|>"]})
    given.save_pretrained(folder := tmp_path / "model")
    expected = by_transformers(folder)
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert by_feedd(folder) == expected


def test_a_folder_without_a_tokenizer(tmp_path, by_feedd):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(feedd.SpecError, match="cannot load the tokenizer"):
        by_feedd(tmp_path)


def test_a_tokenizers_own_code_is_never_run(tmp_path, by_feedd):
    config = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", None]}}
    with pytest.raises(feedd.SpecError, match="custom code"):
        by_feedd(save(tmp_path / "model", BYTES, config))
