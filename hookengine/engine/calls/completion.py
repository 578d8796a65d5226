"""This module says which guards and commands must pass before a model may finish its task."""

from __future__ import annotations

from hookengine.core.calls import VERIFYING, Decision, ToolCall, ToolResult, refuse
from hookengine.core.config.traits import SHELL
from hookengine.core.decide_paths import may_land
from hookengine.core.effects import Executor, effects_of
from hookengine.core.grants import Grant, intent_restriction
from hookengine.core.text import quoted
from hookengine.core.tools.entries import Entry
from hookengine.engine.calls.change_tracker import ChangeTracker
from hookengine.engine.state import phases, unverified_work
from hookengine.engine.state.open_calls import OpenCall, ResolvedCall
from hookengine.engine.state.session import Session

_END_OF_OUTPUT = 3_000
_SECONDS = 600
CANNOT_VERIFY = refuse(
    "unfinished",
    f"{VERIFYING}:barred",
    "The work must be verified, but that cannot be done in this mode or phase, or while the "
    "engine's files are not trusted. Tell the user.",
)
OVERTAKEN = refuse("unfinished", VERIFYING, "Files changed during the verification. Finish again.")


def is_last_phase(session: Session) -> bool:
    return phases.following_phase(session) is None


def refusal_by_guards(session: Session) -> Decision | None:
    """Ask the `check_completion` guards."""
    if not (session.hooks.has("check_completion") and is_last_phase(session)):
        return None
    intent = session.grant().intent or session.shared.intent(session.conversation.exhausted)
    return session.hooks.ask_guards("check_completion", engine=session.engine(), intent=intent)


def verifications(session: Session) -> list[ResolvedCall] | None:
    """Return the commands that are owed, as calls of the built-in shell.

    Return None if they cannot run.
    """
    grant = session.grant()
    if not (grant.is_enforced and is_last_phase(session)):
        return []
    under_way = {each.call_id for each in session.conversation.unverified}
    waiting = (each for each in session.open_calls.for_snapshot() if each.id in under_way)
    harmless = {each.id for each in waiting if not has_changed(session, each)}
    owing = unverified_work.owing(session, harmless)
    if not owing:
        return None if owing is None else []
    entry = _builtin_shell()
    bounds = [each for each in grant.restrictions if each.code in ("mode", "phase")]
    shells = [each for each in grant.catalog.entries.values() if each.command] or [entry]
    unbound = Grant(grant.catalog, bounds, None, unlocked=True)
    hiding = (unbound.hiding_rule(each, False) for each in shells)
    if all(each is not None and each.code in ("mode", "phase") for each in hiding):
        return None
    calls = {}
    for intent in owing:
        limits = [*bounds, intent_restriction(intent)]
        under = Grant(grant.catalog, limits, intent, unlocked=True, disk=session.disk)
        for command in intent.verify_commands:
            call = ToolCall(SHELL, {"command": command, "timeout": _SECONDS})
            effects = effects_of(entry, call, grant.catalog.policy, session.disk, Executor.HANDLER)
            # The sandbox opens the folder of each known write, so only those in scope count.
            effects.landings = [
                each for each in effects.landings if may_land(under, each, session.disk)
            ]
            calls[command] = ResolvedCall(call, entry, effects, under, Executor.HANDLER)
    return list(calls.values())


def failure(call: ToolCall, result: ToolResult, grant: Grant) -> Decision:
    output = result.content
    end = output if len(output) <= _END_OF_OUTPUT else f"...{output[-_END_OF_OUTPUT:]}"
    command = grant.catalog.redact(quoted(call.arguments["command"]))
    message = f"The work is not finished: {command} failed. Fix that, then finish again.\n{end}"
    return refuse("unfinished", VERIFYING, message)


def has_changed(session: Session, open_call: OpenCall) -> bool:
    """Tell whether a call that has no result may have changed something by now."""
    before = open_call.before
    return before is None or unverified_work.shows_a_change(
        before, ChangeTracker(session).after(before, "")
    )


def _builtin_shell() -> Entry:
    from hookengine.workspace.tools.builtins import builtin_tools

    toolset = builtin_tools()
    tool = next(each for each in toolset if each.name == SHELL)
    return Entry(tool, toolset, tool.internals.traits.said())
