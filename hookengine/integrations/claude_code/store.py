"""What one session's hook processes hand on to each other, under `.orchestration/state/`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hookengine.core.errors import ConfigError
from hookengine.workspace.atomic import write_atomically
from hookengine.workspace.layout import STATE, file_stem

_VERSION = 1


class Store:
    """Use it only while holding the lock on `path`."""

    def __init__(self, root: Path, session_id: str) -> None:
        self._folder = root / STATE / "claude-code" / file_stem(session_id)
        self.path = self._folder / "session.json"

    def load(self) -> dict[str, Any]:
        """The main agent's snapshot, and those of its sub-agents."""
        if not self.path.exists():
            return {"version": _VERSION, "main": None, "agents": {}, "new_turn": True}
        try:
            state: dict[str, Any] = json.loads(self.path.read_bytes())
            if state["version"] == _VERSION and {"main", "agents", "new_turn"} <= set(state):
                return state
        except (ValueError, KeyError, TypeError):
            pass
        raise ConfigError(
            "the state is damaged or newer", file=self.path, remedy="Delete this file."
        )

    def save(self, state: dict[str, Any]) -> None:
        write_atomically(self.path, json.dumps(state).encode())

    def put_call(self, running: dict[str, Any]) -> None:
        write_atomically(self._call(running["id"]), json.dumps(running).encode())

    def take_call(self, call_id: str, tool: str) -> dict[str, Any] | None:
        path = self._call(call_id)
        return _take(path, call_id, tool) if path.exists() else None

    def take_calls(self) -> Iterator[dict[str, Any]]:
        return (_take(path, path.name, "") for path in sorted(self._folder.glob("call-*.json")))

    def _call(self, call_id: str) -> Path:
        return self._folder / f"call-{file_stem(call_id)}.json"


def _take(path: Path, call_id: str, tool: str) -> dict[str, Any]:
    content = path.read_bytes()
    path.unlink()
    data: dict[str, Any] = json.loads(content)
    if "comparison" in data:
        return data
    # Release 0.1.0 stored the comparison alone.
    return {
        "id": call_id,
        "tool": tool,
        "rule": "hook",
        "intent_id": data["intent_id"],
        "comparison": data,
    }
