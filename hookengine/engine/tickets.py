"""Calls that have been decided on, and wait for their result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hookengine.core.calls import Decision, ToolCall
from hookengine.core.prompts import IntentContext
from hookengine.engine.case import Case
from hookengine.engine.watch import Watch

# A host that never calls `record` must not make the engine grow without end.
_MOST_OPEN = 1_000


@dataclass(eq=False)
class Ticket:
    call: ToolCall
    decision: Decision
    case: Case | None = None
    round: int = 0
    # The set to note a success in: that of the phase in which the call was made.
    succeeded: set[str] | None = None
    watch: Watch | None = None
    context: IntentContext | None = None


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

    def being_written(self, round: int) -> set[str]:
        """Files that a call of this response may have written without reporting it yet."""
        cases = (each.case for each in self if each.round == round and each.decision)
        return {path for case in cases if case for path in case.written}
