"""This module defines states and classifications. Each enum value is its own name."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple


class ExecutionState(StrEnum):
    """Says where a conversation stands. DESTRUCTIVE calls run only in ACTION."""

    REQUEST = "REQUEST"
    REASONING = "REASONING"
    ACTION = "ACTION"


class ToolClassification(StrEnum):
    """Says whether a tool needs an intent."""

    SAFE = "SAFE"
    DESTRUCTIVE = "DESTRUCTIVE"


class IntentStatus(StrEnum):
    """Says how far an intent has got. Only PENDING and IN_PROGRESS ones can be selected."""

    PENDING = "PENDING"
    IN_PROGRESS = "IN_PROGRESS"
    BLOCKED = "BLOCKED"
    COMPLETED = "COMPLETED"
    ABANDONED = "ABANDONED"


class Transition(NamedTuple):
    """Records a change of state.

    `intent_id` is the intent that was entered or left; `at` is in UTC.
    """

    source: ExecutionState
    target: ExecutionState
    trigger: str
    intent_id: str | None
    at: datetime
