"""Accepting a proposal or a widening."""

from __future__ import annotations

from hookengine.core.config.intents import Intent
from hookengine.core.proposals import (
    Accepted,
    AcceptedBy,
    ProposalFields,
    effective_intents,
    is_inside,
)
from hookengine.engine.ledger_events import Event
from hookengine.engine.state.accounts import SHARED
from hookengine.engine.state.session import Session
from hookengine.ledger.masking import mask_text


def way_for(session: Session, wish: ProposalFields, widening: Intent | None = None) -> AcceptedBy:
    """How this would be accepted. The ceiling widens only what it has accepted itself."""
    catalog, accounts = session.setup.catalog, session.accounts
    ceiling = catalog.policy.proposals.auto_accept
    is_its_own = widening is None or accounts.way_of(widening.id) == "auto_accept"
    if (
        ceiling
        and is_its_own
        and not accounts.host_has_chosen
        and is_inside(wish, ceiling, catalog)
    ):
        return "auto_accept"
    return "asked" if catalog.policy.enforce else "observing"


def ceiling_has_budget(session: Session, intent: Intent) -> bool:
    return session.accounts.has_budget(intent, SHARED)


def outcome_of(session: Session, accepted: Accepted) -> Intent:
    """The intent as it would be."""
    setup = session.setup
    found = effective_intents(setup.intents, _with(session, accepted), setup.catalog)
    # It is missing only if the intents have just changed, and then the call is checked again.
    return (
        found[accepted.intent_id].intent
        if accepted.intent_id in found
        else Intent(id=accepted.intent_id)
    )


def as_event(accepted: Accepted) -> Event:
    text, scope, commands, tools = accepted.fields
    return {
        "event": accepted.kind,
        "intent": accepted.intent_id,
        "by": mask_text(accepted.by),
        "goal" if accepted.kind == "proposal" else "reason": mask_text(text),
        "owned_scope": scope,
        "commands": commands and list(map(mask_text, commands)),
        "tools": tools,
    }


def accept(session: Session, accepted: Accepted) -> Intent:
    """For one that has been recorded."""
    with session.changing():
        session.accounts.accepted = _with(session, accepted)
        intent = session.family.intents[accepted.intent_id]
        for each in session.family.independent():
            if each.conversation.grant_inputs.intent_id == intent.id:
                session.accounts.open(intent)
                each.rewrite(intent=intent)
                each.regrant()
        return intent


def _with(session: Session, accepted: Accepted) -> tuple[Accepted, ...]:
    """A proposal that is accepted again takes the place of the earlier one."""
    earlier = session.accounts.accepted
    if accepted.kind == "proposal":
        earlier = tuple(
            each
            for each in earlier
            if (each.kind, each.intent_id) != ("proposal", accepted.intent_id)
        )
    return (*earlier, accepted)
