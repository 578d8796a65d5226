"""Tell whether a read-only `gh` command asks only GitHub, and gives nothing away."""

from __future__ import annotations

import re

from hookengine.core.shell.options import Syntax
from hookengine.core.shell.syntax import Word
from hookengine.core.shell.words import COUNT, DIGITS, HASHES, NAME, NUMBER

_OF_THE_HOST = Syntax("R:", "repo/R hostname=")
# These shape the output, and are not sent.
_STAY_HERE = ("-q", "--jq", "--json", "--template")
_NAME_NO_HOST = (*_STAY_HERE, "-S", "--search", "-b", "--branch")
_GITHUB = re.compile(r"(?:https://|git@)?(?:(?:api|www)\.)?github\.com(?:/|:[^@]*\Z|\Z)", re.I)
# Numbers, commits and the present branch carry no file's content.
_TELLS_NOTHING = re.compile("|".join((COUNT, DIGITS, HASHES, NAME, NUMBER)), re.I)


def may_reach_further(entry: str, args: list[Word]) -> bool:
    """Tell whether it may name another host, or send a value that the command does not show."""
    if not all(map(_tells_nothing, _without_values(args, _STAY_HERE))):
        return True
    parsed, words = _OF_THE_HOST.skim(args), _without_values(args, _NAME_NO_HOST)
    repositories = parsed.values("R")
    if "repo" in (*entry.split(), *(each.text for each in args[:1])):
        repositories += [each for each in words if each.text[:1] != "-"]
    hosts = [
        *parsed.values("hostname"),
        *(each for each in words if re.match(r"(?!-).*://", _TELLS_NOTHING.sub("", _shown(each)))),
        *(each for each in repositories if not each.known or re.search(r"[:@]|/.*/", each.text)),
    ]
    return not all(_GITHUB.match(_shown(each).removeprefix("=")) for each in hosts)


def _without_values(args: list[Word], options: tuple[str, ...]) -> list[Word]:
    """Drop the values of options.

    After another option, one may itself be a value, and takes none.
    """
    texts = ["", "", *(each.text for each in args)]
    return [
        word
        for word, earlier, before in zip(args, texts, texts[1:], strict=False)
        if word.splits or before not in options or earlier.startswith("-")
    ]


def _tells_nothing(word: Word) -> bool:
    if word.pattern is not None and not word.known:
        return "\0" not in _TELLS_NOTHING.sub("", word.pattern)
    # To the shell, `issues?page=2` is a glob that matches no file.
    return word.fixed or (not word.known and word.glob is not None and "*" not in word.glob)


def _shown(word: Word) -> str:
    return word.text if word.known else word.pattern or word.glob or word.text
