"""What one session's hook processes hand on to each other, under `.orchestration/state/`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hookengine.core.errors import ConfigError
from hookengine.engine.watch import Watch, read_survey
from hookengine.workspace.atomic import write_atomically
from hookengine.workspace.layout import STATE, file_stem
from hookengine.workspace.survey import Survey

_VERSION = 1


class Store:
    """Use it only while holding the lock on `path`."""

    def __init__(self, root: Path, session_id: str) -> None:
        self._folder = root / STATE / "claude-code" / file_stem(session_id)
        self.path = self._folder / "session.json"
        self._survey = self._folder / "survey.json"

    def load(self) -> dict[str, Any]:
        """The main agent's snapshot, and those of sub-agents that selected on their own."""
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

    def put_watch(self, call_id: str, watch: Watch) -> None:
        write_atomically(self._watch(call_id), json.dumps(vars(watch)).encode())

    def take_watch(self, call_id: str) -> Watch | None:
        return _take(self._watch(call_id)) if self._watch(call_id).exists() else None

    def take_watches(self) -> Iterator[Watch]:
        return map(_take, sorted(self._folder.glob("call-*.json")))

    def load_survey(self) -> Survey:
        """Only saves reading files again, so damage is no error."""
        try:
            return read_survey(json.loads(self._survey.read_bytes()))
        except (OSError, ValueError, TypeError, AttributeError):
            return {}

    def save_survey(self, survey: Survey) -> None:
        write_atomically(self._survey, json.dumps(survey).encode())

    def _watch(self, call_id: str) -> Path:
        return self._folder / f"call-{file_stem(str(call_id))}.json"


def _take(path: Path) -> Watch:
    content = path.read_bytes()
    path.unlink()
    data = json.loads(content)
    return Watch(**{**data, "before": read_survey(data["before"])})
