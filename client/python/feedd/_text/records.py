"""The documents of JSON Lines and of text files."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from io import TextIOWrapper
from itertools import islice
from typing import Any, TypeVar

from ..errors import DataError

# Yields (line or row number to resume after, text, whether the text ends its document). A long
# document comes in several texts.
Numbered = Iterator[tuple[int, str, bool]]
# Yields (line or row number to resume after, its values by name).
NumberedRecords = Iterator[tuple[int, dict[str, Any]]]

MAX_LINE = 1 << 27  # characters

_Parsed = TypeVar("_Parsed")
_CHUNK = 1 << 16
_ZEROED = "\0" * 64
_JSON_KINDS = {
    type(None): "null",
    bool: "a boolean",
    int: "a number",
    float: "a number",
    str: "a string",
    list: "an array",
    dict: "an object",
}


def json_kind(value: Any) -> str:
    return _JSON_KINDS[type(value)]


def _bad(path: str, line: int, problem: str) -> DataError:
    return DataError(f"{path}, line {line}: {problem}", path)


def first_surrogate(text: str) -> int | None:
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError as error:
        return error.start
    return None


def _checked(file: TextIOWrapper, path: str, line: int, text: str) -> str:
    if "\0" in text and (zeros := text.find(_ZEROED)) >= 0:
        problem = "it turns to zeros, as an unfinished download does"
        raise _bad(path, line + text.count("\n", 0, zeros), problem)
    if (at := first_surrogate(text)) is None:
        return text
    encoding = file.encoding.removesuffix("-sig").upper()
    problem = f"it is not valid {encoding}, after {text[max(at - 20, 0) : at]!r}"
    raise _bad(path, line + text.count("\n", 0, at), problem)


def _lines(file: TextIOWrapper, path: str, after: int) -> Iterator[tuple[int, str]]:
    lines = iter(partial(file.readline, MAX_LINE + 1), "")
    for number, line in islice(enumerate(lines, 1), after, None):
        if len(line) > MAX_LINE and not line.endswith("\n"):
            _checked(file, path, number, line[-_CHUNK:])
            raise _bad(path, number, f"it is over the limit of {MAX_LINE:,} characters on a line")
        yield number, line


def _record_of(line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at column {error.pos + 1}"
        raise ValueError(f"it is not JSON: {problem}. Each line must be one whole object") from None
    if not isinstance(record, dict):
        raise ValueError(f"it is {json_kind(record)}, not an object")
    return record


def string_in(record: dict[str, Any], column: str) -> str:
    if column not in record:
        raise ValueError(f"it has no {column!r}: set column= to one of {[*islice(record, 20)]}")
    if not isinstance(text := record[column], str):
        raise ValueError(f"{column!r} is {json_kind(text)}, not a string")
    if (at := first_surrogate(text)) is not None:
        raise ValueError(f"{column!r} has the lone surrogate {text[at]!r}")
    return text


def _parsed_lines(
    file: TextIOWrapper, path: str, after: int, parse: Callable[[str], _Parsed]
) -> Iterator[tuple[int, _Parsed]]:
    for number, line in _lines(file, path, after):
        # Files that were joined with cat keep their byte-order marks.
        if not (line := line.lstrip("\ufeff")) or line.isspace():
            continue
        try:
            parsed = parse(line)
        except (ValueError, RecursionError) as error:
            _checked(file, path, number, line)  # the likelier cause
            raise _bad(path, number, str(error)) from None
        except MemoryError:
            raise _bad(path, number, f"its {len(line):,} characters do not fit in memory") from None
        yield number, parsed


def json_lines(file: TextIOWrapper, path: str, after: int, column: str) -> Numbered:
    texts = _parsed_lines(file, path, after, lambda line: string_in(_record_of(line), column))
    return ((number, text, True) for number, text in texts)


def json_records(file: TextIOWrapper, path: str, after: int) -> NumberedRecords:
    return _parsed_lines(file, path, after, _record_of)


def whole_file(file: TextIOWrapper, path: str, after: int) -> Numbered:
    if after:
        return
    line = 1
    while chunk := file.read(_CHUNK):
        yield 1, _checked(file, path, line, chunk), False
        line += chunk.count("\n")
    yield 1, "", True


def each_line(file: TextIOWrapper, path: str, after: int) -> Numbered:
    for number, line in _lines(file, path, after):
        if not line.isspace():
            yield number, _checked(file, path, number, line).removesuffix("\n"), True


def each_paragraph(file: TextIOWrapper, path: str, after: int) -> Numbered:
    held = ""  # until the next line shows whether it ends its paragraph
    for number, line in _lines(file, path, after):
        if held:
            yield number - 1, held.removesuffix("\n") if line.isspace() else held, line.isspace()
        held = "" if line.isspace() else _checked(file, path, number, line)
    if held:
        yield number, held.removesuffix("\n"), True


TEXT_READERS = {"file": whole_file, "line": each_line, "paragraph": each_paragraph}
