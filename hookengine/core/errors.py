"""These errors are for developers. A model's mistakes become refusals instead."""

from __future__ import annotations

import os


class HookEngineError(Exception):
    """Every error that hookengine raises derives from this one."""


class HandshakeError(HookEngineError):
    """The intent cannot be selected. The text says why, and what can be."""


class ToolError(HookEngineError):
    """Raise it in a handler that cannot do its job. The text goes to the model as it is."""


class ConfigError(HookEngineError):
    """A file or a setting is not valid.

    `file`, `line` and `remedy` are None where they do not apply.
    """

    def __init__(
        self,
        problem: str,
        *,
        file: str | os.PathLike[str] | None = None,
        line: int | None = None,
        remedy: str | None = None,
    ) -> None:
        self.problem = problem
        self.file = None if file is None else os.fspath(file)
        self.line = line
        self.remedy = remedy
        place = "" if file is None else f"{self.file}:{line}: " if line else f"{self.file}: "
        super().__init__(f"{place}{problem}" + (f". {remedy}" if remedy else ""))


class SettingError(ConfigError, ValueError):
    """The value at `keys` inside a setting is bad. A file reader turns the keys into a line.

    It is a ValueError so that pydantic, as it passes through, notes the keys around it.
    """

    def __init__(self, problem: str, *keys: str | int, remedy: str | None = None) -> None:
        super().__init__(problem, remedy=remedy)
        self.keys = keys
