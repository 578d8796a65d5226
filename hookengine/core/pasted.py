"""This module reads entries pasted from a web page, a word processor or an agent's settings."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from itertools import dropwhile

FILE_RULES = ("Read", "Edit", "Write", "MultiEdit", "NotebookEdit", "Glob", "Grep", "LS")
SHELL_RULES = ("Bash", "PowerShell", "Shell", "ShellTool", "run_shell_command")

_QUOTES = str.maketrans(
    dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb\u300c\u300d", '"')
    | dict.fromkeys("\u2018\u2019\u201a\u201b\u2039\u203a\u00b4", "'")
)
_DASH = "[\u2010-\u2015\u2212]"
# Beside the format characters, these show as nothing too.
_UNSEEN = re.compile("[\u034f\u115f\u1160\u2800\ufe00-\ufe0f]")
_IN_QUOTES = re.compile(r"""(["'`])((?:(?!\1).)+)\1,?""")
_HOME = re.compile(r"\A(?:\$HOME|\$\{HOME\}|%USERPROFILE%|\$env:USERPROFILE|~)(?:[/\\]|\Z)", re.I)

Readings = Callable[[str], list[str]]


def plain_text(text: str) -> str:
    """Return the text with a keyboard's blanks, quotes and dashes, and nothing invisible."""
    if text.isascii():
        return text
    text = _UNSEEN.sub("", unicodedata.normalize("NFKC", text.translate(_QUOTES)))
    shown = "".join(each for each in text if unicodedata.category(each) != "Cf")
    return re.sub(_DASH, "-", re.sub(r"\s", " ", shown)).strip()


def rule_of(entry: str) -> str | None:
    """Return the tool that a rule such as `Read(./keys/**)` is about."""
    found = re.fullmatch(r"(\w+) ?\(.*\),?", _unwrapped(entry)[1], re.DOTALL)
    return found[1] if found else None


def name_readings(entry: str) -> list[str]:
    """Return what the entry was meant to be. For one that was typed plainly, that is itself."""
    return ["".join(_unwrapped(entry))]


def glob_readings(entry: str) -> list[str]:
    mark, text = _unwrapped(entry)
    # In Claude Code's rules, two slashes start an absolute path.
    globs = [re.sub(r"\A//", "/", each) for each in _inside(text, FILE_RULES)] or [text]
    return [mark + _HOME.sub("~/", each) for each in globs]


def command_readings(entry: str) -> list[str]:
    readings = []
    for spelling in _with_either_dash(entry):
        # Quotes around a program's path are the shell's own.
        is_path = re.match(r"""!?["'](?:[/~.]|\w:)""", spelling)
        mark, text = ("", plain_text(spelling)) if is_path else _unwrapped(spelling)
        commands = _inside(text, SHELL_RULES) or [re.sub(r"\A\$ +|,\Z", "", text)]
        readings += [mark + each for each in commands]
    return list(dict.fromkeys(readings))


def with_readings(
    entries: Iterable[str], readings: Readings, restricts: Callable[[str], bool]
) -> list[str]:
    """Add what each entry was meant to be, but only where that restricts.

    The entry itself stays, since a file's name may really have such characters.
    """
    listed = list(entries)
    known = set(listed)
    meant = (each for entry in listed for each in readings(entry) if each not in known)
    return [*listed, *dict.fromkeys(each for each in meant if each.strip("!") and restricts(each))]


def as_written(entries: list[str], readings: Readings) -> list[str]:
    """Return the entries without what `with_readings` has added."""
    meant = {each for entry in entries for each in readings(entry) if each != entry}
    return list(dropwhile(meant.__contains__, reversed(entries)))[::-1]


def _unwrapped(entry: str) -> tuple[str, str]:
    """Return the entry's `!`, and the rest without any quotes around it."""
    mark, text = "", plain_text(entry)
    while True:
        if text.startswith("!") and not mark:
            mark, text = "!", text[1:].strip()
        elif quoted := _IN_QUOTES.fullmatch(text):
            text = quoted[2].strip()
        else:
            return mark, text


def _inside(text: str, tools: tuple[str, ...]) -> list[str]:
    """Return what stands in the brackets of one rule for these tools, or of several in a row."""
    start = rf"(?:{'|'.join(tools)}) ?\("
    found = re.fullmatch(rf"{start}(.+)\),?", text, re.DOTALL)
    rules = re.split(rf"\)[, ]*{start}", found[1]) if found else []
    return ["".join(_unwrapped(each)) for each in rules]


def _with_either_dash(entry: str) -> list[str]:
    """Read each long dash as one hyphen and as two, since a word processor makes it of either."""
    if entry.isascii():
        return [entry]
    entry = re.sub(r"(?<!\S)[\u2013\u2014](?!\S)", "--", entry)
    return [re.sub(r"(?<!\S)[\u2013\u2014](?=\w\w)", each, entry) for each in ("--", "-")]
