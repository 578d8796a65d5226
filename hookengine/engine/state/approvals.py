"""Questions to the user, and how long each answer lasts."""

from __future__ import annotations

from typing import Literal, NamedTuple

from hookengine.core.approvals import ApprovalRequest
from hookengine.core.calls import ToolCall, signature
from hookengine.core.config.intents import Intent, fingerprint, id_of
from hookengine.core.proposals import Accepted, as_intent
from hookengine.core.text import digest, encodable, shorten
from hookengine.core.values import canonical
from hookengine.engine.state.session import Session
from hookengine.ledger.masking import mask_text

_LONGEST_REASON = 2_000

Outcome = Literal["requested", "approved", "rejected", "left_to_host"]


class Question(NamedTuple):
    # Stands for exactly what is asked.
    key: str
    request: ApprovalRequest


def about_intent(intent: Intent) -> Question:
    return Question(fingerprint(intent), ApprovalRequest(intent=intent))


def about_call(session: Session, call: ToolCall, under: Intent | None, reason: str) -> Question:
    """Release 0.1.0 took the arguments as they are serialized. Its stored answers still count."""
    intent, knows = under and fingerprint(under), session.accounts.knows
    key = digest([digest([call.name, canonical(call.arguments), call.problem]), intent])
    stored = digest([signature(call), intent])
    return Question(
        stored if knows(stored) and not knows(key) else key,
        ApprovalRequest(call=call, reason=reason),
    )


def about_wish(accepted: Accepted) -> Question:
    """Other words for the same wish are the same question."""
    kind, intent_id, wish, _, _ = accepted
    request = ApprovalRequest(
        as_intent(intent_id, wish), reason=wish.text if kind == "widening" else "", kind=kind
    )
    return Question(digest([kind, intent_id, wish.key]), request)


def who_approved(session: Session, question: Question) -> str:
    with session.changing():
        return session.accounts.granted_by.pop(question.key, "user")


def standing(session: Session, question: Question) -> Outcome:
    """What has become of it so far."""
    if question.key in session.accounts.granted:
        return "approved"
    return "rejected" if question.key in session.accounts.rejected else "requested"


def request(session: Session, question: Question) -> ApprovalRequest | None:
    """Make it pending, unless it has its answer."""
    with session.changing():
        if standing(session, question) != "requested":
            return None
        pending = session.accounts.pending.setdefault(*question)
        if pending is question.request:
            _note(session, pending, "requested")
        return pending


def use(session: Session, question: Question) -> Outcome:
    """An approval passes once."""
    with session.changing():
        outcome = standing(session, question)
        request(session, question)
        session.accounts.granted.discard(question.key)
        return outcome


def resolve(
    session: Session,
    request_id: str,
    outcome: Outcome,
    reason: str | None = None,
    by: str | None = None,
) -> bool:
    """False if no such request is pending."""
    with session.changing():
        accounts = session.accounts
        key = next((key for key, each in accounts.pending.items() if each.id == request_id), None)
        if key is None:
            return False
        if outcome == "rejected":
            accounts.rejected[key] = _tidy(reason)
        else:
            accounts.granted.add(key)
            if _tidy(by) and accounts.pending[key].kind in ("proposal", "widening"):
                accounts.granted_by[key] = _tidy(by)
        _note(session, accounts.pending.pop(key), outcome, reason=reason, by=by)
        return True


def note_approvers_answer(session: Session, question: Question, answer: object) -> None:
    """A yes is used at once, by the call that asked, so only a no is kept."""
    reason = answer if isinstance(answer, str) else None
    with session.changing():
        if answer is not True:
            session.accounts.rejected[question.key] = _tidy(reason)
        _note(
            session, question.request, "approved" if answer is True else "rejected", reason=reason
        )


def drop_open(session: Session) -> None:
    with session.changing():
        session.accounts.pending.clear()
        session.accounts.granted.clear()
        session.accounts.granted_by.clear()


def forget_rejections(session: Session, unless_repeating: ToolCall | None = None) -> None:
    """A rejection stands until the next turn, or without turns while its call is repeated."""
    with session.changing():
        this = signature(unless_repeating) if unless_repeating else None
        if this is None or this != session.family.last_call:
            session.accounts.rejected.clear()
        session.family.last_call = this


def _tidy(said: str | None) -> str:
    return shorten(encodable(str(said or "")).strip(), _LONGEST_REASON)


def _note(session: Session, asked: ApprovalRequest, outcome: Outcome, **said: str | None) -> None:
    session.note(
        {
            "event": "approval",
            "request": asked.id,
            "outcome": outcome,
            "kind": asked.kind,
            "intent": id_of(asked.intent or session.conversation.intent),
            "tool": asked.call and asked.call.name,
            "call": asked.call and str(asked.call.id),
            **{key: mask_text(_tidy(text)) for key, text in said.items() if _tidy(text)},
        }
    )
