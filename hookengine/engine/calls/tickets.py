"""Calls that have been decided on, and wait for their result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hookengine.core.calls import Decision, ToolCall
from hookengine.engine.calls.changes import Comparison
from hookengine.engine.calls.resolving import ResolvedCall

# A host that never calls `record` must not make the engine grow without end.
_MOST_OPEN = 1_000


@dataclass(eq=False)
class Ticket:
    call: ToolCall
    decision: Decision
    intent_id: str | None = None
    # None for a tool that does not exist, and for a call that another process decided on.
    resolved: ResolvedCall | None = None
    # Whether the ledger has a `decision` record of it.
    is_recorded: bool = False
    # The model response and the visit to a phase in which it was made; -1 for none.
    round: int = -1
    phase_visit: int = -1
    comparison: Comparison | None = None
    # What one of the engine's own tools has answered.
    reply: object = None
    # Digests of the values that the user has approved with it.
    approved: Sequence[str] = ()


class Tickets:
    """Safe without a lock: each method makes one change, or reads a copy."""

    def __init__(self) -> None:
        self._open: dict[Ticket, None] = {}

    def __iter__(self) -> Iterator[Ticket]:
        return iter(list(self._open))

    def add(self, ticket: Ticket) -> None:
        self._open[ticket] = None
        if len(self._open) > _MOST_OPEN:
            self.remove(next(iter(self)))

    def remove(self, ticket: Ticket) -> None:
        self._open.pop(ticket, None)

    def find(self, call: ToolCall) -> Ticket | None:
        """The latest for this very call; else for its id, as a host may have edited the rest."""
        with_id = [each for each in reversed(list(self._open)) if each.call.id == call.id]
        return next((each for each in with_id if each.call == call), next(iter(with_id), None))

    def paid_for(self, call: ToolCall, round: int) -> Ticket | None:
        """The same call, if it was allowed earlier in this response and has no result yet."""
        ticket = self.find(call)
        same = ticket is not None and ticket.call == call and ticket.round == round
        return ticket if same and ticket and ticket.decision else None

    def being_written(self, round: int) -> set[str]:
        """Files that a call of this response may have written without reporting it yet."""
        allowed = (each.resolved for each in self if each.round == round and each.decision)
        return {path for each in allowed if each for _, path in each.effects.written_files}
