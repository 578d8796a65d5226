"""The `*** Begin Patch` format, which Codex writes."""

from __future__ import annotations

import re

from hookengine.core.patches.model import FilePatch, Hunk, PatchError
from hookengine.core.text import quoted

BEGIN, _END = "*** Begin Patch", "*** End Patch"
_SECTION = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to): (.+)")
_LINE_NUMBERS = re.compile(r"@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@")


def read_envelope(lines: list[str]) -> list[FilePatch]:
    lines = [line for line in lines if not line.startswith("```")]
    marks = [line.strip() for line in lines]
    if [mark for mark in marks if mark][-1] != _END:
        raise PatchError(f"it does not end with {_END!r}")
    patches: list[FilePatch] = []
    end = len(marks) - marks[::-1].index(_END) - 1
    for line in lines[marks.index(BEGIN) + 1 : end]:
        # Other appliers trim a line before they look for a header, so this one must too.
        if section := _SECTION.fullmatch(line.strip()):
            _open_section(patches, section[1], section[2].strip())
        elif patches:
            _add_line(patches[-1], line)
        elif line.strip():
            raise PatchError(f"expected '*** Update File: ...', found {quoted(line)}")
    return patches


def _open_section(patches: list[FilePatch], action: str, path: str) -> None:
    if action != "Move to":
        old, new = None if action == "Add File" else path, None if action == "Delete File" else path
        patches.append(FilePatch(old, new, commit=len(patches)))
    elif patches and patches[-1].old and patches[-1].old == patches[-1].new:
        patches[-1].new = path
    else:
        raise PatchError("'*** Move to' must follow '*** Update File'")


def _add_line(patch: FilePatch, line: str) -> None:
    is_between_hunks = not patch.hunks or patch.hunks[-1].at_end
    if not line and (is_between_hunks or patch.old is None or patch.new is None):
        return
    if not patch.hunks or (line.startswith("@@") and patch.hunks[-1].lines):
        patch.hunks.append(Hunk())
    hunk = patch.hunks[-1]
    if line.startswith("@@"):
        if line[2:].strip() and not _LINE_NUMBERS.match(line):
            hunk.anchors.append(line[2:].removeprefix(" "))
    elif line.strip() == "*** End of File":
        hunk.at_end = True
    elif line[:1] in ("+" if patch.old is None else " +-"):
        hunk.lines.append((line[:1] or " ", f"{line[1:]}\n"))
    else:
        raise PatchError(f"the line {quoted(line)} does not start with '+', '-' or a space")
