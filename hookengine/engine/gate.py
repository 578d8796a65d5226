"""Authorizing a call: decide, ask, then lock, check again, journal and charge."""

from __future__ import annotations

import logging
from collections.abc import Generator
from dataclasses import replace

from hookengine.core.calls import Decision, ToolCall, refuse, signature
from hookengine.core.effects import Executor
from hookengine.core.errors import HandshakeError
from hookengine.core.grants import Grant
from hookengine.core.intents import Intent, id_of
from hookengine.core.prompts import IntentContext, intent_context
from hookengine.core.text import quoted
from hookengine.core.traits import HANDSHAKE
from hookengine.engine.approvals import ApprovalRequest, Approver
from hookengine.engine.case import Case
from hookengine.engine.hooks import forbid_re_entry
from hookengine.engine.journal import decision_event
from hookengine.engine.machine import REQUEST
from hookengine.engine.phasing import following_phase
from hookengine.engine.session import Session, deliver
from hookengine.engine.tickets import Ticket, Tickets
from hookengine.engine.waiting import off_the_loop, resolved

logger = logging.getLogger("hookengine")

_ATTEMPTS = 20
_REPEATS = 3
_STOP = "You have sent this same call three times or more. Stop, and ask the user how to go on."
_REJECTED = refuse("rejected", "approval", "The user said no. Do not ask again; do without it.")
_WAITING = refuse(
    "approval_required",
    "approval",
    "This needs the user's approval, which has been requested. It did not run. Tell the user, "
    "and send the same call again once they have approved it.",
)
_APPROVER_FAILED = refuse("rejected", "approver", "Asking for approval failed. Tell the user.")
_UNRECORDED = refuse(
    "ledger", "ledger", "This cannot be recorded, so it did not run. Tell the user."
)
_UNSETTLED = refuse("plugin", "gate", "The rules kept changing during the check. Send it again.")


# It yields each question for the approver, and is sent the answer, or None if asking failed.
Steps = Generator[ApprovalRequest, bool | None, Ticket]


class Gate:
    def __init__(self, session: Session, approver: Approver | None) -> None:
        self._session = session
        self.approver = approver
        self.tickets = Tickets()

    def check(self, call: ToolCall) -> Decision:
        session = self._session
        case = Case(session, call, session.grant(), session.opening)
        refusal = self._objection(case)
        if (
            refusal is None
            and (question := case.approval(session.conversation.approvals)) is not None
        ):
            approvals = session.conversation.approvals
            if question[0] not in approvals.granted:
                return _REJECTED if question[0] in approvals.rejected else _WAITING
        return case.allowed() if refusal is None else refusal

    def authorize(self, call: ToolCall, opening: Grant | None, executor: Executor) -> Ticket:
        steps, answer = self._steps(call, opening, executor), None
        while isinstance(step := _advance(steps, answer), ApprovalRequest):
            assert self.approver is not None
            try:
                answer = resolved(self.approver(step)) is True
            except Exception:
                logger.exception("The approver failed, which refuses")
                answer = None
        return step

    async def aauthorize(self, call: ToolCall, opening: Grant, executor: Executor) -> Ticket:
        steps, answer = self._steps(call, opening, executor), None
        while isinstance(step := _advance(steps, answer), ApprovalRequest):
            assert self.approver is not None
            try:
                answer = await off_the_loop(self.approver, step) is True
            except Exception:
                logger.exception("The approver failed, which refuses")
                answer = None
        return step

    def select(self, intent_id: str) -> IntentContext:
        """The host's own handshake. It counts at once."""
        ticket = self.authorize(
            ToolCall(HANDSHAKE, {"intent_id": intent_id}), None, Executor.HANDLER
        )
        if ticket.context is None:
            raise HandshakeError(ticket.decision.message)
        return ticket.context

    def question(self, call: ToolCall) -> ApprovalRequest | None:
        """What the user must answer before this call passes, now pending. For hosts that pause."""
        session = self._session
        case = Case(session, call, session.settled(), session.opening, executor=Executor.HOST)
        question = (
            case.approval(session.conversation.approvals)
            if case.refusal is None and self.approver is None
            else None
        )
        if question is None or self._objection(case) is not None:
            return None
        key, request = question
        with session.changing() as conversation:
            if key not in conversation.approvals.granted:
                self._use_approval(key, request)
            return conversation.approvals.pending.get(key)

    def _paid_for(self, call: ToolCall) -> Ticket | None:
        """The same call, if it was allowed earlier in this response and has no result yet."""
        ticket = self.tickets.find(call)
        same = ticket is not None and ticket.call == call and ticket.round == self._session.round
        return ticket if same and ticket and ticket.decision else None

    def _repeat(self, call: ToolCall) -> Ticket | None:
        """Allow it again for free, unless something other than its own cost has come between."""
        session, ticket = self._session, self._paid_for(call)
        if ticket is None or ticket.case is None:
            return None
        grant, intent = session.settled(), ticket.case.grant.intent
        if (
            intent is not None
            and not grant.unlocked
            and session.conversation.exhausted == intent.id
        ):
            grant = ticket.case.grant
        if ticket.decision.reply is not None or Case(session, call, grant, None).refusal is None:
            return ticket
        ticket.round = -1
        return None

    def _objection(self, case: Case, *, ask_plugins: bool = True) -> Decision | None:
        session = self._session
        refusal = case.refusal
        if refusal is None and case.landings and session.conversation.baselines:
            refusal = case.stale(session, self.tickets.being_written(session.round))
        if session.hooks.plugins:
            forbid_re_entry(session.engine())
            if refusal is None and ask_plugins:
                refusal = case.veto(session)
        return refusal

    def _steps(self, call: ToolCall, opening: Grant | None, executor: Executor) -> Steps:
        """`opening` is None for the host's own handshake."""
        session = self._session
        # For a host, asking again about a call that has no result yet costs nothing.
        once = executor is Executor.HOST
        forbid_re_entry(session.engine())
        approved: str | None = None
        vetted: Grant | None = None
        for _ in range(_ATTEMPTS):
            if once and (earlier := self._repeat(call)):
                return earlier
            case = Case(session, call, session.settled(), opening, opening is None, executor)
            refusal = self._objection(case, ask_plugins=case.grant is not vetted)
            vetted = case.grant
            question = case.approval(session.conversation.approvals) if refusal is None else None
            if question is not None and question[0] != approved and self._must_ask(question[0]):
                answer = yield question[1]
                self._note_answer(*question, answer)
                if answer is not None:
                    approved = question[0] if answer else None
                    continue
                refusal = _APPROVER_FAILED
            with session.changing():
                overtaken = once and self._paid_for(call) is not None
                if overtaken or (refusal is None and session.grant() is not case.grant):
                    continue
                if refusal is None and question is not None and question[0] != approved:
                    refusal = self._use_approval(*question)
                ticket = self._commit(case, refusal)
                # Observers hear of a decision before they hear of what it caused.
                consequences = session.hold_announcements()
            self._conclude(ticket)
            deliver(consequences)
            return ticket
        with session.changing():
            ticket = self._commit(Case(session, call, session.grant(), opening), _UNSETTLED)
        return self._conclude(ticket)

    def _must_ask(self, key: str) -> bool:
        approvals = self._session.conversation.approvals
        answered = key in approvals.granted or key in approvals.rejected
        return self.approver is not None and not answered

    def _note_answer(self, key: str, request: ApprovalRequest, answer: bool | None) -> None:
        if answer is not None:
            with self._session.changing() as conversation:
                if not answer:
                    conversation.approvals.rejected.add(key)
                note_approval(self._session, request, "approved" if answer else "rejected")

    def _use_approval(self, key: str, request: ApprovalRequest) -> Decision | None:
        approvals = self._session.conversation.approvals
        if key in approvals.granted:
            approvals.granted.remove(key)
            return None
        if key in approvals.rejected:
            return _REJECTED
        if approvals.pending.setdefault(key, request) is request:
            note_approval(self._session, request, "requested")
        return _WAITING

    def _commit(self, case: Case, refusal: Decision | None) -> Ticket:
        session, call = self._session, case.call
        conversation, intent = session.conversation, case.grant.intent
        decision = case.allowed() if refusal is None else refusal
        session.note_time()
        destructive = decision.allowed and case.effects is not None and not case.effects.safe
        if session.journal is not None and not case.by_host:
            event = decision_event(
                "decision", call, decision, id_of(intent), case.entry, case.effects
            )
            if not session.note(event) and destructive:
                decision, destructive = _UNRECORDED, False
        if not case.by_host:
            decision = self._count_refusals(call, decision)
        ticket = Ticket(call, decision, case, session.round, session.root.conversation.succeeded)
        if not case.by_host:
            self.tickets.add(ticket)
        if destructive and intent is not None:
            session.charge(intent)
        elif decision and case.selects is not None:
            session.enter(case.selects)
            case.grant = session.grant()
            conversation.succeeded.add(call.name)
            if case.by_host:
                session.close_response()
                conversation.prepared = True
        elif decision and case.entry is not None and case.entry.is_completion:
            ticket.decision = replace(decision, reply=self._complete(case))
        return ticket

    def _count_refusals(self, call: ToolCall, decision: Decision) -> Decision:
        conversation = self._session.conversation
        if decision.allowed:
            conversation.refusals = ("", 0)
            return decision
        this, (last, count) = signature(call), conversation.refusals
        conversation.refusals = (this, count + 1 if this == last else 1)
        if conversation.refusals[1] < _REPEATS:
            return decision
        return replace(decision, message=f"{decision.message} {_STOP}")

    def _complete(self, case: Case) -> str:
        session = self._session
        if following_phase(session) is not None:
            # Only the host moves between phases.
            return "Noted. This phase is finished; wait for the next one to begin."
        session.move("complete")
        session.completed = True
        return str(case.validated.arguments.get("result") or "Done.")

    def _conclude(self, ticket: Ticket) -> Ticket:
        """What is left to do once the lock is free."""
        session, case = self._session, ticket.case
        assert case is not None
        if ticket.decision and case.selects is not None:
            ticket.context = self._describe(case.grant, case.selects)
            ticket.decision = replace(ticket.decision, reply=str(ticket.context))
        if case.by_host:
            return ticket
        hidden = ticket.call.name not in case.grant.view.names or case.hidden_by_plugin
        if not ticket.decision and (hidden or ticket.decision.rule == "response"):
            logger.warning(
                "Safety net: refused a call to %s, a tool that was not shown to the model (%s)",
                quoted(ticket.call.name),
                ticket.decision.code,
            )
        session.announce("on_decision", call=ticket.call, decision=ticket.decision)
        return ticket

    def _describe(self, grant: Grant, intent: Intent) -> IntentContext:
        session = self._session
        notes = session.hooks.notify("intent_context", engine=session.engine(), intent=intent)
        return intent_context(grant, intent, [str(note) for note in notes if note])


def begin_reasoning(session: Session) -> None:
    with session.changing() as conversation:
        if conversation.state is REQUEST:
            session.move("begin_reasoning")


def note_approval(session: Session, request: ApprovalRequest, outcome: str) -> None:
    intent = request.intent or session.conversation.intent
    session.note(
        {
            "event": "approval",
            "request": request.id,
            "outcome": outcome,
            "intent": id_of(intent),
            "tool": request.call and request.call.name,
            "call": request.call and str(request.call.id),
        }
    )


def _advance(steps: Steps, answer: bool | None) -> ApprovalRequest | Ticket:
    try:
        return steps.send(answer)
    except StopIteration as done:
        ticket: Ticket = done.value
        return ticket
