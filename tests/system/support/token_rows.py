"""Rows of tokens, as docs/tokens.md describes them and as a loader gives them.

A row is a dict of lists. Its "cu_seqlens" are the ends of its documents, counted from its start.
"""

import bisect
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
from loading import load
from token_files import joined

import feedd

IGNORED = -100
EXTRAS = "positions", "cu_seqlens", "loss_mask", "attention_mask"
EACH_DOCUMENT = {"seq_len": 32, "shift": False, "layout": "padded"}


def row_of(pieces, seq_len, pad_id=0):
    """A piece is the inputs and the targets of one document."""
    lengths = [len(inputs) for inputs, _ in pieces]
    padding = seq_len - sum(lengths)
    targets = [target for _, targets in pieces for target in targets] + [IGNORED] * padding
    stretches = list(filter(None, [*lengths, padding]))
    return {
        "inputs": [token for inputs, _ in pieces for token in inputs] + [pad_id] * padding,
        "targets": targets,
        "positions": [position for length in stretches for position in range(length)],
        "cu_seqlens": list(accumulate(stretches)),
        "loss_mask": [target != IGNORED for target in targets],
        "attention_mask": [True] * sum(lengths) + [False] * padding,
    }


def windows(documents, labels, seq_len, shift=True):
    tokens, targets = joined(documents).tolist(), joined(labels).tolist()[shift:]
    starts = {0, *accumulate(map(len, documents))}
    rows = []
    for first in range(0, len(targets) - seq_len + 1, seq_len):
        places = range(first, first + seq_len)
        cuts = [first, *(place for place in places[1:] if place in starts), places.stop]
        row = row_of([(tokens[a:b], targets[a:b]) for a, b in pairwise(cuts)], seq_len)
        for place in range(not shift, seq_len):  # the targets that follow a token of the row
            row["loss_mask"][place] &= first + place + shift not in starts
        rows.append(row)
    return rows


def shifted(documents, labels, shift):
    for tokens, targets in zip(documents, labels, strict=True):
        yield tokens.tolist()[: -1 if shift else None], targets.tolist()[shift:]


def padded(documents, labels, seq_len, shift=True, pad_id=0):
    pairs = shifted(documents, labels, shift)
    return [row_of([(a[:seq_len], b[:seq_len])], seq_len, pad_id) for a, b in pairs]


def pieces_to_pack(documents, labels, seq_len, shift=True):
    pieces = []
    for inputs, targets in shifted(documents, labels, shift):
        for first in range(0, len(inputs), seq_len):
            head, *tail = targets[first : first + seq_len]
            pieces.append((inputs[first : first + seq_len], [head if shift else IGNORED, *tail]))
    return pieces


def pieces_in(row):
    bounds = pairwise([0, *row["cu_seqlens"]])
    return [
        (row["inputs"][a:b], row["targets"][a:b]) for a, b in bounds if row["attention_mask"][a]
    ]


def best_fit_padding(lengths, seq_len):
    """The padding of each row, least first, after best-fit decreasing. No tie changes that."""
    rooms = []
    for length in sorted(lengths, reverse=True):
        best = bisect.bisect_left(rooms, length)
        bisect.insort(rooms, (rooms.pop(best) if best < len(rooms) else seq_len) - length)
    return rooms


def rows_in(batch):
    count, seq_len = batch["inputs"].shape
    columns = {name: value.tolist() for name, value in batch.asdict().items()}
    if "cu_seqlens" in columns:
        start, *ends = columns["cu_seqlens"]
        assert start == 0 and ends == sorted(set(ends)) and ends[-1] == count * seq_len
        columns["cu_seqlens"] = [[] for _ in range(count)]
        for row, last in (divmod(end - 1, seq_len) for end in ends):
            columns["cu_seqlens"][row].append(last + 1)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def delivered(batches):
    """The id and the row of all that are valid."""
    return [
        (index, row)
        for batch in batches
        for index, row, valid in zip(batch.ids.tolist(), rows_in(batch), batch.valid, strict=True)
        if valid
    ]


def all_rows(source, batch_size=8, **options):
    with load(source, batch_size, **options) as loader:
        return [row for _, row in delivered(loader)]


def token_rows(source, **options):
    return all_rows(feedd.Tokens(source, **options))


def only(names, rows):
    return [{name: row[name] for name in names} for row in rows]


def stream_of(source):
    """The inputs of a source of windows, end to end."""
    with load(source, 4096) as loader:
        return np.concatenate([batch["inputs"].ravel().copy() for batch in loader]).tolist()


def tokens_in(source, **options):
    return stream_of(feedd.Tokens(source, seq_len=1, shift=False, **options))


def documents_of(source):
    """Of a padded source whose rows are long enough."""
    return [row["inputs"][: sum(row["attention_mask"])] for row in all_rows(source, 64)]


def documents_in(source, **options):
    return documents_of(feedd.Tokens(source, seq_len=64, layout="padded", shift=False, **options))


def as_lists(documents):
    return [np.asarray(document).tolist() for document in documents]


def check_layouts(part, documents, seq_len):
    """In each layout, the Split `part` must give the rows that its own `documents` make."""

    def given(layout):
        tokens = replace(part.source, layout=layout, seq_len=seq_len, shift=True, extras=EXTRAS)
        return all_rows(replace(part, source=tokens))

    assert given("windows") == windows(documents, documents, seq_len)
    assert given("padded") == padded(documents, documents, seq_len)
    pieces = [piece for row in given("packed") for piece in pieces_in(row)]
    assert sorted(pieces) == sorted(pieces_to_pack(documents, documents, seq_len))
