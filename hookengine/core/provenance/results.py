"""This module finds the values in a tool's result, or in one of its fields.

A result may refer to itself or share its parts, so no walk here visits a part twice, or recurses.
"""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from hookengine.core.limits import MAX_NESTING
from hookengine.core.values import canonical, fields_of, plain, steps_of

_SEQUENCES = (list, tuple, set, frozenset, deque)
# A number counts as it is spelt, and `40.50` also as 40.5.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=lambda text: (text, float(text)))
_BLANKS = re.compile(r"\s*")
# All the keys that MCP gives a result and a block of text. What has any other is a record.
_OF_A_RESULT = {"content", "structuredContent", "isError", "resultType", "_meta"}
_OF_A_BLOCK = {"type", "text", "annotations", "_meta", "meta"}
_OTHER_BLOCKS = ("image", "audio", "file", "resource", "resource_link")

# This holds each visited part by its id. Holding the part keeps that id from going to another.
_Seen = dict[int, object]


def as_data(output: object) -> list[object]:
    """Return the documents in a result. Text that is not JSON has none."""
    if isinstance(output, bytes):
        output = output.decode(errors="replace")
    documents = _parsed(output) if isinstance(output, str) else [output]
    return [each for document in documents for each in _unwrapped(document)]


def values_in(data: list[object], field: str | None) -> Iterator[str]:
    """Yield the values of a field, or all values.

    A field counts at the least depth where the result has it, and not inside other fields.
    """
    if field is None:
        return texts_in(data)
    seen: _Seen = {}
    steps, level = steps_of(field), list(_records(data, seen))
    for _ in range(MAX_NESTING):
        if holders := [each for each, has in level if steps[0] in has or field in has]:
            # A reference back to the record must not make all its other fields count.
            return texts_in(list(_at(holders, steps)), but=[*data, *holders])
        level = list(_records([value for _, has in level for value in has.values()], seen))
    return iter(())


def texts_in(
    value: object, *, with_keys: bool = False, but: Iterable[object] = ()
) -> Iterator[str]:
    """Yield each text and each number, other than those in the parts `but`."""
    seen: _Seen = {id(each): each for each in but}
    waiting = [value]
    while waiting:
        part = waiting.pop()
        fields = fields_of(part)
        if fields is None and not isinstance(part, _SEQUENCES):
            if (text := as_one_text(part)) is not None:
                yield text
        elif _is_new(part, seen):
            inner: Any = (
                part if fields is None else [*fields.values(), *(fields if with_keys else ())]
            )
            waiting += reversed(list(inner))


def as_one_text(value: object) -> str | None:
    has_parts = isinstance(value, Collection | Iterator | SimpleNamespace)
    if has_parts and not isinstance(value, str | bytes):
        return None
    simple = canonical(plain(value))
    is_text = isinstance(simple, str | int | float) and not isinstance(simple, bool)
    return str(simple) if is_text else None


def _is_new(part: object, seen: _Seen) -> bool:
    is_new = id(part) not in seen
    seen[id(part)] = part
    return is_new


def _records(values: list[object], seen: _Seen) -> Iterator[tuple[object, Mapping[Any, Any]]]:
    """Yield each record among the values, with its fields."""
    waiting = values[::-1]
    while waiting:
        part = waiting.pop()
        if isinstance(part, _SEQUENCES):
            waiting += reversed(list(part)) if _is_new(part, seen) else ()
        elif (fields := fields_of(part)) is not None and _is_new(part, seen):
            yield part, fields


def _at(records: list[object], steps: list[str]) -> Iterator[object]:
    """Yield what a dotted name leads to, as it would in an argument."""
    seen: list[_Seen] = [{} for _ in steps]
    waiting = [(each, 0) for each in reversed(records)]
    while waiting:
        part, done = waiting.pop()
        if done == len(steps):
            yield part
        elif _is_new(part, seen[done]):
            waiting += [(each, done + taken) for each, taken in _step(part, steps[done:])][::-1]


def _step(part: object, steps: list[str]) -> list[tuple[object, int]]:
    """Return the parts that the name goes on to, each with the number of steps that this takes."""
    if isinstance(part, _SEQUENCES):
        items = list(part)[int(steps[0]) :][:1] if steps[0].isdecimal() else part
        taken = 1 if steps[0] == "*" or steps[0].isdecimal() else 0
        return [(each, taken) for each in items]
    fields = fields_of(part) or {}
    # A key may hold dots itself.
    keys = {".".join(steps[:taken]): taken for taken in range(1, len(steps) + 1)}
    named = [(fields[key], taken) for key, taken in keys.items() if key in fields]
    return named + [(each, 1) for each in fields.values() if steps[0] == "*"]


def _parsed(text: str) -> list[object]:
    """Parse one JSON document, or several in a row."""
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


def _unwrapped(document: Any) -> list[object]:
    """Unwrap an MCP result, which hosts hand on as its blocks of text or as the whole message."""
    blocks = document if isinstance(document, list) else [document]
    match document:
        case {"isError": True}:
            return []
        case {"content": list(content)} if set(document) <= _OF_A_RESULT:
            if isinstance(structured := document.get("structuredContent"), dict):
                return [structured]
            blocks = content
    texts = [each["text"] for each in blocks if _is_a_text_block(each)]
    others = [
        each for each in blocks if isinstance(each, dict) and each.get("type") in _OTHER_BLOCKS
    ]
    if not texts or len(texts) + len(others) < len(blocks):
        return [document]
    return [part for text in texts for part in _parsed(text)]


def _is_a_text_block(block: Any) -> bool:
    """Say whether it is a block of text in MCP's sense.

    A chat's message may have a `type` and a `text` too, and anybody can write JSON in that.
    """
    match block:
        case {"type": "text", "text": str()}:
            # LangChain gives each block an id of its own.
            name = block.get("id")
            own = {"id"} if isinstance(name, str) and name.startswith("lc_") else set()
            return set(block) - own <= _OF_A_BLOCK
    return False
