"""What one agent remembers. It is frozen: a `Session` swaps in a changed copy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from hookengine.core.config.intents import Intent, id_of
from hookengine.core.config.phases import Phase
from hookengine.core.config.traits import SHELL
from hookengine.core.states import ExecutionState


class Delegation(NamedTuple):
    intent_id: str
    owned_scope: list[str] | None
    tools: list[str] | None


class GrantInputs(NamedTuple):
    intent_id: str | None
    mode: str
    phase: str | None


class Repeats(NamedTuple):
    """The signature of the last refused call, and how often in a row it came."""

    call: str = ""
    times: int = 0


NO_REPEATS = Repeats()


class OpenCall(NamedTuple):
    """A call that a host is running, with what any process needs to record its result."""

    id: str
    tool: str
    rule: str
    intent_id: str | None
    comparison: dict[str, Any] | None
    approved: Sequence[str] = ()


class Work(NamedTuple):
    """What an intent's `verify_commands` are owed for."""

    intent_id: str
    # Set while that call has no result, so that it is not known whether it has changed anything.
    call_id: str | None = None


@dataclass(frozen=True, slots=True)
class Conversation:
    id: str
    mode: str
    workflow: tuple[Phase, ...] = ()
    workflow_name: str | None = None
    state: ExecutionState = ExecutionState.REQUEST
    intent: Intent | None = None
    phase: Phase | None = None
    # The tools that have succeeded since the phase was entered.
    succeeded: frozenset[str] = frozenset()
    intent_ids: frozenset[str] | None = None
    # The intent whose budget is the reason for being locked.
    exhausted: str | None = None
    delegations: tuple[Delegation, ...] = ()
    # Where things stood when the present model response began.
    opening: GrantInputs | None = None
    repeats: Repeats = NO_REPEATS
    open_calls: tuple[OpenCall, ...] = ()
    # What may have changed something since its intent's `verify_commands` last passed.
    unverified: tuple[Work, ...] = ()
    # For a phase that `verifies`: whether a command has succeeded since the last edit, if any.
    edits: Literal["none", "unchecked", "checked"] = "none"
    # The host has set this turn up, and no model has taken it yet.
    prepared: bool = True
    revision: int = 0
    revision_digest: str = ""

    @property
    def grant_inputs(self) -> GrantInputs:
        return GrantInputs(id_of(self.intent), self.mode, self.phase.name if self.phase else None)

    def unmet(self, phase: Phase | None = None) -> list[str]:
        """The tools that must succeed before this phase, or else the present one, is left."""
        phase = phase or self.phase
        if phase is None:
            return []
        succeeded = self.succeeded if phase == self.phase else ()
        missing = [name for name in phase.requires if name not in succeeded]
        is_due = phase.verifies and self.edits == "unchecked" and SHELL not in missing
        return missing + [SHELL] * is_due

    def find_phase(self, name: str | None) -> Phase | None:
        return next((phase for phase in self.workflow if phase.name == name), None)
