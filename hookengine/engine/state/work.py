"""What has been changed in a request, and whether it has been checked since."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from hookengine.core.config.intents import Intent
from hookengine.core.proposals import PROPOSED
from hookengine.engine.state.conversation import Work
from hookengine.engine.state.session import Session

# A host that never calls `record` must not make its snapshots grow without end.
_MOST_UNDER_WAY = 100


def note_start(session: Session, intent: Intent, call_id: str) -> None:
    """A call counts as a change until its result shows otherwise, since that may never come."""
    if intent.verify_commands:
        with session.changing():
            for each in _answering_for(session):
                is_full = len(each.conversation.unverified) >= _MOST_UNDER_WAY
                _add(each, [Work(intent.id, None if is_full else call_id)])


def note_end(session: Session, call_id: str, *, has_changed: bool) -> None:
    with session.changing():
        for each in _answering_for(session):
            owed = each.conversation.unverified
            if ended := [Work(work.intent_id) for work in owed if work.call_id == call_id]:
                each.rewrite(unverified=tuple(work for work in owed if work.call_id != call_id))
                _add(each, ended if has_changed else ())


def note_change(session: Session, intent_id: str | None) -> None:
    intent = _definition(session, intent_id or "")
    with session.changing():
        for each in _answering_for(session):
            each.own_changes += 1
            if intent is not None and intent.verify_commands:
                _add(each, [Work(intent.id)])


def unverified(session: Session, harmless: Collection[str] = ()) -> list[Intent] | None:
    """`harmless` are calls under way that have changed nothing so far.

    None if an intent is missing because the files cannot be trusted.
    """
    owed = (work for each in session.same_agent for work in each.conversation.unverified)
    names = dict.fromkeys(work.intent_id for work in owed if work.call_id not in harmless)
    intents = [_definition(session, name) for name in names]
    return list(filter(None, intents)) if session.setup.trusted or all(intents) else None


def note_verified(session: Session, changes_before: int) -> bool:
    """False if something was changed meanwhile. A call under way may still change something."""
    with session.changing():
        for each in session.same_agent if session.changes == changes_before else ():
            owed = each.conversation.unverified
            each.rewrite(unverified=tuple(work for work in owed if work.call_id is not None))
        return session.changes == changes_before


def note_edit(session: Session) -> None:
    with session.changing():
        for each in _answering_for(session):
            if any(phase.verifies for phase in each.conversation.workflow):
                each.rewrite(edits="unchecked")


def note_command(session: Session, *, succeeded: bool) -> None:
    """For one that is not read-only, and did more than edit."""
    with session.changing():
        for each in _answering_for(session):
            if each.conversation.edits != "none":
                each.rewrite(edits="checked" if succeeded else "unchecked")


def _answering_for(session: Session) -> Iterator[Session]:
    """A sub-agent's work is its parent's to answer for. A sibling's is also its own."""
    yield (root := session.root)
    if root.sibling_of is not None:
        yield from _answering_for(root.sibling_of)


def _add(session: Session, works: Iterable[Work]) -> None:
    session.rewrite(unverified=tuple(dict.fromkeys((*session.conversation.unverified, *works))))


def _definition(session: Session, intent_id: str) -> Intent | None:
    """What was done under a proposal that has ended is still held to the ceiling's commands."""
    intent = session.family.intents.get(intent_id)
    ceiling = session.setup.catalog.policy.proposals.auto_accept
    if intent is not None or ceiling is None or not intent_id.startswith(PROPOSED):
        return intent
    return Intent(
        id=intent_id, owned_scope=ceiling.owned_scope, verify_commands=ceiling.verify_commands
    )
