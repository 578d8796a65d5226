"""This is the handler of `apply_patch`."""

from __future__ import annotations

import os
import stat
from functools import partial
from itertools import groupby
from pathlib import Path

from hookengine.core.errors import ToolError
from hookengine.core.patches.hunks import apply_hunks
from hookengine.core.patches.model import FilePatch, PatchError
from hookengine.core.patches.reading import parse_patch
from hookengine.core.text import quoted
from hookengine.core.tools.signatures import ToolContext
from hookengine.workspace.tools.context import confined, require_file, workspace_of
from hookengine.workspace.tools.writing import BOM, decode
from hookengine.workspace.transaction import Content, commit

# This says what each file is to hold. None removes it.
NewContents = dict[Path, Content | None]

# A patch lands whole through a journal, which covers the workspace alone.
_in_workspace = partial(confined, in_scratch=False)


def apply_patch(context: ToolContext, patch: str) -> str:
    disk = workspace_of(context)
    contents: NewContents = {}
    try:
        files = parse_patch(patch, disk.exists)
    except PatchError as error:
        raise ToolError(f"Nothing was changed. In the patch: {error}.") from None
    for _, group in groupby(files, key=lambda each: each.commit):
        contents = _after_commit(context, list(group), contents)
    commit(disk, contents)
    if files[0].spelled:
        for file in (file for file, content in contents.items() if content is None):
            _remove_emptied_folders(file, disk.path)
    return f"Patched {', '.join(dict.fromkeys(each.new or each.old or '' for each in files))}."


def _after_commit(
    context: ToolContext, patches: list[FilePatch], earlier: NewContents
) -> NewContents:
    """Return the contents after one commit's patches.

    As in git, the names that a commit gives up are free for any of its other files.
    """
    contents = dict(earlier)
    for patch in patches:
        if patch.old is not None and patch.new not in (None, patch.old) and not patch.copy:
            contents[_in_workspace(context, patch.old, writing=True, follow=False)] = None
    for patch in patches:
        moves = None not in (patch.old, patch.new) and patch.old != patch.new
        try:
            content = _patched(patch, _source(context, patch, earlier if moves else contents))
            if patch.new is not None:
                contents[_target(context, patch, patch.new, contents)] = content
            elif patch.old is not None:
                contents[_in_workspace(context, patch.old, writing=True, follow=False)] = None
        except PatchError as error:
            raise ToolError(f"Nothing was changed. In {patch.old or patch.new}: {error}.") from None
    return contents


def _source(context: ToolContext, patch: FilePatch, contents: NewContents) -> Content:
    if patch.old is None:
        return Content(b"", None)
    file = _in_workspace(context, patch.old, writing=not patch.copy)
    if file in contents:
        if (content := contents[file]) is None:
            raise PatchError("an earlier part removed the file")
        return content
    if _starts_before_the_first_line(patch) and not os.path.lexists(file):
        return Content(b"", None)
    require_file(file, patch.old)
    return Content(file.read_bytes(), stat.S_IMODE(file.stat().st_mode))


def _target(context: ToolContext, patch: FilePatch, name: str, contents: NewContents) -> Path:
    file = _in_workspace(context, name, writing=True)
    taken = contents[file] is not None if file in contents else file.exists()
    if taken and patch.old != patch.new:
        raise PatchError(f"{quoted(name)} already exists")
    return file


def _patched(patch: FilePatch, content: Content) -> Content:
    data, mode = content
    if patch.has_lines(" -+"):
        text = decode(data)
        if text is None:
            raise PatchError("it is not a text file")
        # To a program that makes diffs, the mark is a part of the first line.
        names_the_mark = any(line.startswith(BOM) for hunk in patch.hunks for _, line in hunk.lines)
        if names_the_mark or (patch.generated and _starts_before_the_first_line(patch)):
            text = text._replace(body=text.bom + text.body, bom="")
        data = text._replace(body=apply_hunks(text.body, patch)).encode()
    if patch.executable is not None:
        mode = mode or 0o644
        mode = mode | (mode & 0o444) >> 2 if patch.executable else mode & ~0o111
    return Content(data, mode)


def _starts_before_the_first_line(patch: FilePatch) -> bool:
    return any(
        hunk.position == 0 and all(mark == "+" for mark, _ in hunk.lines)
        for hunk in patch.hunks[:1]
    )


def _remove_emptied_folders(file: Path, root: Path) -> None:
    for folder in file.relative_to(root).parents[:-1]:
        try:
            (root / folder).rmdir()
        except OSError:
            return
