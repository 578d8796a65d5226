"""What stands between a model and the end of its task."""

from __future__ import annotations

from hookengine.core.calls import VERIFYING, Decision, ToolCall, ToolResult, refuse
from hookengine.core.config.traits import SHELL
from hookengine.core.decide_paths import may_land
from hookengine.core.effects import Executor, effects_of
from hookengine.core.grants import Grant, intent_restriction
from hookengine.core.text import quoted
from hookengine.core.tools.entries import Entry
from hookengine.engine.calls import changes
from hookengine.engine.calls.changes import Changes, Comparison
from hookengine.engine.calls.resolving import ResolvedCall
from hookengine.engine.calls.tickets import Ticket
from hookengine.engine.state import phasing, work
from hookengine.engine.state.conversation import OpenCall
from hookengine.engine.state.session import Session

_END_OF_OUTPUT = 3_000
_SECONDS = 600
BARRED = refuse(
    "unfinished",
    f"{VERIFYING}:barred",
    "The work must be verified, but that cannot be done in this mode or phase, or while the "
    "engine's files are not trusted. Tell the user.",
)
OVERTAKEN = refuse("unfinished", VERIFYING, "Files changed during the verification. Finish again.")


def is_last_phase(session: Session) -> bool:
    return phasing.following_phase(session) is None


def veto(session: Session) -> Decision | None:
    """Ask the `check_completion` guards."""
    if not (session.hooks.has("check_completion") and is_last_phase(session)):
        return None
    intent = session.grant().intent or session.family.intents.get(
        session.conversation.exhausted or ""
    )
    return session.hooks.veto("check_completion", engine=session.engine(), intent=intent)


def verifications(session: Session) -> list[ResolvedCall] | None:
    """The commands that are owed, as calls of the built-in shell. None if they cannot run."""
    grant = session.grant()
    if not (grant.is_enforced and is_last_phase(session)):
        return []
    under_way = {each.call_id for each in session.conversation.unverified}
    waiting = (each for each in session.conversation.open_calls if each.id in under_way)
    owing = work.unverified(
        session, {each.id for each in waiting if not has_changed(session, each)}
    )
    if not owing:
        return None if owing is None else []
    entry = _builtin_shell()
    bounds = [each for each in grant.restrictions if each.code in ("mode", "phase")]
    shells = [each for each in grant.catalog.entries.values() if each.command] or [entry]
    unbound = Grant(grant.catalog, bounds, None, unlocked=True)
    barriers = (unbound.hiding_rule(each, False) for each in shells)
    if all(each is not None and each.code in ("mode", "phase") for each in barriers):
        return None
    calls = {}
    for intent in owing:
        under = Grant(
            grant.catalog,
            [*bounds, intent_restriction(intent)],
            intent,
            unlocked=True,
            disk=session.disk,
        )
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


def is_work(ticket: Ticket) -> bool:
    """Whether the call may change something."""
    if ticket.resolved is None:
        return ticket.decision.rule != "safe"
    effects = ticket.resolved.effects
    return not (effects.safe or (effects.shell is not None and effects.shell.read_only))


def has_changed(session: Session, call: OpenCall) -> bool:
    """For a call that has no result: whether it may have changed something by now."""
    if call.comparison is None:
        return True
    comparison = Comparison.from_data(call.comparison)
    return _shows_a_change(comparison, changes.finish(session, comparison, ""))


def note_work(session: Session, ticket: Ticket, found: Changes, *, failed: bool) -> None:
    """Keep track of what a call that has run leaves to be verified."""
    if not is_work(ticket):
        return
    comparison = ticket.comparison
    is_change = _shows_a_change(comparison, found)
    work.note_end(session, str(ticket.call.id), has_changed=is_change)
    if is_change:
        work.note_change(session, ticket.intent_id)
    is_command = comparison is not None and comparison.is_command
    is_opaque = comparison is not None and comparison.token is not None
    if _has_edited(session, ticket, found) if is_opaque else found.files:
        work.note_edit(session)
    elif is_opaque or (is_command and failed):
        work.note_command(session, succeeded=not failed)


def _shows_a_change(comparison: Comparison | None, found: Changes) -> bool:
    # What a tool without paths changes cannot be seen, so each of its calls counts.
    is_seen = comparison is not None and (comparison.is_command or comparison.before)
    return bool(found.files) or found.incomplete or not is_seen


def _has_edited(session: Session, ticket: Ticket, found: Changes) -> bool:
    """Tests leave caches and logs behind. So an opaque command has edited only if its text shows
    that, or if it has changed a file which the model has read or written.
    """
    changed = {each.path for each in found.files}
    effects = ticket.resolved.effects if ticket.resolved else None
    if effects is None or effects.shell is None:
        return any(path in session.baselines for path in changed)
    outputs = {path for write, path in effects.written_files if write in effects.shell.outputs}
    named = {path for _, path in effects.written_files}
    return any(path in named or path in session.baselines for path in changed - outputs)


def _builtin_shell() -> Entry:
    from hookengine.workspace.tools.builtins import builtin_tools

    toolset = builtin_tools()
    tool = next(each for each in toolset if each.name == SHELL)
    return Entry(tool, toolset, tool.internals.traits.said())
