"""What the console shows before it asks for approval."""

from __future__ import annotations

import difflib
import json
from typing import Any

from hookengine.cli.screen import Screen
from hookengine.core.approvals import ApprovalRequest, headline, in_words
from hookengine.core.text import jsonable
from hookengine.workspace.disk import Workspace

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def show_request(screen: Screen, request: ApprovalRequest, disk: Workspace) -> None:
    """Nothing is cut short: the user approves exactly what is shown."""
    screen.say(headline(request), "bold yellow")
    for label, text in in_words(request):
        screen.row((label, "dim"), (text, ""))
    if request.call is None:
        return
    arguments = dict(request.call.arguments)
    diff = _take_diff(arguments, disk)
    if request.reason:
        screen.say(f"  {request.reason}", "yellow")
    for name, value in arguments.items():
        screen.say(f"  {name} = {json.dumps(value, ensure_ascii=False, default=jsonable)}")
    for line in diff:
        screen.say(f"  {line}", _DIFF_STYLES.get(line[:1], ""))


def _take_diff(arguments: dict[str, Any], disk: Workspace) -> list[str]:
    """The change that a call would make, in place of the arguments that spell it out."""
    texts = {name for name, value in arguments.items() if isinstance(value, str)}
    if "patch" in texts:
        return str(arguments.pop("patch")).split("\n")
    if {"old_string", "new_string"} <= texts:
        old, new = arguments.pop("old_string"), arguments.pop("new_string")
    elif {"path", "content"} <= texts:
        file = disk.path / (disk.locate(arguments["path"]) or "")
        old = file.read_text("utf-8", "replace") if file.is_file() else ""
        new = arguments.pop("content")
    else:
        return []
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="")
    return list(lines)[2:] or ["(no line changes)"]
