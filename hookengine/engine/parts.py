"""The working parts that an engine's two public faces have in common."""

from __future__ import annotations

from collections.abc import Callable

from hookengine.core.calls import ToolCall
from hookengine.core.errors import HandshakeError, HookEngineError
from hookengine.core.prompts import IntentContext
from hookengine.engine.calls.runner import Runner
from hookengine.engine.state.session import Session
from hookengine.engine.sync_async import drive


class Parts:
    _session: Session
    _runner: Runner

    def _use(self, runner: Runner) -> None:
        self._session, self._runner = runner.session, runner

    def _use_those_of(self, other: Parts) -> None:
        self._use(other._runner)

    @staticmethod
    def _session_of(other: Parts) -> Session:
        return other._session

    def _start_beside(self, other: Parts, start: Callable[[Session], Session]) -> None:
        theirs = other._runner
        self._use(Runner(start(theirs.session), theirs.gate.approver, theirs.context))

    def _call_as_host(self, call: ToolCall) -> IntentContext:
        ticket = drive(self._runner.as_host(call))
        if not isinstance(ticket.reply, IntentContext):
            raise HandshakeError(ticket.decision.message)
        return ticket.reply

    def _only_on_parent(self, what: str) -> None:
        if self._session.parent is not None:
            raise HookEngineError(f"{what} could widen a sub-agent's grant. Use its parent.")
