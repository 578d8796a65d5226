"""Whatever a handler gives or raises, its call is answered."""

import asyncio
import itertools

import pytest
from helpers import active

from hookengine import Tool, ToolCall


class Unprintable(Exception):
    def __repr__(self):
        raise RuntimeError

    __str__ = __repr__


class Hostile(str):
    __add__ = isascii = None


def fails_unprintably():
    raise Unprintable


def fails_midway():
    yield 1
    raise ValueError("midway")


def holds_itself():
    (rows := []).append(rows)
    return rows


@pytest.mark.parametrize(
    ("handler", "is_error"),
    [
        (Unprintable, False),
        (lambda: 10**5000, False),
        (lambda: Hostile("text"), False),
        (holds_itself, False),
        (lambda: iter("ab"), False),
        (fails_unprintably, True),
        (fails_midway, True),
        (itertools.count, True),
    ],
)
def test_an_odd_result_is_answered(root, handler, is_error):
    engine, call = active(root, tools=[Tool("t", handler=handler)]), ToolCall("t")
    results = [*engine.run([call]), *asyncio.run(engine.arun([call])), engine.run_manual("t")]
    assert [(each.is_error, bool(each.content)) for each in results] == [(is_error, True)] * 3
