"""This module compares what intents grant, apart from how they are spelt."""

from __future__ import annotations

import re
from collections.abc import Iterable

from hookengine.core.command_patterns import command_pattern
from hookengine.core.config.intents import Intent
from hookengine.core.globs import Globs, fold, literal_prefix
from hookengine.core.text import digest

# A path's segments, or a command's words.
_Parts = tuple[str, ...]


def rights_key(intent: Intent) -> str:
    """Return a key that is equal for intents which grant the same files, commands and tools.

    It may also be the same for two that differ a little, so nothing may be granted by it.
    """
    tools = {"*"} if intent.tools is None else set(intent.tools)
    if "*" in tools:
        tools = {each for each in tools if each[0] in "!*"}
    return digest([_files(intent.owned_scope), _commands(intent.commands), sorted(tools)])


def _files(scope: list[str]) -> list[list[_Parts]]:
    included = _outermost(_paths(each for each in scope if each[0] != "!"))
    excluded = _outermost(_paths(each[1:] for each in scope if each[0] == "!"))
    starts = {_start(each) for each in included}
    above = {start[:end] for start in starts for end in range(len(start))}
    # An exclusion of what nothing includes changes nothing.
    meeting = [
        each
        for each in excluded
        if _start(each) in above or _extends(each, starts) or each in starts
    ]
    return [included, meeting]


def _paths(globs: Iterable[str]) -> set[_Parts]:
    """Split globs into segments, so that a folder stands for all that is in it."""
    found = set()
    for pattern in Globs(globs).patterns:
        parts = [each if each == "**" else re.sub(r"\*+", "*", each) for each in _split(pattern)]
        parts = [each for at, each in enumerate(parts) if parts[at : at + 2] != ["**", "**"]]
        if parts[-2:] in (["**", "*"], ["*", "**"]):
            parts[-2:] = ["**"]
        is_folder = parts[-1:] == ["**"] and not "".join(parts[-2:-1]).endswith("*")
        found.add(tuple(parts[:-1] if is_folder else parts))
    return found


def _start(parts: _Parts) -> _Parts:
    return _split(literal_prefix("/".join(parts))[0])


def _split(path: str) -> _Parts:
    return tuple(filter(None, fold(path).split("/")))


def _commands(commands: list[str] | None) -> list[list[_Parts]]:
    found: dict[bool, set[_Parts]] = {False: set(), True: set()}
    for pattern in map(command_pattern, ["*"] if commands is None else commands):
        words = (each.removesuffix(":*") for each in pattern.words)
        found[pattern.excludes].add(() if pattern.words == ("*",) else tuple(words))
    return [_outermost(each) for each in found.values()]


def _outermost(entries: set[_Parts]) -> list[_Parts]:
    """Drop the entries that lie within another. `src/*` is not all that lies below its matches."""
    whole = {each for each in entries if not (each and each[-1].endswith("*"))}
    return sorted(each for each in entries if not _extends(each, whole))


def _extends(parts: _Parts, others: set[_Parts]) -> bool:
    return any(parts[:end] in others for end in range(len(parts)))
