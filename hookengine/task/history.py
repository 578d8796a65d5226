"""This module turns a task's messages into JSON data, and back."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from hookengine.core.calls import Decision, ToolCall, ToolResult
from hookengine.core.text import jsonable
from hookengine.providers.model import Message


def as_data(items: Sequence[Message | ToolCall]) -> list[Any]:
    data: list[Any] = json.loads(json.dumps([asdict(each) for each in items], default=jsonable))
    return data


def answered(messages: Sequence[Message]) -> Sequence[Message]:
    """Drop a last message whose calls have no results yet, which every provider would reject."""
    is_open = messages and messages[-1].role == "assistant" and messages[-1].calls
    return messages[:-1] if is_open else messages


def read_message(data: Mapping[str, Any]) -> Message:
    """Read a stored message. Raise KeyError, TypeError or ValueError if it is damaged."""
    if data["role"] not in ("user", "assistant", "tool") or not isinstance(data["text"], str):
        raise ValueError("a message has no role or no text")
    calls, results = tuple(map(read_call, data["calls"])), tuple(map(_result, data["results"]))
    return Message(data["role"], data["text"], calls, results, data["native"])


def read_call(data: Mapping[str, Any]) -> ToolCall:
    return ToolCall(data["name"], data["arguments"], data["id"], data.get("problem"))


def _result(data: Mapping[str, Any]) -> ToolResult:
    refusal = data["decision"].get("would_refuse")
    decision = Decision(**{**data["decision"], "would_refuse": refusal and Decision(**refusal)})
    files = (tuple(data.get(key, ())) for key in ("outside_scope", "changed"))
    return ToolResult(data["call_id"], data["content"], data["is_error"], decision, *files)
