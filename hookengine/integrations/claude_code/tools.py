"""Claude Code's tools as the gate sees them, and the command that serves as the handshake."""

from __future__ import annotations

import json
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from hookengine.core.calls import ToolCall
from hookengine.core.config.traits import HANDSHAKE, PROPOSAL, WIDENING
from hookengine.core.tools.builtins import BUILTIN, SPECS
from hookengine.core.tools.servers import ServerTool
from hookengine.core.tools.tool import Tool, Toolset
from hookengine.hosting import as_text

TOOLSET = "claude-code"
# A sub-agent may start while locked, because each of its calls comes through the hook too.
SAFE = frozenset(
    "Read Glob Grep LS LSP WebSearch ToolSearch Agent Task AskUserQuestion EnterPlanMode "
    "ExitPlanMode TodoWrite TaskCreate TaskGet TaskList TaskUpdate TaskOutput BashOutput "
    "ListMcpResourcesTool ReadMcpResourceTool".split()
)
_TRAITS: dict[str, dict[str, Any]] = {
    **{name: {"classification": "SAFE"} for name in SAFE},
    "Read": {"classification": "SAFE", "reads": ["file_path"]},
    **{name: {"writes": ["file_path"]} for name in ("Write", "Edit", "MultiEdit")},
    "NotebookEdit": {"writes": ["notebook_path"]},
    "Bash": {"command": "command", "safe_when": "read_only_command"},
    "Monitor": {"command": "command"},
    "PowerShell": {"command": "command"},
    "WebFetch": {},
}
SHELLS = frozenset(name for name, traits in _TRAITS.items() if "command" in traits)
# Each of these can define a hook, or switch one off.
HOST_FILES = (".claude", ".claude/settings.json", ".claude/settings.local.json", ".mcp.json")

# -P keeps a `yaml.py` in the working folder from being imported in place of the real one.
LAUNCHER = shlex.join([sys.executable, "-P", "-m", "hookengine"])
_SELECT = re.compile(
    rf"""(?:hookengine|{re.escape(LAUNCHER)}) select (?:([\w.:/-]+)|'([^']*)'|"([^"$`\\]*)")"""
)
_ASK = re.compile(rf"(?:hookengine|{re.escape(LAUNCHER)}) (propose|widen) '((?:[^']|'\\'')*)'")


def toolsets(others: Iterable[str]) -> list[Toolset]:
    """The known tools, and these others, which are DESTRUCTIVE unless the policy says otherwise."""
    known = [Tool(name, **traits) for name, traits in _TRAITS.items()]
    next(each for each in known if each.name == "Grep").internals.searches = _as_rg
    names = set(others) - {*_TRAITS, HANDSHAKE, "git_push"}
    # Not a tool of this host: it is here for its shell equivalent.
    push = Tool("git_push", **SPECS["git_push"][2])
    return [
        Toolset(TOOLSET, [*known, *(ServerTool(name, "", None) for name in sorted(names))]),
        Toolset(BUILTIN, [push]),
    ]


def own_command(verb: str) -> str:
    return f"{'hookengine' if shutil.which('hookengine') else LAUNCHER} {verb}"


def as_call(event: Mapping[str, Any]) -> ToolCall:
    call = ToolCall(event["tool_name"], event.get("tool_input"), event.get("tool_use_id"))
    command = call.arguments.get("command")
    if call.name not in SHELLS or not isinstance(command, str):
        return call
    if found := _SELECT.fullmatch(command.strip()):
        return ToolCall(HANDSHAKE, {"intent_id": found[found.lastindex or 0]}, call.id)
    if found := _ASK.fullmatch(command.strip()):
        text = found[2].replace("'\\''", "'")
        return ToolCall(PROPOSAL if found[1] == "propose" else WIDENING, text, call.id)
    if call.name == "PowerShell":  # Not bash, so it is always opaque.
        command = shlex.join(["pwsh", "-Command", command])
    return ToolCall(
        call.name, {**call.arguments, "command": command, "cwd": event.get("cwd")}, call.id
    )


def output_of(event: Mapping[str, Any]) -> str:
    """What a command has printed, or another tool has given, as the event after it reports that."""
    response: Any = event.get("tool_response") or event.get("error")
    match response:
        case {"stdout": str(printed)}:
            return "\n".join(filter(None, (printed, response.get("stderr"))))
        case {"file": {"content": str(content)}}:
            return content
    return as_text(response or "")


def with_output(event: Mapping[str, Any], text: str) -> Any:
    """The tool's response in its own shape, with this text for what `output_of` found in it."""
    response: Any = event.get("tool_response")
    match response:
        case {"stdout": str()}:
            return {**response, "stdout": text, "stderr": ""}
        case {"file": {"content": str()}}:
            return {**response, "file": {**response["file"], "content": text}}
    try:
        return text if isinstance(response, str) else json.loads(text)
    except ValueError:
        return text


def _as_rg(arguments: Mapping[str, Any]) -> str:
    """The search that Grep makes."""
    words = ["rg", "--hidden", "-g", "!.git", "-e", "."]
    for listed in str(arguments.get("glob") or "").split():
        for each in [listed] if "{" in listed else filter(None, listed.split(",")):
            words += ["-g", each]
    words += ["-t", str(arguments["type"])] if arguments.get("type") else []
    return shlex.join([*words, "--", str(arguments.get("path") or ".")])
