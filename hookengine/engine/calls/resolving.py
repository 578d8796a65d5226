"""The first step: which tool a call means, and what it would do."""

from __future__ import annotations

from dataclasses import dataclass, replace

from hookengine.core.calls import ToolCall, with_arguments
from hookengine.core.effects import Effects, Executor, effects_of
from hookengine.core.grants import Grant
from hookengine.core.tools.entries import Entry
from hookengine.core.values import steps_of, was_converted
from hookengine.engine.state.session import Session

_HOST = Executor.HOST


@dataclass(slots=True)
class ResolvedCall:
    call: ToolCall
    entry: Entry
    effects: Effects
    # What was allowed when it was resolved.
    grant: Grant
    executor: Executor
    # The host makes it, in the user's name.
    by_host: bool = False

    @property
    def validated(self) -> ToolCall:
        return with_arguments(self.call, self.effects.arguments)


def resolve(
    session: Session, call: ToolCall, grant: Grant, executor: Executor, *, by_host: bool = False
) -> ResolvedCall | None:
    """None if there is no such tool."""
    entry = grant.catalog.entries.get(call.name)
    if entry is None:
        return None
    effects = effects_of(entry, call, grant.catalog.policy, session.disk, executor)
    if (
        executor is _HOST
        and effects.problem is None
        and grant.is_enforced
        and not entry.is_engines_alone
    ):
        effects = replace(
            effects, problem=_conversion_problem(session, grant, entry, call, effects)
        )
    return ResolvedCall(call, entry, effects, grant, executor, by_host)


def _conversion_problem(
    session: Session, grant: Grant, entry: Entry, call: ToolCall, effects: Effects
) -> str | None:
    """The host will run what was sent, so no check may have gone by another value."""
    converted = [
        name
        for name, sent in call.arguments.items()
        if was_converted(sent, effects.arguments.get(name))
    ]
    if not converted:
        return None
    checked = {*entry.writes, *entry.reads, entry.command, entry.patch, entry.base}
    checked |= {
        *entry.folder_arguments,
        *(entry.safe_when if isinstance(entry.safe_when, dict) else ()),
    }
    checked |= {name for _, rules in grant.rules_for(entry) for name in rules}
    checked |= {steps_of(name)[0] for name in checked if name}
    # The user and the guards see every argument.
    sees_all = entry.approval or session.hooks.has("check_tool_call") or "*" in checked
    for name in converted:
        if sees_all or name in checked:
            return f"{name}: send numbers and flags without quotes, and leave out what is null"
    return None
