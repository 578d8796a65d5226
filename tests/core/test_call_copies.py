"""What the gate has checked cannot be changed from outside."""

import pytest

from hookengine import ToolCall


@pytest.mark.parametrize("more", [{}, {"lines": ["a"]}])
def test_a_call_keeps_its_arguments_when_the_given_ones_change(more):
    given = {"path": "a.py", **more}
    call = ToolCall("write", given)
    given["path"] = "b.py"
    given.get("lines", []).append("b")
    assert call.arguments == {"path": "a.py", **{key: ["a"] for key in more}}


def test_a_key_that_is_no_text_is_a_problem_even_among_texts():
    call = ToolCall("write", {"path": "a.py", 1: "x"})
    assert (call.arguments, call.problem) == ({}, "the arguments must be a JSON object")
