"""Read a patch in either format, and say which files another program may take it to name."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hookengine.core.patches.envelope import BEGIN, read_envelope
from hookengine.core.patches.model import Exists, FilePatch, PatchError
from hookengine.core.patches.unified import read_unified

_HUNK_HEADER = re.compile(r"^@@.*", re.MULTILINE)


def parse_patch(text: str, exists: Exists) -> list[FilePatch]:
    first = next((line for line in text.split("\n") if line.strip() and line[:3] != "```"), "")
    is_envelope = first.strip() == BEGIN
    # Where the patch's own lines end in CRLF, that says nothing about the files.
    headers = _HUNK_HEADER.findall(text)
    if is_envelope or all(header.endswith("\r") for header in headers):
        text = text.replace("\r\n", "\n")
    lines = text.strip("\n").split("\n")
    patches = read_envelope(lines) if is_envelope else read_unified(lines, exists)
    if not patches:
        raise PatchError(f"it names no file. Send a unified diff or a {BEGIN!r} block")
    return patches


def without_folders(patch: FilePatch, count: int) -> list[str]:
    """The names as `patch -pN` reads them. One that has too few folders keeps its last part."""
    folders = re.compile(rf"(?:[^/]*/+){{0,{count}}}")
    return list(dict.fromkeys(folders.sub("", name, count=1) for name in patch.spelled))


def other_readings(patch: FilePatch, exists: Exists) -> Iterator[str]:
    """What a tool would write that takes one leading folder off, as `git apply` does, or none.

    A reading under which the patch needs a file that is not there writes nothing.
    """
    has_prefixes = not set(patch.written) & set(patch.spelled)
    for count in (0, 1):
        names = without_folders(patch, count)
        may_create = not patch.has_lines(" -") and (count or not has_prefixes)
        if not (patch.copy and has_prefixes and count) and (may_create or any(map(exists, names))):
            yield from names
