"""These shell commands stand for the engine's own tools, since a hook cannot add a tool."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys

from hookengine.core.calls import ToolCall
from hookengine.core.config.policy import Policy
from hookengine.core.config.traits import HANDSHAKE, PROPOSAL, WIDENING


def _python() -> str:
    """Return one path for this Python, whether it was started as `python3` or as `python`."""
    plain = os.path.join(os.path.dirname(sys.executable), "python")
    return (
        plain
        if os.path.exists(plain) and os.path.samefile(plain, sys.executable)
        else sys.executable
    )


# -P keeps a `yaml.py` in the working folder from being imported in place of the real one.
LAUNCHER, _AS_STARTED = (
    shlex.join([each, "-P", "-m", "hookengine"]) for each in (_python(), sys.executable)
)
_PROGRAM = rf"(?:hookengine|{re.escape(LAUNCHER)}|{re.escape(_AS_STARTED)})"
_SELECT = re.compile(rf"""{_PROGRAM} select (?:([\w.:/-]+)|'([^']*)'|"([^"$`\\]*)")""")
_ASK = re.compile(rf"{_PROGRAM} (propose|widen) '((?:[^']|'\\'')*)'")


def own_command(verb: str) -> str:
    return f"{'hookengine' if shutil.which('hookengine') else LAUNCHER} {verb}"


def own_call(command: str, call_id: str) -> ToolCall | None:
    if found := _SELECT.fullmatch(command.strip()):
        return ToolCall(HANDSHAKE, {"intent_id": found[found.lastindex or 0]}, call_id)
    if found := _ASK.fullmatch(command.strip()):
        text = found[2].replace("'\\''", "'")
        return ToolCall(PROPOSAL if found[1] == "propose" else WIDENING, text, call_id)
    return None


def how_to_call(policy: Policy, shell: str) -> str:
    how = f"Here, {HANDSHAKE} is this {shell} command, sent alone: {own_command('select')} <id>"
    if not policy.proposals.enabled:
        return how
    lists = '"owned_scope": ["src/x/**"], "commands": ["pytest"]'
    return (
        f'{how}\n{PROPOSAL} is: {own_command("propose")} \'{{"goal": "...", {lists}}}\''
        f'\n{WIDENING} is: {own_command("widen")} \'{{"reason": "...", {lists}}}\''
    )
