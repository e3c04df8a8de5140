"""Finds the assistant's turns in a rendered conversation whose template does not mark them.

A turn starts where the text that would prompt a model for it ends. It ends where the text would,
had the conversation stopped there. Each of those texts is rendered and compared with the whole, so
nothing that a message contains can be mistaken for a boundary.
"""

import re
from collections.abc import Iterable

from .messages import Message, refuse_lost_reply
from .template import Span, Template

_OTHER_ROLES = {"system", "developer", "user", "tool", "function", "ipython", "observation"}
# Reasoning models are prompted with this, and their templates leave it out of earlier turns.
_THINKING = re.compile(r"(<think>\s*(</think>\s*)?|<\|channel>thought\n(<channel\|>)?)\Z")


def _uncertain(edge: str, number: int) -> ValueError:
    return ValueError(
        f"cannot tell where message {number}, the assistant's, {edge} in the chat template's text: "
        "give a chat_template= that has {% generation %} marks, or make a record of each turn"
    )


def start_of_turn(template: Template, messages: list[Message], number: int, text: str) -> int:
    if number > 0:
        prompt = template.render(messages[:number], add_generation_prompt=True)
        if not text.startswith(prompt):
            prompt = _THINKING.sub("", prompt)
        if text.startswith(prompt):
            return len(prompt)
    raise _uncertain("starts", number)


class TurnFinder:
    def __init__(self, special_tokens: Iterable[str]) -> None:
        longest_first = sorted(special_tokens, key=len, reverse=True)
        self._special = re.compile(rf"(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})\s*")

    def _length_of_earlier_turn(self, as_last: str, rest: str, template: Template) -> int | None:
        """How much of `rest` is a turn that the template writes differently when it comes last."""
        specials = [*self._special.finditer(as_last)]
        if not specials or (last := specials[-1]).end() < len(as_last):
            return None
        # Phi-3 puts a token that ends the conversation after the token that ends the turn.
        if len(specials) > 1 and specials[-2].end() == last.start():
            return last.start() if rest.startswith(as_last[: last.start()]) else None
        # OLMo and gpt-oss put that token in place of the one that ends any other turn.
        usual_end = self._end_of_users_turn(template)
        if usual_end and rest.startswith(turn := as_last[: last.start()] + usual_end):
            return len(turn)
        # Qwen3 drops the reasoning at the start of earlier turns.
        kept, end, _ = rest.partition(last[0])
        is_tail = end and as_last.count(end) == 1 and as_last.endswith(kept + end)
        return len(kept + end) if is_tail else None

    def _end_of_users_turn(self, template: Template) -> str | None:
        """The special token that follows a user's message, if one does."""
        probe = "<the user's message>"
        text = template.render([{"role": "user", "content": probe}], add_generation_prompt=True)
        end = self._special.match(text.partition(probe)[2])
        return end[0] if end else None

    def _is_only_the_reply(self, turn: str, message: Message) -> bool:
        if message.get("tool_calls") or not isinstance(content := message["content"], str):
            return True
        turn, content = turn.strip(), content.strip()
        ending = turn[len(content) :].lstrip()
        return turn.startswith(content) and (not ending or bool(self._special.fullmatch(ending)))

    def _span(self, template: Template, messages: list[Message], number: int, text: str) -> Span:
        start = start_of_turn(template, messages, number, text)
        so_far = text if number + 1 == len(messages) else template.render(messages[: number + 1])
        length: int | None = None
        if text.startswith(so_far):
            length = len(so_far) - start
        elif so_far.startswith(text[:start]):
            length = self._length_of_earlier_turn(so_far[start:], text[start:], template)
        if length is None or length <= 0:
            raise _uncertain("ends", number)
        # With no generation prompt to set it apart, a role's header could be inside the span.
        if "add_generation_prompt" not in template.source and not self._is_only_the_reply(
            text[start : start + length], messages[number]
        ):
            raise _uncertain("starts and ends", number)
        refuse_lost_reply(number, messages[number], text[start : start + length])
        return start, start + length

    def spans(self, template: Template, messages: list[Message], text: str) -> list[Span]:
        spans = []
        for number, message in enumerate(messages):
            if (role := message["role"]) == "assistant":
                spans.append(self._span(template, messages, number, text))
            elif role not in _OTHER_ROLES:
                raise ValueError(
                    f"cannot tell whether to train on message {number}, whose role is {role!r}: "
                    "use 'system', 'user', 'assistant' and 'tool'"
                )
        return spans
