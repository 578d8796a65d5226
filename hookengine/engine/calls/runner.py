"""A call's one way through the engine. `Runner._handle` is that way, from start to end."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from hookengine.core.approvals import Approver
from hookengine.core.calls import BY_USER, VERIFYING, Decision, ToolCall, ToolResult, refuse
from hookengine.core.config.intents import id_of
from hookengine.core.effects import Executor
from hookengine.core.grants import Grant
from hookengine.core.states import ExecutionState
from hookengine.core.text import quoted, suggest
from hookengine.engine.calls import changes, completing, observing, open_calls
from hookengine.engine.calls.checks import Refusal, Verdict
from hookengine.engine.calls.engine_tools import BEHAVIOURS
from hookengine.engine.calls.executing import Execute, call_context, describe_failure, execute
from hookengine.engine.calls.gate import UNRECORDED, Gate
from hookengine.engine.calls.resolving import ResolvedCall, resolve
from hookengine.engine.calls.results import record
from hookengine.engine.calls.tickets import Ticket
from hookengine.engine.ledger_events import decision_event
from hookengine.engine.plugins import forbid_re_entry, withheld
from hookengine.engine.state import approvals, phasing, responses, work
from hookengine.engine.state.session import Session
from hookengine.engine.sync_async import Steps, Work
from hookengine.workspace import transaction

T = TypeVar("T")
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
        judged, judged_under = Verdict(), None
        approved, attempts = "", 0
        while ticket is None:
            if route.executor is Executor.HOST and (earlier := gate.repeat(call)):
                return earlier
            # 1. Resolve its effects.
            grant, attempts = session.settled(), attempts + 1
            resolved = resolve(session, call, grant, route.executor, by_host=by_host)
            # 2. Run the checks. Guards are asked once for each grant.
            said = judged.guards_said if grant is judged_under else None
            judged = yield from self._with_hooks(gate.judge, resolved, route.opening, said)
            judged, judged_under = Verdict(_UNSETTLED) if attempts > _ATTEMPTS else judged, grant
            # 3. Ask the user.
            question = judged.question
            standing = approvals.standing(session, question) if question else "approved"
            if question and question.key == approved:
                judged, standing = judged._replace(question=None), "approved"
            elif question and gate.approver and standing == "requested":
                answer = yield from gate.ask(gate.approver, question)
                if answer is not None:
                    approved = question.key if answer else ""
                    continue
                judged = Verdict(_APPROVER_FAILED)
            is_completion = (
                resolved and resolved.entry.engine_tool and BEHAVIOURS[call.name].verifies
            )
            if is_completion and not judged.refusal and standing == "approved":
                unfinished = yield from self._verify()
                judged = judged if unfinished is None else Verdict(Refusal(unfinished))
            # 4. Commit: write the ledger, and charge the budget.
            ticket = gate.commit(call, grant, resolved, judged, by_host=by_host)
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
            route.on_result(self._announce(ticket, self._record(ticket, _INTERRUPTED, True)))
            raise
        result = self._record(ticket, output, failed)
        try:
            result = yield from self._with_hooks(self._transformed, ticket, result)
        except BaseException:
            result = withheld(result)
            raise
        finally:
            route.on_result(self._announce(ticket, result))

    def _verify(self) -> Steps[Decision | None]:
        """Run the `verify_commands` that are owed, as the built-in shell runs any command."""
        session, changes_before = self.session, self.session.changes
        owed = completing.verifications(session)
        if owed is None:
            return completing.BARRED
        for resolved in owed:
            call, intent_id = resolved.call, id_of(resolved.grant.intent)
            decision = Decision(True, "ok", VERIFYING)
            about = (intent_id, resolved.entry, resolved.effects)
            if not session.note(
                decision_event("verify", call, decision, *about, disk=session.disk)
            ):
                return UNRECORDED
            session.announce("on_decision", call=call, decision=decision)
            results: list[ToolResult] = []
            route = _Route(Executor.HANDLER, None, None, results.append)
            yield from self._execute_and_record(
                Ticket(call, decision, intent_id, resolved), resolved.grant, route
            )
            if results[0].is_error:
                return completing.failure(call, results[0], resolved.grant)
        return (
            None
            if not owed or work.note_verified(session, changes_before)
            else completing.OVERTAKEN
        )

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
                ticket = Ticket(call, _CANCELLED)
                keep(self._announce(ticket, self._record(ticket, _CANCELLED.message, True)))
        return results

    def authorize(self, call: ToolCall) -> Steps[Decision]:
        ticket = yield from self._handle(call, _Route(Executor.HOST, self._open_response()))
        return ticket.decision

    def record(self, call: ToolCall, output: object, *, is_error: bool) -> ToolResult:
        ticket = open_calls.take(self.session, self.gate.tickets, call)
        result = self._record(ticket, output, is_error)
        return self._announce(ticket, self._transformed(ticket, result))

    def finish_phase(self) -> Steps[Decision | None]:
        """The model has answered without a call. That meets what `attempt_completion` meets."""
        session = self.session
        is_last, redact = completing.is_last_phase(session), session.setup.catalog.redact
        if (unfinished := phasing.finish_phase(session)) is not None:
            return refuse("phase", "requires", unfinished)
        if not (is_last and session.grant().is_enforced):
            return None
        if (veto := completing.veto(session)) is not None:
            return replace(veto, message=redact(veto.message))
        return (yield from self._verify())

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
            begin = Work(
                changes.begin,
                (self.session, resolved, grant and observing.as_judged(self.session, grant)),
            )
            # Reading the whole workspace must not hold an event loop up.
            ticket.comparison = (yield begin) if resolved.effects.is_opaque else begin.do()

    def _with_hooks(self, function: Callable[..., T], *arguments: Any) -> Steps[T]:
        if not self.session.hooks.has_async:
            return function(*arguments)
        result: T = yield Work(function, arguments, awaits_hooks=True)
        return result

    def _transformed(self, ticket: Ticket, result: ToolResult) -> ToolResult:
        """The result of the user's own call goes to the user, and not to the model."""
        if ticket.decision.rule == BY_USER:
            return result
        return self.session.hooks.transformed(self.session.engine(), ticket.call, result)

    def _announce(self, ticket: Ticket, result: ToolResult) -> ToolResult:
        self.session.announce("on_tool_result", call=ticket.call, result=result)
        return result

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
