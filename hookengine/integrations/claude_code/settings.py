"""Put the hooks into Claude Code's settings, and take them out again."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from hookengine.core.errors import ConfigError
from hookengine.integrations.claude_code.hook import AFTER, BEFORE, PROMPT, START
from hookengine.integrations.claude_code.tools import LAUNCHER
from hookengine.workspace.atomic import write_atomically

_ARGUMENTS = "hook claude-code"


def install_hooks(root: Path, *, undo: bool = False, local: bool = False) -> tuple[Path, bool]:
    """Returns the settings file, and whether it was changed. All else in it is kept."""
    path = root / ".claude" / ("settings.local.json" if local else "settings.json")
    before = _read(path)
    try:
        hooks = _without_ours(before.get("hooks", {}))
    except (AttributeError, TypeError):
        raise ConfigError(
            "`hooks` has an unexpected form", file=path, remedy="Correct it."
        ) from None
    for event in () if undo else (BEFORE, *AFTER, PROMPT, START):
        hook = {"type": "command", "command": f"{LAUNCHER} {_ARGUMENTS}"}
        # Without this, a hook that cannot start or times out lets the call through.
        blocking = {"onFailure": "block"} if event in (BEFORE, PROMPT) else {}
        matcher = {"matcher": "*"} if event in (BEFORE, *AFTER) else {}
        hooks.setdefault(event, []).append({**matcher, "hooks": [{**hook, **blocking}]})
    after = {**before, "hooks": hooks}
    if not hooks and before.get("hooks") != {}:
        del after["hooks"]
    if after != before:
        write_atomically(
            path.resolve(), (json.dumps(after, indent=2, ensure_ascii=False) + "\n").encode()
        )
    return path, after != before


def _read(path: Path) -> dict[str, Any]:
    content = path.read_bytes().strip() if path.exists() else b""
    try:
        settings = json.loads(content or b"{}")
    except ValueError as error:
        line = getattr(error, "lineno", None)
        raise ConfigError(
            f"invalid JSON: {error}", file=path, line=line, remedy="Correct it."
        ) from None
    if not isinstance(settings, dict):
        raise ConfigError("the settings are not a JSON object", file=path, remedy="Correct it.")
    return settings


def _without_ours(hooks: dict[str, Any]) -> dict[str, list[Any]]:
    kept: dict[str, list[Any]] = {}
    for event, groups in hooks.items():
        remaining = []
        for group in groups:
            others = [each for each in group.get("hooks", []) if not _is_ours(each)]
            if others == group.get("hooks", []):
                remaining.append(group)
            elif others:
                remaining.append({**group, "hooks": others})
        if remaining or not groups:
            kept[event] = remaining
    return kept


def _is_ours(hook: dict[str, Any]) -> bool:
    return str(hook.get("command")).endswith(f"hookengine {_ARGUMENTS}")
