"""Track what is known of the shell's variables, and the words that then come of an expansion.

A value is a pattern, as `words` describes it, with all of its own characters quoted. So it can be
known in part, as in `src/$x`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

from hookengine.core.shell import variables
from hookengine.core.shell.syntax import Word
from hookengine.core.shell.words import (
    ANY_VALUES,
    NUMBER,
    ONE_VALUE,
    REFERENCE,
    quote,
    source_of,
    unquote,
)

_LONGEST = 4_096
_NUMERIC = re.compile(r"(?:-?\d+|\0[dsc])?")
_OPERATION = re.compile(r"(\w+)(?:(%%?|##?|:?-|//?|:(?=\d))([^$\"\\\[~&]*))?", re.ASCII)
# Between the words that one value turns into.
BREAK = "\0 "

# A variable and its new value. Without a name, no value can be relied on any more.
Change = tuple[str | None, str]
ALL_LOST: Change = (None, ONE_VALUE)


class Values(NamedTuple):
    """Holds what is known of the variables. One that is missing here may hold anything."""

    pairs: frozenset[tuple[str, str]] = frozenset()
    # The shell was told something, such as `declare -n`, after which even `a=1` may mean more.
    are_lost: bool = False

    def get(self, name: str) -> str:
        return next((value for each, value in self.pairs if each == name), ONE_VALUE)

    def text_of(self, name: str) -> str | None:
        return literal(self.get(name))

    def set(self, name: str | None, value: str) -> Self:
        if name is None or self.are_lost or variables.changes_expansion(name):
            return type(self)(are_lost=True)
        pairs = {pair for pair in self.pairs if pair[0] != name}
        is_kept = value != ONE_VALUE and len(value) <= _LONGEST and variables.keeps_its_value(name)
        return type(self)(frozenset(pairs | {(name, value)} if is_kept else pairs))

    def or_after(self, changes: Iterable[Change]) -> Self:
        """Return what is known whether or not these changes were made."""
        values = self
        for name, value in changes:
            values = values.set(name, either(values.get(name or ""), value))
        return values

    def or_else(self, other: Values) -> Self:
        if other.are_lost:
            return self.set(*ALL_LOST)
        return self.or_after((name, other.get(name)) for name, _ in self.pairs)

    def parameter(self, source: str) -> str:
        """Return the value of `${source}`."""
        if source == "~":
            home = self.text_of("HOME")
            return quote(home) if home else quote("~") + ONE_VALUE
        found = _OPERATION.fullmatch(source)
        if found is None or not found[2]:
            return self.get(source)
        text = self.text_of(found[1])
        result = None if text is None or not text.isascii() else _operate(text, found[2], found[3])
        return ONE_VALUE if result is None else quote(result)


def literal(value: str) -> str | None:
    return None if "\0" in value else unquote(value)


def is_numeric(value: str) -> bool:
    return _NUMERIC.fullmatch(value) is not None


def expand(
    word: Word, value_of: Callable[[str], str], *, splits: bool = True, zsh: bool = False
) -> list[str]:
    """Return the patterns that come of a word. Without `splits` it is one, as in an assignment."""

    def fill(found: re.Match[str]) -> str:
        source = source_of(found)
        value = value_of(source)
        if value == ONE_VALUE or (source == "@" and not splits):
            return found[0] if splits else found[0][:-2] + ONE_VALUE
        # Zsh splits only what a command printed, and takes no value for a glob.
        is_whole = not (splits and found[0].endswith(ANY_VALUES)) or (zsh and source[0] != "(")
        return value if is_whole or source == "@" else _unquoted(value, globs=not zsh)

    pattern = word.pattern or quote(word.text)
    filled = REFERENCE.sub(fill, pattern)
    # Bash drops an empty result unless a part of it was quoted, which the pattern cannot show.
    return [pattern] if not filled and splits and ANY_VALUES in pattern else filled.split(BREAK)


def as_value(word: Word, value_of: Callable[[str], str]) -> str:
    """Return the word as the right side of an assignment takes it: not split, and not a glob."""
    if word.known:
        return quote(word.text)
    if word.pattern is None and word.glob is None:
        return quote(word.text) + ONE_VALUE
    (pattern,) = expand(word._replace(pattern=word.pattern or word.glob), value_of, splits=False)
    return re.sub(
        r"\\.|\0.|[*?\[\]{},~=]", _quoted_piece, REFERENCE.sub(ONE_VALUE, pattern), flags=re.S
    )


def _quoted_piece(found: re.Match[str]) -> str:
    piece = found[0]
    if piece in ("~", ANY_VALUES):
        return ONE_VALUE
    return piece.lower() if piece[0] == "\0" else piece if piece[0] == "\\" else quote(piece)


def _unquoted(value: str, *, globs: bool) -> str:
    """Split a value at blanks and let its wildcards count, as happens outside quotes."""
    if value != value.strip(" \t\n") or "\\\\" in value:
        return ANY_VALUES
    value = re.sub(r"\0[chw]", lambda found: found[0].upper(), value.replace(ONE_VALUE, ANY_VALUES))
    return re.sub(r"[ \t\n]+", BREAK, re.sub(r"\\([*?\[\]])", r"\1", value) if globs else value)


def either(one: str, other: str) -> str:
    if one == other:
        return one
    is_one_number = all(is_numeric(each) and each not in ("", "\0c") for each in (one, other))
    return NUMBER if is_one_number else ONE_VALUE


def _operate(text: str, operator: str, operand: str) -> str | None:
    if operator == ":-" or (operator == "-" and text):
        return text or (None if re.search(r"[*?]", operand) else operand)
    if operator == ":" and (span := re.fullmatch(r"(0|[1-9]\d{0,3})(?::([1-9]\d{0,3}))?", operand)):
        return text[int(span[1]) :][: int(span[2] or len(text))]
    if operator[0] == "/" and (swap := re.fullmatch(r"([^*?/#%][^*?/]*)(?:/([^*?]*))?", operand)):
        return text.replace(swap[1], swap[2] or "", -1 if operator == "//" else 1)
    if operator[0] not in "#%" or len(text) > 500 or len(operand) > 50:
        return None
    lengths = range(len(text) + 1)
    for length in reversed(lengths) if len(operator) == 2 else lengths:
        cut = length if operator[0] == "#" else len(text) - length
        taken, rest = (text[:cut], text[cut:])[:: 1 if operator[0] == "#" else -1]
        if fnmatchcase(taken, operand):
            return rest
    return text
