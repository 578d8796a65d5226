"""This module reads an entry of a list of commands. `shell/` matches commands against it."""

from __future__ import annotations

import re
import shlex
from functools import lru_cache
from typing import NamedTuple

_AS_IN_CLAUDE_CODE = re.compile(r"Bash\((.+)\)", re.DOTALL)
_OPERATOR = re.compile(r"[|&;<>]+")
_HOME = re.compile(r"""(?<![^\s='"(])(?:~|\$HOME|\$\{HOME\})(?![^\s/:'");])""")


class CommandPattern(NamedTuple):
    """Holds one entry of a list of commands, split into words."""

    # The text lacks the entry's `!`.
    text: str
    # Any further words may follow these.
    words: tuple[str, ...]
    excludes: bool

    @property
    def entry(self) -> str:
        """Return the text with its `!`, if it has one."""
        return f"!{self.text}" if self.excludes else self.text

    @property
    def takes_anything(self) -> bool:
        """Say whether the entry ends with a `*` of its own."""
        return self.text.endswith((" *", " :*"))

    def at_home(self, home: str | None) -> CommandPattern:
        """Spell out the home folder, as it is in a command that the gate has read."""
        if "~" not in self.text and "$" not in self.text:
            return self
        return self._replace(words=tuple(spell_out_home(each, home) for each in self.words))

    @property
    def flaw(self) -> str | None:
        """Say why no command can match the entry, or return None."""
        lexer = shlex.shlex(self.text, punctuation_chars=True)
        lexer.commenters = ""
        if not self.words:
            return "it names no program"
        if operator := next(filter(_OPERATOR.fullmatch, lexer), None):
            return f"it has {operator!r}, and each command of a pipeline or a list is matched alone"
        if re.match(r"[A-Z]\w*\(", self.text):
            return "it names a tool, and no command. A path belongs in `unreadable` or `protected`"
        return None


@lru_cache(maxsize=4096)
def command_pattern(entry: str) -> CommandPattern:
    """Read an entry. Raise ValueError for an open quote."""
    text = entry.removeprefix("!").strip()
    if wrapped := _AS_IN_CLAUDE_CODE.fullmatch(text):
        text = wrapped[1]
    words = shlex.split(text)
    while len(words) > 1 and words[-1] in ("*", ":*"):
        words.pop()
    return CommandPattern(text, tuple(words), entry.startswith("!"))


def spell_out_home(text: str, home: str | None) -> str:
    return _HOME.sub(lambda _: (home or "~").rstrip("/") or "/", text)


def fits_word(text: str, wanted: str) -> bool:
    """Match one word. `test:*` matches `test` itself, and all that starts with `test:`."""
    if wanted.endswith(":*") and fits_wildcards(text, wanted[:-2]):
        return True
    return fits_wildcards(text, wanted)


def fits_wildcards(text: str, pattern: str) -> bool:
    """Match a text against a pattern in which only `*` is special."""
    first, *others = pattern.split("*")
    if not others or not text.startswith(first):
        return text == pattern
    at = len(first)
    for piece in others[:-1]:
        at = text.find(piece, at)
        if at < 0:
            return False
        at += len(piece)
    return text[at:].endswith(others[-1])
