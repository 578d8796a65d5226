"""Which intents can be selected, and why the others cannot."""

from __future__ import annotations

from hookengine.core.calls import Code, Decision, refuse
from hookengine.core.config.intents import Intent, is_open
from hookengine.core.config.traits import PROPOSAL
from hookengine.core.text import listing, quoted
from hookengine.engine.state.session import Session
from hookengine.workspace.trust import UNTRUSTED


def selectable(session: Session) -> list[Intent]:
    return [each for each in session.family.intents.values() if not _obstacle(session, each.id)]


def refusal_to_select(session: Session, intent_id: str) -> Decision | None:
    obstacle = _obstacle(session, intent_id)
    if obstacle is None:
        return None
    code, rule, reason = obstacle
    others = [each.id for each in selectable(session)]
    way_on = f"You can select: {listing(others)}." if others else "None can be; tell the user."
    if session.grant().may_propose and rule != "files" and code != "budget":
        way_on = f"{way_on} Or call {PROPOSAL}." if others else f"Ask for one with {PROPOSAL}."
    return refuse(code, rule, reason if rule == "trust" else f"{reason} {way_on}")


def refusal_by_the_files(session: Session) -> Decision | None:
    """While they are broken or untrusted, no intent is granted."""
    obstacle = _obstacle(session, "")
    if obstacle is None or obstacle[0] != "protected":
        return None
    message = "Nothing is granted until the user has repaired the engine's files."
    return refuse("protected", obstacle[1], UNTRUSTED if obstacle[1] == "trust" else message)


def _obstacle(session: Session, intent_id: str) -> tuple[Code, str, str] | None:
    conversation, setup = session.conversation, session.setup
    standing = session.family.standings.get(intent_id)
    intent = standing.intent if standing else setup.intents.get(intent_id)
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
