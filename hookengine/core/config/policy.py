"""The policy: what holds for every intent."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from hookengine.core.config.base import ByName, GlobList, Names, Settings, SparseSettings, Texts
from hookengine.core.config.phases import BUILTIN_WORKFLOWS, Phase, read_workflow
from hookengine.core.config.readers import as_globs, as_names
from hookengine.core.config.traits import Traits
from hookengine.core.errors import ConfigError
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
    except_options: Names = Field(default_factory=list)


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


_Workflow = Annotated[tuple[Phase, ...], BeforeValidator(read_workflow)]


class Policy(Settings):
    """Takes the keys of `.orchestration/policy.yaml`."""

    toolsets: ByName[ByName[Traits]] = Field(default_factory=dict)
    modes: ByName[Mode] = Field(default_factory=dict)
    workflows: ByName[_Workflow] = Field(default_factory=dict)
    protected: GlobList = Field(default_factory=list)
    plugins: Names = Field(default_factory=list)
    programs: ByName[Annotated[Program, _or_just("effect")]] = Field(default_factory=dict)
    sandbox: Annotated[Sandbox, _or_just("enabled")] = Field(
        default_factory=lambda: Sandbox(enabled=False)
    )
    ledger: Annotated[LedgerSettings, _or_just("enabled")] = Field(default_factory=LedgerSettings)
    mcp: ByName[McpServer] = Field(default_factory=dict)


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
