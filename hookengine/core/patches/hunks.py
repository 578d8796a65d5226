"""Apply a file's hunks to its text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from hookengine.core.patches.model import FilePatch, Hunk, PatchError
from hookengine.core.text import quoted

_PLAIN_PUNCTUATION = {
    **dict.fromkeys((*range(0x2010, 0x2016), 0x2212), "-"),
    **dict.fromkeys(range(0x2018, 0x201C), "'"),
    **dict.fromkeys(range(0x201C, 0x2020), '"'),
    **dict.fromkeys((0xA0, *range(0x2002, 0x200B), 0x202F, 0x205F, 0x3000), " "),
}
Comparison = Callable[[str], str]
# From the strictest to the loosest. Each is tried on the whole file before the next.
_FOR_DIFFS: tuple[Comparison, ...] = (str, lambda line: line.rstrip("\r\n"), str.rstrip)
_FOR_ENVELOPES: tuple[Comparison, ...] = (
    *_FOR_DIFFS[1:],
    str.strip,
    lambda line: line.strip().translate(_PLAIN_PUNCTUATION),
)


class _Placed(NamedTuple):
    """Holds a hunk's lines, with the place in the file where they start."""

    start: int
    lines: list[tuple[str, str]]


def apply_hunks(text: str, patch: FilePatch) -> str:
    """Return the text with the patch applied.

    Lines that the patch leaves alone keep their endings. New ones get the file's usual one, unless
    the patch shows that it knows the file byte for byte.
    """
    lines: list[str] = re.findall(r"[^\n]*\n|[^\n]+", text)
    newline = usual_newline(text)
    ends_bare = bool(lines) and not lines[-1].endswith("\n")
    output: list[str] = []
    cursor = 0
    for start, changes in sorted(_place(patch, lines), key=lambda each: each.start):
        old = _old_lines(changes)
        exact = old == lines[start : start + len(old)] if old else patch.generated
        output += lines[cursor:start]
        cursor = start
        for mark, line in changes:
            if mark == "+":
                output.append(line if exact else line.replace("\r\n", "\n").replace("\n", newline))
            elif mark == " ":
                output.append(lines[cursor])
            if mark != "+":
                cursor += 1
        if bare := [mark for mark, line in changes if not line.endswith("\n")]:
            ends_bare = bare[-1] != "-"
    output += lines[cursor:]
    ended = [line if line.endswith("\n") else line + newline for line in output]
    if ends_bare and output:
        ended[-1] = re.sub(r"\r?\n\Z", "", output[-1])
    return "".join(ended)


def usual_newline(text: str) -> str:
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def _place(patch: FilePatch, lines: list[str]) -> Iterator[_Placed]:
    file = _File(lines, _FOR_DIFFS if patch.spelled else _FOR_ENVELOPES)
    cursor = 0
    for hunk in patch.hunks:
        passed = cursor
        for anchor in hunk.anchors:
            found = file.find([anchor], passed)
            if found is None:
                raise PatchError(f"the line {quoted(anchor.strip())} was not found")
            passed = found + 1
        if _old_lines(hunk.lines):
            placed = _place_change(hunk, file, passed)
            cursor = placed.start + len(_old_lines(placed.lines))
        elif hunk.position is None:
            # Codex adds such lines at the end, even after an anchor.
            placed, cursor = _Placed(len(lines), hunk.lines), passed
        elif cursor <= hunk.position <= len(lines):
            placed, cursor = _Placed(hunk.position, hunk.lines), hunk.position
        else:
            raise PatchError(f"there is no line {hunk.position} to add after")
        yield placed


def _place_change(hunk: Hunk, file: _File, cursor: int) -> _Placed:
    attempts = [(cursor, hunk.lines)]
    if hunk.lines[-1] == (" ", "\n") and _old_lines(hunk.lines[:-1]):
        attempts.append((cursor, hunk.lines[:-1]))  # The blank line only set the hunk apart.
    if hunk.anchors:  # Models also repeat the anchor as the hunk's first line.
        attempts += [(cursor - 1, changes) for _, changes in attempts]
    for start, changes in attempts:
        old = _old_lines(changes)
        start = max(start, len(file.lines) - len(old)) if hunk.at_end else start
        if (found := file.find(old, start, hunk.position)) is not None:
            return _Placed(found, changes)
    first = _old_lines(hunk.lines)[0].rstrip()
    raise PatchError(f"the lines starting with {quoted(first)} were not found")


def _old_lines(changes: list[tuple[str, str]]) -> list[str]:
    return [line for mark, line in changes if mark != "+"]


class _File:
    """Finds lines in a file, with ever looser comparisons."""

    def __init__(self, lines: list[str], comparisons: Sequence[Comparison]) -> None:
        self.lines = lines
        self._comparisons = comparisons
        self._as_compared = cache(lambda compared: [compared(line) for line in lines])

    def find(self, wanted: list[str], start: int, near: int | None = None) -> int | None:
        """Return the first place from `start` on with these lines, or the one nearest `near`."""
        for compared in self._comparisons:
            lines, sought = self._as_compared(compared), [compared(line) for line in wanted]
            places = [
                at
                for at in range(start, len(lines) - len(sought) + 1)
                if lines[at] == sought[0] and lines[at : at + len(sought)] == sought
            ]
            if places:
                return places[0] if near is None else min(places, key=lambda at: abs(at - near))
        return None
