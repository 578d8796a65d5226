"""Whatever a handler gives or raises, its call is answered."""

import asyncio
import itertools
from types import SimpleNamespace
from typing import Annotated, Any

import pytest
from helpers import active
from pydantic import BaseModel, PlainSerializer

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


def test_a_result_whose_parts_all_refer_to_each_other_is_shown_once(root):
    people = [SimpleNamespace(name=f"person {n}.") for n in range(30)]
    for each in people:
        each.knows = list(people)
    (result,) = active(root, tools=[Tool("t", handler=lambda: people)]).run([ToolCall("t")])
    assert [result.content.count(each.name) for each in people] == [1] * 30


def test_a_shared_part_is_shown_in_each_place_and_a_serializer_may_end_a_cycle(root):
    class Node(BaseModel):
        up: Annotated[Any, PlainSerializer(lambda _: "above")] = None

    node, row = Node(), {"a": 1}
    node.up = node
    engine = active(root, tools=[Tool("t", handler=lambda: [row, row, node])])
    assert engine.run([ToolCall("t")])[0].content == '[{"a": 1}, {"a": 1}, {"up": "above"}]'
