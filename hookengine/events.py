"""`Task.stream` and `Task.astream` yield these events. The last is always the `TaskResult`."""

from hookengine.task.events import (
    ApprovalEvent,
    CallEvent,
    DecisionEvent,
    Event,
    PhaseEvent,
    ResultEvent,
    TaskResult,
    TextEvent,
)

__all__ = [
    "ApprovalEvent",
    "CallEvent",
    "DecisionEvent",
    "Event",
    "PhaseEvent",
    "ResultEvent",
    "TaskResult",
    "TextEvent",
]
