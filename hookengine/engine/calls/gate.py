"""The steps between the checks and the execution: asking the user, and committing a decision."""

from __future__ import annotations

import logging
from dataclasses import replace

from hookengine.core.approvals import ApprovalRequest, Approver
from hookengine.core.calls import Decision, ToolCall, refuse
from hookengine.core.config.intents import id_of
from hookengine.core.decide import UNKNOWN_TOOL
from hookengine.core.effects import Executor
from hookengine.core.grants import Grant
from hookengine.core.text import quoted
from hookengine.engine.calls import completing, observing
from hookengine.engine.calls.checks import Verdict, permission, refusal_by_rules, verdict
from hookengine.engine.calls.engine_tools import BEHAVIOURS
from hookengine.engine.calls.resolving import ResolvedCall, resolve
from hookengine.engine.calls.tickets import Ticket, Tickets
from hookengine.engine.ledger_events import Event, decision_event
from hookengine.engine.plugins import forbid_re_entry
from hookengine.engine.state import approvals, hearing, responses, work
from hookengine.engine.state.approvals import Outcome, Question
from hookengine.engine.state.session import Session
from hookengine.engine.sync_async import Steps, Work

logger = logging.getLogger("hookengine")

# Looking an enum's member up is slow enough to show in `check`.
_HANDLER = Executor.HANDLER
_REPEATS = 3
_STOP = "You have sent this same call three times or more. Stop, and ask the user how to go on."
_REQUESTED = (
    "This needs the user's approval, which has been requested. It did not run. Tell the user, "
    "and send the same call again once they have approved it."
)
UNRECORDED = refuse(
    "ledger", "ledger", "This cannot be recorded, so it did not run. Tell the user."
)


class Gate:
    def __init__(self, session: Session, approver: Approver | None) -> None:
        self._session = session
        self.approver = approver
        self.tickets = Tickets()

    def check(self, call: ToolCall) -> Decision:
        """The decision as it would be, without asking or committing."""
        session = self._session
        if session.hooks.plugins:
            forbid_re_entry(session.engine())
        resolved = resolve(session, call, session.grant(), _HANDLER)
        if resolved is None:
            return UNKNOWN_TOOL
        refusal, question, _, would_refuse = self.judge(resolved, session.opening)
        if refusal is not None:
            return refusal.decision
        if question and (outcome := approvals.standing(session, question)) != "approved":
            return self._unapproved(question, outcome)
        return self._permission(resolved, would_refuse)

    def judge(
        self, resolved: ResolvedCall | None, opening: Grant | None, guards_said: str | None = None
    ) -> Verdict:
        if resolved is None or resolved.grant.is_enforced:
            return verdict(self._session, resolved, opening, self.tickets, guards_said)
        return observing.observe(self._session, resolved, opening, self.tickets)

    def question(self, call: ToolCall) -> ApprovalRequest | None:
        """What the user must answer before this call passes, now pending. For hosts that pause."""
        session, grant = self._session, self._session.settled()
        entry = grant.catalog.entries.get(call.name)
        if entry is None or self.approver is not None or not grant.is_enforced:
            return None
        if not (entry.may_ask or grant.may_ask or session.hooks.has("check_tool_call")):
            return None
        resolved = resolve(session, call, grant, Executor.HOST)
        forbid_re_entry(session.engine())
        question = self.judge(resolved, session.opening).question
        return None if question is None else approvals.request(session, question)

    def repeat(self, call: ToolCall) -> Ticket | None:
        """Allow it again for free, unless something other than its own cost has come between."""
        session = self._session
        ticket = self.tickets.paid_for(call, session.round)
        if ticket is None or ticket.resolved is None:
            return None
        grant, earlier = session.settled(), ticket.resolved.grant
        if (
            earlier.intent
            and not grant.unlocked
            and session.conversation.exhausted == earlier.intent.id
        ):
            grant = earlier
        if ticket.decision.reply is not None or not grant.is_enforced:
            return ticket
        resolved = resolve(session, call, grant, Executor.HANDLER)
        if resolved is not None and refusal_by_rules(session, resolved, None) is None:
            return ticket
        ticket.round = -1
        return None

    def ask(self, approver: Approver, question: Question) -> Steps[bool | None]:
        """The approver's answer, or None if asking failed."""
        try:
            answer = yield Work(approver, (question.request,))
        except Exception:
            logger.exception("The approver failed, which refuses")
            return None
        approvals.note_approvers_answer(self._session, question, answer)
        return answer is True

    def commit(
        self,
        call: ToolCall,
        grant: Grant,
        resolved: ResolvedCall | None,
        judged: Verdict,
        *,
        by_host: bool,
    ) -> Ticket | None:
        """Under the lock: use the approval, record, charge. None if the checks no longer hold."""
        session, refusal = self._session, judged.refusal
        with session.changing():
            is_host_run = resolved is not None and resolved.executor is Executor.HOST
            overtaken = is_host_run and self.tickets.paid_for(call, session.round) is not None
            if overtaken or (refusal is None and session.grant() is not grant):
                return None
            decision = self._decision(resolved, judged)
            session.note_time()
            ticket = Ticket(
                call,
                decision,
                id_of(observing.as_judged(session, grant).intent),
                resolved,
                True,
                session.round,
                session.root.phase_visit,
            )
            ticket.decision = self._recorded(ticket, by_host=by_host)
            if not by_host:
                ticket.decision = self._counted(call, ticket.decision)
                self.tickets.add(ticket)
            reply = None
            if ticket.decision and resolved is not None:
                ticket.approved = hearing.call(
                    session, grant, resolved.entry, resolved.effects, call.arguments
                )
                if not resolved.effects.safe and grant.intent is not None and grant.is_enforced:
                    session.charge(grant.intent)
                    if completing.is_work(ticket):
                        work.note_start(session, grant.intent, str(call.id))
                elif resolved.entry.engine_tool is not None:
                    reply = BEHAVIOURS[call.name].perform(session, resolved)
                    ticket.intent_id = id_of(session.conversation.intent) or ticket.intent_id
                if by_host:
                    responses.prepare(session)
            if decision and judged.question is not None:
                approvals.use_up(session, judged.question)
            if session.accounts.left_to_host:
                approvals.take_back(session, call)
            # Observers hear of a decision before they hear of what it caused.
            consequences = session.family.hold_announcements()
        if reply is not None:
            ticket.reply = reply()
            ticket.decision = replace(ticket.decision, reply=str(ticket.reply))
        if not by_host:
            self._announce(ticket, was_hidden=refusal is not None and refusal.was_hidden)
        for announce in consequences:
            announce()
        return ticket

    def _decision(self, resolved: ResolvedCall | None, judged: Verdict) -> Decision:
        refusal, question, _, would_refuse = judged
        if refusal is not None or resolved is None:
            return UNKNOWN_TOOL if refusal is None else refusal.decision
        if question and (outcome := approvals.standing(self._session, question)) != "approved":
            approvals.request(self._session, question)
            return self._unapproved(question, outcome)
        return self._permission(resolved, would_refuse)

    def _permission(self, resolved: ResolvedCall, would_refuse: Decision | None) -> Decision:
        if resolved.grant.is_enforced:
            return permission(resolved)
        judged = replace(resolved, grant=observing.as_judged(self._session, resolved.grant))
        return replace(permission(judged), would_refuse=would_refuse)

    def _unapproved(self, question: Question, outcome: Outcome) -> Decision:
        redact = self._session.setup.catalog.redact
        if outcome == "requested":
            message = f"{redact(question.request.reason)} {_REQUESTED}".strip()
            return refuse("approval_required", "approval", message)
        message = "The user said no. Do not ask again; do without it."
        if reason := approvals.rejection(self._session, question):
            message = (
                f"The user said no, so do not send this call again. Their reason: {redact(reason)}"
            )
        return refuse("rejected", "approval", message)

    def _recorded(self, ticket: Ticket, *, by_host: bool) -> Decision:
        """A call that is DESTRUCTIVE, is approved or grants rights runs only once recorded."""
        session, resolved, decision = self._session, ticket.resolved, ticket.decision
        if session.ledger is None:
            return decision
        grants = []
        if decision and resolved is not None and resolved.entry.engine_tool is not None:
            grants = BEHAVIOURS[ticket.call.name].events(session, resolved)
        events = grants if by_host else [self._as_event(ticket), *grants]
        if not events or session.note(*events) or not decision or resolved is None:
            return decision
        if not resolved.grant.is_enforced:
            for each in grants:
                session.note_state(each)
            return decision
        matters = grants or not resolved.effects.safe or approvals.is_delayed(session, ticket.call)
        return UNRECORDED if matters else decision

    def _as_event(self, ticket: Ticket) -> Event:
        session, resolved = self._session, ticket.resolved
        about = (resolved.entry, resolved.effects) if resolved else (None, None)
        event = decision_event(
            "decision", ticket.call, ticket.decision, ticket.intent_id, *about, disk=session.disk
        )
        return event if session.setup.catalog.policy.enforce else {**event, "enforced": False}

    def _counted(self, call: ToolCall, decision: Decision) -> Decision:
        if responses.count_refusal(self._session, None if decision else call) < _REPEATS:
            return decision
        return replace(decision, message=f"{decision.message} {_STOP}")

    def _announce(self, ticket: Ticket, *, was_hidden: bool) -> None:
        if was_hidden:
            logger.warning(
                "Safety net: refused a call to %s, a tool that was not shown to the model (%s)",
                quoted(ticket.call.name),
                ticket.decision.code,
            )
        self._session.announce("on_decision", call=ticket.call, decision=ticket.decision)
