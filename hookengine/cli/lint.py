"""How far a model can reach under the present files, and what in them looks unintended."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from hookengine.core.config.intents import Intent, idle_key_warnings, is_open
from hookengine.core.globs import Globs, absolute_readings, compile_scope, in_engine_folder
from hookengine.core.grants import Grant
from hookengine.core.native import grant_for
from hookengine.core.text import listing, suggest
from hookengine.core.tools.entries import Entry
from hookengine.core.writes import Disk
from hookengine.engine.facade import HookEngine
from hookengine.hosting import Host
from hookengine.workspace.file_states import files_of
from hookengine.workspace.tools.sandbox import sandbox_problem

_ANY_FILE = "\x01/\x01/\x01"


def reach(engine: HookEngine) -> dict[str, Any]:
    locked = _grant(engine, None)
    return {
        "without_intent": sorted(locked.view.names),
        "intents": [
            {
                "id": intent.id,
                "tools": sorted(entry.name for entry in _unlocked(_grant(engine, intent))),
                "owned_scope": intent.owned_scope,
                "commands": intent.commands,
                "approval": intent.approval,
            }
            for intent in Host(engine).selectable()
        ],
        "manual_only": sorted(locked.catalog.manual),
    }


def warnings(engine: HookEngine, disk: Disk) -> Iterator[str]:
    catalog = engine.tools
    yield from catalog.warnings
    if catalog.policy.sandbox.enabled and (problem := sandbox_problem()):
        yield f"The sandbox is on, but {problem}. Every command will be refused."
    for name, phases in catalog.policy.workflows.items():
        named = {tool for phase in phases for tool in (*phase.tools, *phase.requires)}
        for tool in sorted(named - set(catalog.entries)):
            yield f"Workflow {name}: {tool!r} is no tool. {suggest(tool, catalog.entries)}"
    for intent in engine.intents:
        yield from idle_key_warnings(intent) if is_open(intent) else ()
        if typo := catalog.misspelt_rule(intent):
            yield f"{intent.id} cannot be selected: {typo}"
    files = [name for name in files_of(disk.root) if not in_engine_folder(name)]
    for intent in Host(engine).selectable():
        problems = (
            *_scope_warnings(intent, files, disk),
            *_tool_warnings(intent, _grant(engine, intent)),
        )
        yield from (f"{intent.id}: {problem}" for problem in problems)


def _grant(engine: HookEngine, intent: Intent | None) -> Grant:
    return grant_for(engine.tools, engine.mode, None, intent, unlocked=intent is not None)


def _unlocked(grant: Grant) -> list[Entry]:
    entries = grant.catalog.entries.values()
    return [entry for entry in entries if not entry.safe and not grant.barrier(entry, False)]


def _scope_warnings(intent: Intent, files: list[str], disk: Disk) -> Iterator[str]:
    if not intent.owned_scope:
        yield "it has no owned_scope, so it can write no file."
    if compile_scope(tuple(intent.owned_scope)).contains(_ANY_FILE):
        yield "its scope covers everything in the workspace."
    for pattern in intent.owned_scope:
        if in_engine_folder(pattern) and not pattern.startswith("!"):
            yield f"the scope {pattern!r} is protected, and so grants nothing."
            continue
        readings = [
            pattern,
            *(absolute_readings(pattern, disk.from_root) if pattern[0] == "!" else ()),
        ]
        if not any(map(Globs(each.removeprefix("!") for each in readings).match, files)):
            yield f"the scope {pattern!r} matches nothing yet."


def _tool_warnings(intent: Intent, grant: Grant) -> Iterator[str]:
    catalog = grant.catalog
    for name in (*(intent.tools or ()), *intent.arguments):
        if name not in catalog.entries:
            yield f"{name!r} is no tool. {suggest(name, catalog.entries)}"
    any_command = intent.commands is None
    for entry in _unlocked(grant):
        bounded = entry.approval or entry.rules or intent.arguments.get(entry.name)
        sandboxed = entry.is_builtin and catalog.policy.sandbox.enabled
        if entry.command and any_command and not (bounded or sandboxed):
            beside = f", beside the manual-only {listing(sorted(catalog.manual))}" * bool(
                catalog.manual
            )
            yield (
                f"{entry.name} is an unrestricted shell{beside}. A script that it runs can do "
                "anything. Add `commands`, or turn the sandbox on."
            )
        elif not (entry.command or entry.edits or bounded):
            yield (
                f"nothing bounds the DESTRUCTIVE tool {entry.name}. Give it `writes`, "
                "`arguments` or `approval`, or leave it out of `tools`."
            )
