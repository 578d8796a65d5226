"""Diffs of what the model has changed in a console conversation."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from pathlib import Path

from hookengine.cli.screen import Screen
from hookengine.core.call_effects import CallEffects
from hookengine.core.calls import ToolCall, ToolResult
from hookengine.core.text import listing
from hookengine.hookspecs import hookimpl

_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_LARGEST = 1_000_000
_MOST_LINES = 40


def diff_lines(old: str, new: str) -> list[str]:
    return list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm=""))[2:]


def show_diff(screen: Screen, lines: Iterable[str]) -> None:
    for line in lines:
        screen.say(f"  {line}", _STYLES.get(line[:1], ""))


class Edits:
    """A plugin that shows each edit, and remembers how each file was at first."""

    def __init__(self, screen: Screen, root: Path) -> None:
        self._screen, self._root = screen, root
        self._before_call: dict[str, str | None] = {}
        # None where that is not known, or is not text.
        self._at_first: dict[str, str | None] = {}
        # The user has seen this call's diff already.
        self.approved: ToolCall | None = None

    @hookimpl
    def check_tool_call(self, effects: CallEffects) -> None:
        self._before_call = {path: self._text(path) for path in effects.writes}

    @hookimpl
    def on_tool_result(self, call: ToolCall, result: ToolResult) -> None:
        before = {path: self._before_call.get(path) for path in result.changed}
        self._before_call, self._at_first = {}, before | self._at_first
        if call != self.approved:
            self._show(before, _MOST_LINES)

    def show_all(self, rest: str) -> str:
        return "" if self._show(self._at_first, None) else "Nothing has changed."

    def _show(self, before: dict[str, str | None], most: int | None) -> bool:
        """Returns whether there was something to show."""
        others, shown = [], False
        for path, old in before.items():
            if old is None or (new := self._text(path)) is None:
                others.append(path)
            elif lines := diff_lines(old, new):
                shown = True
                self._screen.row(("edited", "cyan"), (path, "bold"))
                show_diff(self._screen, lines[:most])
                if most is not None and len(lines) > most:
                    self._screen.say(f"  ... {len(lines) - most} more lines: see /diff", "dim")
            elif most is not None or not old:
                others.append(path)
        if others:
            self._screen.row(("changed", "cyan"), (listing(others, most or len(others)), ""))
        return shown or bool(others)

    def _text(self, path: str) -> str | None:
        file = self._root / path
        try:
            if not file.exists():
                return ""
            is_small = file.is_file() and not file.is_symlink() and file.stat().st_size <= _LARGEST
            return file.read_text("utf-8") if is_small else None
        except (OSError, ValueError):
            return None
