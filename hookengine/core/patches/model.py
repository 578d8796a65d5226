"""These classes hold a patch once it has been read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

# This says whether there is such a file. Some headers can only be understood by looking.
Exists = Callable[[str], bool]


class PatchError(ValueError):
    """The patch is malformed or does not fit. The text is for the model."""


@dataclass
class Hunk:
    """Holds one run of changed lines, with its context."""

    # Each line's mark (" ", "-" or "+") and its text, with the ending that the patch gives it.
    lines: list[tuple[str, str]] = field(default_factory=list)
    # Where it is expected, counted from 0, if the format says.
    position: int | None = None
    # Lines to pass, in order, before looking for it.
    anchors: list[str] = field(default_factory=list)
    at_end: bool = False


@dataclass
class FilePatch:
    """Holds the changes to one file.

    `old` is None for a new file and `new` for a deleted one. Two names mean a move.
    """

    old: str | None
    new: str | None
    hunks: list[Hunk] = field(default_factory=list)
    copy: bool = False
    executable: bool | None = None
    # The names in a diff's headers, before any folder is taken off. An envelope has none.
    spelled: tuple[str, ...] = ()
    # A program made it, so its line endings are meant as they are.
    generated: bool = False
    # Its commit in a series. A copy or a move starts from the files as that commit found them.
    commit: int = 0

    @property
    def written(self) -> list[str]:
        return [name for name in (None if self.copy else self.old, self.new) if name is not None]

    def has_lines(self, marks: str) -> bool:
        return any(mark in marks for hunk in self.hunks for mark, _ in hunk.lines)
