"""What a call would do, worked out from its arguments."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hookengine.core.calls import ToolCall
from hookengine.core.entries import Entry
from hookengine.core.footprint import Disk, Kind, Write
from hookengine.core.limits import MAX_COMMAND_LENGTH, MAX_PATH_LENGTH
from hookengine.core.policy import Policy
from hookengine.core.rules import is_one_of
from hookengine.core.schema import describe_error

if TYPE_CHECKING:
    from hookengine.core.shell.findings import Findings

_OPENS_ITS_PATH = ("write_to_file", "edit_file")


class Effects:
    """`problem` is set when the call is malformed; the rest is then incomplete."""

    problem: str | None = None
    writes: Sequence[Write] = ()
    reads: Sequence[str] = ()
    shell: Findings | None = None

    def __init__(self, entry: Entry, call: ToolCall, policy: Policy, disk: Disk) -> None:
        self.arguments: Mapping[str, Any] = call.arguments
        self.safe = entry.safe
        try:
            if call.problem:
                raise ValueError(call.problem)
            self.arguments = entry.tool._validate(call.arguments)
        except Exception as error:  # A tool's own validator may raise anything.
            self.problem = describe_error(error)
        if isinstance(entry.safe_when, dict):
            self.safe = self.safe or all(
                name in self.arguments and is_one_of(self.arguments[name], values)
                for name, values in entry.safe_when.items()
            )
        if entry.has_effects and self.problem is None:
            try:
                self._trace(entry, policy, disk)
            except ValueError as error:
                self.problem = str(error)

    def _trace(self, entry: Entry, policy: Policy, disk: Disk) -> None:
        arguments = self.arguments
        only_reads = self.safe and not entry.safe
        for name in () if only_reads else entry.required:
            if arguments.get(name) in (None, []):
                raise ValueError(f"{name}: is required")
        paths = [path for name in entry.writes if name in arguments for path in self._paths(name)]
        if entry.reads:
            self.reads = [path for name in entry.reads for path in self._paths(name) if path]
        if only_reads:
            self.reads = [*self.reads, *filter(None, paths)]
            return
        if "" in paths:
            raise ValueError("a path is empty")
        base = _checked(self._text(entry.base) or "") if entry.base else ""
        self.writes = _declared_writes(
            entry, [os.path.join(base, p) for p in paths] if base else paths
        )
        if base:
            self.writes = [*self.writes, Write(base, Kind.FOLDER)]
        if entry.patch and (patch := self._text(entry.patch)) is not None:
            self.writes = [*self.writes, *_patch_writes(patch)]
        if entry.command and (command := self._command(entry.command)) is not None:
            self._trace_command(entry, command, policy, disk)

    def _trace_command(self, entry: Entry, command: str, policy: Policy, disk: Disk) -> None:
        # Imported late: a hook process that sees no command need not load the parser.
        from hookengine.core.shell.analysis import analyze

        folder = next(filter(None, map(self._text, entry.folder_arguments)), "")
        start = "" if folder and disk.locate(_checked(folder)) == "" else folder
        self.shell = analyze(command, policy.programs, disk, start)
        if isinstance(entry.safe_when, str) and self.shell.read_only and not self.writes:
            self.safe = True
        self.writes = [*self.writes, *self.shell.writes]
        self.reads = [*self.reads, *self.shell.reads]
        for write in self.shell.writes:
            _checked(write.path)

    def _command(self, name: str) -> str | None:
        value = self.arguments.get(name)
        if isinstance(value, list) and value and all(isinstance(word, str) for word in value):
            command: str | None = shlex.join(value)
        else:
            command = self._text(name)
        if command and len(command.encode(errors="replace")) > MAX_COMMAND_LENGTH:
            raise ValueError(f"{name}: the command is over 1 MB")
        if command and "\0" in command:
            raise ValueError(f"{name}: the command contains a NUL character")
        return command

    def _text(self, name: str) -> str | None:
        value = self.arguments.get(name)
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if value is not None and not isinstance(value, str):
            raise ValueError(f"{name}: must be a string")
        return value

    def _paths(self, name: str) -> Iterator[str]:
        value = self.arguments.get(name)
        if value is None:
            return
        for path in value if isinstance(value, list | tuple) else (value,):
            if not isinstance(path, str):
                path = os.fspath(path) if isinstance(path, os.PathLike) else None
            if not isinstance(path, str):
                raise ValueError(f"{name}: a path must be a string")
            yield _checked(path)


def _checked(path: str) -> str:
    if len(path) > MAX_PATH_LENGTH:
        raise ValueError(f"a path is over {MAX_PATH_LENGTH:,} characters")
    if "\0" in path:
        raise ValueError("a path contains a NUL character")
    if not path.isascii():
        try:
            os.fsencode(path)
        except UnicodeError:
            raise ValueError("a path is not valid Unicode") from None
    return path


def _declared_writes(entry: Entry, paths: list[str]) -> list[Write]:
    if entry.is_builtin and entry.name in _OPENS_ITS_PATH:
        return [Write(path, Kind.CONTENT) for path in paths]
    writes = [Write(path, Kind.ENTRY) for path in paths]
    if len(paths) == 2 == len(entry.required):
        # Two path arguments may be a move, which brings a folder's tree to the other one.
        return [writes[0]._replace(source=paths[1]), writes[1]._replace(source=paths[0])]
    return writes


def _patch_writes(patch: str) -> list[Write]:
    from hookengine.core.patches import PatchError, parse_patch

    try:
        files = parse_patch(patch)
    except PatchError as error:
        raise ValueError(f"the patch cannot be read: {error}") from None
    names = (name for each in files for name in (None if each.copy else each.old, each.new))
    return [Write(_checked(name), Kind.ENTRY) for name in dict.fromkeys(names) if name is not None]
