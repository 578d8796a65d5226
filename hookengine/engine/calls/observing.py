"""With `enforce: false`: what is still refused, and what would have been."""

from __future__ import annotations

from dataclasses import replace

from hookengine.core.calls import refuse
from hookengine.core.config.intents import is_open
from hookengine.core.config.traits import COMPLETION
from hookengine.core.decide import invalid, refusal_of_hidden_tool, refusal_while_observing
from hookengine.core.effects import Executor
from hookengine.core.grants import Grant
from hookengine.engine.calls.checks import Refusal, Verdict, verdict
from hookengine.engine.calls.engine_tools import BEHAVIOURS
from hookengine.engine.calls.resolving import ResolvedCall
from hookengine.engine.calls.tickets import Tickets
from hookengine.engine.state.session import Session


def as_judged(session: Session, grant: Grant) -> Grant:
    """Where one intent is open, an agent that never shakes hands is taken to work under it."""
    if grant.is_enforced or grant.unlocked or session.accounts.spent:
        return grant
    ids = session.conversation.intent_ids
    open_ = [
        each.id
        for each in session.setup.intents.values()
        if is_open(each) and (ids is None or each.id in ids)
    ]
    if len(open_) != 1:
        return grant
    return session.build(session.conversation.grant_inputs._replace(intent_id=open_[0]))


def _lasting_refusal(session: Session, resolved: ResolvedCall) -> Refusal | None:
    entry, effects, grant = resolved.entry, resolved.effects, resolved.grant
    refusal = refusal_while_observing(grant, entry, effects, session.disk)
    is_run_here = resolved.executor is not Executor.HOST or entry.engine_tool is not None
    if refusal is None and effects.problem and (is_run_here or resolved.call.problem):
        refusal = invalid(effects.problem)
    if refusal is None and entry.engine_tool is not None and entry.name != COMPLETION:
        # The engine cannot select an intent that does not exist.
        if (
            entry.engine_tool.proposes
            and not entry.unlocks
            and (bar := grant.hiding_rule(entry, True))
        ):
            return Refusal(refusal_of_hidden_tool(grant, entry, bar))
        refusal = BEHAVIOURS[entry.name].refusal(session, resolved)
    return None if refusal is None else Refusal(refusal, was_hidden=entry.manual)


def observe(
    session: Session, resolved: ResolvedCall, opening: Grant | None, tickets: Tickets
) -> Verdict:
    if (lasting := _lasting_refusal(session, resolved)) is not None:
        return Verdict(lasting)
    judged = resolved.grant if resolved.entry.engine_tool else as_judged(session, resolved.grant)
    if judged is not resolved.grant:
        resolved, opening = replace(resolved, grant=judged), None
    refusal, question, _, _ = verdict(session, resolved, opening, tickets)
    if question is None:
        return Verdict(would_refuse=None if refusal is None else refusal.decision)
    message = f"{question.request.reason} This would need the user's approval.".strip()
    return Verdict(would_refuse=refuse("approval_required", "approval", message))
