"""The outcome of analysing a command."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hookengine.core.shell.syntax import Word
from hookengine.core.writes import Discard, Write

Argv = Sequence[Word]

_TOKEN = re.compile(r"[\w.=:-]+")


class Hazard(NamedTuple):
    """A command that changes files which its text does not name."""

    argv: Argv
    # The question to git that names them, or else why nothing can.
    discard: Discard | None = None
    unknown: str | None = None

    def is_named_in(self, commands: Iterable[list[str]]) -> bool:
        """A bare `git` does not name `git clean`."""
        least = 2 if self.argv[0].text == "git" else 1
        return any(len(words) >= least and _starts_with(self.argv, words) for words in commands)


class Findings:
    def __init__(self, source: str) -> None:
        self.source = source
        self.writes: list[Write] = []
        # Those of the writes that take an opaque command's output.
        self.outputs: set[Write] = set()
        self.reads: list[str] = []
        self.programs: list[str] = []
        # Each opaque command, in every form that a `commands` entry may name it by.
        self.opaque: list[list[Argv]] = []
        # Commands that are read-only as long as no unknown variable reaches them.
        self.open_to_variables: list[list[Argv]] = []
        self.sets_unknown_variable = False
        self.hazards: list[Hazard] = []
        # Everything that is or may be run, wrappers taken off.
        self.invocations: list[Argv] = []
        # An interpreter is handed code in the command itself.
        self.runs_inline_code = False
        self.unknown_target: str | None = None
        self.unreadable: str | None = None

    @property
    def read_only(self) -> bool:
        return not (self.writes or self.unknown_target or self.may_change_anything)

    @property
    def may_change_anything(self) -> bool:
        return bool(self.opaque or self.sets_unknown_variable or self.unreadable)

    def first_not_among(self, commands: Iterable[list[str]]) -> str | None:
        """The first opaque command that does not start, word by word, with any of these."""
        for forms in self.opaque:
            if not any(_starts_with(argv, words) for argv in forms for words in commands):
                return " ".join(
                    word.text if word.known else f"{word.text}..." for word in forms[-1]
                )
        return None

    def may_run(self, command: list[str]) -> bool:
        """Whether this could run `command`. What cannot be known counts as yes."""
        if any(_may_be(argv, command) for argv in self.invocations):
            return True
        if not self.runs_inline_code:
            return False
        # Another language cannot be parsed here, but the plain spelling is easy to see.
        tokens, program = (
            _TOKEN.findall(self.source.replace("git-", "git ")),
            program_name(command[0]),
        )
        return any(
            _spells(tokens[at + 1 : at + 20], command[1:])
            for at, token in enumerate(tokens)
            if token == program
        )


def _spells(tokens: list[str], words: list[str]) -> bool:
    """Whether the tokens start with these words, options and their values aside."""
    wanted, previous = _TOKEN.findall(" ".join(words)), ""
    for token in tokens:
        if wanted[:1] == [token]:
            wanted.pop(0)
        elif not token.startswith("-") and not previous.startswith("-"):
            break
        previous = token
    return not wanted


def program_name(path: str) -> str:
    """`/usr/bin/git` and `GIT.exe` are git, on some system."""
    return re.split(r"[/\\]", path)[-1].lower().removesuffix(".exe")


def _starts_with(argv: Argv, words: list[str]) -> bool:
    head = [word.text if word.fixed else None for word in argv[: len(words)]]
    return bool(words) and head == list(words)


def _may_be(argv: Argv, command: list[str]) -> bool:
    program, rest = argv[0], argv[1:]
    if not program.known:
        if program.splits or program.glob:
            return True
    elif program_name(program.text) != program_name(command[0]):
        return False
    wanted = list(command[1:])
    if program.known and program_name(program.text) == "git" and wanted:
        # Git's own options are already taken off, so the subcommand comes first.
        first = rest[0] if rest else Word("")
        if not (first.text == wanted[0] if first.known else wanted[0].startswith(first.text)):
            return first.splits
    passed_an_operand = False
    for before, word in zip(argv, rest, strict=False):
        if not wanted:
            break
        if word.known and word.text == wanted[0]:
            wanted.pop(0)
        elif not word.known and (not passed_an_operand or wanted[0].startswith("-")):
            if word.splits or wanted[0].startswith(word.text):
                return True
        elif not word.text.startswith("-") and not before.text.startswith("-"):
            passed_an_operand = True
    return not wanted
