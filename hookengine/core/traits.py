"""What the gate knows about a tool, from the tool itself or from the policy."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Final, Literal

from hookengine.core.errors import ConfigError, SettingError
from hookengine.core.intents import read_commands
from hookengine.core.rules import ArgumentRule, as_values, read_rules
from hookengine.core.settings import Settings, as_names, as_text, each_value
from hookengine.core.states import ToolClassification
from hookengine.core.text import quoted

HANDSHAKE: Final = "select_active_intent"
COMPLETION: Final = "attempt_completion"
READ_ONLY_COMMAND: Final = "read_only_command"

_SAFE = (
    "read_file list_files search_files attempt_completion select_active_intent codebase_search "
    "list_code_definition_names ask_followup_question update_todo_list read_command_output "
    "access_mcp_resource"
)
_DESTRUCTIVE = (
    "write_to_file edit_file apply_patch delete_file execute_command git_push apply_diff edit "
    "search_replace search_and_replace new_task"
)
COMMAND_CLASSIFICATION: Mapping[str, ToolClassification] = MappingProxyType(
    dict.fromkeys(_SAFE.split(), ToolClassification.SAFE)
    | dict.fromkeys(_DESTRUCTIVE.split(), ToolClassification.DESTRUCTIVE)
)


class Traits(Settings):
    """None means "not said here", so that a lower layer decides."""

    classification: ToolClassification | None = None
    group: str | None = None
    manual: bool | None = None
    category: str | None = None
    writes: list[str] | None = None
    reads: list[str] | None = None
    command: str | None = None
    patch: str | None = None
    safe_when: dict[str, list[Any]] | Literal["read_only_command", False] | None = None
    arguments: dict[str, ArgumentRule] | None = None
    approval: bool | None = None
    shell_equivalents: list[str] | None = None

    @classmethod
    def _prepare(cls, keys: dict[str, Any]) -> dict[str, Any]:
        keys = super()._prepare(keys)
        for key in [key for key in keys if key.lower() == "mode"]:
            mode = as_text(keys.pop(key)).lower()
            if mode not in ("manual", "llm") or "manual" in keys:
                raise SettingError(
                    f"mode cannot be {quoted(mode)} here",
                    key,
                    remedy="Write either `mode: manual` or `mode: llm`, and no `manual` key.",
                )
            keys["manual"] = mode == "manual"
        for name, value in keys.items():
            if name not in cls.model_fields:
                break
            if value is None:
                raise SettingError(f"{name!r} has no value", name, remedy="Set it or remove it.")
        return keys

    @classmethod
    def _readers(cls) -> Mapping[str, Callable[[Any], Any]]:
        return {
            "classification": lambda value: as_text(value).upper(),
            "writes": as_names,
            "reads": as_names,
            "safe_when": _read_safe_when,
            "arguments": read_rules,
            "shell_equivalents": read_commands,
        }

    def said(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if value is not None}


def _read_safe_when(value: Any) -> Any:
    if value is False or value == READ_ONLY_COMMAND:
        return value
    if not isinstance(value, Mapping) or not value:
        raise ConfigError(
            f"safe_when cannot be {quoted(value)}",
            remedy="Write read_only_command, false, or values such as {action: [read, list]}.",
        )
    return each_value(as_values)(value)
