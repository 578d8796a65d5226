"""The last two steps of a call, executing and recording. Each call gets exactly one result."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from hookengine.core.calls import BY_USER, ToolCall, ToolResult, refuse
from hookengine.core.grants import Grant
from hookengine.engine.calls import changes, observing, results
from hookengine.engine.calls.executing import Execute, call_context, describe_failure, execute
from hookengine.engine.calls.tickets import Ticket, Tickets
from hookengine.engine.plugins import withheld
from hookengine.engine.state import running
from hookengine.engine.state.session import Session
from hookengine.engine.sync_async import Steps, drive, off_any_loop

OnResult = Callable[[ToolResult], object]

_CANCELLED = refuse("rejected", "cancelled", "Cancelled: this call did not run.")
_INTERRUPTED = "Cancelled while it ran. It may have done part of its work."


def _ignore(result: ToolResult) -> None:
    pass


class Carrier:
    def __init__(self, session: Session, tickets: Tickets, context: Any) -> None:
        self._session = session
        self._tickets = tickets
        self._context = context

    def carry_out(
        self,
        ticket: Ticket,
        grant: Grant | None,
        dispatcher: Execute | None = None,
        on_result: OnResult = _ignore,
    ) -> Steps[ToolResult]:
        """`grant` is None for the user's own call."""
        decision, resolved = ticket.decision, ticket.resolved
        output: object = decision.reply if decision else decision.message
        failed = not decision
        try:
            if decision and resolved and not (decision.reply and resolved.entry.is_engines_alone):
                yield from self.begin_comparison(ticket, grant)
                context = call_context(self._session, resolved, grant, self._context)
                output = yield from execute(resolved, context, dispatcher)
        except (Exception, SystemExit) as error:
            output, failed = describe_failure(error), True
        except GeneratorExit:
            raise
        except BaseException:
            yield from self.record(ticket, _INTERRUPTED, on_result, failed=True, is_ours=True)
            raise
        return (yield from self.record(ticket, output, on_result, failed=failed))

    def begin_comparison(self, ticket: Ticket, grant: Grant | None) -> Steps[None]:
        session, resolved = self._session, ticket.resolved
        if ticket.decision and resolved and resolved.effects.touches_files:

            def begin() -> None:
                judged = grant and observing.as_judged(session, grant)
                ticket.comparison = changes.begin(session, resolved, judged)

            yield from off_any_loop(begin, True)

    def record(
        self,
        ticket: Ticket,
        output: object,
        on_result: OnResult = _ignore,
        *,
        failed: bool,
        is_ours: bool = False,
    ) -> Steps[ToolResult]:
        """`is_ours` if the output is the engine's own text, which no plugin need see."""
        session, call = self._session, ticket.call
        # The result of the user's own call goes to the user, and not to the model.
        transforms = (
            session.hooks.has("transform_result")
            and ticket.decision.rule != BY_USER
            and not is_ours
        )
        stages: list[ToolResult] = []

        def store() -> None:
            try:
                stages.append(results.record(session, ticket, output, is_error=failed))
            finally:
                self._tickets.remove(ticket)
                running.end(ticket)

        try:
            yield from off_any_loop(store, session.may_wait or ticket.comparison is not None)
            if transforms:
                transform = partial(session.hooks.transformed, session.engine(), call, stages[0])
                stages.append((yield from off_any_loop(transform, session.hooks.has_async)))
        finally:
            if stages:
                result = withheld(stages[0]) if transforms and len(stages) == 1 else stages[-1]
                session.announce("on_tool_result", call=call, result=result)
                on_result(result)
        return result

    def cancel(self, call: ToolCall) -> ToolResult:
        ticket = Ticket(call, _CANCELLED)
        return drive(self.record(ticket, _CANCELLED.message, failed=True, is_ours=True))
