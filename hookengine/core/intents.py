"""An intent: one piece of work, and what the model may do for it."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pydantic import ConfigDict, Field

from hookengine.core.errors import ConfigError, SettingError
from hookengine.core.intent_keys import (
    field_of,
    normalize_keys,
    read_scope,
    read_status,
    sounds_restrictive,
)
from hookengine.core.rules import ArgumentRule, read_rules
from hookengine.core.settings import (
    Count,
    Number,
    Settings,
    as_list,
    as_mapping,
    as_names,
    as_prose,
    as_text,
    each_value,
    section,
    within,
)
from hookengine.core.states import IntentStatus
from hookengine.core.text import digest, quoted

_GRANTING = {"id", "owned_scope", "tools", "commands", "arguments", "budget", "approval"}


class Budget(Settings):
    """DESTRUCTIVE calls, and seconds since the intent was first selected."""

    max_calls: Count | None = Field(default=None, ge=0)
    max_seconds: Number | None = Field(default=None, ge=0, allow_inf_nan=False)


class Intent(Settings):
    """Takes the keys of an entry in the intents file. Unknown ones are kept in `model_extra`.

    `tools` and `commands` are None when they are left out, which restricts nothing. Empty,
    they grant nothing.
    """

    model_config = ConfigDict(extra="allow")

    id: str
    name: str = ""
    description: str = ""
    status: IntentStatus = IntentStatus.PENDING
    owned_scope: list[str] = Field(default_factory=list)
    constraints: list[str] = Field(default_factory=list)
    acceptance_criteria: list[str] = Field(default_factory=list)
    tools: list[str] | None = None
    commands: list[str] | None = None
    arguments: dict[str, dict[str, ArgumentRule]] = Field(default_factory=dict)
    budget: Budget | None = None
    approval: bool = False

    @classmethod
    def _prepare(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return normalize_keys(keys)

    @classmethod
    def _readers(cls) -> Mapping[str, Callable[[Any], Any]]:
        return {
            "id": _read_id,
            "name": as_text,
            "description": as_text,
            "status": read_status,
            "owned_scope": read_scope,
            "constraints": as_prose,
            "acceptance_criteria": as_prose,
            "tools": _unless_none(as_names),
            "commands": _unless_none(read_commands),
            "arguments": each_value(read_rules),
            "budget": _unless_none(section(Budget)),
        }


def id_of(intent: Intent | None) -> str | None:
    return None if intent is None else intent.id


def is_open(intent: Intent) -> bool:
    return intent.status in (IntentStatus.PENDING, IntentStatus.IN_PROGRESS)


def fingerprint(intent: Intent) -> str:
    """Changes when what the intent grants does, and not when its prose does."""
    return digest(intent.model_dump(include=_GRANTING, exclude_defaults=True))


def idle_key_warnings(intent: Intent) -> list[str]:
    return [
        f"{intent.id}: the key {key!r} is kept, but restricts nothing."
        for key in intent.model_extra or ()
        if sounds_restrictive(key)
    ]


def index_intents(intents: Iterable[Intent | Mapping[str, Any]]) -> dict[str, Intent]:
    by_id: dict[str, Intent] = {}
    for position, item in enumerate(intents):
        intent = item if isinstance(item, Intent) else within(position, _read_entry, item)
        if intent.id in by_id:
            raise SettingError(
                f"duplicate id {quoted(intent.id)}",
                position,
                "id",
                remedy="Give each intent an id of its own.",
            )
        by_id[intent.id] = intent
    return by_id


def read_commands(value: Any) -> list[str]:
    commands = as_list(value)
    for index, command in enumerate(commands):
        try:
            shlex.split(command)
        except ValueError:
            raise SettingError(
                f"the command {quoted(command)} has an open quote", index, remedy="Close it."
            ) from None
    return commands


def _read_entry(entry: Any) -> Intent:
    """In data, unlike in a call, a null list is an empty one and so grants nothing."""
    keys = as_mapping(entry)
    nulls = [key for key in keys if keys[key] is None and field_of(key) in ("tools", "commands")]
    return section(Intent)(keys | {key: [] for key in nulls})


def _unless_none(read: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: None if value is None else read(value)


def _read_id(value: Any) -> str:
    if isinstance(value, Mapping | list) or not as_text(value):
        raise ConfigError("an intent's id must be some text", remedy="Write `id: INT-1`.")
    return as_text(value)
