"""The engine's keywords as types, for the functions that pass them on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from hookengine.core.approvals import Approver
from hookengine.core.config.intents import Intent
from hookengine.core.config.phases import Phase
from hookengine.core.config.policy import Policy
from hookengine.core.tools.catalog import ToolsLike


class EngineOptions(TypedDict, total=False):
    """The keywords of `HookEngine` but for `tools` and `workspace`, which an adapter supplies."""

    intents: Iterable[Intent | Mapping[str, Any]]
    policy: Policy | None
    mode: str
    workflow: str | Sequence[Phase | Mapping[str, Any]] | None
    plugins: Iterable[object]
    approver: Approver | None
    headless: bool
    allow_manual: Iterable[str]
    conversation_id: str | None
    context: Any


class OptionsWithTools(EngineOptions, total=False):
    tools: ToolsLike | None
