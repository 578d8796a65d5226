"""What a program's rule can see and report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from hookengine.core.shell.syntax import Word
from hookengine.core.writes import Discard, Kind

# The index has changed, a stash was made, one was dropped, or a worktree was moved.
GitChange = Literal["staged", "stash", "dropped", "moved"]


class Invocation(Protocol):
    """One simple command in one folder. If its rule reports nothing, it is read-only."""

    # Reports.

    def opaque(self) -> None:
        """It may do anything."""

    def known_as(self, argv: Sequence[Word], *, plainly: bool) -> None:
        """The command without the program's own options. `plainly` if those change nothing."""

    def change_folder(self, folder: Word) -> None:
        """Its further paths start there."""

    def write(
        self,
        target: Word,
        kind: Kind,
        *,
        source: Word | None = None,
        keeps: bool = False,
        edits: bool = False,
    ) -> None: ...

    def unknown_target(self, reason: str) -> None:
        """It writes, but there is no telling where."""

    def unnamed_writes(self, reason: str) -> None:
        """The same, but an intent that lists this very program may run it."""

    def discard(self, discard: Discard | None) -> None:
        """Git throws away uncommitted work. None if there is no telling which."""

    def note_git(self, change: GitChange) -> None: ...

    def link(self) -> None:
        """It makes a symbolic link, which may redirect the command's other writes."""

    def read(self, file: Word) -> None: ...

    def include(self, file: Word) -> None:
        """It reads a file that is none of its arguments."""

    def assign(self, assignment: Word, *, exports: bool) -> None: ...

    def runs_inline_code(self) -> None: ...

    def run(
        self, argv: Sequence[Word], *, folder: Word | None = None, env: Sequence[Word] = ()
    ) -> None:
        """It runs another command. A bare name in `env` is unset."""

    def run_script(self, script: Word, shell: str) -> None:
        """It hands text to this shell."""

    # Questions. Each answer allows for what earlier parts of the command may have done.

    def is_folder(self, path: Word) -> bool | None:
        """None when there is no telling."""

    def exists(self, path: Word) -> bool: ...

    def entries_below(
        self, folder: Word, enters: Callable[[str], bool]
    ) -> list[tuple[str, str | None]] | None:
        """The folder itself as "", and what is in it, each with find's letter for its type."""

    def temporary_path(self, args: list[Word]) -> str | None:
        """A path that stands for the one that mktemp makes, if that lies in scratch space."""

    def content(self, file: Word) -> list[str] | None:
        """Every text that the file may hold by then."""

    def input(self) -> list[str] | None:
        """The same for its standard input."""

    def may_find(self, names: Sequence[str]) -> bool:
        """Whether the workspace may have one of these, in this folder or above it."""

    def in_trusted_repository(self) -> bool:
        """Whether git would read only settings that no model can have written."""

    def repository_prefix(self) -> str | None:
        """This folder's path from the top of its work tree, with a last slash, or ""."""

    def has_noted_git(self, change: GitChange) -> bool: ...


Rule = Callable[[list[Word], Invocation], None]
