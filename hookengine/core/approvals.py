"""A request for the user's approval."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from hookengine.core.calls import ToolCall
from hookengine.core.config.intents import Intent


@dataclass(frozen=True)
class ApprovalRequest:
    """About an `intent` or a `call`; the other is None."""

    intent: Intent | None = None
    call: ToolCall | None = None
    id: str = field(default_factory=lambda: f"approval_{os.urandom(8).hex()}")


# Asks the user, and may be async. Only True approves.
Approver: TypeAlias = Callable[[ApprovalRequest], bool | Awaitable[bool]]
