"""Requests for the user's approval, and the answers to them."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from hookengine.core.calls import ToolCall, signature
from hookengine.core.errors import HookEngineError
from hookengine.core.intents import Intent, fingerprint
from hookengine.core.text import digest, quoted
from hookengine.core.values import canonical


@dataclass(frozen=True)
class ApprovalRequest:
    """About an `intent` or a `call`; the other is None."""

    intent: Intent | None = None
    call: ToolCall | None = None
    id: str = field(default_factory=lambda: f"approval_{os.urandom(8).hex()}")


Approver = Callable[[ApprovalRequest], bool | Awaitable[bool]]


@dataclass
class Approvals:
    """Each is held by a key that stands for exactly what was asked."""

    pending: dict[str, ApprovalRequest] = field(default_factory=dict)
    granted: set[str] = field(default_factory=set)
    rejected: set[str] = field(default_factory=set)

    def __contains__(self, key: object) -> bool:
        return key in self.pending or key in self.granted or key in self.rejected

    def resolve(self, request_id: str, approved: bool) -> ApprovalRequest:
        key = next((key for key, each in self.pending.items() if each.id == request_id), None)
        if key is None:
            raise HookEngineError(f"No approval {quoted(request_id)} is pending.")
        (self.granted if approved else self.rejected).add(key)
        return self.pending.pop(key)


def call_key(call: ToolCall, under: Intent | None, approvals: Approvals) -> str:
    """Release 0.1.0 took the arguments as they are serialized. Its stored answers still count."""
    intent = under and fingerprint(under)
    key = digest([digest([call.name, canonical(call.arguments), call.problem]), intent])
    stored = digest([signature(call), intent])
    return stored if stored in approvals and key not in approvals else key
