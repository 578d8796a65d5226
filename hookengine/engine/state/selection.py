"""Which intents can be selected, and why the others cannot."""

from __future__ import annotations

from hookengine.core.calls import Code, Decision, refuse
from hookengine.core.config.intents import Intent, is_open
from hookengine.core.text import listing, quoted
from hookengine.engine.state.session import Session
from hookengine.workspace.trust import UNTRUSTED


def selectable(session: Session) -> list[Intent]:
    return [each for each in session.setup.intents.values() if not _obstacle(session, each.id)]


def refusal_to_select(session: Session, intent_id: str) -> Decision | None:
    obstacle = _obstacle(session, intent_id)
    if obstacle is None:
        return None
    code, rule, reason = obstacle
    others = [each.id for each in selectable(session)]
    way_on = f"You can select: {listing(others)}." if others else "None can be; tell the user."
    return refuse(code, rule, reason if rule == "trust" else f"{reason} {way_on}")


def _obstacle(session: Session, intent_id: str) -> tuple[Code, str, str] | None:
    conversation, setup = session.conversation, session.setup
    intent = setup.intents.get(intent_id)
    subject = f"Intent {quoted(intent_id)} cannot be selected"
    if not setup.trusted:
        return "protected", "trust", UNTRUSTED
    if setup.problem is not None:
        return "protected", "files", f"{subject}: the user must first repair the engine's files."
    if intent is None:
        return "invalid_arguments", "intents", f"{subject}: there is none with that id."
    if any(each.intent_id != intent_id for each in conversation.delegations):
        return "invalid_arguments", "delegation", f"{subject}: it was not delegated to you."
    if conversation.intent_ids is not None and intent_id not in conversation.intent_ids:
        return "invalid_arguments", "intent_ids", f"{subject} in this request."
    if not is_open(intent):
        return "invalid_arguments", f"intent:{intent_id}", f"{subject}: it is {intent.status}."
    if not session.accounts.has_budget(intent):
        return "budget", f"budget:{intent_id}", f"{subject}: its budget is spent."
    if session.delegation_has_ended:
        return "invalid_arguments", "delegation", f"{subject}: the delegation has ended."
    if typo := setup.catalog.misspelt_rule(intent):
        reason = f"{subject} until the user corrects it: {setup.catalog.redact(typo)}"
        return "invalid_arguments", f"intent:{intent_id}", reason
    return None
