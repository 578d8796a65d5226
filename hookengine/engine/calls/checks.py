"""The checks on a resolved call, in the order of their refusal codes. None changes anything."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from hookengine.core.call_effects import CallEffects
from hookengine.core.calls import Decision, refuse
from hookengine.core.decide import UNKNOWN_TOOL, reason_to_ask, refusal_of_call
from hookengine.core.grants import Grant
from hookengine.core.text import quoted
from hookengine.engine.calls.engine_tools import BEHAVIOURS
from hookengine.engine.calls.resolving import ResolvedCall
from hookengine.engine.calls.tickets import Tickets
from hookengine.engine.state import approvals
from hookengine.engine.state.approvals import Question
from hookengine.engine.state.session import Session
from hookengine.workspace.file_states import state_of
from hookengine.workspace.tools.sandbox import sandbox_problem

_SAFE = Decision(True, "ok", "safe")


class Refusal(NamedTuple):
    decision: Decision
    # The model was not shown this tool, so it should not have known to call it.
    was_hidden: bool = False


class Verdict(NamedTuple):
    refusal: Refusal | None = None
    # What the user must approve first.
    question: Question | None = None
    # Why guards ask, if they do.
    guards_said: str = ""
    # While the gate only observes: the refusal that would have applied.
    would_refuse: Decision | None = None


_PASSES = Verdict()


def _first_refusal(
    session: Session,
    resolved: ResolvedCall | None,
    opening: Grant | None,
    tickets: Tickets,
    *,
    ask_guards: bool = True,
) -> Refusal | None:
    """`opening` is the grant that the response began with."""
    if resolved is None:
        return Refusal(UNKNOWN_TOOL, was_hidden=True)
    decision = refusal_by_rules(session, resolved, opening)
    if decision is not None:
        is_shown = resolved.grant.hidden_by(resolved.entry) is None and decision.rule != "response"
        return Refusal(decision, was_hidden=not is_shown)
    if resolved.effects.landings and (decision := _stale(session, resolved, tickets)) is not None:
        return Refusal(decision)
    return _veto(session, resolved) if ask_guards and session.hooks.plugins else None


def refusal_by_rules(
    session: Session, resolved: ResolvedCall, opening: Grant | None
) -> Decision | None:
    entry, effects, grant = resolved.entry, resolved.effects, resolved.grant
    origins = session.family.accounts.origins
    # A phase may keep the handshake from the model, but not from the host.
    exempt = resolved.by_host and effects.problem is None
    refusal = None if exempt else refusal_of_call(grant, entry, effects, session.disk, origins)
    if refusal is None and opening is not None and opening is not grant:
        refusal = _under_opening(session, resolved, opening)
    if refusal is None and entry.engine_tool is not None:
        refusal = BEHAVIOURS[entry.name].refusal(session, resolved)
    if refusal is None and entry.is_builtin and entry.command:
        refusal = _without_sandbox(grant)
    return refusal


def verdict(
    session: Session,
    resolved: ResolvedCall | None,
    opening: Grant | None,
    tickets: Tickets,
    guards_said: str | None = None,
) -> Verdict:
    """`guards_said` is from an earlier verdict under this grant, so they are not asked again."""
    refusal = _first_refusal(session, resolved, opening, tickets, ask_guards=guards_said is None)
    return _verdict_after(session, resolved, refusal, guards_said)


def guards_verdict(session: Session, resolved: ResolvedCall) -> Verdict:
    """For a call that has passed all the other checks."""
    return _verdict_after(session, resolved, _veto(session, resolved), None)


def _verdict_after(
    session: Session,
    resolved: ResolvedCall | None,
    refusal: Refusal | None,
    guards_said: str | None,
) -> Verdict:
    if refusal is not None and refusal.decision.code == "approval_required":
        guards_said, refusal = refusal.decision.message, None
    if refusal is not None or resolved is None:
        return Verdict(refusal)
    may_ask = guards_said or resolved.entry.may_ask or resolved.grant.may_ask
    question = _question_for(session, resolved, guards_said or "") if may_ask else None
    return _PASSES if question is None else Verdict(None, question, guards_said or "")


def _question_for(session: Session, resolved: ResolvedCall, guards_said: str) -> Question | None:
    entry, grant = resolved.entry, resolved.grant
    if entry.engine_tool is not None:
        own = BEHAVIOURS[entry.name].question(session, resolved, insists=bool(guards_said))
        if own is not None:
            reason = f"{guards_said} {own.request.reason}".strip()
            return own._replace(request=replace(own.request, reason=reason))
        if resolved.by_host:
            return None
    of_rules = reason_to_ask(grant, entry, resolved.effects, session.accounts.origins)
    reason = f"{of_rules or ''} {guards_said}".strip()
    if reason or (entry.approval and (entry.safe or not resolved.effects.safe)):
        return approvals.about_call(session, resolved.validated, grant.intent, reason)
    return None


def permission(resolved: ResolvedCall) -> Decision:
    """The decision on a call that nothing objects to."""
    if resolved.entry.engine_tool is not None and (
        rule := BEHAVIOURS[resolved.entry.name].rule(resolved)
    ):
        return Decision(True, "ok", rule)
    return _SAFE if resolved.effects.safe else resolved.grant.permission


def _under_opening(session: Session, resolved: ResolvedCall, opening: Grant) -> Decision | None:
    refusal = refusal_of_call(
        opening, resolved.entry, resolved.effects, session.disk, session.accounts.origins
    )
    if refusal is None or refusal.code == "manual_only":
        return refusal
    if opening.intent is not resolved.grant.intent and refusal.code not in ("mode", "phase"):
        message = (
            "This call was sent beside the handshake, before you had read the intent's "
            "constraints. It did not run. Read them, then send it again."
        )
        return refuse("handshake_required", "response", message)
    message = "This call was not allowed when your response began. If it fits, send it again."
    return refuse(refusal.code, refusal.rule, message)


def _without_sandbox(grant: Grant) -> Decision | None:
    if grant.catalog.policy.sandbox.enabled and (problem := sandbox_problem()):
        message = f"Commands must run in the sandbox, but {problem}. Tell the user."
        return refuse("command", "sandbox", message)
    return None


def _stale(session: Session, resolved: ResolvedCall, tickets: Tickets) -> Decision | None:
    baselines = session.baselines
    if not (baselines.own or baselines.parent):
        return None
    being_written = tickets.being_written(session.round)
    for write, (path, _) in resolved.effects.landings:
        if path and path in baselines and not write.keeps and path not in being_written:
            present = state_of(session.disk.absolute(path))
            if present is None or baselines.knows(path, present.sha256, whole=not write.edits):
                continue
            message = f"{quoted(path)} has changed since you last saw it. Read it again."
            if baselines.knows(path, present.sha256, whole=False):
                message = (
                    f"{quoted(path)} has changed since you last saw all of it. Read all of it "
                    "before you replace it, or edit just a part."
                )
            return refuse("stale_file", "baseline", message)
    return None


def _veto(session: Session, resolved: ResolvedCall) -> Refusal | None:
    name, hooks, by_host, veto = resolved.call.name, session.hooks, resolved.by_host, None
    if not by_host and (plugin := session.hidden_by_plugins(resolved.grant).get(name)):
        message = f"{name} is not available now. Use the tools you are shown."
        return Refusal(refuse("plugin", f"plugin:{plugin}", message), was_hidden=True)
    if not by_host and hooks.has("check_tool_call"):
        effects = CallEffects(resolved.entry, resolved.effects, resolved.grant, session.disk)
        veto = hooks.veto(
            "check_tool_call", engine=session.engine(), call=resolved.validated, effects=effects
        )
    if resolved.entry.engine_tool is not None and (veto is None or veto.code != "plugin"):
        own = BEHAVIOURS[name].veto(session, resolved)
        veto = veto if own is None else own
    if veto is None:
        return None
    return Refusal(refuse(veto.code, veto.rule, resolved.grant.catalog.redact(veto.message)))
