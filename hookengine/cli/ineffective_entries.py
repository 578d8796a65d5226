"""This module finds list entries that load, but do not have the effect that they seem to."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from hookengine.core.command_patterns import CommandPattern, command_pattern
from hookengine.core.config.intents import Intent
from hookengine.core.config.policy import Policy
from hookengine.core.globs import Globs
from hookengine.core.pasted import (
    FILE_RULES,
    SHELL_RULES,
    command_readings,
    glob_readings,
    name_readings,
    rule_of,
)
from hookengine.core.shell.analysis import analyze
from hookengine.core.shell.deny_rules import find_denied
from hookengine.core.shell.git import without_own_options
from hookengine.core.shell.syntax import Word
from hookengine.core.writes import Disk

_GLOBS = ("protected", "unreadable", "owned_scope", "write_scope")
_DENYING_KEYS = ("deny", "ask", "shell_equivalents")
# These hold values or scripts, in which any character may be meant.
_SKIPPED_KEYS = ("one_of", "safe_when", "verify_commands")
_INTENT_KEYS = {"owned_scope", "commands", "tools", "arguments"}
_IN_GLOBS = {
    r"\A(?:\$[{A-Z]|%\w+%|~\w+/)": "starts with a variable or a user's name, which is not expanded",
    r"\[\w-\w\]|\*\.?\[": "has square brackets, which match only themselves",
    r"\A\^|\$\Z|\\\.\w+\Z|\||[!@+]\(": "looks like a regular expression, but is read as a glob",
    r"\s#": "has a comment inside its quotes",
    r"\A\w+://": "is a URL, and no path",
    r"\A\.\w+ +\S*[.*]|\.\w+ +[.*]|,\Z": "is read as one name, with its blanks and commas",
}
_IN_COMMANDS = {
    r"\A\^": "looks like a regular expression, but only `*` is special",
    r"\s(?:\.\.\.|\[\w+\])(?:\s|\Z)": "has a placeholder, which matches only itself. Write `*`",
    r"\A(?:mcp_|(?:Bash|Read|Edit|Write|WebFetch|WebSearch)\Z)": "names a tool, and no command",
}
_IN_OTHER_LISTS = {
    "programs": (r"\*|\(|\A[~$]", "is matched word for word, without `*`, `~` or `Bash(...)`"),
    "except_options": (r"\A[^-]|[\s=*]", "is no option. Write each as in `-i` or `--inplace`"),
    "host": (r"/|\A[^:]*:\d+\Z", "is more than a host's name, and so matches no URL"),
    "writable": (r"\A[$%]|\*", "is taken for a folder of that very name. Only `~` is expanded"),
}


class IneffectiveEntries:
    """This yields a warning for each such entry. `files` are the workspace's files, sorted."""

    def __init__(self, policy: Policy, files: list[str], disk: Disk) -> None:
        self._policy, self._files, self._disk = policy, files, disk

    def in_policy(self) -> Iterator[str]:
        return self._warnings_under((), self._policy.model_dump(exclude_defaults=True))

    def in_intent(self, intent: Intent) -> Iterator[str]:
        return self._warnings_under(
            (), intent.model_dump(include=_INTENT_KEYS, exclude_defaults=True)
        )

    def _warnings_under(self, place: tuple[str, ...], value: Any) -> Iterator[str]:
        if not isinstance(value, Mapping | list | tuple):
            return
        entries = dict.fromkeys(each for each in value if isinstance(each, str))
        for entry in entries if place else ():
            if problem := self._problem(place[-1], entry, entries):
                yield f"{'.'.join(place)}: {entry!r} {problem}."
        for key, item in value.items() if isinstance(value, Mapping) else ():
            yield from () if key in _SKIPPED_KEYS else self._warnings_under((*place, key), item)
        for item in () if isinstance(value, Mapping) else value:
            yield from self._warnings_under(place, item)

    def _problem(self, key: str, entry: str, entries: Collection[str]) -> str | None:
        if key in _GLOBS:
            return self._problem_of_glob(key, entry, entries)
        if key in (*_DENYING_KEYS, "commands"):
            return self._problem_of_command(key, entry, entries)
        readings = command_readings(entry) if key == "except_options" else name_readings(entry)
        if entry not in readings:
            return _spelling_advice(readings, entries)
        sign, problem = _IN_OTHER_LISTS.get(key, (r"(?!)", None))
        return problem if re.search(sign, entry) else None

    def _problem_of_glob(self, key: str, entry: str, entries: Collection[str]) -> str | None:
        glob, tool, readings = entry.removeprefix("!"), rule_of(entry), glob_readings(entry)
        if key == "unreadable" and re.match(r"!\${?HOME}?/", entry) and entry.isascii():
            return None  # Under `unreadable` this spelling works as an exception.
        if tool == "Read" and key == "protected":
            problem: str | None = "keeps nothing from being read. Put it under `unreadable`"
        elif tool in SHELL_RULES or (tool and tool not in FILE_RULES and tool[0].isupper()):
            problem = f"is a rule for the tool {tool}, and no path"
        elif readings == [entry]:
            problem = _first_sign(_IN_GLOBS, glob)
        else:
            problem = _spelling_advice(readings, entries)
        # A file may really have such a name.
        return problem if problem and not Globs([glob]).matches_any(self._files) else None

    def _problem_of_command(self, key: str, entry: str, entries: Collection[str]) -> str | None:
        pattern = command_pattern(entry)
        readings = command_readings(entry)
        spelling = f"!{pattern.text}" if pattern.excludes else pattern.text
        if spelling not in readings:
            return _spelling_advice(readings, entries)
        if pattern.flaw:
            return None  # That is reported already.
        if problem := _first_sign(_IN_COMMANDS, pattern.text):
            return problem
        if any(re.search(r"\$[{(\w]", each) for each in pattern.at_home("").words):
            return "has a variable. Only `~` and `$HOME` are expanded"
        # An entry denies if it is in a list of refusals, or is an exclusion in `commands`.
        denies = pattern.excludes != (key in _DENYING_KEYS)
        return self._problem_of_denial(pattern._replace(excludes=False)) if denies else None

    def _problem_of_denial(self, pattern: CommandPattern) -> str | None:
        """Say why an entry denies too much or nothing.

        One that does not deny its own text denies nothing.
        """
        program, *args = map(Word, pattern.words)
        if program.text == "git" and args and not without_own_options(args):
            return "bars every use of git, since git's own options are not told apart"
        typed = pattern.text.replace(":*", "").replace("*", "x")
        if find_denied([pattern], analyze(typed, self._policy, self._disk, "")):
            return None
        return "bars nothing, since the gate finds no program with such words even in that text"


def _spelling_advice(readings: list[str], entries: Collection[str]) -> str | None:
    """Advise the entry's plain spellings, unless its list has one of them.

    In a list that restricts, they were added when the file was loaded.
    """
    if any(each in entries for each in readings):
        return None
    return f"matches only this very text. Write {' and '.join(map(repr, readings))}"


def _first_sign(signs: Mapping[str, str], text: str) -> str | None:
    return next((problem for sign, problem in signs.items() if re.search(sign, text)), None)
