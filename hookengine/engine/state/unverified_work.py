"""This module notes what calls have changed, until commands have verified that work."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from hookengine.core.config.intents import Intent
from hookengine.core.proposals import PROPOSED
from hookengine.engine.state.conversation import UnverifiedWork
from hookengine.engine.state.open_calls import Changes, OpenCall, WorkspaceBefore
from hookengine.engine.state.session import Session

# A host that never calls `record` must not make its snapshots grow without end.
_MOST_UNDER_WAY = 100


def note_start(session: Session, intent: Intent, open_call: OpenCall) -> None:
    """Count a call as a change until its result shows otherwise, since that may never come."""
    if intent.verify_commands and _is_work(open_call):
        for each in _answering_for(session):
            is_full = len(each.conversation.unverified) >= _MOST_UNDER_WAY
            _add(each, [UnverifiedWork(intent.id, None if is_full else open_call.id)])


def note_work(session: Session, open_call: OpenCall, changes: Changes, *, failed: bool) -> None:
    """Note what a call that has run leaves to be verified. The caller holds the lock."""
    if not _is_work(open_call):
        return
    before = open_call.before
    is_change = shows_a_change(before, changes)
    note_end(session, open_call.id, has_changed=is_change)
    if is_change:
        note_change(session, open_call.intent_id)
    is_command = before is not None and before.is_command
    is_opaque = before is not None and before.is_opaque
    if _has_edited(session, open_call, changes) if is_opaque else changes.files:
        _note_edit(session)
    elif is_opaque or (is_command and failed):
        _note_command(session, succeeded=not failed)


def note_end(session: Session, call_id: str, *, has_changed: bool) -> None:
    """Settle a call that was under way. The caller holds the lock."""
    for each in _answering_for(session):
        owed = each.conversation.unverified
        if ended := [UnverifiedWork(work.intent_id) for work in owed if work.call_id == call_id]:
            each.update(unverified=tuple(work for work in owed if work.call_id != call_id))
            _add(each, ended if has_changed else ())


def note_change(session: Session, intent_id: str | None) -> None:
    """Note that something was changed under this intent. The caller holds the lock."""
    intent = _definition(session, intent_id or "")
    for each in _answering_for(session):
        each.own_change_count += 1
        if intent is not None and intent.verify_commands:
            _add(each, [UnverifiedWork(intent.id)])


def _note_edit(session: Session) -> None:
    for each in _answering_for(session):
        if any(phase.verifies for phase in each.conversation.workflow):
            each.update(edits="unchecked")


def _note_command(session: Session, *, succeeded: bool) -> None:
    """Count a command that is not read-only, and did more than edit, as a check of the edits."""
    for each in _answering_for(session):
        if each.conversation.edits != "none":
            each.update(edits="checked" if succeeded else "unchecked")


def owing(session: Session, harmless: Collection[str] = ()) -> list[Intent] | None:
    """Return the intents that owe their commands, or None if distrust has lost one.

    `harmless` names the calls under way that have changed nothing so far.
    """
    owed = (work for each in session.same_agent for work in each.conversation.unverified)
    names = dict.fromkeys(work.intent_id for work in owed if work.call_id not in harmless)
    intents = [_definition(session, name) for name in names]
    return list(filter(None, intents)) if session.setup.trusted or all(intents) else None


def note_verified(session: Session, count_before: int) -> bool:
    """Clear what was owed, or return False if something was changed meanwhile.

    A call under way may still change something, so it stays owed.
    """
    with session.lock:
        for each in session.same_agent if session.change_count == count_before else ():
            owed = each.conversation.unverified
            each.update(unverified=tuple(work for work in owed if work.call_id is not None))
        return session.change_count == count_before


def _is_work(open_call: OpenCall) -> bool:
    """Tell whether the call may change something."""
    if open_call.resolved is None:
        return open_call.decision.rule != "safe"
    effects = open_call.resolved.effects
    return not (effects.safe or (effects.shell is not None and effects.shell.read_only))


def shows_a_change(before: WorkspaceBefore | None, changes: Changes) -> bool:
    # What a tool without paths changes cannot be seen, so each of its calls counts.
    is_seen = before is not None and (before.is_command or before.files)
    return bool(changes.files) or changes.incomplete or not is_seen


def _has_edited(session: Session, open_call: OpenCall, changes: Changes) -> bool:
    """Tell whether an opaque command has edited, rather than left caches and logs behind.

    It has only if its text shows that, or if it has changed a file which the model has read or
    written.
    """
    changed = {each.path for each in changes.files}
    effects = open_call.resolved.effects if open_call.resolved else None
    if effects is None or effects.shell is None:
        return any(path in session.baselines for path in changed)
    outputs = {path for write, path in effects.written_files if write in effects.shell.outputs}
    named = {path for _, path in effects.written_files}
    return any(path in named or path in session.baselines for path in changed - outputs)


def _answering_for(session: Session) -> list[Session]:
    """Return who answers for this agent's work: a sub-agent's parent, or a sibling and its kin."""
    root = session.root
    return [root] if root.sibling_of is None else [root, *_answering_for(root.sibling_of)]


def _add(session: Session, works: Iterable[UnverifiedWork]) -> None:
    session.update(unverified=tuple(dict.fromkeys((*session.conversation.unverified, *works))))


def _definition(session: Session, intent_id: str) -> Intent | None:
    """Find the intent. Work under a proposal that has ended still owes the ceiling's commands."""
    intent = session.shared.intent(intent_id)
    ceiling = session.policy.proposals.auto_accept
    if intent is not None or ceiling is None or not intent_id.startswith(PROPOSED):
        return intent
    return Intent(
        id=intent_id, owned_scope=ceiling.owned_scope, verify_commands=ceiling.verify_commands
    )
