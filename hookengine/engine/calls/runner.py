"""A call's one way through the engine. `Runner._handle` is that way, from start to end."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from hookengine.core.approvals import Approver
from hookengine.core.calls import BY_USER, Decision, ToolCall, ToolResult, refuse
from hookengine.core.effects import Executor
from hookengine.core.grants import Grant
from hookengine.core.states import ExecutionState
from hookengine.core.text import quoted, suggest
from hookengine.engine.calls import changes, observing, open_calls
from hookengine.engine.calls.checks import Refusal, first_refusal, question_for
from hookengine.engine.calls.executing import Execute, call_context, describe_failure, execute
from hookengine.engine.calls.gate import Gate
from hookengine.engine.calls.resolving import ResolvedCall, resolve
from hookengine.engine.calls.results import record
from hookengine.engine.calls.tickets import Ticket
from hookengine.engine.ledger_events import decision_event
from hookengine.engine.plugins import forbid_re_entry
from hookengine.engine.state import approvals, responses
from hookengine.engine.state.session import Session
from hookengine.engine.sync_async import Steps, Work
from hookengine.workspace import transaction

OnResult = Callable[[ToolResult], object]

_ATTEMPTS = 20
_UNSETTLED = Refusal(
    refuse("plugin", "gate", "The rules kept changing during the check. Send it again.")
)
_APPROVER_FAILED = Refusal(
    refuse("rejected", "approver", "Asking for approval failed. Tell the user.")
)
_CANCELLED = refuse("rejected", "cancelled", "Cancelled: this call did not run.")
_INTERRUPTED = "Cancelled while it ran. It may have done part of its work."


class _Route(NamedTuple):
    """How a call came in."""

    executor: Executor
    # The grant that the model's response began with. None for the host's own handshake.
    opening: Grant | None
    dispatcher: Execute | None = None
    on_result: OnResult = lambda result: None


class Runner:
    def __init__(self, session: Session, approver: Approver | None, context: Any) -> None:
        self.session = session
        self.gate = Gate(session, approver)
        self.context = context

    def _handle(self, call: ToolCall, route: _Route) -> Steps[Ticket]:
        """Resolve, check, ask, commit, execute, record.

        The first four start over whenever the user has answered or the grant has changed.
        """
        session, gate, by_host = self.session, self.gate, route.opening is None
        forbid_re_entry(session.engine())
        ticket: Ticket | None = None
        guarded_under: Grant | None = None
        approved, attempts = "", 0
        while ticket is None:
            if route.executor is Executor.HOST and (earlier := gate.repeat(call)):
                return earlier
            # 1. Resolve its effects.
            grant, attempts = session.settled(), attempts + 1
            resolved = resolve(session, call, grant, route.executor, by_host=by_host)
            # 2. Run the checks.
            would_refuse = None
            if attempts > _ATTEMPTS:
                refusal: Refusal | None = _UNSETTLED
            elif resolved is not None and not grant.is_enforced:
                refusal, would_refuse = gate.observe(resolved, route.opening)
            else:
                is_new = grant is not guarded_under
                refusal = first_refusal(
                    session, resolved, route.opening, gate.tickets, ask_guards=is_new
                )
            guarded_under = grant
            # 3. Ask the user.
            may_ask = grant.is_enforced and not refusal
            question = question_for(session, resolved) if resolved and may_ask else None
            if question and question.key == approved:
                question = None
            elif (
                question and gate.approver and approvals.standing(session, question) == "requested"
            ):
                answer = yield from gate.ask(gate.approver, question)
                if answer is not None:
                    approved = question.key if answer else ""
                    continue
                refusal = _APPROVER_FAILED
            # 4. Commit: write the ledger, and charge the budget.
            ticket = gate.commit(
                call, grant, resolved, refusal, question, by_host=by_host, would_refuse=would_refuse
            )
        if route.executor is Executor.HOST:
            # The host executes it, and then calls `record`.
            yield from self._begin_comparison(ticket, grant)
            open_calls.keep(session, ticket)
        elif not by_host:
            # 5. Execute. 6. Record.
            yield from self._execute_and_record(ticket, grant, route)
        return ticket

    def _execute_and_record(
        self, ticket: Ticket, grant: Grant | None, route: _Route
    ) -> Steps[None]:
        """Whatever happens, the call gets exactly one result. `grant` is None for the user's."""
        decision, resolved = ticket.decision, ticket.resolved
        output: object = decision.reply if decision else decision.message
        failed = not decision
        try:
            if (
                decision
                and resolved
                and (decision.reply is None or not resolved.entry.is_engines_alone)
            ):
                yield from self._begin_comparison(ticket, grant)
                context = call_context(self.session, resolved, grant, self.context)
                output = yield from execute(resolved, context, route.dispatcher)
        except (Exception, SystemExit) as error:
            output, failed = describe_failure(error), True
        except BaseException:
            output, failed = _INTERRUPTED, True
            raise
        finally:
            route.on_result(self._record(ticket, output, failed))

    # The ways in.

    def run(
        self, calls: Iterable[ToolCall], dispatcher: Execute | None, on_result: OnResult | None
    ) -> Steps[list[ToolResult]]:
        """One whole response. After a cancellation, the remaining calls are recorded as errors."""
        queue = list(calls)
        results: list[ToolResult] = []

        def keep(result: ToolResult) -> None:
            results.append(result)
            if on_result is not None:
                on_result(result)

        executor = Executor.HANDLER if dispatcher is None else Executor.DISPATCHER
        route = _Route(executor, self._open_response(), dispatcher, keep)
        try:
            for call in queue:
                yield from self._handle(call, route)
        finally:
            responses.end_response(self.session)
            for call in queue[len(results) :]:
                keep(self._record(Ticket(call, _CANCELLED), _CANCELLED.message, True))
        return results

    def authorize(self, call: ToolCall) -> Steps[Decision]:
        ticket = yield from self._handle(call, _Route(Executor.HOST, self._open_response()))
        return ticket.decision

    def record(self, call: ToolCall, output: object, *, is_error: bool) -> ToolResult:
        return self._record(
            open_calls.take(self.session, self.gate.tickets, call), output, is_error
        )

    def as_host(self, call: ToolCall) -> Steps[Ticket]:
        """The host's own handshake, proposal or widening. It counts at once."""
        return self._handle(call, _Route(Executor.HANDLER, None))

    def run_manual(self, call: ToolCall) -> Steps[ToolResult]:
        """The user's own call. It needs no intent, and changes no state."""
        session = self.session
        self._recover_patches()
        resolved = resolve(session, call, session.grant(), Executor.HANDLER)
        decision = _decide_for_the_user(session, call, resolved)
        about = (resolved.entry, resolved.effects) if resolved else (None, None)
        with session.changing():
            written = session.note(
                decision_event("manual", call, decision, None, *about, disk=session.disk)
            )
            if decision and resolved and not resolved.effects.safe and not written:
                decision = refuse(
                    "ledger", BY_USER, "The ledger cannot be written, so it did not run."
                )
            session.announce("on_decision", call=call, decision=decision)
        results: list[ToolResult] = []
        ticket = Ticket(call, decision, resolved=resolved, phase_visit=session.root.phase_visit)
        yield from self._execute_and_record(
            ticket, None, _Route(Executor.HANDLER, None, None, results.append)
        )
        return results[0]

    def tidy_up(self) -> None:
        """Before a new turn: no result will come for the calls of the last one."""
        self._recover_patches()
        for comparison in open_calls.comparisons(self.session, self.gate.tickets):
            changes.abandon(self.session, comparison)

    def _open_response(self) -> Grant:
        session = self.session
        self._recover_patches()
        opening = responses.open_response(session)
        # A call that follows `attempt_completion` in one response does not start a new request.
        if session.conversation.state is ExecutionState.REQUEST and not session.completed:
            session.begin_reasoning()
        return opening

    def _recover_patches(self) -> None:
        sandboxed = self.session.setup.catalog.policy.sandbox.enabled
        transaction.recover(self.session.disk, sandboxed=sandboxed)

    def _begin_comparison(self, ticket: Ticket, grant: Grant | None) -> Steps[None]:
        resolved = ticket.resolved
        if ticket.decision and resolved and resolved.effects.touches_files:
            work = Work(
                changes.begin,
                (self.session, resolved, grant and observing.as_judged(self.session, grant)),
            )
            # Reading the whole workspace must not hold an event loop up.
            ticket.comparison = (yield work) if resolved.effects.is_opaque else work.do()

    def _record(self, ticket: Ticket, output: object, is_error: bool) -> ToolResult:
        try:
            return record(self.session, ticket, output, is_error=is_error)
        finally:
            self.gate.tickets.remove(ticket)


def _decide_for_the_user(
    session: Session, call: ToolCall, resolved: ResolvedCall | None
) -> Decision:
    if resolved is None:
        hint = suggest(call.name, session.setup.catalog.entries)
        return refuse("unknown_tool", BY_USER, f"There is no tool {quoted(call.name)}. {hint}")
    if resolved.entry.is_engines_alone:
        message = f"{call.name} changes the engine's state, which a manual call never does."
        return refuse("invalid_arguments", BY_USER, message)
    if resolved.effects.problem is not None:
        message = f"Invalid arguments: {resolved.effects.problem}."
        return refuse("invalid_arguments", BY_USER, message)
    return Decision(True, "ok", BY_USER)
