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
    """About an `intent` or a `call`; the other is None. `reason` says which rule asks, if any."""

    intent: Intent | None = None
    call: ToolCall | None = None
    id: str = field(default_factory=lambda: f"approval_{os.urandom(8).hex()}")
    reason: str = ""


# Asks the user, and may be async. Only True approves. Text means no, and is the user's reason.
Approver: TypeAlias = Callable[[ApprovalRequest], bool | str | Awaitable[bool | str]]
