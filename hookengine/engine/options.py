"""The engine's keywords as types, for the functions that pass them on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from hookengine.core.approvals import Approver
from hookengine.core.config.intents import Intent
from hookengine.core.config.phases import Phase
from hookengine.core.config.policy import Policy
from hookengine.core.tools.catalog import ToolsLike
from hookengine.engine.ledger_events import LedgerSink

_Intents = Iterable[Intent | Mapping[str, Any]]


class _Common(TypedDict, total=False):
    policy: Policy | None
    mode: str
    workflow: str | Sequence[Phase | Mapping[str, Any]] | None
    plugins: Iterable[object]
    approver: Approver | None
    headless: bool
    allow_manual: Iterable[str]
    conversation_id: str | None
    context: Any
    ledger: LedgerSink | Literal[False] | None


class EngineOptions(_Common, total=False):
    """The keywords of `HookEngine` but for `tools` and `workspace`, which an adapter supplies."""

    intents: _Intents


class AdapterOptions(_Common, total=False):
    """The same, but `intents` and `context` may be functions of the framework's run context."""

    intents: _Intents | Callable[[Any], _Intents]


class OptionsWithTools(EngineOptions, total=False):
    tools: ToolsLike | None
