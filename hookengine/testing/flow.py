"""A flow joins an engine in a workspace, a scripted model and a recorder."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Unpack

from hookengine.core.approvals import ApprovalRequest
from hookengine.core.calls import ToolCall
from hookengine.core.errors import ConfigError
from hookengine.core.text import listing, quoted
from hookengine.engine.facade import HookEngine
from hookengine.engine.setup import OptionsWithTools
from hookengine.task import Task, TaskResult
from hookengine.testing.recorder import Recorder
from hookengine.testing.scripted import ScriptedModel, Step


class Flow(Recorder):
    """A flow writes `files` into `workspace` and makes an engine there, with the other keywords.

    If the workspace then has `.orchestration/`, the engine loads it. `answers` are the user's
    answers to approvals, in order: True, False, or a reason for a no. `asked` keeps the requests.
    With `strict`, a script that is not played to its end fails the test instead of warning.
    """

    def __init__(
        self,
        workspace: str | os.PathLike[str],
        *,
        files: Mapping[str, str] | None = None,
        answers: Iterable[bool | str] | None = None,
        strict: bool = False,
        **engine: Unpack[OptionsWithTools],
    ) -> None:
        super().__init__()
        self.asked: list[ApprovalRequest] = []
        self._answers, self._strict = list(answers or ()), strict
        if answers is not None:
            if engine.get("approver") is not None:
                raise ConfigError("answers= stands in for the approver", remedy="Give one of them.")
            engine["approver"] = self._answer
        self.workspace = Path(workspace)
        for name, content in (files or {}).items():
            path = self.workspace / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode())
        engine["plugins"] = [*engine.get("plugins", ()), self]
        if (self.workspace / ".orchestration").is_dir():
            self.engine = HookEngine.from_workspace(workspace, **engine)
        else:
            self.engine = HookEngine(workspace=workspace, **engine)
        self._task = Task(self.engine, ScriptedModel([]))

    def run(
        self, *script: Step, prompt: str = "Do the work.", strict: bool | None = None, **turn: Any
    ) -> TaskResult:
        """Run one user turn, in which the model gives these responses.

        Keywords go to `Task.run`.
        """
        __tracebackhide__ = True
        model = self._task.model = ScriptedModel(script)
        result = self._task.run(prompt, **turn)
        enough = len(self.asked) <= len(self._answers)
        self._expect(enough, f"at most {len(self._answers)} questions, not {len(self.asked)}")
        if model.unplayed:
            steps = listing(map(_name_of, model.unplayed))
            if self._strict if strict is None else strict:
                self._expect(False, f"the whole script to be played. These steps were not: {steps}")
            warnings.warn(
                f"The task ended as {result.status} before these steps: {steps}", stacklevel=2
            )
        return result

    def _answer(self, request: ApprovalRequest) -> bool | str:
        self.asked.append(request)
        return next(iter(self._answers[len(self.asked) - 1 :]), False)


def _name_of(step: Step) -> str:
    if isinstance(step, str):
        return quoted(step)
    return step.name if isinstance(step, ToolCall) else " + ".join(call.name for call in step)
