"""A tool's output, as the text that the model reads."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import islice
from typing import Self

from hookengine.core.errors import ToolError
from hookengine.core.text import describe, jsonable
from hookengine.engine.tangles import untangled

_MOST_ITEMS = 1_000_000


class TextOf(str):
    """An output that an adapter has made into text, with the data that it stands for."""

    data: object

    def __new__(cls, text: str, data: object) -> Self:
        made = super().__new__(cls, text)
        made.data = data
        return made


def drained(output: object) -> object:
    """A generator does its work only as it is read, so that is part of the call."""
    if not isinstance(output, Iterator):
        return output
    items = list(islice(output, _MOST_ITEMS + 1))
    if len(items) > _MOST_ITEMS:
        raise ToolError(f"The tool gave over {_MOST_ITEMS:,} items.")
    return items


def as_text(output: object) -> str:
    """The text that `HookEngine.record` makes of a tool's output. It never raises."""
    try:
        if output is None or isinstance(output, str):
            return "" if output is None else str.__str__(output)
        if isinstance(output, bytes):
            return output.decode(errors="replace")
        plain = jsonable(untangled(drained(output)))
        return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    except Exception:  # A host's object can fail to serialize in any way.
        return describe(output, repr)
