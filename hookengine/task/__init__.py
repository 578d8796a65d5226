"""This package holds the prompt loop."""

from hookengine.task.events import Status, TaskResult
from hookengine.task.loop import Task

__all__ = ["Status", "Task", "TaskResult"]
