"""What the gate knows about a tool, from the tool itself or from the policy."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Annotated, Any, Final, Literal

from pydantic import BeforeValidator

from hookengine.core.config.base import ByName, Names, SparseSettings, refuse_nulls
from hookengine.core.config.readers import as_commands, as_mapping, as_text, as_values
from hookengine.core.config.rules import ArgumentRule
from hookengine.core.errors import SettingError
from hookengine.core.states import ToolClassification
from hookengine.core.text import quoted

HANDSHAKE: Final = "select_active_intent"
PROPOSAL: Final = "propose_intent"
WIDENING: Final = "widen_intent"
COMPLETION: Final = "attempt_completion"
QUESTION: Final = "ask_followup_question"
SHELL: Final = "execute_command"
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
"""The classification of common tools by name, for those that do not set their own."""


def _read_safe_when(value: Any) -> Any:
    if value is False or value == READ_ONLY_COMMAND:
        return value
    if not isinstance(value, Mapping) or not value:
        raise SettingError(
            f"safe_when cannot be {quoted(value)}",
            remedy="Write read_only_command, false, or values such as {action: [read, list]}.",
        )
    return {name: as_values(each) for name, each in as_mapping(value).items()}


SafeWhen = dict[str, list[Any]] | Literal["read_only_command", False]


class Traits(SparseSettings):
    """None means "not said here", so that a lower layer decides."""

    classification: Annotated[
        ToolClassification | None, BeforeValidator(lambda value: as_text(value).upper())
    ] = None
    group: str | None = None
    manual: bool | None = None
    category: str | None = None
    writes: Names | None = None
    reads: Names | None = None
    command: str | None = None
    patch: str | None = None
    safe_when: Annotated[SafeWhen | None, BeforeValidator(_read_safe_when)] = None
    arguments: ByName[ArgumentRule] | None = None
    approval: bool | None = None
    shell_equivalents: Annotated[
        list[str] | None, BeforeValidator(lambda value: as_commands(value, bars=True))
    ] = None

    @classmethod
    def _spell_keys(cls, keys: dict[str, Any]) -> dict[str, Any]:
        keys = super()._spell_keys(keys)
        for key in [key for key in keys if key.lower() == "mode"]:
            mode = as_text(keys.pop(key)).lower()
            if mode not in ("manual", "llm") or "manual" in keys:
                raise SettingError(
                    f"mode cannot be {quoted(mode)} here",
                    key,
                    remedy="Write either `mode: manual` or `mode: llm`, and no `manual` key.",
                )
            keys["manual"] = mode == "manual"
        refuse_nulls(keys, *cls.model_fields)
        return keys

    def said(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if value is not None}
