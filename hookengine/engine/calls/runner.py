"""A call's one way through the engine. `Runner._handle` is that way, from start to end."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from hookengine.core.approvals import Approver
from hookengine.core.calls import BY_USER, VERIFYING, Decision, ToolCall, ToolResult, refuse
from hookengine.core.config.intents import id_of
from hookengine.core.effects import Executor
from hookengine.core.grants import Grant
from hookengine.core.states import ExecutionState
from hookengine.core.text import quoted, suggest
from hookengine.engine.calls import changes, completing, open_calls
from hookengine.engine.calls.carrying import Carrier, OnResult
from hookengine.engine.calls.checks import Refusal, Verdict, guards_verdict
from hookengine.engine.calls.engine_tools import BEHAVIOURS
from hookengine.engine.calls.executing import Execute
from hookengine.engine.calls.gate import UNRECORDED, Gate
from hookengine.engine.calls.resolving import ResolvedCall, resolve
from hookengine.engine.calls.tickets import Ticket
from hookengine.engine.ledger_events import decision_event
from hookengine.engine.plugins import forbid_re_entry
from hookengine.engine.state import approvals, phasing, responses, running, work
from hookengine.engine.state.session import Session
from hookengine.engine.sync_async import Steps, Work, off_any_loop, together
from hookengine.workspace import transaction

_ATTEMPTS = 20
_UNSETTLED = Refusal(
    refuse("plugin", "gate", "The rules kept changing during the check. Send it again.")
)
_APPROVER_FAILED = Refusal(
    refuse("rejected", "approver", "Asking for approval failed. Tell the user.")
)


class _Route(NamedTuple):
    """How a call came in."""

    executor: Executor
    # The grant that the model's response began with. None for the host's own handshake.
    opening: Grant | None
    dispatcher: Execute | None = None
    on_result: OnResult = lambda result: None
    # Where its execution waits, to run together with others.
    batch: list[Steps[ToolResult]] | None = None


class Runner:
    def __init__(self, session: Session, approver: Approver | None, context: Any) -> None:
        self.session = session
        self.gate = Gate(session, approver)
        self.context = context
        self._carrier = Carrier(session, self.gate.tickets, context)

    def _handle(self, call: ToolCall, route: _Route) -> Steps[Ticket]:
        """Resolve, check, ask, commit, execute, record.

        The first four start over whenever the user has answered or the grant has changed.
        """
        session, gate, by_host = self.session, self.gate, route.opening is None
        forbid_re_entry(session.engine())
        # Observers get a call of their own, so that they cannot change the one that runs.
        call, told = _copy_of(call), _copy_of(call) if session.hooks.plugins else call
        ticket: Ticket | None = None
        judged, judged_under = Verdict(), None
        approved, attempts = "", 0
        while ticket is None:
            if route.executor is Executor.HOST and (earlier := gate.repeat(call)):
                return earlier
            # 1. Resolve its effects. 2. Run the checks. Guards are asked once for each grant.
            grant, attempts = session.settled(), attempts + 1
            said = judged.guards_said if grant is judged_under else None
            resolved, judged = yield from self._examine(call, grant, route, said)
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
            verifies = resolved and resolved.entry.engine_tool and BEHAVIOURS[call.name].verifies
            if verifies and not judged.refusal and standing == "approved":
                unfinished = yield from self._verify()
                judged = judged if unfinished is None else Verdict(Refusal(unfinished))
            # 4. Commit: write the ledger, and charge the budget.
            commit = partial(gate.commit, told, grant, resolved, judged, by_host=by_host)
            ticket = yield from off_any_loop(commit, session.may_wait)
        if ticket.decision and ticket.decision.reply is None:
            running.begin(ticket)
        if route.executor is Executor.HOST:
            # The host executes it, and then calls `record`.
            yield from self._carrier.begin_comparison(ticket, grant)
            open_calls.keep(session, ticket)
        elif not by_host:
            # 5. Execute. 6. Record.
            steps = self._carrier.carry_out(ticket, grant, route.dispatcher, route.on_result)
            if route.batch is None:
                yield from steps
            else:
                route.batch.append(steps)
        return ticket

    def _examine(
        self, call: ToolCall, grant: Grant, route: _Route, guards_said: str | None
    ) -> Steps[tuple[ResolvedCall | None, Verdict]]:
        """What looks at the disk keeps off an event loop. Guards stay on it, where they can."""
        session, entry = self.session, grant.catalog.entries.get(call.name)
        at_once = session.may_wait or not grant.is_enforced or guards_said is not None

        def examine() -> tuple[ResolvedCall | None, Verdict]:
            resolved = resolve(session, call, grant, route.executor, by_host=route.opening is None)
            return resolved, self.gate.judge(
                resolved, route.opening, guards_said if at_once else ""
            )

        is_slow = session.may_wait or (entry is not None and entry.has_effects)
        resolved, judged = yield from off_any_loop(examine, is_slow)
        if resolved and session.hooks.plugins and not (at_once or judged.refusal):
            judged = guards_verdict(session, resolved)
        return resolved, judged

    def _verify(self) -> Steps[Decision | None]:
        """Run the `verify_commands` that are owed, as the built-in shell runs any command."""
        session, changes_before = self.session, self.session.changes
        owed = completing.verifications(session)
        if owed is None:
            return completing.BARRED
        for resolved in owed:
            call, grant, decision = resolved.call, resolved.grant, Decision(True, "ok", VERIFYING)
            about = (id_of(grant.intent), resolved.entry, resolved.effects)
            event = decision_event("verify", call, decision, *about, disk=session.disk)
            if not session.note(event):
                return UNRECORDED
            session.announce("on_decision", call=_copy_of(call), decision=decision)
            ticket = Ticket(call, decision, id_of(grant.intent), resolved)
            result = yield from self._carrier.carry_out(ticket, grant)
            if result.is_error:
                return completing.failure(call, result, grant)
        is_settled = not owed or work.note_verified(session, changes_before)
        return None if is_settled else completing.OVERTAKEN

    # The ways in.

    def run(
        self,
        calls: Iterable[ToolCall],
        dispatcher: Execute | None,
        on_result: OnResult | None,
        *,
        parallel: bool,
    ) -> Steps[list[ToolResult]]:
        """One whole response. After a cancellation, the remaining calls are recorded as errors."""
        queue = list(calls)
        arrived: dict[int, ToolResult] = {}
        results: list[ToolResult] = []

        def keep(place: int, result: ToolResult) -> None:
            arrived[place] = result
            while len(results) in arrived:
                results.append(arrived[len(results)])
                if on_result is not None:
                    on_result(results[-1])

        executor = Executor.HANDLER if dispatcher is None else Executor.DISPATCHER
        opening = yield from off_any_loop(self._open_response, self.session.may_wait)
        batch: list[Steps[ToolResult]] = []
        try:
            for place, call in enumerate(queue):
                joins = parallel and self._only_reads(call)
                if batch and not joins:
                    yield Work(together, (batch,))
                    batch = []
                route = _Route(executor, opening, dispatcher, partial(keep, place))
                yield from self._handle(call, route._replace(batch=batch if joins else None))
            if batch:
                yield Work(together, (batch,))
        finally:
            responses.end_response(self.session)
            for place in [each for each in range(len(queue)) if each not in arrived]:
                keep(place, self._carrier.cancel(queue[place]))
        return results

    def _only_reads(self, call: ToolCall) -> bool:
        resolved = resolve(self.session, call, self.session.grant(), Executor.HANDLER)
        if resolved is None or resolved.entry.engine_tool is not None:
            return False
        return resolved.effects.safe and not resolved.effects.writes

    def authorize(self, call: ToolCall) -> Steps[Decision]:
        ticket = yield from self._handle(call, _Route(Executor.HOST, self._open_response()))
        return ticket.decision

    def record(self, call: ToolCall, output: object, *, is_error: bool) -> Steps[ToolResult]:
        ticket = open_calls.take(self.session, self.gate.tickets, call)
        return self._carrier.record(ticket, output, failed=is_error)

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
            session.announce("on_decision", call=_copy_of(call), decision=decision)
        ticket = Ticket(call, decision, resolved=resolved, phase_visit=session.root.phase_visit)
        return (yield from self._carrier.carry_out(ticket, None))

    def tidy_up(self) -> None:
        """Before a new turn: no result will come for the calls of the last one."""
        self._recover_patches()
        for ticket in self.gate.tickets:
            running.end(ticket)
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


def _copy_of(call: ToolCall) -> ToolCall:
    return ToolCall(call.name, call.arguments, call.id, call.problem)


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
