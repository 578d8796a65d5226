"""For a coding agent's hooks: calls that wait for the user, never run, or outlast their result.

Each takes a call as `Host.hand_over` gives it. None of this is public.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hookengine.core.calls import ToolCall
from hookengine.engine.calls import changes, open_calls, results
from hookengine.engine.calls.changes import Comparison
from hookengine.engine.facade import HookEngine
from hookengine.engine.parts import Parts
from hookengine.workspace import trust

HandedOver = Mapping[str, Any]


def authorized_at(call: HandedOver) -> float:
    return float((call["comparison"] or {}).get("started", 0))


def begun_at(moment: float, call: HandedOver, home: Path) -> HandedOver:
    """What was changed before this moment is not the call's doing.

    Call it before an engine reads the files, or that will not trust what the user has saved.
    """
    if call["comparison"] is None:
        return call
    comparison = replace(Comparison.from_data(call["comparison"]), began=moment)
    if comparison.config is not None and comparison.precedes(trust.touched_at(home)):
        comparison.config = trust.config_digest(home)
        trust.mark_again(home, comparison.token or "")
    return {**call, "comparison": comparison.as_data()}


def sparing(paths: list[str], call: HandedOver) -> HandedOver:
    """A change to these files is not the call's doing."""
    return {**call, "comparison": {**call["comparison"], "spared": paths}}


def give_up(call: HandedOver, home: Path) -> None:
    """No result will come. Trust is lost only if the call may have changed the gate's files."""
    comparison = call["comparison"] or {}
    if comparison.get("token") and trust.config_digest(home) == comparison["config"]:
        trust.unmark(home, comparison["token"])


def may_change_files(call: HandedOver) -> bool:
    return call["rule"] != "safe" and bool((call["comparison"] or {}).get("is_command"))


def has_known_writes(call: HandedOver) -> bool:
    return may_change_files(call) and call["comparison"]["token"] is None


class Background(Parts):
    """Watches commands that go on beside the conversation."""

    def __init__(self, engine: HookEngine) -> None:
        self._use_those_of(engine)

    def watch(self, call: HandedOver) -> HandedOver:
        """The same call, with the files as they are from now on."""
        comparison = changes.begin_again(self._session, Comparison.from_data(call["comparison"]))
        return {**call, "comparison": comparison.as_data()}

    def record(self, call: HandedOver) -> str:
        """Record what has changed so far. Returns a warning for the model, or nothing."""
        open_calls.take_over(self._session, call)
        ticket = open_calls.take(
            self._session, self._runner.gate.tickets, ToolCall(call["tool"], id=call["id"])
        )
        ticket.comparison = replace(Comparison.from_data(call["comparison"]), in_background=True)
        return results.record_changes(self._session, ticket, ticket.comparison)
