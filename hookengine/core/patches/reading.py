"""Read a patch in either format, and say which files another program may take it to name."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hookengine.core.patches.model import Exists, FilePatch, Hunk, PatchError
from hookengine.core.patches.unified import read_unified
from hookengine.core.text import quoted

_BEGIN, _END = "*** Begin Patch", "*** End Patch"
_SECTION = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to): (.+)")
_LINE_NUMBERS = re.compile(r"@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@")
_HUNK_HEADER = re.compile(r"^@@.*", re.MULTILINE)


def parse_patch(text: str, exists: Exists) -> list[FilePatch]:
    first = next((line for line in text.split("\n") if line.strip() and line[:3] != "```"), "")
    is_envelope = first.strip() == _BEGIN
    # Where the patch's own lines end in CRLF, that says nothing about the files.
    headers = _HUNK_HEADER.findall(text)
    if is_envelope or all(header.endswith("\r") for header in headers):
        text = text.replace("\r\n", "\n")
    lines = text.strip("\n").split("\n")
    patches = _read_envelope(lines) if is_envelope else read_unified(lines, exists)
    if not patches:
        raise PatchError(f"it names no file. Send a unified diff or a {_BEGIN!r} block")
    return patches


def without_folders(patch: FilePatch, count: int) -> list[str]:
    """Return the names as `patch -pN` reads them. One with too few folders keeps its last part."""
    folders = re.compile(rf"(?:[^/]*/+){{0,{count}}}")
    return list(dict.fromkeys(folders.sub("", name, count=1) for name in patch.spelled))


def other_readings(patch: FilePatch, exists: Exists) -> Iterator[str]:
    """Yield what a tool would write that takes off one folder, as `git apply` does, or none.

    A reading under which the patch needs a file that is not there writes nothing.
    """
    has_prefixes = not set(patch.written) & set(patch.spelled)
    for count in (0, 1):
        names = without_folders(patch, count)
        may_create = not patch.has_lines(" -") and (count or not has_prefixes)
        if not (patch.copy and has_prefixes and count) and (may_create or any(map(exists, names))):
            yield from names


def _read_envelope(lines: list[str]) -> list[FilePatch]:
    """Read the `*** Begin Patch` format, which Codex writes."""
    lines = [line for line in lines if not line.startswith("```")]
    marks = [line.strip() for line in lines]
    if [mark for mark in marks if mark][-1] != _END:
        raise PatchError(f"it does not end with {_END!r}")
    patches: list[FilePatch] = []
    end = len(marks) - marks[::-1].index(_END) - 1
    for line in lines[marks.index(_BEGIN) + 1 : end]:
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
