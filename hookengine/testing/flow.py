"""An engine in a workspace, with its recorder."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from hookengine.engine.facade import HookEngine
from hookengine.engine.options import OptionsWithTools
from hookengine.task import Task, TaskResult
from hookengine.testing.recorder import Recorder
from hookengine.testing.scripted import ScriptedModel, Step


class Flow(Recorder):
    """Writes `files` into `workspace` and makes an engine there, with the engine's keywords.

    If the workspace then has `.orchestration/`, the engine loads it.
    """

    def __init__(
        self,
        workspace: str | os.PathLike[str],
        *,
        files: Mapping[str, str] | None = None,
        **engine: Unpack[OptionsWithTools],
    ) -> None:
        super().__init__()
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

    def run(self, *script: Step, prompt: str = "Do the work.", **turn: Any) -> TaskResult:
        """One user turn, in which the model gives these responses. Keywords go to `Task.run`."""
        self._task.model = ScriptedModel(script)
        return self._task.run(prompt, **turn)
