"""Handlers of the built-in tools that change files."""

from __future__ import annotations

import os
import shutil
import stat
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from hookengine.core.patches import FilePatch, PatchError, apply_hunks, parse_patch, usual_newline
from hookengine.core.text import quoted
from hookengine.core.tools import ToolContext
from hookengine.workspace.atomic import stage, write_atomically
from hookengine.workspace.context import ToolError, confined, require_file, workspace_of
from hookengine.workspace.reading import encoding_of

_BOM = "\ufeff"


class Text(NamedTuple):
    """A file's text, with what is needed to write it back byte for byte."""

    body: str = ""
    bom: str = ""
    encoding: str = "utf-8"
    mode: int | None = None

    def encode(self) -> bytes:
        return (self.bom + self.body).encode(self.encoding, "surrogateescape")

    def styled(self, text: str) -> str:
        """`text` with this file's line endings."""
        if "\n" not in self.body:
            return text
        return text.replace("\r\n", "\n").replace("\n", usual_newline(self.body))


def write_to_file(context: ToolContext, path: str, content: str) -> str:
    file = confined(context, path, writing=True)
    present = _load(file, path, binary_as_empty=True) if file.exists() else Text()
    body = present.styled(content.removeprefix(present.bom))
    write_atomically(file, present._replace(body=body).encode())
    return f"Wrote {path}."


def edit_file(
    context: ToolContext,
    file_path: str,
    old_string: str,
    new_string: str,
    replace_all: bool = False,
) -> str:
    file = confined(context, file_path, writing=True)
    text = _load(file, file_path)
    if not old_string:
        raise ToolError("old_string is empty. Give the text to replace.")
    old = text.styled(old_string)
    old = old if old in text.body else old_string
    count = text.body.count(old)
    if count == 0:
        raise ToolError(f"old_string was not found in {quoted(file_path)}. Read the file again.")
    if count > 1 and not replace_all:
        raise ToolError(f"old_string occurs {count} times. Add context, or set replace_all.")
    body = text.body.replace(old, text.styled(new_string))
    write_atomically(file, text._replace(body=body).encode())
    return f"Edited {file_path}."


def delete_file(context: ToolContext, path: str) -> str:
    file = confined(context, path, writing=True, follow=False)
    if file == workspace_of(context).path:
        raise ToolError("The workspace itself cannot be deleted.")
    if not os.path.lexists(file):
        raise ToolError(f"{quoted(path)} does not exist.")
    if file.is_dir() and not file.is_symlink():
        shutil.rmtree(file)
    else:
        file.unlink()
    return f"Deleted {path}."


def apply_patch(context: ToolContext, patch: str) -> str:
    outcome: dict[Path, Text | None] = {}
    name = "the patch"
    try:
        files = parse_patch(patch)
        for each in files:
            name = each.old or each.new or name
            _plan(context, each, outcome)
    except PatchError as error:
        raise ToolError(f"Nothing was changed. In {name}: {error}.") from None
    _commit(outcome)
    return f"Patched {', '.join(dict.fromkeys(each.new or each.old or '' for each in files))}."


def _load(file: Path, name: str, *, binary_as_empty: bool = False) -> Text:
    require_file(file, name)
    content, mode = file.read_bytes(), stat.S_IMODE(file.stat().st_mode)
    encoding = encoding_of(content)
    if encoding is None:
        if binary_as_empty:
            return Text(mode=mode)
        raise ToolError(f"{quoted(name)} is not a text file.")
    body = content.decode(encoding, "surrogateescape")
    return Text(body.removeprefix(_BOM), _BOM * body.startswith(_BOM), encoding, mode)


def _plan(context: ToolContext, patch: FilePatch, outcome: dict[Path, Text | None]) -> None:
    """Work out one file's new text, on top of what earlier parts of the patch did."""
    text: Text | None = Text()
    if patch.old is not None:
        source = confined(context, patch.old, writing=not patch.copy)
        only_deletes = patch.new is None and not any(hunk.lines for hunk in patch.hunks)
        if source in outcome:
            text = outcome[source]
        else:
            text = _load(source, patch.old, binary_as_empty=only_deletes)
        if patch.old != patch.new and not patch.copy:
            outcome[confined(context, patch.old, writing=True, follow=False)] = None
    if text is None:
        raise PatchError("an earlier part removed the file")
    text = text._replace(body=apply_hunks(text.body, patch.hunks))
    if patch.executable is not None:
        mode = text.mode or 0o644
        text = text._replace(mode=mode | (mode & 0o444) >> 2 if patch.executable else mode & ~0o111)
    if patch.new is not None:
        target = confined(context, patch.new, writing=True)
        taken = outcome[target] is not None if target in outcome else target.exists()
        if taken and patch.old != patch.new:
            raise PatchError(f"{quoted(patch.new)} already exists")
        outcome[target] = text


def _commit(outcome: dict[Path, Text | None]) -> None:
    """Stage every file, then swap them in. Any failure undoes the steps before it."""
    backups: list[Path] = []
    with ExitStack() as undo:
        staged: dict[Path, Path] = {}
        for file, text in outcome.items():
            if text is not None:
                for folder in reversed([each for each in file.parents if not each.exists()]):
                    folder.mkdir()
                    undo.callback(folder.rmdir)
                staged[file] = stage(file, text.encode(), text.mode)
                undo.callback(staged[file].unlink, missing_ok=True)
        for file in outcome:
            if os.path.lexists(file):
                backup = file.with_name(f".hookengine-{os.urandom(6).hex()}.old")
                file.rename(backup)
                undo.callback(backup.replace, file)
                backups.append(backup)
            if file in staged:
                staged[file].replace(file)
                undo.callback(file.unlink)
        undo.pop_all()
    for backup in backups:
        with suppress(OSError):
            backup.unlink()
