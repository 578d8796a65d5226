"""Whether an entry of an intent's `commands` names a command. What is not known counts as no."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from hookengine.core.command_patterns import CommandPattern, fits_word
from hookengine.core.shell.findings import Argv, program_name
from hookengine.core.shell.git_discarding import spells_the_loss
from hookengine.core.shell.syntax import Word
from hookengine.core.shell.words import is_assignment, unquote

_LEAVES_ITS_FOLDER = re.compile(r"(?:\A|[/=\\])\.(?:\.(?:[/\\]|\Z)|[*?\[])")
_ENDING = re.compile(r"(?::|(?<=\w))\*\Z")
_LAUNCHER = re.compile(
    r"\A(?:\w+=\S* |\S*python[\d.]* -m |(?:uv|poetry|pipenv) run |npx |pnpm exec )*"
)


def names(entry: CommandPattern, argv: Argv) -> bool:
    """Whether the command starts with the entry's words. A lone `*` is one word or more."""
    places, at_program = {0}, True
    for wanted in entry.words:
        if wanted == "*":
            places = set(range(min(places) + 1, len(argv) + 1))
        else:
            is_program = at_program and not is_assignment(wanted)
            places = {
                at + 1 for at in places if at < len(argv) and _fits(argv[at], wanted, is_program)
            }
        at_program &= is_assignment(wanted)
        if not places:
            return False
    return bool(entry.words) and not entry.excludes


def waives(entry: CommandPattern) -> bool:
    """Whether it spells out a command that may change files which its text does not name.

    Neither `git`, `git reset` nor a wildcard says that `git reset --hard` was thought of.
    """
    is_git = entry.words[:1] == ("git",)
    head = [each.removesuffix(":*") for each in entry.words[: 1 + is_git]]
    if len(head) <= is_git or "*" in "".join(head):
        return False
    return not is_git or spells_the_loss([_ENDING.sub("", each) for each in entry.words[1:]])


def passing_spelling(entries: Sequence[CommandPattern], argv: Argv) -> str | None:
    """The same command as an entry spells it, if the two differ only in how it is started."""
    for entry in entries:
        start = _launcher_length(entry)
        if entry.excludes or start >= len(entry.words) or "*" in "".join(entry.words[: start + 1]):
            continue
        program, rest = entry.words[start], entry._replace(words=entry.words[start:])
        for at, word in enumerate(argv):
            typed = [Word(program), *argv[at + 1 :]]
            if program_name(word.text) == program_name(program) and names(rest, typed):
                args = (shlex.quote(each.text) if each.known else "..." for each in typed)
                return " ".join((*entry.words[:start], *args))
    return None


def covers(entry: CommandPattern, other: CommandPattern) -> bool:
    """Whether it names the shortest command that the other entry names."""
    spellings = (other.words, other.words[_launcher_length(other) :])
    return any(names(entry, list(map(Word, words))) for words in spellings)


def _launcher_length(entry: CommandPattern) -> int:
    launcher = _LAUNCHER.match(" ".join(entry.words))
    return len(launcher[0].split()) if launcher else 0


def _fits(word: Word, wanted: str, is_program: bool) -> bool:
    if "*" not in wanted:
        return word.fixed and word.text == wanted
    if not word.known and word.glob is None:
        return False
    text = word.text if word.known else unquote(word.glob or "")
    if word.fixed and text == wanted:
        return True
    # A wildcard never turns into an option, a way out of a folder, a variable or another path.
    if _LEAVES_ITS_FOLDER.search(text) and not _LEAVES_ITS_FOLDER.search(wanted):
        return False
    if wanted.startswith("*") and text.startswith("-"):
        return False
    if is_program and ("=" in text or not word.known or ("/" in text and "/" not in wanted)):
        return False
    return fits_word(text, wanted)
