"""The last console conversation, kept for `chat --resume`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from hookengine.core.errors import ConfigError
from hookengine.core.text import jsonable
from hookengine.engine.facade import HookEngine
from hookengine.providers.model import Message
from hookengine.task import history
from hookengine.workspace.atomic import write_atomically
from hookengine.workspace.layout import STATE

_FILE = f"{STATE}/chat.json"
_VERSION = 1


def save_chat(
    root: Path, engine: HookEngine, messages: Sequence[Message], *, finished: bool
) -> None:
    kept = history.as_data(history.answered(messages))
    data = {
        "version": _VERSION,
        "snapshot": engine.snapshot(),
        "messages": kept,
        "finished": finished,
    }
    write_atomically(root / _FILE, json.dumps(data, default=jsonable).encode(), mode=0o600)


def resume_chat(root: Path, engine: HookEngine) -> tuple[list[Message], bool]:
    """The history, and whether its last turn was completed."""
    path, remedy = root / _FILE, "Start one without --resume."
    if not path.exists():
        raise ConfigError("there is no conversation to resume", remedy=remedy)
    try:
        data = json.loads(path.read_bytes())
        if data["version"] != _VERSION:
            raise ConfigError("the chat was saved by a newer version", file=path, remedy=remedy)
        messages, snapshot = list(map(history.read_message, data["messages"])), data["snapshot"]
    except (ValueError, KeyError, TypeError) as error:
        raise ConfigError(
            f"the saved chat is damaged: {error!r}", file=path, remedy=remedy
        ) from None
    engine.restore(snapshot)
    return messages, data.get("finished") is True
