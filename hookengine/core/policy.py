"""The policy: what holds for every intent."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Literal

from pydantic import Field

from hookengine.core.errors import ConfigError
from hookengine.core.phases import BUILTIN_WORKFLOWS, Phase, read_workflow
from hookengine.core.settings import Settings, as_globs, as_list, as_names, each_value, section
from hookengine.core.text import quoted, suggest
from hookengine.core.traits import Traits


class Mode(Settings):
    """The tool groups that are shown, and where they may write. None restricts nothing."""

    groups: list[str] | None = None
    write_scope: list[str] | None = None

    @classmethod
    def _readers(cls) -> Mapping[str, Callable[[Any], Any]]:
        return {"groups": as_names, "write_scope": as_globs}


class Program(Settings):
    """What a program, or one of its subcommands, does to files."""

    effect: Literal["read_only", "writes_operands", "opaque"]
    except_options: list[str] = Field(default_factory=list)

    @classmethod
    def _readers(cls) -> Mapping[str, Callable[[Any], Any]]:
        return {"except_options": as_names}


class Sandbox(Settings):
    """Whether the built-in `execute_command` runs under bubblewrap."""

    enabled: bool = True
    writable: list[str] = Field(default_factory=list)

    @classmethod
    def _readers(cls) -> Mapping[str, Callable[[Any], Any]]:
        return {"writable": as_list}


class LedgerSettings(Settings):
    enabled: bool = True
    fsync: bool = False


class McpServer(Settings):
    """How far the proxy believes what a server says about its own tools."""

    trust: bool = False
    preset: Literal["filesystem", "git"] | None = None


class Policy(Settings):
    """Takes the keys of `.orchestration/policy.yaml`."""

    toolsets: dict[str, dict[str, Traits]] = Field(default_factory=dict)
    modes: dict[str, Mode] = Field(default_factory=dict)
    workflows: dict[str, tuple[Phase, ...]] = Field(default_factory=dict)
    protected: list[str] = Field(default_factory=list)
    plugins: list[str] = Field(default_factory=list)
    programs: dict[str, Program] = Field(default_factory=dict)
    sandbox: Sandbox = Field(default_factory=lambda: Sandbox(enabled=False))
    ledger: LedgerSettings = Field(default_factory=LedgerSettings)
    mcp: dict[str, McpServer] = Field(default_factory=dict)

    @classmethod
    def _readers(cls) -> Mapping[str, Callable[[Any], Any]]:
        return {
            "toolsets": each_value(each_value(section(Traits))),
            "modes": each_value(section(Mode)),
            "workflows": each_value(read_workflow),
            "protected": as_globs,
            "plugins": as_names,
            "programs": each_value(_or_just("effect", Program)),
            "sandbox": _or_just("enabled", Sandbox),
            "ledger": _or_just("enabled", LedgerSettings),
            "mcp": each_value(section(McpServer)),
        }


BUILTIN_MODES: dict[str, dict[str, Any]] = {
    "code": {},
    "debug": {},
    "architect": {"groups": ["read", "edit"], "write_scope": ["**/*.{md,MD,markdown}"]},
    "ask": {"groups": ["read"]},
}


@cache
def default_policy() -> Policy:
    return Policy()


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
    return _builtin_workflow(name)


@cache
def _builtin_workflow(name: str) -> tuple[Phase, ...]:
    return read_workflow(BUILTIN_WORKFLOWS[name])


def _or_just(key: str, kind: type[Settings]) -> Callable[[Any], Settings]:
    """Read a section that may also be written as the value of its main key alone."""
    return lambda value: section(kind)(value if isinstance(value, Mapping | kind) else {key: value})
