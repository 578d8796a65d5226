"""What a program's rule can see and report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

from hookengine.core.footprint import Kind
from hookengine.core.shell.syntax import Word


class Site(Protocol):
    """One simple command in one folder. If its rule reports nothing, it is read-only."""

    def opaque(self, also_known_as: Sequence[Word] | None = None) -> None:
        """It may do anything."""

    def unknown_target(self, reason: str) -> None:
        """It writes, but there is no telling where."""

    def write(
        self, target: Word, kind: Kind, *, source: Word | None = None, keeps: bool = False
    ) -> None: ...

    def link(self) -> None:
        """It makes a symbolic link, which may redirect the command's other writes."""

    def read(self, file: Word) -> None: ...

    def is_folder(self, path: Word) -> bool | None:
        """None when an earlier part of the command may have changed the answer."""

    def runs_inline_code(self) -> None: ...

    def run(
        self, argv: Sequence[Word], *, folder: Word | None = None, env: Sequence[Word] = ()
    ) -> None:
        """It runs another command."""

    def run_script(self, script: Word) -> None:
        """It hands text to a shell."""


Rule = Callable[[list[Word], Site], None]
