"""The kinds of fine-tuning record. Each gives a text, and the spans of it to train on."""

import logging
from typing import Any, NamedTuple, Protocol

from ..fields import PlainStr, Str
from .messages import Message, messages_in, refuse_lost_reply, tools_in, variables_in
from .records import string_in
from .template import Span, Template, Templates
from .turns import TurnFinder, start_of_turn


class Example(NamedTuple):
    text: str
    spans: list[Span]


class Form(Protocol):
    """Makes an example of a record. Raises ValueError for a bad one."""

    columns: tuple[str, ...]
    fields: dict[str, Str]  # to read from a dataset: the columns, and any that are optional
    digest: str

    def __call__(self, record: dict[str, Any]) -> Example: ...


class Completions:
    """A prompt and a completion that are plain strings."""

    digest = "strings"

    def __init__(self, columns: tuple[str, ...]) -> None:
        self.columns = columns
        self.fields: dict[str, Str] = dict.fromkeys(columns, PlainStr())

    def __call__(self, record: dict[str, Any]) -> Example:
        prompt, completion = (string_in(record, column) for column in self.columns)
        text = prompt + completion
        return Example(text, [(len(prompt), len(text))] if completion else [])


def _refuse_printed_parts(messages: list[Message], text: str) -> None:
    """A template that expects a string renders a list as Python would print it."""
    for number, message in enumerate(messages):
        if isinstance(parts := message.get("content"), list) and parts and repr(parts) in text:
            raise ValueError(f"the chat template needs a string as message {number}'s 'content'")


def _refuse_lost_replies(messages: list[Message], first: int, text: str) -> None:
    for number, message in enumerate(messages[first:], first):
        if message["role"] == "assistant":
            refuse_lost_reply(number, message, text)


class Chats:
    """One column of messages, or a prompt and a completion that are both messages."""

    def __init__(self, columns: tuple[str, ...], templates: Templates, specials: list[str]) -> None:
        self.columns, self.digest = columns, templates.digest
        self.fields = dict.fromkeys([*columns, "tools", "chat_template_kwargs"], Str())
        self._templates, self._specials = templates, tuple(specials)
        self._finder = TurnFinder(specials)
        self._has_checked_end = False

    def _warn_of_no_end(self, example: Example) -> None:
        self._has_checked_end = True
        start, end = example.spans[-1]
        if not (turn := example.text[start:end]).rstrip().endswith(self._specials):
            logging.getLogger("feedd").warning(
                "with this chat template, a turn ends in %r and not in a special token, so the "
                "model may not learn to stop: give a chat_template= whose {%% generation %%} marks "
                "include the end of a turn",
                turn[-20:],
            )

    def _replies(self, template: Template, messages: list[Message]) -> Example:
        if template.has_marks:
            text, spans = template.render_with_marks(messages)
            _refuse_lost_replies(messages, 0, text)
        else:
            text = template.render(messages)
            spans = self._finder.spans(template, messages, text)
        if not spans:
            roles = [*dict.fromkeys(message["role"] for message in messages)]
            raise ValueError(f"it has no turn of the assistant to train on: its roles are {roles}")
        return Example(text, spans)

    def _completion(self, template: Template, messages: list[Message], first: int) -> Example:
        if (role := messages[first]["role"]) != "assistant":
            raise ValueError(f"{self.columns[1]!r} starts with {role!r}, not 'assistant'")
        text = template.render(messages)
        start = start_of_turn(template, messages, first, text)
        _refuse_lost_replies(messages, first, text[start:])
        return Example(text, [(start, len(text))])

    def __call__(self, record: dict[str, Any]) -> Example:
        template = self._templates.choose(tools_in(record), variables_in(record))
        messages = messages_in(record, self.columns[0])
        if len(self.columns) == 1:
            example = self._replies(template, messages)
        else:
            prompt, messages = messages, messages + messages_in(record, self.columns[1])
            example = self._completion(template, messages, len(prompt))
        _refuse_printed_parts(messages, example.text)
        if not self._has_checked_end:
            self._warn_of_no_end(example)
        return example
