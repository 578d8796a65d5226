"""The last console conversation, kept for `chat --resume`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hookengine.core.calls import Decision, ToolCall, ToolResult
from hookengine.core.errors import ConfigError
from hookengine.core.text import jsonable
from hookengine.engine.facade import HookEngine
from hookengine.providers.model import Message
from hookengine.workspace.atomic import write_atomically
from hookengine.workspace.layout import STATE

_FILE = f"{STATE}/chat.json"
_VERSION = 1


def save_chat(root: Path, engine: HookEngine, messages: Sequence[Message]) -> None:
    # Calls that have no results yet would make the history invalid for any provider.
    unanswered = bool(messages) and messages[-1].role == "assistant" and bool(messages[-1].calls)
    kept = [asdict(message) for message in messages[: len(messages) - unanswered]]
    data = {"version": _VERSION, "snapshot": engine.snapshot(), "messages": kept}
    write_atomically(root / _FILE, json.dumps(data, default=jsonable).encode(), mode=0o600)


def resume_chat(root: Path, engine: HookEngine) -> list[Message]:
    path, remedy = root / _FILE, "Start one without --resume."
    if not path.exists():
        raise ConfigError("there is no conversation to resume", remedy=remedy)
    try:
        data = json.loads(path.read_bytes())
        if data["version"] != _VERSION:
            raise ConfigError("the chat was saved by a newer version", file=path, remedy=remedy)
        messages, snapshot = [_message(each) for each in data["messages"]], data["snapshot"]
    except (ValueError, KeyError, TypeError) as error:
        raise ConfigError(
            f"the saved chat is damaged: {error!r}", file=path, remedy=remedy
        ) from None
    engine.restore(snapshot)
    return messages


def _message(data: dict[str, Any]) -> Message:
    calls = [ToolCall(each["name"], each["arguments"], each["id"]) for each in data["calls"]]
    results = [
        ToolResult(each["call_id"], each["content"], each["is_error"], _decision(each["decision"]))
        for each in data["results"]
    ]
    return Message(data["role"], data["text"], calls, results, data["native"])


def _decision(data: dict[str, Any]) -> Decision:
    refusal = data.get("would_refuse")
    return Decision(**{**data, "would_refuse": refusal and Decision(**refusal)})
