"""Starting a user's turn, and ending an intent."""

from __future__ import annotations

from hookengine.core.errors import ConfigError
from hookengine.engine.state import approvals, configuring, responses
from hookengine.engine.state.conversation import NO_REPEATS
from hookengine.engine.state.selection import refusal_to_select
from hookengine.engine.state.session import Session


def begin_request(
    session: Session, intent_ids: frozenset[str] | None, *, keep_intent: bool
) -> None:
    with session.changing():
        session.rewrite(intent_ids=intent_ids, repeats=NO_REPEATS, open_calls=())
        responses.prepare(session)
        if session.parent is None:
            approvals.forget_rejections(session)
        # A new grant, so that a handshake already under way is checked against the new ids.
        session.regrant()
        if session.parent is None and not session.is_sibling:
            session.accounts.host_has_chosen = False
        had_intent = session.conversation.intent is not None
        if keep_intent and session.conversation.intent is not None:
            session.note_choice(session.conversation.intent)
        if not keep_intent:
            session.rewrite(exhausted=None, unverified=(), edits="none")
            _start_over(session, phase_too=True)
    try:
        if session.parent is None:
            configuring.read_files(session)
        keep_intent = keep_intent and _is_still_granted(session)
    except ConfigError:
        keep_intent = False
        raise
    finally:
        # Again, because an observer or another thread may have selected an intent meanwhile.
        if not keep_intent or session.conversation.intent is None:
            _start_over(session, phase_too=had_intent or not keep_intent)


def revoke(session: Session) -> None:
    with session.changing():
        session.lock()
        session.round += 1
        if session.parent is None:
            approvals.drop_open(session)


def complete(session: Session) -> None:
    with session.changing():
        session.move("complete")
        session.rewrite(unverified=())
        session.round += 1


def _is_still_granted(session: Session) -> bool:
    intent = session.settled().intent
    if intent is None:
        return True
    if refusal_to_select(session, intent.id) is not None:
        return False
    return session.hooks.bars(session.engine(), intent) is None


def _start_over(session: Session, *, phase_too: bool) -> None:
    with session.changing():
        session.move("begin_request")
        if phase_too and session.conversation.workflow:
            session.enter_phase(session.conversation.workflow[0])
