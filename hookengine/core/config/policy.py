"""The policy: what holds for every intent."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from hookengine.core.command_patterns import command_pattern, fits_wildcards
from hookengine.core.config.base import (
    ByName,
    Names,
    Number,
    Settings,
    SparseSettings,
    Texts,
    refuse_nulls,
    unless_none,
)
from hookengine.core.config.intent_keys import read_scope
from hookengine.core.config.intents import Budget
from hookengine.core.config.phases import BUILTIN_WORKFLOWS, Phase, read_workflow
from hookengine.core.config.readers import as_commands, as_globs, as_list, as_names, as_text, within
from hookengine.core.config.rules import ArgumentRule
from hookengine.core.config.traits import Traits
from hookengine.core.errors import ConfigError, SettingError
from hookengine.core.pasted import command_readings, name_readings, with_readings
from hookengine.core.text import quoted, suggest


def _or_just(key: str) -> BeforeValidator:
    """For a section that may also be written as the value of its main key alone."""
    return BeforeValidator(
        lambda value: value if isinstance(value, Mapping | Settings) else {key: value}
    )


class Mode(SparseSettings):
    """The tool groups that are shown, and where they may write. None restricts nothing."""

    groups: Annotated[list[str] | None, BeforeValidator(as_names)] = None
    write_scope: Annotated[list[str] | None, BeforeValidator(as_globs)] = None


class Program(Settings):
    """What a program, or one of its subcommands, does to files."""

    effect: Literal["read_only", "writes_operands", "opaque"]
    except_options: Annotated[list[str], BeforeValidator(_read_options)] = Field(
        default_factory=list
    )


class Sandbox(Settings):
    """Whether the built-in `execute_command` runs under bubblewrap."""

    enabled: bool = True
    writable: Texts = Field(default_factory=list)


class LedgerSettings(Settings):
    enabled: bool = True
    fsync: bool = False


class McpServer(Settings):
    """How far the proxy believes what a server says about its own tools."""

    trust: bool = False
    preset: Literal["filesystem", "git"] | None = None


def _read_commands_with_reasons(value: Any) -> dict[str, str]:
    """A list of entries, a mapping from entry to reason, or a list that mixes the two."""
    reasons: dict[str, str] = {}
    for index, item in enumerate(value if isinstance(value, list | tuple) else [value]):
        pairs = item.items() if isinstance(item, Mapping) else [(item, "")]
        for entries, reason in pairs:
            place = str(entries) if item is value and isinstance(item, Mapping) else index
            # YAML reads `- git push:` and `{git push}` as a key without a value.
            reasons |= dict.fromkeys(within(place, _read_barred, entries), as_text(reason))
    return reasons


def _read_barred(value: Any) -> list[str]:
    entries = as_commands(value, bars=True)
    for entry in as_list(value):
        if re.search(r",\s", re.sub(r"""(["']).*?\1""", "", entry)):
            raise SettingError(
                f"{quoted(entry)} looks like several commands in one string",
                remedy="Write a list: [rm -rf, git push].",
            )
        if entry.startswith("!") and not command_pattern(entry).words:
            raise SettingError("`!` names no command", remedy='Put the entry in quotes: "!ls".')
    return entries


def _read_scratch(value: Any) -> list[str]:
    folders = [each.strip() for item in as_list(value) for each in re.split(r",\s*(?=[/~$])", item)]
    for index, folder in enumerate(folders):
        stem = re.sub(r"[/\\]+\*{0,2}\Z", "", folder)
        if not re.match(r"[/~$%]|[A-Za-z]:[/\\]", stem) or re.search(r"[*?]|\s[/~$]", stem):
            raise SettingError(
                f"{quoted(folder)} cannot be a scratch folder",
                index,
                remedy="Write the full path of one folder below the top, such as /tmp or $TMPDIR.",
            )
        folders[index] = stem
    return folders


def _read_variables(value: Any) -> list[str]:
    def readings(name: str) -> list[str]:
        """`${TOKEN}`, `%TOKEN%` and `TOKEN=` all mean `TOKEN`."""
        return [re.sub(r"\A\$env:|[${}%]|=.*", "", each) for each in name_readings(name)]

    names = [name.removeprefix("$") for item in as_names(value) for name in item.split()]
    return with_readings(names, readings, lambda name: name[0] != "!")


def _read_options(value: Any) -> list[str]:
    return with_readings(as_names(value), command_readings, lambda option: option[0] == "-")


def _read_protected(value: Any) -> list[str]:
    return as_globs(value, bars=True)


def _read_unreadable(value: Any) -> list[str]:
    patterns = _read_protected(value)
    for index, pattern in enumerate(as_list(value)):
        if re.search(r",\s", re.sub(r"\{[^{}]*\}", "", pattern)):
            raise SettingError(
                f"{quoted(pattern)} looks like several globs in one string",
                index,
                remedy='Write a list: [.env, "*.pem"].',
            )
    return patterns


_CommandsWithReasons = Annotated[dict[str, str], BeforeValidator(_read_commands_with_reasons)]


class CommandRules(Settings):
    """Commands that are refused, and those that the user is asked about, each with its reason."""

    deny: _CommandsWithReasons = Field(default_factory=dict)
    ask: _CommandsWithReasons = Field(default_factory=dict)


class Ceiling(SparseSettings):
    """The most that a proposal is granted without asking. What is left out is not granted."""

    owned_scope: Annotated[list[str], BeforeValidator(read_scope)] = Field(default_factory=list)
    commands: Annotated[list[str], BeforeValidator(as_commands)] = Field(default_factory=list)
    # None stands for the tools whose writes are declared.
    tools: Annotated[list[str] | None, unless_none(as_names)] = None
    arguments: ByName[ByName[ArgumentRule]] = Field(default_factory=dict)
    budget: Budget | None = None
    verify_commands: Texts = Field(default_factory=list)

    @classmethod
    def _spell_keys(cls, keys: dict[str, Any]) -> dict[str, Any]:
        keys = super()._spell_keys(keys)
        refuse_nulls(keys, "tools")
        return keys


class Proposals(Settings):
    """Whether the model may propose an intent, and ask to widen the active one."""

    enabled: bool = True
    auto_accept: Ceiling | None = None


_Workflow = Annotated[tuple[Phase, ...], BeforeValidator(read_workflow)]


class Policy(Settings):
    """The rules that hold under every intent. It takes the keys of `policy.yaml`."""

    # Defaults are not validated, which spares a hook process four schemas.
    toolsets: ByName[ByName[Traits]] = Field(default_factory=dict)
    modes: ByName[Mode] = Field(default_factory=dict)
    workflows: ByName[_Workflow] = Field(default_factory=dict)
    protected: Annotated[list[str], BeforeValidator(_read_protected)] = Field(default_factory=list)
    plugins: Names = Field(default_factory=list)
    programs: ByName[Annotated[Program, _or_just("effect")]] = Field(default_factory=dict)
    sandbox: Annotated[Sandbox, _or_just("enabled")] = Field(
        default_factory=lambda: Sandbox.model_construct(enabled=False)
    )
    ledger: Annotated[LedgerSettings, _or_just("enabled")] = Field(
        default_factory=LedgerSettings.model_construct
    )
    mcp: ByName[McpServer] = Field(default_factory=dict)
    scratch: Annotated[list[str], BeforeValidator(_read_scratch)] = Field(default_factory=list)
    unreadable: Annotated[list[str], BeforeValidator(_read_unreadable)] = Field(
        default_factory=list
    )
    hide_env: Annotated[list[str], BeforeValidator(_read_variables)] = Field(default_factory=list)
    commands: CommandRules = Field(default_factory=CommandRules.model_construct)
    proposals: Annotated[Proposals, _or_just("enabled")] = Field(
        default_factory=lambda: Proposals.model_construct(enabled=False)
    )
    enforce: bool = True
    guard_timeout: Number = Field(default=30, gt=0, allow_inf_nan=False)


BUILTIN_MODES: dict[str, dict[str, Any]] = {
    "code": {},
    "debug": {},
    "architect": {"groups": ["read", "edit"], "write_scope": ["**/*.{md,MD,markdown}"]},
    "ask": {"groups": ["read"]},
}


def find_mode(policy: Policy, name: str) -> Mode:
    if name in policy.modes:
        return policy.modes[name]
    if name not in BUILTIN_MODES:
        known = BUILTIN_MODES | policy.modes
        raise ConfigError(f"unknown mode {quoted(name)}", remedy=suggest(str(name), known))
    return Mode(**BUILTIN_MODES[name])


def find_workflow(policy: Policy, name: str) -> tuple[Phase, ...]:
    if name in policy.workflows:
        return policy.workflows[name]
    if name not in BUILTIN_WORKFLOWS:
        known = BUILTIN_WORKFLOWS | policy.workflows
        raise ConfigError(f"unknown workflow {quoted(name)}", remedy=suggest(name, known))
    return read_workflow(BUILTIN_WORKFLOWS[name])


def hides_variable(policy: Policy, name: str) -> bool:
    """Names match in any letter case, as on Windows. A `!name` is passed on after all."""
    matching = [
        each
        for each in policy.hide_env
        if fits_wildcards(name.upper(), each.removeprefix("!").upper())
    ]
    return bool(matching) and not any(each.startswith("!") for each in matching)
