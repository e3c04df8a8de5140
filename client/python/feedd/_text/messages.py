"""Checks the messages and tools of a record, since a template would render most mistakes."""

import json
import re
from contextlib import suppress
from typing import Any

from .records import json_kind

Message = dict[str, Any]

_WORD = re.compile(r"\w+")


def decoded(value: Any) -> Any:
    """A table gives nested values as JSON, and some datasets store them that way too."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _objects(name: str, value: Any) -> list[dict[str, Any]]:
    if not isinstance(listed := decoded(value), list):
        raise ValueError(f"{name!r} is {json_kind(listed)}, not an array of objects")
    items = [*map(decoded, listed)]
    for number, item in enumerate(items):
        if not isinstance(item, dict):
            raise ValueError(f"{name}[{number}] is {json_kind(item)}, not an object")
    return items


def _is_text_part(part: Any) -> bool:
    return (
        isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str)
    )


def _checked(name: str, given: Message) -> Message:
    # A table fills in, as null, each key that any other message has.
    message = {key: value for key, value in given.items() if value is not None}
    if not isinstance(message.get("role"), str):
        raise ValueError(f"{name} needs a 'role' and a 'content', but has {[*message][:20]}")
    if (role := message["role"]) != "assistant" and role.strip().lower() == "assistant":
        raise ValueError(f"the role of {name} is {role!r}: spell it 'assistant'")
    if "content" not in message:
        if not message.get("tool_calls"):
            raise ValueError(f"{name} has no 'content' and no 'tool_calls'")
    elif isinstance(content := message["content"], list):
        if not all(map(_is_text_part, content)):
            raise ValueError(f"the 'content' of {name} has a part that is not text")
    elif not isinstance(content, str):
        raise ValueError(f"the 'content' of {name} is {json_kind(content)}, not a string")
    return message


def messages_in(record: dict[str, Any], column: str) -> list[Message]:
    if not (given := _objects(column, record[column])):
        raise ValueError(f"{column!r} is empty")
    return [_checked(f"{column}[{number}]", message) for number, message in enumerate(given)]


def refuse_lost_reply(number: int, message: Message, text: str) -> None:
    """A template may render a reply that it was not written for as nothing."""
    pieces: list[Any]
    if isinstance(calls := message.get("tool_calls"), list) and calls:
        functions = [call.get("function", call) for call in calls if isinstance(call, dict)]
        part, pieces = "tool_calls", [f.get("name") for f in functions if isinstance(f, dict)]
    else:
        content = message.get("content", "")
        texts = [content] if isinstance(content, str) else [each["text"] for each in content]
        part, pieces = "content", [" ".join(texts).rpartition("</think>")[2][-100:]]
    # Only the last word, since templates may trim a reply, escape it and drop its reasoning.
    words = [_WORD.findall(piece) for piece in pieces if isinstance(piece, str)]
    if any(found and found[-1] not in text for found in words):
        raise ValueError(f"the chat template leaves out the {part!r} of message {number}")


def tools_in(record: dict[str, Any]) -> list[dict[str, Any]] | None:
    tools = decoded(record.get("tools"))
    # Not an empty list, for which Llama's template would still announce tools.
    return None if tools in (None, "", []) else _objects("tools", tools)


def variables_in(record: dict[str, Any]) -> dict[str, Any]:
    if (given := decoded(record.get("chat_template_kwargs"))) is None:
        return {}
    if not isinstance(given, dict):
        raise ValueError(f"'chat_template_kwargs' is {json_kind(given)}, not an object")
    return {key: value for key, value in given.items() if value is not None}
