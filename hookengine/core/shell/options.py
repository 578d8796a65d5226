"""Command-line options, read as getopt would read them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hookengine.core.shell.syntax import Word


class Parsed(NamedTuple):
    # Each option with its values: short ones by letter, long ones by name.
    options: dict[str, list[Word]]
    operands: list[Word]

    def has(self, *names: str) -> bool:
        return any(name in self.options for name in names)

    def values(self, *names: str) -> list[Word]:
        return [value for name in names for value in self.options.get(name, ())]


class Syntax:
    """All the options that are understood. `x:` and `name=` take a value; `x?` and `name?` may
    have one attached. A long option that is another name for a letter is written `name/x`.
    """

    def __init__(self, short: str = "", long: str = "", *, stops_at_operand: bool = False) -> None:
        self._short = {
            letter: kind if kind in ":?" else ""
            for letter, kind in zip(short, short[1:] + " ", strict=False)
            if letter not in ":?"
        }
        self._long: dict[str, tuple[str, str]] = {}
        for entry in long.split():
            name, _, letter = entry.partition("/")
            kind = {"=": ":", "?": "?"}.get(name[-1], self._short.get(letter, ""))
            name = name.rstrip("=?")
            self._long[name] = (letter or name, kind)
        self._stops_at_operand = stops_at_operand

    def parse(self, args: Sequence[Word]) -> Parsed | None:
        """None if anything is, or could turn out to be, an option that is not understood."""
        parsed = Parsed({}, [])
        rest = iter(args)
        for word in rest:
            if word.may_be_option:
                return None
            if not word.text.startswith("-") or word.text == "-":
                parsed.operands.append(word)
                if self._stops_at_operand:
                    parsed.operands.extend(rest)
            elif word.text == "--":
                parsed.operands.extend(rest)
            else:
                found = self._split(word.text)
                if found is None:
                    return None
                for name, attached in found:
                    value = next(rest, None) if attached is None else Word(attached)
                    if value is None or value.splits or value.glob:
                        return None
                    parsed.options.setdefault(name, []).append(value)
        return parsed

    def _split(self, text: str) -> list[tuple[str, str | None]] | None:
        """The options in one word, each with its value, or None where that is the next word."""
        if text.startswith("--"):
            name, equals, value = text[2:].partition("=")
            if name not in self._long:
                return None
            name, kind = self._long[name]
            return [(name, None if kind == ":" and not equals else value)]
        found: list[tuple[str, str | None]] = []
        for index, letter in enumerate(text[1:], 2):
            if letter not in self._short:
                return None
            if kind := self._short[letter]:
                return [*found, (letter, text[index:] or (None if kind == ":" else ""))]
            found.append((letter, ""))
        return found


def may_use(args: Sequence[Word], short: str = "", long: str = "", valued: str = "") -> bool:
    """Whether any of these options could be among `args`, abbreviated or in a cluster.

    `valued` holds the letters whose value fills the rest of their word.
    """
    previous = ""
    for word in args:
        text = word.text
        if word.known and text == "--" and not _may_take_value(previous):
            return False
        if word.splits or (word.may_be_option and not (text.startswith("--") and "=" in text)):
            return True
        if text.startswith("--"):
            name = text[2:].partition("=")[0]
            if name and any(each.startswith(name) for each in long.split()):
                return True
        elif text.startswith("-"):
            for letter in text[1:]:
                if letter in short:
                    return True
                if letter in valued:
                    break
        previous = text
    return False


def _may_take_value(text: str) -> bool:
    return text.startswith("-") and "=" not in text
