"""`InnerHost`: what only this package's own loop, console and adapters need. It is not public."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from hookengine.core.calls import Code, ToolCall
from hookengine.core.config.intents import Intent
from hookengine.core.config.phases import Phase
from hookengine.core.config.traits import PROPOSAL, WIDENING
from hookengine.core.errors import HandshakeError
from hookengine.core.states import ExecutionState
from hookengine.core.text import listed
from hookengine.engine import shown
from hookengine.engine.host import Host
from hookengine.engine.state import (
    phasing,
    running,
    selection,
)


class InnerHost(Host):
    def definitions(self) -> list[dict[str, Any]]:
        """Like `llm_tools()`, but it tells no observer, since `begin_round()` has done that."""
        return shown.shown(self._session).definitions()

    def why_hidden(
        self, state: ExecutionState, phase: Phase | None = None, intent: Intent | None = None
    ) -> dict[str, Code]:
        """The refusal code of each tool that would be hidden in that state and phase."""
        return shown.reasons_hidden(self._session, state, phase, intent)

    def accept(self, call: ToolCall) -> Intent:
        """Make a `propose_intent` or `widen_intent` call in the user's name, so nobody is asked.

        Raises `HandshakeError`. Never pass it text that a model wrote.
        """
        if call.name not in (PROPOSAL, WIDENING) or not self.engine.policy.proposals.enabled:
            raise HandshakeError(
                f"This takes {PROPOSAL} or {WIDENING}, and `proposals: true` in the policy."
            )
        return self._call_as_host(call).intent

    def in_a_tool(self) -> AbstractContextManager[None]:
        """Around a tool that the host runs, so that no prompt inside counts as the user's words."""
        return running.in_a_tool()

    @property
    def is_prepared(self) -> bool:
        """Whether the turn has been set up, by a handshake or `begin_request`, and not yet used."""
        return self._session.conversation.prepared

    @property
    def intent_ids(self) -> frozenset[str] | None:
        """What `begin_request` has limited the choice of intents to."""
        return self._session.conversation.intent_ids

    @property
    def workflow(self) -> tuple[Phase, ...]:
        """The phases. A sub-agent has none of its own."""
        return self._session.conversation.workflow

    def selectable(self) -> list[Intent]:
        """The intents that a handshake could ask for now."""
        return selection.selectable(self._session)

    def unmet(self) -> list[str]:
        """The tools that must still succeed before the present phase is left."""
        return self._session.conversation.unmet()

    def within_reach(self, names: Iterable[str]) -> list[str]:
        """Those of these tools that the model can call now, or could after a handshake."""
        return phasing.within_reach(self._session, listed(names))
