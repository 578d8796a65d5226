"""A task reports these events as it goes, and a result at its end."""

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
    """This event has a piece of what the model says."""

    text: str


@dataclass(frozen=True)
class CallEvent:
    """This event has a call from a response that has arrived whole. It has not been checked yet."""

    call: ToolCall


@dataclass(frozen=True)
class DecisionEvent:
    """This event has the gate's decision on a call. It comes just before that call's result."""

    call: ToolCall
    decision: Decision


@dataclass(frozen=True)
class ResultEvent:
    """This event has the result that goes back to the model for a call."""

    call: ToolCall
    result: ToolResult


@dataclass(frozen=True)
class PhaseEvent:
    """The task has begun this phase."""

    phase: Phase


@dataclass(frozen=True)
class ApprovalEvent:
    """This event has a request that now waits for `resolve_approval`."""

    request: ApprovalRequest


@dataclass(frozen=True)
class TaskResult:
    """A result says how one turn ended.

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
"""An event is anything that `Task.stream` yields."""
