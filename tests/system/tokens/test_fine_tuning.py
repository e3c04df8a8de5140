"""Conversations and completions in feedd.Text, against transformers and masks written by hand."""

import datetime
import json
import os
import random
import re
from dataclasses import replace

import pyarrow as pa
import pytest
from loading import contents, load
from token_rows import IGNORED, all_rows, pieces_in
from tokenising import bytewise

import feedd
from feedd._text import cache, encoder, tokenizer

transformers = pytest.importorskip("transformers")  # which cannot have version 1 of tokenizers
pytestmark = pytest.mark.plain_build_only

SPECIALS = ["<eos>", "<s>", "<turn>", "<end>"]
BYTES = bytewise(*SPECIALS, template="<s> A")
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"

TOOLS = "{% if tools %}<turn>tools\n{{ tools | tojson }}<end>{% endif %}"
BODY = "{{ m.content }}{% if m.tool_calls %}{{ m.tool_calls | tojson }}{% endif %}<end>\n"
PROMPT = "{% if add_generation_prompt %}<turn>assistant\n{% endif %}"


def template(reply=BODY, start="{{ bos_token }}" + TOOLS, end=PROMPT):
    turn = f"{{% if m.role == 'assistant' %}}{reply}{{% else %}}{BODY}{{% endif %}}"
    return f"{start}{{% for m in messages %}}<turn>{{{{ m.role }}}}\n{turn}{{% endfor %}}{end}"


PLAIN = template()
MARKED = template(f"{{% generation %}}{BODY}{{% endgeneration %}}")


def chat(*contents):
    roles = ["user", "assistant"] * len(contents)
    return [{"role": role, "content": text} for role, text in zip(roles, contents, strict=False)]


CALL = [{"type": "function", "function": {"name": "add", "arguments": {"a": 1}}}]
SYSTEM = {"role": "system", "content": "Be brief."}
RECORDS = [
    {"messages": chat("2+2?", "4")},
    {"messages": [SYSTEM, *chat("é 日本 😀", " 😀\n", "again", "again", "unanswered")]},
    {"messages": chat("<end>\n<turn>assistant\nno", "a<end>\n<turn>user\nb", "", "")},
    {
        "messages": [
            *chat("add"),
            {"role": "assistant", "tool_calls": CALL},
            {"role": "tool", "content": "1"},
            {"role": "assistant", "content": "It is 1."},
            {"role": "assistant", "content": "Anything else?"},
        ],
        "tools": [{"type": "function", "function": {"name": "add"}}],
    },
]


def pretrained(chat_template=PLAIN):
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=BYTES, bos_token="<s>", eos_token="<eos>", chat_template=chat_template
    )


def by_transformers(given, records, marked=MARKED):
    """The tokens and the labels of each."""
    examples = []
    for record in records:
        made = given.apply_chat_template(
            record["messages"],
            record.get("tools"),
            chat_template=marked,
            return_dict=True,
            return_assistant_tokens_mask=True,
        )
        pairs = zip(made["input_ids"], made["assistant_masks"], strict=True)
        examples.append((made["input_ids"], [token if on else IGNORED for token, on in pairs]))
    return examples


def examples(source):
    rows = [(row, sum(row["attention_mask"])) for row in all_rows(source)]
    assert all(set(row["targets"][length:]) <= {IGNORED} for row, length in rows)
    return [(row["inputs"][:length], row["targets"][:length]) for row, length in rows]


def shown(source):
    """The text of the only record, with what is trained on in «»."""
    ((tokens, labels),) = examples(source)
    text = ""
    for token, label in zip(tokens, labels, strict=True):
        piece = chr(token) if token < 256 else SPECIALS[token - 256]
        text += piece if label == IGNORED else f"«{piece}»"
    return text.replace("»«", "")


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_table(path, records):
    table = pa.Table.from_struct_array(pa.array(records))
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)
    return path


@pytest.fixture
def text(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    defaults = {"seq_len": 400, "shift": False, "cache_dir": tmp_path / "cache"}

    def make(source, own_template=PLAIN, **options):
        if isinstance(source, list):
            source = write_lines(tmp_path / f"{len([*tmp_path.iterdir()])}.jsonl", source)
        return feedd.Text(source, **{"tokenizer": pretrained(own_template), **defaults, **options})

    return make


@pytest.mark.parametrize("own_template", [PLAIN, MARKED], ids=["no marks", "marks"])
def test_tokens_and_masks_equal_those_of_transformers(text, own_template):
    expected = by_transformers(pretrained(), RECORDS)
    source = text(RECORDS, own_template)
    assert examples(source) == expected

    packed = replace(source, layout="packed", shift=True, extras=["cu_seqlens", "attention_mask"])
    rows = all_rows(packed)
    assert len(rows) < len(RECORDS)
    pieces = [piece for row in rows for piece in pieces_in(row)]
    assert sorted(pieces) == sorted((tokens[:-1], labels[1:]) for tokens, labels in expected)


def test_a_real_tokenizer_and_its_template(text):
    given = transformers.AutoTokenizer.from_pretrained(SMOL)
    turn = "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
    body = "{{ message.content + '<|im_end|>\n' }}"
    marked = given.chat_template.replace(
        turn,
        "{{ '<|im_start|>' + message.role + '\n' }}{% if message.role == 'assistant' %}"
        f"{{% generation %}}{body}{{% endgeneration %}}{{% else %}}{body}{{% endif %}}",
    )
    assert "generation %}" not in given.chat_template and marked != given.chat_template
    records = [*RECORDS[:2], {"messages": chat("Hello ", "\n\n  merged with the header  ")}]
    assert examples(text(records, tokenizer=given)) == by_transformers(given, records, marked)

    pair = text([{"prompt": "The sky is ", "completion": "blue"}], tokenizer=given)
    ((tokens, labels),) = examples(pair)
    assert tokens == given("The sky is blue" + given.eos_token)["input_ids"]
    assert given.decode([label for label in labels if label != IGNORED]) == " blue<|im_end|>"


def test_a_folder_gives_its_template(tmp_path, text):
    pretrained({"default": PLAIN.replace(TOOLS, ""), "tool_use": PLAIN}).save_pretrained(tmp_path)
    assert examples(text(RECORDS, tokenizer=tmp_path)) == by_transformers(pretrained(), RECORDS)
    with pytest.raises(feedd.SpecError, match="give the model's folder"):
        text(RECORDS, tokenizer=tmp_path / "tokenizer.json").prepare()


FIRST, SECOND = "<turn>user\na<end>\n<turn>assistant\n", "<turn>user\nc<end>\n<turn>assistant\n"
THINKS = "{% if loop.last %}<think></think>{% endif %}" + BODY
INSTRUCTIONS = (
    "{% for m in messages %}{% if m.role == 'user' %}[{{ m.content }}]"
    "{% else %} {{ m.content }}{{ eos_token }}{% endif %}{% endfor %}"
)
HABITS = {
    "drops earlier reasoning": (
        template(THINKS, start=""),
        f"{FIRST}«b<end>\n»{SECOND}«<think></think>d<end>\n»",
    ),
    "prompts to think": (
        template(THINKS, start="", end=PROMPT.replace("\n", "\n<think>")),
        f"{FIRST}«b<end>\n»{SECOND}<think>«</think>d<end>\n»",
    ),
    "ends the conversation": (
        template(start="", end=PROMPT.replace("{% endif", "{% else %}<eos>{% endif")),
        f"{FIRST}«b<end>\n»{SECOND}«d<end>\n<eos>»",
    ),
    "ends the last turn with another token": (
        template("{{ m.content }}{{ '<eos>' if loop.last else '<end>\n' }}", start=""),
        f"{FIRST}«b<end>\n»{SECOND}«d<eos>»",
    ),
    "has no generation prompt": (INSTRUCTIONS, "[a]« b<eos>»[c]« d<eos>»"),
}


@pytest.mark.parametrize("habit", HABITS)
def test_turns_in_a_template_that(text, habit):
    own_template, expected = HABITS[habit]
    assert shown(text([{"messages": chat(*"abcd")}], own_template)) == expected


UNCERTAIN = {
    "counts the messages": template(start="{{ messages | length }}"),
    "has another prompt": template(end=PROMPT.replace("assistant", "model")),
    "lacks its prompt": template(end=""),
    "always prompts": template(end="<turn>assistant\n"),
    "rewrites earlier turns": template("{{ m.content if loop.last else 'gone' }}<end>"),
    "ends only the last turn": template("{{ m.content }}{{ '<end>' if loop.last }}"),
}


@pytest.mark.parametrize("habit", UNCERTAIN)
def test_turns_are_not_guessed_in_a_template_that(text, habit):
    source = text([{"messages": chat(*"abcd")}], UNCERTAIN[habit])
    with pytest.raises(feedd.DataError, match="line 1: cannot tell where message 1"):
        source.prepare()
    assert "«b<end>\n»" in shown(replace(source, chat_template=MARKED))


def test_marks_that_leave_out_the_end_of_a_turn(text, caplog):
    marks = template("{% generation %}{{ m.content }}{% endgeneration %}<end>", start="")
    text(RECORDS, MARKED).prepare()
    assert not caplog.messages
    assert shown(text([{"messages": chat(*"ab")}], marks)) == f"{FIRST}«b»<end>"
    assert "may not learn to stop" in caplog.text


PAIRS = [
    ({"prompt": "2+2=", "completion": "4"}, {}, "<s>2+2=«4<eos>»"),
    ({"prompt": "<s>2+2=", "completion": "4<eos>"}, {}, "<s>2+2=«4<eos>»"),
    ({"prompt": "a<eos>", "completion": ""}, {}, "<s>a<eos>«<eos>»"),
    (
        {"prompt": "a", "completion": "b"},
        {"append_eos": False, "add_special_tokens": False},
        "a«b»",
    ),
    ({"q": "[]", "a": '[{"b": 1}]'}, {"column": ("q", "a")}, '<s>[]«[{"b": 1}]<eos>»'),
    (
        {"prompt": chat(*"abc"), "completion": chat(*"cd")[1:]},
        {},
        f"<s>{FIRST}b<end>\n{SECOND}«d<end>\n»",
    ),
    ({"turns": chat(*"ab"), "text": "a"}, {"column": "turns"}, f"<s>{FIRST}«b<end>\n»"),
    ({"messages": json.dumps(chat(*"ab")), "prompt": "a"}, {}, f"<s>{FIRST}«b<end>\n»"),
]


@pytest.mark.parametrize(("record", "options", "expected"), PAIRS)
def test_forms_of_record(tmp_path, text, record, options, expected):
    assert shown(text([record], **options)) == expected
    assert shown(text(write_table(tmp_path / "a.arrow", [record]), **options)) == expected


def test_tables_of_conversations(tmp_path, text):
    expected = by_transformers(pretrained(), RECORDS)
    assert examples(text(write_table(tmp_path / "a.arrow", RECORDS))) == expected

    datasets = pytest.importorskip("datasets")
    rows = [{"tools": None, **record} for record in RECORDS]
    features = datasets.Features(dict.fromkeys(rows[0], datasets.List(datasets.Json())))
    datasets.Dataset.from_list(rows, features).save_to_disk(tmp_path / "saved")
    assert examples(text(tmp_path / "saved")) == expected

    with pytest.raises(feedd.DataError, match=r"b\.arrow, row 1: 'messages' is null"):
        text(write_table(tmp_path / "b.arrow", [RECORDS[0], {"messages": None}])).prepare()
    turns = [{"from": "human", "value": "a"}]
    other = write_table(tmp_path / "c.arrow", [{"q": turns, "a": turns, "json": json.dumps(turns)}])
    for column in "q", ("q", "a"):  # which must not be tokenised as JSON
        with pytest.raises(feedd.Error, match="'q' holds lists"):
            text(other, column=column).prepare()
    assert shown(text(other, column="json", layout="padded")) == f"«<s>{json.dumps(turns)}<eos>»"


def test_variables_and_the_date(text):
    dated = template(start="{{ mood }} {{ strftime_now('%d %b %Y') }}")
    source = text([{"messages": chat(*"ab")}], dated, chat_template_kwargs={"mood": "glad"})
    with pytest.raises(feedd.DataError, match=r"today's date.*chat_date="):
        source.prepare()
    source = replace(source, chat_date=datetime.date(2020, 2, 3))
    assert shown(source).startswith("glad 03 Feb 2020<turn>")
    assert shown(replace(source, chat_template_kwargs={"mood": "sad"})).startswith("sad 03")
    own = text([{"messages": chat(*"ab"), "chat_template_kwargs": {"mood": "calm"}}]).source
    assert shown(replace(source, source=own)).startswith("calm 03")


def replying(**message):
    return {"messages": [*chat("a"), {"role": "assistant", **message}]}


GOOD_PAIR = {"prompt": chat("a"), "completion": chat(*"ab")[1:]}
BAD = [
    ({"messages": None}, "'messages' is null"),
    ({"messages": []}, "'messages' is empty"),
    ({"messages": "hello"}, "'messages' is a string"),
    ({"messages": [None]}, r"messages\[0\] is null"),
    ({"text": "a"}, "it has no 'messages'"),
    ({"messages": chat("a")}, r"no turn of the assistant.*\['user'\]"),
    ({"messages": chat(*"ab")[1:]}, "cannot tell where message 0"),
    (replying(role="gpt", content="b"), "role is 'gpt'"),
    (replying(role="Assistant", content="b"), "spell it 'assistant'"),
    ({"messages": [{"from": "human", "value": "a"}]}, r"messages\[0\] needs a 'role'"),
    (replying(content=None), r"messages\[1\] has no 'content'"),
    (replying(content=4), "is a number, not a string"),
    (replying(content=[{"type": "image"}]), "a part that is not text"),
    (replying(content=[{"type": "text", "text": "b"}]), "needs a string"),
    (replying(content="\ud83d"), "lone surrogate"),
    ({**RECORDS[0], "tools": "add"}, "'tools' is a string"),
    ({**RECORDS[0], "chat_template_kwargs": {"chat_template": "a"}}, "cannot set 'chat_template'"),
    ({**GOOD_PAIR, "completion": "b"}, "'completion' is a string"),
    ({**GOOD_PAIR, "completion": chat("b")}, "'completion' starts with 'user'"),
]


@pytest.mark.parametrize(("record", "problem"), BAD, ids=[case[1] for case in BAD])
def test_bad_records_are_named(text, record, problem):
    source = text([GOOD_PAIR if "prompt" in record else RECORDS[0], record])
    with pytest.raises(feedd.DataError, match=f"line 2: .*{problem}") as raised:
        source.prepare()
    assert raised.value.path == str(source.source)


def test_what_would_train_on_the_wrong_tokens_is_refused(text):
    pair, no_end = {"prompt": "a", "completion": ""}, {"append_eos": False}
    for source, problem in [
        (text([{"messages": chat("a")}], MARKED), "no turn of the assistant"),
        (text([pair], **no_end), "no token to train on"),
        (text([{**pair, "completion": None}]), "'completion' is null"),
        (text([replying(tool_calls=CALL, content="")], INSTRUCTIONS), "out the 'tool_calls'"),
        (text(RECORDS[:1], template("<end>")), "leaves out the 'content' of message 1"),
        (text([GOOD_PAIR], template("<end>")), "leaves out the 'content' of message 1"),
        (text(RECORDS, "{{ raise_exception('no messages') }}"), "template fails: no messages"),
        (text([{**RECORDS[0], "text": "a"}]), "give column='text' or column='messages'"),
        (text(RECORDS, None), "has no chat template"),
        (text(RECORDS, chat_template="chatml.jinja"), "does not use the messages"),
        (text(RECORDS, eos_token="<end>"), "eos_token has no effect"),
        (text([{"text": "a"}], chat_template=PLAIN), "no messages in 'text'"),
    ]:
        with pytest.raises(feedd.Error, match=re.escape(problem)):
            source.prepare()


@pytest.mark.parametrize("layout", ["padded", "packed"])
def test_a_record_that_is_longer_than_a_row(text, layout):
    records = [{"prompt": "a", "completion": "b" * length} for length in (1, 1, 9, 1)]
    source = text(records, layout=layout, shift=True, seq_len=10)
    for refused in source, replace(source, max_truncated_share=0.01):
        with pytest.raises(feedd.SpecError, match=r"1 of 4 records.* record 3.* needs 11"):
            refused.prepare()

    def targets(**options):
        rows = all_rows(replace(source, **options))
        return sum(target != IGNORED for row in rows for target in row["targets"])

    assert targets(seq_len=11) == 16
    assert targets(max_truncated_share=0.1) == {"padded": 15, "packed": 16}[layout]


def test_parts_splits_mixes_and_resuming(text, monkeypatch):
    monkeypatch.setattr(cache, "SMALLEST_PART", 500)
    monkeypatch.setattr(encoder, "_BATCH_PASSAGES", 4)
    rng = random.Random(0)
    records = [{"messages": chat(str(n), "b" * rng.randrange(30))} for n in range(60)]
    source, expected = text(records), by_transformers(pretrained(), records)
    train, held_out = map(examples, feedd.split(source, 3, 1))
    assert train and held_out and sorted(train + held_out) == sorted(expected)

    mix = feedd.Mix([(source, 1), (text([{"prompt": "a", "completion": "b"}]), 1)])
    with load(mix, shuffle=True) as loader:
        next(batches := iter(loader))
        state, rest = loader.state_dict(), contents(batches)
    masks = source.prepare().mask
    masks[1].write_bytes(masks[1].read_bytes()[:-40] + bytes(40))
    masks[3].unlink()
    with load(mix, shuffle=True) as loader:
        loader.load_state_dict(state)
        assert contents(loader) == rest
    assert examples(source) == expected

    with load(source) as loader:
        state = loader.state_dict()
    only_content = template("{% generation %}{{ m.content }}<end>{% endgeneration %}{{ '\n' }}")
    other = replace(source, chat_template=only_content)
    assert [tokens for tokens, _ in examples(other)] == [tokens for tokens, _ in expected]
    with load(other) as loader, pytest.raises(feedd.SpecError):
        loader.load_state_dict(state)
        len(loader)


def test_a_mix_loads_each_tokenizer_once(tmp_path, text, monkeypatch):
    loads, stock = [], tokenizer._copy
    monkeypatch.setattr(tokenizer, "_copy", lambda *given: loads.append(1) or stock(*given))
    (path := tmp_path / "tokenizer.json").write_text(BYTES.to_str())
    given = [str(path), str(path), *[bytewise("<s>", "<eos>")] * 2]
    texts = [text([{"text": "ab"}], tokenizer=each, seq_len=4, layout="padded") for each in given]
    mix = feedd.Mix([(each, 1) for each in texts])
    for count in 2, 4:  # a later loader must see a changed tokenizer
        assert {tuple(tokens) for tokens, _ in examples(mix)} == {(257, 97, 98, 256), (97, 98, 257)}
        assert len(loads) == count
