"""Intent handles: cross-call state for a protocol that has no conversations."""

from __future__ import annotations

import secrets
from contextlib import suppress

from hookengine.core.calls import Decision, ToolCall, signature
from hookengine.core.errors import ConfigError
from hookengine.core.traits import HANDSHAKE
from hookengine.engine.facade import HookEngine

_MOST_HANDLES = 1_000


class Handles:
    """Each handle names an engine in ACTION. All of them draw on the same budgets."""

    def __init__(self, locked: HookEngine) -> None:
        self.locked = locked
        self._engines: dict[str, HookEngine] = {}
        self._last_call = ""

    def engine_for(self, call: ToolCall, handle: object) -> HookEngine:
        """Without a live handle that is the locked engine. Each call reads the files again."""
        if signature(call) != self._last_call:
            # There are no turns here, so a rejection stands only while the call is repeated.
            self.locked._session.conversation.approvals.rejected.clear()
            self._last_call = signature(call)
        self._refresh()
        if call.name == HANDSHAKE:
            return self.locked._sibling()
        engine = self._engines.get(handle, self.locked) if isinstance(handle, str) else self.locked
        engine._session.close_response()
        return engine

    def issue(self, engine: HookEngine, decision: Decision) -> str | None:
        """A new handle, if this decision was a handshake that succeeded."""
        if not decision or decision.reply is None or engine.active_intent is None:
            return None
        handle = secrets.token_hex(16)
        self._engines[handle] = engine
        if len(self._engines) > _MOST_HANDLES:
            del self._engines[next(iter(self._engines))]
        return handle

    def _refresh(self) -> None:
        before = self.locked._session.setup
        with suppress(ConfigError):  # Nothing is granted then, and the handshake says why.
            self.locked._turns.refresh()
        if (setup := self.locked._session.setup) != before:
            for engine in self._engines.values():
                engine._turns.adopt(setup)
