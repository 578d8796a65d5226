"""Questions to the user, and how long each answer lasts."""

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
    return session.accounts.granted_by.get(question.key, "user")


def rejection(session: Session, question: Question) -> str | None:
    """The user's reason, which may be empty. None if they have not said no."""
    rejected = session.accounts.rejected
    return rejected.get(question.key, rejected.get(_key_of_a_no(question))) if rejected else None


def is_delayed(session: Session, call: ToolCall) -> bool:
    """Whether the ledger still lacks a yes to a call of this tool."""
    return any(
        each.get("tool") == call.name and each.get("outcome") in ("approved", "left_to_host")
        for each in session.accounts.delayed
    )


def standing(session: Session, question: Question) -> Outcome:
    """What has become of it so far."""
    if question.key in session.accounts.granted:
        return "approved"
    return "requested" if rejection(session, question) is None else "rejected"


def request(session: Session, question: Question) -> ApprovalRequest | None:
    """Make it pending, unless it has its answer."""
    with session.changing():
        if standing(session, question) != "requested":
            return None
        pending = session.accounts.pending.setdefault(*question)
        if pending is question.request:
            _note(session, pending, "requested")
        return pending


def use_up(session: Session, question: Question) -> None:
    """An approval passes once."""
    with session.changing():
        session.accounts.granted.discard(question.key)
        session.accounts.granted_by.pop(question.key, None)


def take_back(session: Session, call: ToolCall) -> None:
    """After the decision. A host does not ask about a refused call, so that is no yes for later."""
    with session.changing():
        session.accounts.granted.discard(session.accounts.left_to_host.pop(str(call.id), ""))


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
            accounts.rejected[_key_of_a_no(Question(key, accounts.pending[key]))] = _tidy(reason)
        else:
            accounts.granted.add(key)
            if outcome == "left_to_host" and (call := accounts.pending[key].call):
                accounts.left_to_host[str(call.id)] = key
            if _tidy(by) and accounts.pending[key].kind in ("proposal", "widening"):
                accounts.granted_by[key] = _tidy(by)
        _note(session, accounts.pending.pop(key), outcome, reason=reason, by=by)
        return True


def note_approvers_answer(session: Session, question: Question, answer: object) -> None:
    """A yes is used at once, by the call that asked, so only a no is kept."""
    reason = answer if isinstance(answer, str) else None
    with session.changing():
        if answer is not True:
            session.accounts.rejected[_key_of_a_no(question)] = _tidy(reason)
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
        if unless_repeating and unless_repeating.name in (PROPOSAL, WIDENING):
            this = unless_repeating.name  # It may be the same wish in other words.
        if this is None or this != session.family.last_call:
            session.accounts.rejected.clear()
        session.family.last_call = this


def _key_of_a_no(question: Question) -> str:
    """A yes is for exactly what was shown. A no is for each spelling of the same rights."""
    kind, intent = question.request.kind, question.request.intent
    if intent is None or kind == "intent":
        return question.key
    return digest([kind, intent.id if kind == "widening" else None, rights_key(intent)])


def _tidy(said: str | None) -> str:
    return shorten(encodable(str(said or "")).strip(), _LONGEST_REASON)


def _note(session: Session, asked: ApprovalRequest, outcome: Outcome, **said: str | None) -> None:
    session.note_state(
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
