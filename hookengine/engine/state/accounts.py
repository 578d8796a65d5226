"""What all the agents of a conversation draw on together: budgets, approvals and origins."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

from hookengine.core.approvals import ApprovalRequest
from hookengine.core.config.intents import Budget, Intent
from hookengine.core.proposals import Accepted, AcceptedBy
from hookengine.engine.ledger_events import Event
from hookengine.engine.state.clock import Clock

if TYPE_CHECKING:
    from hookengine.core.provenance.origins import Origins

# The one budget of all that the ceiling accepts. No intent's id starts with a blank.
SHARED = " auto_accept"


class Spent(NamedTuple):
    calls: int
    # When the intent was first selected, in seconds since the epoch.
    since: float


@dataclass(slots=True)
class Accounts:
    spent: dict[str, Spent] = field(default_factory=dict)
    clock: Clock = field(default_factory=Clock)
    # Approvals are held by a key that stands for exactly what was asked.
    pending: dict[str, ApprovalRequest] = field(default_factory=dict)
    granted: set[str] = field(default_factory=set)
    # Each with the user's reason, which may be empty.
    rejected: dict[str, str] = field(default_factory=dict)
    # Who gave each of the `granted`, where the host has said.
    granted_by: dict[str, str] = field(default_factory=dict)
    # Proposals and widenings.
    accepted: tuple[Accepted, ...] = ()
    # An intent of the host's has been selected in this request, so the ceiling accepts nothing.
    host_has_chosen: bool = False
    # Where values have come from. None until a rule asks about that.
    origins: Origins | None = None
    # Those of the `granted` that the host has yet to ask about, by their calls' ids.
    left_to_host: dict[str, str] = field(default_factory=dict)
    # Records of changes of state that the ledger has yet to take.
    delayed: list[Event] = field(default_factory=list)

    def way_of(self, intent_id: str) -> AcceptedBy | None:
        """How it was accepted, if it is a proposal."""
        proposals = (each for each in self.accepted if each.kind == "proposal")
        return next((each.way for each in proposals if each.intent_id == intent_id), None)

    def account_of(self, intent: Intent) -> str:
        return SHARED if self.accepted and self.way_of(intent.id) == "auto_accept" else intent.id

    def has_budget(self, intent: Intent, account: str | None = None) -> bool:
        if intent.budget is None:
            return True
        calls, since = self.spent.get(account or self.account_of(intent)) or (0, None)
        most_calls, most_seconds = intent.budget.max_calls, intent.budget.max_seconds
        if (
            most_seconds is not None
            and (0 if since is None else self.clock.now() - since) >= most_seconds
        ):
            return False
        return most_calls is None or calls < most_calls

    def left(self, intent: Intent) -> dict[str, int]:
        """What remains of each limit that the intent has."""
        budget, now = intent.budget or Budget(), self.clock.now()
        calls, since = self.spent.get(self.account_of(intent)) or (0, now)
        limits = {"calls": (budget.max_calls, calls), "seconds": (budget.max_seconds, now - since)}
        return {
            name: max(ceil(most - used), 0)
            for name, (most, used) in limits.items()
            if most is not None
        }

    def open(self, intent: Intent) -> None:
        self.spent.setdefault(self.account_of(intent), Spent(0, self.clock.now()))

    def charge(self, intent: Intent) -> None:
        calls, since = self.spent[self.account_of(intent)]
        self.spent[self.account_of(intent)] = Spent(calls + 1, since)

    def knows(self, key: str) -> bool:
        return key in self.pending or key in self.granted or key in self.rejected

    def merge(self, spent: Mapping[str, Spent], pending: Mapping[str, ApprovalRequest]) -> None:
        """Take in another copy. Nothing that is spent comes back, and nothing is granted."""
        for name, theirs in spent.items():
            ours = self.spent.get(name, theirs)
            self.spent[name] = Spent(max(ours.calls, theirs.calls), min(ours.since, theirs.since))
        self.pending |= {key: each for key, each in pending.items() if not self.knows(key)}
