"""This module reads the ways in which people spell an intent's keys, status and scope."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from hookengine.core.config.readers import as_globs, as_text, within
from hookengine.core.errors import SettingError
from hookengine.core.states import IntentStatus
from hookengine.core.text import quoted, squash

# Each field, then its other names. An earlier name wins and the later one is kept as it is.
_NAMES = {
    "id": ("intent_id",),
    "name": ("title",),
    "description": ("goal", "summary"),
    "status": ("state",),
    "owned_scope": ("owned_scopes", "scope", "scopes"),
    "constraints": ("constraint",),
    "acceptance_criteria": ("definition_of_done",),
    "tools": ("allowed_tools",),
    "commands": ("allowed_commands",),
    "arguments": (),
    "budget": (),
    "approval": ("requires_approval", "require_approval", "approval_required", "needs_approval"),
    "verify_commands": (),
}
_FIELDS = {
    squash(name): (field, rank)
    for field, others in _NAMES.items()
    for rank, name in enumerate((field, *others))
}
RESTRICTING = ("status", "owned_scope", "tools", "commands", "arguments", "budget", "approval")
# Real words that lie near a restricting key.
_REAL_WORDS = {"comment", "comments", "approver", "approvers", "approved", "stats", "todos"}
_ONLY_ONCE = ("id", "tools", "commands", "approval")

_STATUSES = {
    IntentStatus.PENDING: "pending planned planning draft proposed todo open notstarted inactive "
    "new created backlog ready queued scheduled unstarted",
    IntentStatus.IN_PROGRESS: "inprogress active started doing wip ongoing running working "
    "current underway implementing indevelopment",
    IntentStatus.BLOCKED: "blocked paused onhold hold suspended waiting deferred postponed stalled",
    IntentStatus.COMPLETED: "completed complete done finished closed resolved merged shipped "
    "implemented delivered",
    IntentStatus.ABANDONED: "abandoned cancelled canceled dropped rejected aborted archived "
    "obsolete deprecated superseded wontfix wontdo withdrawn discarded",
}
_STATUS_OF = {word: status for status, words in _STATUSES.items() for word in words.split()}

_INCLUDING = {"paths", "path", "include", "includes", "files", "globs", "patterns"}
_EXCLUDING = re.compile(r"excl|deny|denied|forbid|ignore|except|block|disallow|outof")
_SOUNDS_RESTRICTIVE = re.compile(
    r"exclu|forbid|den[yi]|allow|permi[st]|prohibit|restrict|banned|blocked(?!by|reason|on|at)"
    r"|blacklist|blocklist|whitelist|outofscope|offlimits|readonly|writable|protect|limit(?!ation)"
    r"|^max|^never|^(?:donot|dont|mustnot)|^notouch|^ignore|^ver\w*com+and"
)


def sounds_restrictive(key: str) -> bool:
    return _SOUNDS_RESTRICTIVE.search(squash(key)) is not None


def field_of(key: object) -> str:
    """Return the field that a key stands for, or the key itself without case and style."""
    return squash(_FIELDS.get(squash(key), (key, 0))[0])


def normalize_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    normal: dict[str, Any] = {}
    seen: set[str] = set()
    for key in sorted(keys, key=lambda key: _FIELDS.get(squash(key), ("", 0))[1]):
        value, spelling = keys[key], squash(key)
        if spelling not in _FIELDS:
            _refuse_near_miss(key)
            normal[key] = value
            continue
        field = _FIELDS[spelling][0]
        conflict = field in _ONLY_ONCE and field in normal and normal[field] != value
        if spelling in seen or conflict:
            raise SettingError(f"duplicate key {quoted(key)}", key, remedy=f"Keep one {field!r}.")
        seen.add(spelling)
        prose = spelling == "scope" and _is_prose(value)
        normal[key if field in normal or prose else field] = value
    return normal


def read_status(value: Any) -> IntentStatus:
    if not as_text(value):
        return IntentStatus.PENDING
    if squash(value) not in _STATUS_OF or not isinstance(value, str):
        raise SettingError(
            f"unknown status {quoted(value)}", remedy=f"Use one of: {', '.join(IntentStatus)}."
        )
    return _STATUS_OF[squash(value)]


def read_scope(value: Any) -> list[str]:
    if not isinstance(value, Mapping):
        return as_globs(value)
    patterns: list[str] = []
    for key, item in value.items():
        if squash(key) in _INCLUDING:
            patterns += within(key, as_globs, item)
        elif _EXCLUDING.search(squash(key)) or _edit_distance(squash(key), "exclude") <= 2:
            excluded = [f"!{each.removeprefix('!')}" for each in within(key, as_globs, item)]
            patterns += as_globs(excluded)
        elif item is None and re.search(r"[*/,.]", str(key)):
            raise SettingError(
                f"YAML read the glob near {quoted(key)} as a mapping", remedy="Put it in quotes."
            )
    return patterns


def _is_prose(value: object) -> bool:
    if not isinstance(value, str):
        return False
    words = [word for word in value.split() if word != "-"]
    return len(words) > 1 and not all(re.search(r"[*/]|\w\.\w", word) for word in words)


def _refuse_near_miss(key: str) -> None:
    spelling = squash(key)
    if spelling in ("maxcalls", "maxseconds"):
        raise SettingError(
            f"{quoted(key)} limits nothing here", key, remedy="Indent it under `budget:`."
        )
    if spelling in _REAL_WORDS:
        return
    for name, (field, _) in _FIELDS.items():
        matters = field in (*RESTRICTING, "constraints") and name not in (
            "state",
            "scope",
            "scopes",
        )
        if matters and _edit_distance(spelling, name) <= (2 if len(name) > 6 else 1):
            raise SettingError(
                f"unknown key {quoted(key)} is too close to {field!r}",
                key,
                remedy=f"Write {field!r}, or give the key a clearly different name.",
            )


def _edit_distance(left: str, right: str) -> int:
    """Count insertions, deletions, changes and swaps of neighbours. 3 means more than 2."""
    if abs(len(left) - len(right)) > 2 or len(set(left) ^ set(right)) > 4:
        return 3
    rows = [list(range(len(right) + 1))]
    for i, a in enumerate(left, 1):
        row = [i]
        for j, b in enumerate(right, 1):
            change = 0 if a == b else 1
            cost = min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + change)
            if i > 1 and j > 1 and a == right[j - 2] and b == left[i - 2]:
                cost = min(cost, rows[-2][j - 2] + 1)
            row.append(cost)
        rows.append(row)
    return rows[-1][-1]
