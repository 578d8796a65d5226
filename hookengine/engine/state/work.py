"""What has been changed in a request, and whether it has been checked since."""

from __future__ import annotations

from hookengine.core.config.intents import Intent
from hookengine.engine.state.session import Session


def note_change(session: Session, intent_id: str | None) -> None:
    """A sub-agent's work is its parent's to answer for."""
    root, intent = session.root, session.family.intents.get(intent_id or "")
    with session.changing():
        root.changes += 1
        if intent is not None and intent.verify_commands:
            root.rewrite(
                unverified=tuple(dict.fromkeys((*root.conversation.unverified, intent.id)))
            )


def unverified(session: Session) -> list[Intent]:
    return list(filter(None, map(session.family.intents.get, session.conversation.unverified)))


def note_verified(session: Session, changes_before: int) -> bool:
    """False if something was changed meanwhile."""
    with session.changing():
        if session.changes == changes_before:
            session.rewrite(unverified=())
        return session.changes == changes_before


def note_edit(session: Session) -> None:
    with session.changing():
        if any(phase.verifies for phase in session.root.conversation.workflow):
            session.root.rewrite(edits="unchecked")


def note_command(session: Session, *, succeeded: bool) -> None:
    """For one that is not read-only, and did more than edit."""
    with session.changing():
        if session.root.conversation.edits != "none":
            session.root.rewrite(edits="checked" if succeeded else "unchecked")
