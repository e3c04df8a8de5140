"""Small tokenizers, and ways to read back what a feedd.Text stored."""

import json

from loading import load
from tokenizers import Tokenizer

import feedd

END = 256


def build(model, specials=(), template=None, **steps):
    """From JSON, which is the same for versions 0 and 1 of the library."""
    vocabulary = model["vocab"]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    ids = {name: len(vocabulary) + number for number, name in enumerate(specials)}
    added = [{"id": ids[name], "content": name, "special": True, **flags} for name in specials]
    if template:
        single = [
            {"SpecialToken" if word in ids else "Sequence": {"id": word, "type_id": 0}}
            for word in template.split()
        ]
        steps["post_processor"] = {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {n: {"id": n, "ids": [ids[n]], "tokens": [n]} for n in specials},
        }
    parts = {"version": "1.0", "model": model, "added_tokens": added, **steps}
    return Tokenizer.from_str(json.dumps(parts))


def encode(tokenizer, corpus):
    engine = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    return [encoding.ids for encoding in engine.encode_batch(corpus)]


def bytewise(*specials, dropout=None, **options):
    """Token n is byte n, so that a test can read what was stored."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    vocabulary = {chr(byte): byte for byte in shown}
    vocabulary |= {chr(256 + number): byte for number, byte in enumerate(hidden)}
    model = {"type": "BPE", "vocab": vocabulary, "merges": [], "dropout": dropout}
    split = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    return build(model, specials, pre_tokenizer=split, **options)


BYTES = bytewise("<eos>")


def documents(source):
    """As the daemon serves them."""
    paths = source.prepare().source
    longest = max(path.stat().st_size for path in paths) // 2
    rows = feedd.Tokens(paths, seq_len=longest, layout="padded", shift=False, output_dtype="int32")
    with load(rows, 16 if longest < 10_000 else 1, prefetch=1) as loader:  # a large ring is slow
        return [
            row[mask].tolist()
            for inputs, _, masks in loader
            for row, mask in zip(inputs, masks, strict=True)
        ]


def stored_texts(source):
    found = documents(source)
    assert all(ids[-1] == END for ids in found)
    return [bytes(ids[:-1]).decode() for ids in found]
