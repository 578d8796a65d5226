"""An event counts once and keeps its answer, even if the resident process dies over it.

That process sends its answer ahead, and then saves the state. If it does not get further, the
hook's own process learns from the state whether that answer holds. So no answer goes on the disk.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from hookengine.integrations.coding_agents.agent import Answer

MOST_REMEMBERED = 32


class Delivery(NamedTuple):
    """One run of the hook."""

    received: float
    # In the resident process.
    send_ahead: Callable[[str], object] | None = None
    # In the hook's own: what the resident process has sent.
    sent_ahead: str | None = None

    def earlier_answer(self, state: dict[str, Any], key: str) -> Answer | None:
        if self.sent_ahead is None or [key, self.received] not in state.get("delivered", ()):
            return None
        return Answer(*json.loads(self.sent_ahead))

    def note(self, state: dict[str, Any], key: str, answer: Answer) -> None:
        """Call it just before the state is saved."""
        if self.send_ahead is not None:
            self.send_ahead(json.dumps(answer))
            latest = state.get("delivered", [])[-MOST_REMEMBERED:]
            state["delivered"] = [*latest, [key, self.received]]
