"""The decision on one call under one grant.

The checks run in the order of their refusal codes, and the first objection wins.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from hookengine.core.calls import Decision, refuse
from hookengine.core.config.traits import HANDSHAKE
from hookengine.core.effects import Effects
from hookengine.core.globs import Scope, in_engine_folder
from hookengine.core.grants import Grant, Restriction
from hookengine.core.text import listing, quoted
from hookengine.core.tools.entries import Entry
from hookengine.core.values import values_at
from hookengine.core.writes import Disk, Kind, Landings, Shape, Write

if TYPE_CHECKING:
    from hookengine.core.shell.findings import Findings, Hazard

# It does not repeat the name, so that it can serve for manual-only tools too.
NO_SUCH_TOOL = "No such tool exists. Use only the tools you were offered."
UNKNOWN_TOOL = refuse("unknown_tool", "catalog", NO_SUCH_TOOL)
# Looking an enum's member up is slow enough to show in `check`.
_FILE = Shape.FILE
_FORBIDDEN_COMMAND = refuse(
    "command",
    "shell_equivalents",
    "This command does, or might do, something that is not allowed. Do not look for another "
    "way; finish the rest and tell the user.",
)


def objection(grant: Grant, entry: Entry, effects: Effects, disk: Disk) -> Decision | None:
    """Why the call may not run, or None."""
    barrier = grant.barrier(entry, effects.safe)
    if barrier is not None:
        return barred(grant, entry, barrier)
    if effects.problem is not None:
        message = f"Invalid arguments: {effects.problem}. Correct them and send the call again."
        return refuse("invalid_arguments", "arguments", message)
    if effects.landings:
        refusal = _protected(grant, effects.landings, disk)
        if refusal is None:
            refusal = _out_of_scope(grant.scopes, effects.landings)
        if refusal is not None:
            return refusal
    if effects.shell is not None and (refusal := _command(grant, effects.shell, disk)) is not None:
        return refusal
    return _argument(grant, entry, effects) if entry.rules or grant.has_rules else None


def barred(grant: Grant, entry: Entry, barrier: Restriction) -> Decision:
    if barrier.code == "manual_only":
        return refuse(barrier.code, barrier.rule, NO_SUCH_TOOL)
    shown = grant.hidden_by(entry) is None
    what = f"This call of {entry.name} is not read-only, so it" if shown else entry.name
    name = barrier.rule.partition(":")[2]
    if barrier.code == "handshake_required":
        message = (
            f"{what} is locked until you declare an intent. Call {HANDSHAKE}, read its reply, "
            "then send it again."
        )
    elif barrier.code == "budget":
        message = f"{what} is locked: the budget of intent {name} is spent. Stop and tell the user."
    elif barrier.code == "intent_tools":
        message = f"{what} is not granted by the active intent. Do without it, or ask the user."
    else:
        message = f"{what} is not available in {barrier.code} {name}. Use the tools you are shown."
    return refuse(barrier.code, barrier.rule, message)


def protecting_rule(grant: Grant, path: str, disk: Disk) -> str | None:
    if in_engine_folder(path) or disk.is_protected(path):
        return "protected"
    protection = grant.protection
    return "policy:protected" if protection.patterns and protection.covers(path) else None


def _protected(grant: Grant, landings: Landings, disk: Disk) -> Decision | None:
    for _, (path, _) in landings:
        if path is not None and (rule := protecting_rule(grant, path, disk)):
            message = (
                f"{quoted(path)} is protected, whatever the intent. Ask the user to change it."
            )
            return refuse("protected", rule, message)
    return None


def _out_of_scope(scopes: Sequence[tuple[str, Scope]], landings: Landings) -> Decision | None:
    for write, (path, shape) in landings:
        if path is None:
            message = f"{quoted(write.path)} is outside the workspace. Write inside your scope."
            return refuse("out_of_scope", "workspace", message)
        for rule, scope in scopes:
            if not _admits(scope, path, shape):
                via = "" if path == write.path else f" (reached through {quoted(write.path)})"
                message = (
                    f"{quoted(path or '.')}{via} is outside the scope of "
                    f"{rule.replace(':', ' ', 1)}: {listing(scope.patterns)}. "
                    "Stay inside it, or ask the user to widen it."
                )
                return refuse("out_of_scope", rule, message)
    return None


def _admits(scope: Scope, path: str, shape: Shape) -> bool:
    if shape is _FILE:
        return scope.contains(path)
    return scope.owns_folder(path) if shape is Shape.FOLDER else scope.needs_folder(path)


def _command(grant: Grant, shell: Findings, disk: Disk) -> Decision | None:
    for hazard in shell.hazards:
        if (refusal := _hazard(grant, hazard, disk)) is not None:
            return refusal
    if shell.unknown_target is not None:
        message = (
            f"Cannot tell which files this command writes: {shell.unknown_target}. "
            "Spell out each path, in a command of its own if need be."
        )
        return refuse("out_of_scope", "shell", message)
    if shell.unreadable is not None:
        message = (
            f"This command cannot be checked: {shell.unreadable}. Write it with plain commands, "
            "pipes, && and simple loops."
        )
        return refuse("command", "shell", message)
    if any(map(shell.may_run, grant.catalog.forbidden_commands)):
        return _FORBIDDEN_COMMAND
    for each in grant.restrictions:
        if each.commands is not None and (stray := shell.first_not_among(each.commands)):
            allowed = grant.catalog.redact(listing(map(" ".join, each.commands)))
            message = (
                f"{quoted(stray)} is not among the commands that this intent may run: {allowed}. "
                "Read-only commands and plain writes inside the scope need no entry."
            )
            return refuse("command", each.rule, message)
    return None


def _hazard(grant: Grant, hazard: Hazard, disk: Disk) -> Decision | None:
    """An intent that names the command vouches for it, but cannot speak for a mode or a parent."""
    naming = [each.rule for each in grant.restrictions if hazard.is_named_in(each.commands or ())]
    scopes = [(rule, scope) for rule, scope in grant.scopes if rule not in naming]
    if naming and not scopes:
        return None
    paths = None if hazard.discard is None else disk.discarded(hazard.discard)
    if paths is None:
        message = (
            "Cannot tell which files this command changes: "
            f"{hazard.unknown or 'git could not say what it would throw away'}. "
            "Spell out each path, in a command of its own if need be."
        )
        return refuse("out_of_scope", "shell", message)
    for path in paths:
        landings = [(Write(end.path or path, Kind.ENTRY), end) for end in disk.removals(path)]
        refusal = None if naming else _protected(grant, landings, disk)
        refusal = _out_of_scope(scopes, landings) if refusal is None else refusal
        if refusal is not None:
            start = "This would throw away work that is not yours to change."
            return replace(refusal, message=f"{start} {refusal.message}")
    return None


def _argument(grant: Grant, entry: Entry, effects: Effects) -> Decision | None:
    sources = [(f"tool:{entry.name}", entry.rules)]
    sources += [(each.rule, each.arguments.get(entry.name, {})) for each in grant.restrictions]
    for source, rules in sources:
        for name, rule in rules.items():
            values = values_at(effects.arguments, name, entry.properties)
            if problem := next(filter(None, map(rule.objection, values)), None):
                message = f"The argument {name!r} {problem}. Change it, or ask the user."
                return refuse("argument", source, message)
    return None
