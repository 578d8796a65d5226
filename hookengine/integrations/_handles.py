"""Intent handles keep state between calls, for a protocol that has no conversations."""

from __future__ import annotations

import secrets

from hookengine.core.calls import Decision, ToolCall
from hookengine.engine.facade import HookEngine
from hookengine.hosting import Host

HANDLE = "intent_handle"
_MOST_HANDLES = 1_000


class Handles:
    """Each handle names an engine in ACTION. All of them draw on the same budgets."""

    def __init__(self, locked: HookEngine) -> None:
        self.locked = locked
        self._engines: dict[str, HookEngine] = {}
        self._last_call = ToolCall("")

    def read_files(self) -> None:
        """Reload the configuration between calls.

        This counts as the last call again, so that the user's rejection of it still holds.
        """
        Host(self.locked).begin_call(self._last_call)

    def engine_for(self, call: ToolCall, handle: object) -> HookEngine:
        """Return the handle's engine, or the locked one if the handle is not live.

        Each call reloads the configuration.
        """
        if self._selects(call):
            engine = Host(self.locked).sibling()
        else:
            engine = (
                self._engines.get(handle, self.locked) if isinstance(handle, str) else self.locked
            )
        Host(engine).begin_call(call)
        self._last_call = call
        return engine

    def issue(self, engine: HookEngine, call: ToolCall, decision: Decision) -> str | None:
        """Return a new handle if this call has selected an intent, and otherwise None."""
        if not decision or not self._selects(call) or engine.active_intent is None:
            return None
        handle = secrets.token_hex(16)
        self._engines[handle] = engine
        if len(self._engines) > _MOST_HANDLES:
            del self._engines[next(iter(self._engines))]
        return handle

    def _selects(self, call: ToolCall) -> bool:
        entry = self.locked.tools.entries.get(call.name)
        return entry is not None and entry.unlocks
