"""This module words questions to the user, and decides how long each answer lasts."""

from __future__ import annotations

from typing import Literal, NamedTuple

from hookengine.core.approvals import ApprovalRequest
from hookengine.core.calls import ToolCall, signature
from hookengine.core.config.intents import Intent, fingerprint, id_of
from hookengine.core.config.traits import PROPOSAL, WIDENING
from hookengine.core.proposals import Accepted, as_intent
from hookengine.core.rights import rights_key
from hookengine.core.text import digest, encodable, shorten
from hookengine.core.values import canonical
from hookengine.engine.state.session import Session
from hookengine.ledger.masking import mask_text

_LONGEST_REASON = 2_000

ApprovalStatus = Literal["requested", "approved", "rejected", "left_to_host"]


class Question(NamedTuple):
    """This is a request for approval, with the key under which its answer is kept."""

    # The key stands for exactly what is asked.
    key: str
    request: ApprovalRequest


def about_intent(intent: Intent) -> Question:
    return Question(fingerprint(intent), ApprovalRequest(intent=intent))


def about_call(session: Session, call: ToolCall, under: Intent | None, reason: str) -> Question:
    """Return the question about a call.

    Release 0.1.0 took the arguments as they are serialized, and its stored answers still count.
    """
    intent, knows = under and fingerprint(under), session.accounts.knows
    key = digest([digest([call.name, canonical(call.arguments), call.problem]), intent])
    stored = digest([signature(call), intent])
    request = ApprovalRequest(call=call, reason=reason)
    return Question(stored if knows(stored) and not knows(key) else key, request)


def about_proposal(accepted: Accepted) -> Question:
    """Return the question about a proposal. Other words for it make the same question."""
    kind, intent_id, proposal, _, _ = accepted
    request = ApprovalRequest(
        as_intent(intent_id, proposal),
        reason=proposal.text if kind == "widening" else "",
        kind=kind,
    )
    return Question(digest([kind, intent_id, proposal.key]), request)


def rejection(session: Session, question: Question) -> str | None:
    """Return the user's reason, which may be empty, or None if they have not said no."""
    reason = session.accounts.rejection(question.key)
    return session.accounts.rejection(_rejection_key(question)) if reason is None else reason


def is_delayed(session: Session, call: ToolCall) -> bool:
    """Tell whether the ledger still lacks an approval of a call of this tool."""
    return any(
        each.get("tool") == call.name and each.get("outcome") in ("approved", "left_to_host")
        for each in session.shared.delayed
    )


def is_unanswered(session: Session, question: Question) -> bool:
    return not session.accounts.is_granted(question.key) and rejection(session, question) is None


def request(session: Session, question: Question) -> ApprovalRequest | None:
    """Make the question pending, unless it has its answer."""
    with session.lock:
        if not is_unanswered(session, question):
            return None
        pending = session.accounts.request(*question)
        if pending is question.request:
            _note(session, pending, "requested")
        return pending


def resolve(
    session: Session,
    request_id: str,
    status: ApprovalStatus,
    reason: str | None = None,
    by: str | None = None,
) -> bool:
    """Answer a pending request. Return False if there is no such request."""
    with session.lock:
        accounts = session.accounts
        pending = (Question(*each) for each in accounts.pending.items())
        question = next((each for each in pending if each.request.id == request_id), None)
        if question is None:
            return False
        key, asked = question
        if status == "rejected":
            accounts.reject(_rejection_key(question), _tidy(reason))
        else:
            accounts.grant(
                key,
                by=_tidy(by) if asked.kind in ("proposal", "widening") else "",
                left_to_host=asked.call if status == "left_to_host" else None,
            )
        accounts.close_request(key)
        _note(session, asked, status, reason=reason, by=by)
        return True


def note_approvers_answer(session: Session, question: Question, answer: object) -> None:
    """Record the answer. Only a no is kept, since the call that asked uses a yes at once."""
    reason = answer if isinstance(answer, str) else None
    with session.lock:
        if answer is not True:
            session.accounts.reject(_rejection_key(question), _tidy(reason))
        status: ApprovalStatus = "approved" if answer is True else "rejected"
        _note(session, question.request, status, reason=reason)


def forget_rejections(session: Session, unless_repeating: ToolCall | None = None) -> None:
    """Forget them for a new turn, or without turns once their call is no longer repeated."""
    with session.lock:
        this = signature(unless_repeating) if unless_repeating else None
        if unless_repeating and unless_repeating.name in (PROPOSAL, WIDENING):
            this = unless_repeating.name  # It may be the same proposal in other words.
        if this is None or this != session.shared.last_call:
            session.accounts.forget_rejections()
        session.shared.last_call = this


def _rejection_key(question: Question) -> str:
    """Return one key for each spelling of the same rights. Only a yes is for the exact text."""
    kind, intent = question.request.kind, question.request.intent
    if intent is None or kind == "intent":
        return question.key
    return digest([kind, intent.id if kind == "widening" else None, rights_key(intent)])


def _tidy(said: str | None) -> str:
    return shorten(encodable(str(said or "")).strip(), _LONGEST_REASON)


def _note(
    session: Session, asked: ApprovalRequest, status: ApprovalStatus, **said: str | None
) -> None:
    session.note_state(
        {
            "event": "approval",
            "request": asked.id,
            "outcome": status,
            "kind": asked.kind,
            "intent": id_of(asked.intent or session.conversation.intent),
            "tool": asked.call and asked.call.name,
            "call": asked.call and str(asked.call.id),
            **{key: mask_text(_tidy(text)) for key, text in said.items() if _tidy(text)},
        }
    )
