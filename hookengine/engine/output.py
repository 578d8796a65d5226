"""This module turns a tool's output into the text that the model reads.

An output may refer to itself, or share its parts so often that its text would have no end.
"""

from __future__ import annotations

import dataclasses
import json
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from types import SimpleNamespace
from typing import Any, Self

from pydantic import BaseModel

from hookengine.core.errors import ToolError
from hookengine.core.text import describe, jsonable

_MOST_ITEMS = 1_000_000
_DEEPEST = 200
# The text may have this many more values than the output itself.
_MOST_REPEATED = 1_000_000
_SIMPLE = frozenset({str, int, float, bool, bytes, type(None)})


class TextOf(str):
    """An adapter has made an output into this text, which keeps the data that it stands for."""

    data: object

    def __new__(cls, text: str, data: object) -> Self:
        made = super().__new__(cls, text)
        made.data = data
        return made


def drained(output: object) -> object:
    """Read a generator to its end, since it does its work only as it is read."""
    if not isinstance(output, Iterator):
        return output
    items = list(islice(output, _MOST_ITEMS + 1))
    if len(items) > _MOST_ITEMS:
        raise ToolError(f"The tool gave over {_MOST_ITEMS:,} items.")
    return items


def as_text(output: object) -> str:
    """Return the text that `HookEngine.record` makes of a tool's output. It never raises."""
    try:
        if output is None or isinstance(output, str):
            return "" if output is None else str.__str__(output)
        if isinstance(output, bytes):
            return output.decode(errors="replace")
        plain = jsonable(_untangled(drained(output)))
        return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    except Exception:  # A host's object can fail to serialize in any way.
        return describe(output, repr)


def _untangled(output: object) -> object:
    """Return the output, or if that cannot be written out, a copy that has each part once."""
    if type(output) in _SIMPLE:
        return output
    try:
        extent = _Extent()
        is_small = extent.of(output, 0) <= extent.distinct + _MOST_REPEATED
        # A model's own serializer may know where to stop.
        if is_small and (extent.ends or _can_be_written(output)):
            return output
        return _each_part_once(output)
    except Exception:  # A host's object can fail in any way, and `as_text` copes with that.
        return output


class _Extent:
    """This measures how large an output's text would be, and whether it has an end."""

    def __init__(self) -> None:
        self.distinct = 0
        self.ends = True
        # Holding a part keeps its id from going to another. The size is None while it is measured.
        self._sizes: dict[int, tuple[object, int | None]] = {}

    def of(self, value: object, depth: int) -> int:
        """Return how many values its text would have."""
        if id(value) in self._sizes:
            known = self._sizes[id(value)][1]
            self.ends = self.ends and known is not None
            return known or 1
        if (parts := _parts(value)) is None:
            return 1
        if depth > _DEEPEST:
            self.ends = False
            return 2 * _MOST_REPEATED
        self._sizes[id(value)] = value, None
        self.distinct += len(parts)
        size = 1
        for each in parts.values() if isinstance(parts, Mapping) else parts:
            size += 1 if type(each) in _SIMPLE else self.of(each, depth + 1)
        self._sizes[id(value)] = value, size
        return size


def _can_be_written(output: object) -> bool:
    try:
        jsonable(output)
    except Exception:
        return False
    return True


def _each_part_once(output: object) -> object:
    """Copy breadth first, so that each part is shown where it is nearest to the top."""
    top, seen = [output], {}
    waiting: deque[tuple[Any, Any, int]] = deque([(top, 0, 0)])
    while waiting:
        holder, key, depth = waiting.popleft()
        value = holder[key]
        if not (parts := _parts(value)):
            continue
        if id(value) in seen or depth > _DEEPEST:
            holder[key] = "<shown elsewhere>" if id(value) in seen else "<nested too deeply>"
            continue
        seen[id(value)] = value
        copy = holder[key] = dict(parts) if isinstance(parts, Mapping) else list(parts)
        keys = copy if isinstance(copy, dict) else range(len(copy))
        waiting += ((copy, each, depth + 1) for each in keys)
    return top[0]


def _parts(value: object) -> Collection[Any] | None:
    """Return a value's parts, without the fields that its class keeps out of its text."""
    if isinstance(value, Mapping | list | tuple | set | frozenset | deque):
        return value
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        hidden = {name for name, each in fields.items() if each.exclude or not each.repr}
        return {name: each for name, each in value if name not in hidden}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        shown = (each.name for each in dataclasses.fields(value) if each.repr)
        return {name: getattr(value, name) for name in shown}
    return vars(value) if isinstance(value, SimpleNamespace) else None
