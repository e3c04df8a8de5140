"""Renders conversations with a tokenizer's chat template, through transformers."""

import datetime
import json
import re
from collections.abc import Mapping
from typing import Any

from ..errors import SpecError
from .files import require
from .messages import Message
from .versions import digest

Span = tuple[int, int]  # of characters

_MARK = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")
_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
_NEEDS_DATE = "it writes today's date, so the tokens would differ from day to day: give chat_date="
# The renderer's own parameters, which would be taken for those and not reach the template.
_RESERVED = {
    "add_generation_prompt",
    "chat_template",
    "continue_final_message",
    "conversations",
    "messages",
    "return_assistant_tokens_mask",
    "tools",
}


def _dated(source: str, date: datetime.date | None) -> str:
    def replacement(call: re.Match[str]) -> str:
        if date is None:
            return f"raise_exception({json.dumps(_NEEDS_DATE)})"
        return json.dumps(date.strftime(call[2]), ensure_ascii=False)

    return _TODAY.sub(replacement, source)


def _checked_variables(variables: Mapping[str, Any]) -> dict[str, Any]:
    if reserved := _RESERVED & variables.keys():
        raise SpecError(f"chat_template_kwargs cannot set {min(reserved)!r}")
    return dict(variables)


class Template:
    """A chat template with the tools and the variables of one record."""

    def __init__(self, source: str, arguments: dict[str, Any], render: Any) -> None:
        self.source, self._arguments, self._render = source, arguments, render

    @property
    def has_marks(self) -> bool:
        return bool(_MARK.search(self.source))

    def _call(self, conversations: list[list[Message]], **options: bool) -> Any:
        try:
            return self._render(
                conversations=conversations, chat_template=self.source, **self._arguments, **options
            )
        except ImportError as error:
            raise SpecError(f"cannot apply the chat template: {error}") from error
        except Exception as error:  # a template can raise anything
            raise ValueError(f"the chat template fails: {error}") from error

    def render(self, messages: list[Message], add_generation_prompt: bool = False) -> str:
        (text,), _ = self._call([messages], add_generation_prompt=add_generation_prompt)
        return str(text)

    def render_with_marks(self, messages: list[Message]) -> tuple[str, list[Span]]:
        """Also returns what lies between {% generation %} and {% endgeneration %}."""
        (text,), (spans,) = self._call([messages], return_assistant_tokens_mask=True)
        return text, spans


class Templates:
    """The chat template of a tokenizer, or its pair of them: for records with tools and without."""

    def __init__(
        self,
        tokenizer: Any,
        chosen: str | None,
        variables: Mapping[str, Any] | None,
        date: datetime.date | None,
    ) -> None:
        if not isinstance(chosen, str | None):
            raise SpecError(f"chat_template must be the text of a template, not {chosen!r}")
        if not isinstance(variables, Mapping | None):
            raise SpecError(f"chat_template_kwargs must be a dict, not {variables!r}")
        if not isinstance(date, datetime.date | None):
            raise SpecError(f"chat_date must be a datetime.date, not {date!r}")
        if chosen is None and not tokenizer.chat_template:
            raise SpecError(
                "the tokenizer has no chat template: use that of the model's instruction-tuned "
                "version, or give chat_template="
            )
        self._variables = tokenizer.special_tokens_map | _checked_variables(variables or {})
        self._render = require("transformers.utils.chat_template_utils").render_jinja_template
        try:
            self._plain = _dated(tokenizer.get_chat_template(chosen), date)
            self._for_tools = _dated(tokenizer.get_chat_template(chosen, tools=[]), date)
            version = require("transformers").__version__
            self.digest = digest(
                self._plain, self._for_tools, sorted(self._variables.items()), version
            )
        except (ValueError, TypeError) as error:
            raise SpecError(f"cannot use the chat template: {error}") from error
        if "messages" not in self._plain:
            raise SpecError(f"the chat template, {self._plain[:60]!r}, does not use the messages")

    def choose(self, tools: list[dict[str, Any]] | None, variables: dict[str, Any]) -> Template:
        arguments = {**self._variables, **_checked_variables(variables), "tools": tools}
        return Template(self._plain if tools is None else self._for_tools, arguments, self._render)
