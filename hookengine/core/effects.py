"""What a call would do, worked out from its arguments."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from hookengine.core.calls import ToolCall
from hookengine.core.entries import Entry
from hookengine.core.footprint import Disk, Kind, Write
from hookengine.core.limits import MAX_COMMAND_LENGTH, MAX_PATH_LENGTH
from hookengine.core.policy import Policy
from hookengine.core.schema.validation import describe_error
from hookengine.core.values import is_one_of, values_at

if TYPE_CHECKING:
    from hookengine.core.shell.findings import Findings


# A tool that takes one of these changes parts of its file, and leaves the rest.
_OF_AN_EDIT = frozenset(
    "old_string old_str old_text oldString oldText old edits diff patch search find insert_line "
    "new_source replacements".split()
)


class Executor(Enum):
    """Who carries a call out."""

    HANDLER = auto()
    # The host's `execute=`, which is given the validated arguments.
    DISPATCHER = auto()
    # The host itself, after `authorize`, on the arguments as the model sent them.
    HOST = auto()


class Effects:
    """`problem` is set when the call is malformed; the rest is then incomplete."""

    problem: str | None = None
    writes: Sequence[Write] = ()
    reads: Sequence[str] = ()
    shell: Findings | None = None

    def __init__(
        self,
        entry: Entry,
        call: ToolCall,
        policy: Policy,
        disk: Disk,
        executor: Executor = Executor.HANDLER,
    ) -> None:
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
                (value is not None or name in self.arguments) and is_one_of(value, choices)
                for name, choices in entry.safe_when.items()
                for value in values_at(self.arguments, name, entry.properties)
            )
        if entry.has_effects and self.problem is None:
            try:
                self._trace(entry, policy, disk, executor)
            except ValueError as error:
                self.problem = str(error)

    def _trace(self, entry: Entry, policy: Policy, disk: Disk, executor: Executor) -> None:
        paths = self._paths(entry, entry.writes)
        if entry.reads:
            self.reads = [path for path in self._paths(entry, entry.reads) if path]
        if self.safe and not entry.safe:  # `safe_when` says that this call only reads.
            self.reads = [*self.reads, *filter(None, paths)]
            return
        for name in entry.required:
            for value in values_at(self.arguments, name, entry.properties):
                if value is None or value == []:
                    raise ValueError(f"{name}: is required")
        if "" in paths:
            raise ValueError("a path is empty")
        edits = not _OF_AN_EDIT.isdisjoint(self.arguments)
        if entry.base and (base := _checked(self._text(entry.base) or "")):
            inside = _declared_writes(entry, [os.path.join(base, path) for path in paths], edits)
            self.writes = [*inside, Write(base, Kind.FOLDER)]
        else:
            self.writes = _declared_writes(entry, paths, edits)
        if entry.patch and (patch := self._text(entry.patch)) is not None:
            is_ours = entry.is_builtin and executor is Executor.HANDLER
            self.writes = [*self.writes, *_patch_writes(patch, disk, is_ours=is_ours)]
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
        for path in (*(write.path for write in self.shell.writes), *self.shell.reads):
            _checked(path)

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

    def _paths(self, entry: Entry, names: tuple[str, ...]) -> list[str]:
        paths = []
        for name in names:
            for value in values_at(self.arguments, name, entry.properties):
                if isinstance(value, str):
                    paths.append(_checked(value))
                elif value is not None:
                    several = value if isinstance(value, list | tuple) else (value,)
                    paths += [_as_path(each, name) for each in several]
        return paths


def _as_path(value: object, name: str) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str):
        raise ValueError(f"{name}: a path must be a string")
    return _checked(path)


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


def _declared_writes(entry: Entry, paths: list[str], edits: bool) -> list[Write]:
    if len(paths) == 1:
        return [Write(paths[0], entry.write_kind, None, False, edits)]
    if len(paths) == 2 == len(entry.required):
        # Two path arguments may be a move, which brings a folder's tree to the other one.
        return [Write(path, Kind.ENTRY, other) for path, other in (paths, paths[::-1])]
    return [Write(path, entry.write_kind, edits=edits) for path in paths]


def _patch_writes(text: str, disk: Disk, *, is_ours: bool) -> list[Write]:
    from hookengine.core.patches.model import PatchError
    from hookengine.core.patches.reading import other_readings, parse_patch

    def exists(name: str) -> bool:
        return disk.exists(_checked(name))

    try:
        patches = parse_patch(text, exists)
    except PatchError as error:
        raise ValueError(f"the patch cannot be read: {error}") from None
    writes = (
        Write(_checked(name), Kind.ENTRY, edits=None not in (patch.old, patch.new))
        for patch in patches
        for name in (*patch.written, *(() if is_ours else other_readings(patch, exists)))
    )
    return list(dict.fromkeys(writes))
