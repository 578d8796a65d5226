"""What a task reports, as it goes and at its end."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from hookengine.core.approvals import ApprovalRequest
from hookengine.core.calls import Decision, ToolCall, ToolResult
from hookengine.core.config.phases import Phase
from hookengine.providers.model import Usage

Status = Literal["completed", "max_rounds", "needs_user", "incomplete"]


@dataclass(frozen=True)
class TextEvent:
    """A piece of what the model says."""

    text: str


@dataclass(frozen=True)
class CallEvent:
    """A call in a response that has arrived whole. It has not been checked yet."""

    call: ToolCall


@dataclass(frozen=True)
class DecisionEvent:
    """The gate's decision on a call. It comes just before that call's result."""

    call: ToolCall
    decision: Decision


@dataclass(frozen=True)
class ResultEvent:
    """What goes back to the model for a call."""

    call: ToolCall
    result: ToolResult


@dataclass(frozen=True)
class PhaseEvent:
    """The task has begun this phase."""

    phase: Phase


@dataclass(frozen=True)
class ApprovalEvent:
    """A request that now waits for `resolve_approval`."""

    request: ApprovalRequest


@dataclass(frozen=True)
class TaskResult:
    """What came of one turn.

    `output` is the model's last answer, and `results` has the result of each call. If `status` is
    not `completed`, `reason` tells the user why the task stopped.
    """

    output: str
    status: Status
    results: list[ToolResult]
    reason: str = ""
    usage: Usage = field(default_factory=Usage)


Event: TypeAlias = (
    TextEvent | CallEvent | DecisionEvent | ResultEvent | PhaseEvent | ApprovalEvent | TaskResult
)
"""Anything that `Task.stream` yields."""
