"""Read unified diffs and `*** Begin Patch` blocks, and apply their hunks to text."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass, field

from hookengine.core.text import quoted

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_SECTION = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to): (.+)")
_GIT_HEADER = re.compile(r'diff --git ("(?:[^"\\]|\\.)*"|a/.*?|\S+) ("(?:[^"\\]|\\.)*"|b/.*|\S+)')
_GIT_DETAIL = re.compile(r"(rename from|rename to|copy from|copy to|[a-z ]+ mode) (.+)")
_HARMLESS = ("index ", "similarity index", "dissimilarity index", "```", "diff -", "====")


class PatchError(ValueError):
    """The patch is malformed or does not fit. The text is for the model."""


@dataclass
class Hunk:
    # Each line with its mark: " ", "-" or "+".
    lines: list[tuple[str, str]] = field(default_factory=list)
    # Where it is expected, counted from 0, if the format says.
    position: int | None = None
    # Lines to pass, in order, before looking for it.
    anchors: list[str] = field(default_factory=list)
    at_end: bool = False
    # Set when the patch says whether the file ends with a newline.
    final_newline: bool | None = None


@dataclass
class FilePatch:
    """`old` is None for a new file and `new` for a deleted one. Two names mean a move."""

    old: str | None
    new: str | None
    hunks: list[Hunk] = field(default_factory=list)
    copy: bool = False
    executable: bool | None = None


def parse_patch(text: str) -> list[FilePatch]:
    lines = text.replace("\r\n", "\n").strip("\n").split("\n")
    first = next((line.strip() for line in lines if line.strip() and line[:3] != "```"), "")
    patches = _parse_envelope(lines) if first == "*** Begin Patch" else _parse_unified(lines)
    if not patches:
        raise PatchError("it names no file. Send a unified diff or a '*** Begin Patch' block")
    return patches


def apply_hunks(text: str, hunks: list[Hunk]) -> str:
    """Lines that the patch leaves alone keep their endings; new ones get the file's usual one."""
    newline = usual_newline(text)
    lines: list[str] = re.findall(r"[^\n]*\n|[^\n]+", text)
    final_newline = not lines or lines[-1].endswith("\n")
    if not final_newline:
        lines[-1] += newline
    bare = [line.removesuffix("\n").removesuffix("\r") for line in lines]
    output: list[str] = []
    cursor = 0
    for hunk in hunks:
        start = _locate(hunk, bare, cursor)
        output += lines[cursor:start]
        cursor = start
        for mark, line in hunk.lines:
            if mark != "-":
                output.append(line + newline if mark == "+" else lines[cursor])
            cursor += mark != "+"
        if hunk.final_newline is not None:
            final_newline = hunk.final_newline
    result = "".join(output + lines[cursor:])
    return result if final_newline else result.removesuffix("\n").removesuffix("\r")


def usual_newline(text: str) -> str:
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def _locate(hunk: Hunk, lines: list[str], cursor: int) -> int:
    for anchor in hunk.anchors:
        found = next((i for i in range(cursor, len(lines)) if lines[i].strip() == anchor), None)
        if found is None:
            raise PatchError(f"the line {quoted(anchor)} was not found")
        cursor = found
    old = [line.rstrip() for mark, line in hunk.lines if mark != "+"]
    if not old:
        if hunk.position is None:
            return cursor + 1 if hunk.anchors else len(lines)
        if not cursor <= hunk.position <= len(lines):
            raise PatchError(f"there is no line {hunk.position} to add after")
        return hunk.position
    trimmed = [line.rstrip() for line in lines]
    last = len(lines) - len(old)
    starts = [
        start
        for start in range(max(cursor, last) if hunk.at_end else cursor, last + 1)
        if trimmed[start] == old[0] and trimmed[start : start + len(old)] == old
    ]
    if not starts:
        raise PatchError(f"the lines starting with {quoted(old[0])} were not found")
    expected = cursor if hunk.position is None else hunk.position
    return min(starts, key=lambda start: abs(start - expected))


def _parse_envelope(lines: list[str]) -> list[FilePatch]:
    lines = [line for line in lines if not line.startswith("```")]
    marks = [line.strip() for line in lines]
    if [mark for mark in marks if mark][-1] != "*** End Patch":
        raise PatchError("it does not end with '*** End Patch'")
    patches: list[FilePatch] = []
    end = len(marks) - marks[::-1].index("*** End Patch") - 1
    for line in lines[marks.index("*** Begin Patch") + 1 : end]:
        # Other appliers trim a line before they look for a header, so this one must too.
        if section := _SECTION.fullmatch(line.strip()):
            _open_section(patches, section[1], section[2].strip())
        elif patches:
            _add_envelope_line(patches[-1], line)
        elif line.strip():
            raise PatchError(f"expected '*** Update File: ...', found {quoted(line)}")
    return patches


def _open_section(patches: list[FilePatch], action: str, path: str) -> None:
    if action != "Move to":
        old, new = None if action == "Add File" else path, None if action == "Delete File" else path
        patches.append(FilePatch(old, new))
    elif patches and patches[-1].old and patches[-1].old == patches[-1].new:
        patches[-1].new = path
    else:
        raise PatchError("'*** Move to' must follow '*** Update File'")


def _add_envelope_line(patch: FilePatch, line: str) -> None:
    if not patch.hunks or (line.startswith("@@") and patch.hunks[-1].lines):
        patch.hunks.append(Hunk())
    hunk = patch.hunks[-1]
    if line.startswith("@@"):
        if (anchor := line[2:].strip()) and not _HUNK.match(line):
            hunk.anchors.append(anchor)
    elif line.strip() == "*** End of File":
        hunk.at_end = True
    elif not line and (patch.old is None or patch.new is None):
        return
    elif line[:1] in ("+" if patch.old is None else " +-"):
        hunk.lines.append((line[:1] or " ", line[1:]))
    else:
        raise PatchError(f"the line {quoted(line)} does not start with '+', '-' or a space")


def _parse_unified(lines: list[str]) -> list[FilePatch]:
    patches: list[FilePatch] = []
    # A `diff --git` entry whose ---/+++ lines have not come yet.
    announced = False
    index = 0
    while index < len(lines):
        line = lines[index]
        if header := _GIT_HEADER.fullmatch(line):
            patches.append(FilePatch(*_names(header[1], header[2])))
            announced = True
        elif announced and (detail := _GIT_DETAIL.fullmatch(line)):
            _add_git_detail(patches[-1], detail[1], detail[2])
        elif _is_file_header(lines, index):
            _open_file(patches, _names(line[4:], lines[index + 1][4:]), announced)
            announced = False
            index += 1
        elif line.startswith("@@") and patches:
            index = _read_hunk(patches[-1], lines, index) - 1
        elif line.startswith(("GIT binary", "Binary files")):
            raise PatchError("binary patches are not supported")
        elif _could_name_a_file(line) or (patches and line and not line.startswith(_HARMLESS)):
            raise PatchError(f"the line {quoted(line)} belongs to no hunk")
        index += 1
    return patches


def _could_name_a_file(line: str) -> bool:
    """Headers that `patch` or `git apply` would obey, even indented, but this parser does not."""
    return line.lstrip().startswith(("*** ", "--- ", "+++ ", "Index:", "diff --git"))


def _is_file_header(lines: list[str], index: int) -> bool:
    following = lines[index + 1] if index + 1 < len(lines) else ""
    return lines[index].startswith("--- ") and following.startswith("+++ ")


def _open_file(
    patches: list[FilePatch], names: tuple[str | None, str | None], announced: bool
) -> None:
    if names == (None, None):
        raise PatchError("a file header names no file")
    if not announced:
        patches.append(FilePatch(*names))
        return
    patch = patches[-1]
    if names[0] not in (None, patch.old) or names[1] not in (None, patch.new):
        raise PatchError("the 'diff --git' line and the ---/+++ lines name different files")
    patch.old, patch.new = names


def _add_git_detail(patch: FilePatch, key: str, value: str) -> None:
    if key.endswith("mode"):
        if value not in ("100644", "100755"):
            raise PatchError("only ordinary files can be patched, not links or submodules")
        if key == "new file mode":
            patch.old = None
        elif key == "deleted file mode":
            patch.new = None
        if key.startswith("new"):
            patch.executable = value == "100755"
    elif _unquote(value) != (patch.old if key.endswith("from") else patch.new):
        raise PatchError(f"'{key}' and the 'diff --git' line name different files")
    patch.copy |= key.startswith("copy")


def _read_hunk(patch: FilePatch, lines: list[str], index: int) -> int:
    """Models miscount, so the counts only settle what would otherwise be ambiguous."""
    hunk = Hunk()
    old_left = new_left = 0
    if header := _HUNK.match(lines[index]):
        old_left, new_left = int(header[2] or 1), int(header[3] or 1)
        hunk.position = int(header[1]) - bool(old_left)
    patch.hunks.append(hunk)
    index += 1
    while index < len(lines) and lines[index][:1] in " +-\\":
        line, spent = lines[index], old_left <= 0 and new_left <= 0
        next_hunk = index + 2 < len(lines) and lines[index + 2].startswith("@@")
        if _is_file_header(lines, index) and (spent or next_hunk):
            break
        if header and spent and _could_name_a_file(line):
            raise PatchError(f"the line {quoted(line)} lies beyond the end of its hunk")
        index += 1
        if line.startswith("\\"):
            hunk.final_newline = bool(hunk.lines) and hunk.lines[-1][0] == "-"
        elif line or not spent or not header:
            hunk.lines.append((line[:1] or " ", line[1:]))
            old_left -= line[:1] != "+"
            new_left -= line[:1] != "-"
    return index


def _names(old: str, new: str) -> tuple[str | None, str | None]:
    old, new = (_unquote(name.split("\t")[0].strip()) for name in (old, new))
    null = "/dev/null"
    if (old == null or old.startswith("a/")) and (new == null or new.startswith("b/")):
        old, new = old.removeprefix("a/"), new.removeprefix("b/")
    return None if old == null else old, None if new == null else new


def _unquote(name: str) -> str:
    """Git writes unusual names as C strings."""
    if len(name) < 2 or name[0] != '"' or name[-1] != '"':
        return name
    try:
        return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode()
    except ValueError:
        raise PatchError(f"the name {quoted(name)} is badly quoted") from None
