"""The values in a tool's result, or in one of its fields."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from hookengine.core.limits import MAX_NESTING
from hookengine.core.values import NotAnObject, canonical, fields_of, plain, steps_of, values_inside

_SEQUENCES = (list, tuple, set, frozenset)
# Numbers stay as they are spelt.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
_BLANKS = re.compile(r"\s*")


def as_data(output: object) -> list[object]:
    """Nothing, for text that is not JSON."""
    if isinstance(output, bytes):
        output = output.decode(errors="replace")
    documents = _parsed(output) if isinstance(output, str) else [output]
    return [each for document in documents for each in _unwrapped(document)]


def values_in(data: list[object], field: str | None) -> Iterator[str]:
    """A field counts at the least depth where the result has it, and not inside other fields."""
    if field is None:
        return texts_in(data)
    steps, level = steps_of(field), _records(data, 0)
    for _ in range(MAX_NESTING):
        if any(steps[0] in each or field in each for each in level):
            found = (value for each in level for value in values_inside(each, steps))
            return texts_in([each for each in found if each is not NotAnObject])
        level = _records([value for each in level for value in each.values()], 0)
    return iter(())


def texts_in(value: object, *, with_keys: bool = False, depth: int = 0) -> Iterator[str]:
    """Each text and each number."""
    if depth > MAX_NESTING + 1:
        return
    if (fields := fields_of(value)) is not None:
        value = [*fields.values(), *(fields if with_keys else ())]
    if isinstance(value, _SEQUENCES):
        for each in value:
            yield from texts_in(each, with_keys=with_keys, depth=depth + 1)
    elif (text := as_one_text(value)) is not None:
        yield text


def as_one_text(value: object) -> str | None:
    simple = canonical(plain(value))
    is_text = isinstance(simple, str | int | float) and not isinstance(simple, bool)
    return str(simple) if is_text else None


def _records(value: object, depth: int) -> list[Mapping[Any, Any]]:
    if isinstance(value, _SEQUENCES) and depth < MAX_NESTING:
        return [record for each in value for record in _records(each, depth + 1)]
    fields = fields_of(value)
    return [] if fields is None else [fields]


def _parsed(text: str) -> list[object]:
    """One JSON document, or several in a row."""
    documents, at = [], len(text) - len(text.lstrip())
    try:
        while at < len(text):
            document, end = _DECODER.raw_decode(text, at)
            documents.append(document)
            at = end + len((_BLANKS.match(text, end) or [""])[0])
    except (ValueError, RecursionError):
        return []
    # Else `555 0100` would be two numbers.
    is_whole = len(documents) == 1 or all(isinstance(each, dict | list) for each in documents)
    return documents if is_whole else []


def _unwrapped(document: object) -> list[object]:
    """Hosts hand an MCP result on as its blocks of text, or as the whole message."""
    match document:
        case {"isError": True}:
            return []
        case {"content": list(), "structuredContent": dict(structured)}:
            return [structured]
        case {"content": [{"type": "text"}, *_] as blocks} | ([{"type": "text"}, *_] as blocks):
            texts = (each.get("text") for each in blocks if isinstance(each, dict))
            return [part for text in texts if isinstance(text, str) for part in _parsed(text)]
        case {"type": "text", "text": str(text)}:
            return _parsed(text)
    return [document]
