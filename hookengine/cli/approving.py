"""What the console shows before it asks for approval."""

from __future__ import annotations

import json
from typing import Any

from hookengine.cli.edits import diff_lines, show_diff
from hookengine.cli.screen import Screen
from hookengine.core.approvals import ApprovalRequest, headline, in_words
from hookengine.core.text import jsonable
from hookengine.workspace.disk import Workspace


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
    show_diff(screen, diff)


def _take_diff(arguments: dict[str, Any], disk: Workspace) -> list[str]:
    """The change that a call would make, in place of the arguments that spell it out."""
    texts = {name for name, value in arguments.items() if isinstance(value, str)}
    if "patch" in texts:
        return str(arguments.pop("patch")).split("\n")
    path = next((arguments[name] for name in ("path", "file_path") if name in texts), None)
    if {"old_string", "new_string"} <= texts:
        whole = "" if path is None else _text_of(path, disk)
        old, new = arguments.pop("old_string"), arguments.pop("new_string")
        if old and old in whole:
            old, new = whole, whole.replace(old, new, -1 if arguments.get("replace_all") else 1)
    elif path is not None and "content" in texts:
        old, new = _text_of(path, disk), arguments.pop("content")
    else:
        return []
    return diff_lines(old, new) or ["(no line changes)"]


def _text_of(path: str, disk: Workspace) -> str:
    file = disk.path / (disk.locate(path) or "")
    return file.read_text("utf-8", "replace") if file.is_file() else ""
