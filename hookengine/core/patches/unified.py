"""This module reads unified diffs from `diff -u`, `git diff`, `git format-patch` and models."""

from __future__ import annotations

import re

from hookengine.core.patches.headers import NULL, from_file_lines, from_git_lines, name_in
from hookengine.core.patches.model import Exists, FilePatch, Hunk, PatchError
from hookengine.core.text import quoted

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_GIT = "diff --git "
_GIT_DETAIL = re.compile(
    r"((?:rename|copy) (?:from|to)|(?:old|new|new file|deleted file) mode"
    r"|index|(?:dis)?similarity index) (.+)"
)
_COMMIT = re.compile(r"(?:From|commit) [0-9a-f]{40}")
_SIGNATURE = "-- "
_HARMLESS = ("index ", "```", "diff -", "====", "Only in ", "Common subdirectories: ")


def read_unified(lines: list[str], exists: Exists) -> list[FilePatch]:
    return _Reader(lines, exists).read()


class _Reader:
    """Reads a unified diff line by line."""

    def __init__(self, lines: list[str], exists: Exists) -> None:
        self._lines = lines
        self._exists = exists
        self._at = 0

    def read(self) -> list[FilePatch]:
        patches: list[FilePatch] = []
        commit = 0
        # Before the first file, and in a mail around the diffs, any prose may stand.
        in_prose = True
        while self._at < len(self._lines):
            line = self._line()
            if line.startswith(_GIT) or self._at_file_header():
                patches.append(self._header())
                patches[-1].commit, in_prose = commit, False
            elif line.startswith("@@") and not in_prose:
                patches[-1].hunks.append(self._hunk())
            elif line.startswith(("GIT binary", "Binary files")):
                raise PatchError("binary patches are not supported")
            elif _COMMIT.match(line) or line == _SIGNATURE:
                commit, in_prose = commit + 1, True
                self._at += 1
            elif (
                _could_name_a_file(line)
                or (patches and _HUNK.match(line))
                or not (in_prose or not line.strip() or line.startswith(_HARMLESS))
            ):
                raise PatchError(f"the line {quoted(line)} belongs to no hunk")
            else:
                self._at += 1
        return patches

    def _line(self, ahead: int = 0) -> str:
        at = self._at + ahead
        return self._lines[at] if at < len(self._lines) else ""

    def _at_file_header(self) -> bool:
        return self._line().startswith("--- ") and self._line(1).startswith("+++ ")

    def _take(self, start: str) -> str:
        self._at += 1
        return self._line(-1).removeprefix(start)

    def _header(self) -> FilePatch:
        if self._at_file_header():
            return from_file_lines(self._take("--- "), self._take("+++ "), self._exists)
        both = self._take(_GIT)
        details: dict[str, str] = {}
        while (detail := _GIT_DETAIL.fullmatch(self._line())) or self._at_blank_line():
            if detail and detail[1] in details:
                raise PatchError(f"the line {quoted(detail[0])} repeats an earlier one")
            details |= {detail[1]: detail[2]} if detail else {}
            self._at += 1
        if self._at_file_header():
            details |= {"---": self._take("--- "), "+++": self._take("+++ ")}
        return from_git_lines(both, details)

    def _at_blank_line(self) -> bool:
        return self._at < len(self._lines) and not self._line()

    def _hunk(self) -> Hunk:
        """Read one hunk. Models miscount, so the counts only settle what would be ambiguous."""
        hunk = Hunk()
        old_left = new_left = 0
        if header := _HUNK.match(self._take("")):
            old_left, new_left = int(header[2] or 1), int(header[3] or 1)
            hunk.position = int(header[1]) - 1 if old_left else int(header[1])
        while self._at < len(self._lines) and (line := self._line())[:1] in " +-\\":
            spent = old_left <= 0 and new_left <= 0
            if self._at_file_header() and (spent or self._starts_a_file(old_left, new_left)):
                break
            if header and spent and line == _SIGNATURE:
                break
            if header and spent and _could_name_a_file(line):
                raise PatchError(f"the line {quoted(line)} lies beyond the end of its hunk")
            self._at += 1
            if line.startswith("\\") and hunk.lines:
                mark, text = hunk.lines[-1]
                hunk.lines[-1] = mark, text.removesuffix("\n")
            elif not line.startswith("\\") and (line or not spent or not header):
                hunk.lines.append((line[:1] or " ", f"{line[1:]}\n"))
                if not line.startswith("+"):
                    old_left -= 1
                if not line.startswith("-"):
                    new_left -= 1
        return hunk

    def _starts_a_file(self, old_left: int, new_left: int) -> bool:
        """Say whether a header starts here. A hunk may also end by changing `-- x` into `++ y`."""
        if not self._line(2).startswith("@@"):
            return False
        old, new = name_in(self._line()[4:]), name_in(self._line(1)[4:])
        agree = NULL in (old, new) or old.removeprefix("a/") == new.removeprefix("b/")
        return (old_left, new_left) != (1, 1) or (agree and bool(re.search(r"[./]", old)))


def _could_name_a_file(line: str) -> bool:
    """Find a header that `patch` or `git apply` would obey, even indented, but we do not."""
    # `patch` takes an X for a blank, and `- ` for the quoting of a mail digest.
    return re.match(r"[\sX]*(?:- )*(?:\*\*\* |--- |\+\+\+ |Index:|diff --git)", line) is not None
