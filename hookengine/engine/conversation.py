"""Everything that a conversation remembers. A snapshot is this, written as JSON data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from hookengine.core.intents import Intent, id_of
from hookengine.core.phases import Phase
from hookengine.core.states import ExecutionState
from hookengine.engine.approvals import Approvals
from hookengine.engine.baselines import Baselines
from hookengine.engine.clock import Clock


class Spent(NamedTuple):
    calls: int
    # When the intent was first selected, in seconds since the epoch.
    since: float


class Delegation(NamedTuple):
    intent_id: str
    owned_scope: list[str] | None
    tools: list[str] | None


class Stance(NamedTuple):
    """What a grant is built from."""

    intent_id: str | None
    mode: str
    phase: str | None


@dataclass(slots=True)
class Conversation:
    id: str
    mode: str
    workflow: tuple[Phase, ...] = ()
    workflow_name: str | None = None
    state: ExecutionState = ExecutionState.REQUEST
    intent: Intent | None = None
    phase: Phase | None = None
    # The tools that have succeeded since the phase was entered.
    succeeded: set[str] = field(default_factory=set)
    intent_ids: frozenset[str] | None = None
    spent: dict[str, Spent] = field(default_factory=dict)
    # The intent whose budget is the reason for being locked.
    exhausted: str | None = None
    approvals: Approvals = field(default_factory=Approvals)
    clock: Clock = field(default_factory=Clock)
    baselines: Baselines = field(default_factory=Baselines)
    delegations: tuple[Delegation, ...] = ()
    # Where things stood when the present model response began.
    opening: Stance | None = None
    # The last refused call's signature, and how often in a row it came.
    refusals: tuple[str, int] = ("", 0)
    # The host has set this turn up, and no model has taken it yet.
    prepared: bool = True
    revision: int = 0
    revision_digest: str = ""

    @property
    def stance(self) -> Stance:
        return Stance(id_of(self.intent), self.mode, self.phase.name if self.phase else None)

    def sharing_accounts(self) -> Conversation:
        """A new state in the same conversation, with the same budgets, approvals and baselines."""
        return Conversation(
            self.id,
            self.mode,
            spent=self.spent,
            clock=self.clock,
            approvals=self.approvals,
            baselines=self.baselines,
        )

    def has_budget(self, intent: Intent) -> bool:
        if intent.budget is None:
            return True
        calls, since = self.spent.get(intent.id) or (0, None)
        most_calls, most_seconds = intent.budget.max_calls, intent.budget.max_seconds
        if (
            most_seconds is not None
            and (0 if since is None else self.clock.now() - since) >= most_seconds
        ):
            return False
        return most_calls is None or calls < most_calls

    def unmet(self) -> list[str]:
        required = self.phase.requires if self.phase else ()
        return [name for name in required if name not in self.succeeded]

    def find_phase(self, name: str | None) -> Phase | None:
        return next((phase for phase in self.workflow if phase.name == name), None)
