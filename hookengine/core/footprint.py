"""The files that a call touches, and the questions that the core asks about the disk."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple, Protocol


class Kind(Enum):
    # Opens the path, following links.
    CONTENT = auto()
    # May replace or remove the name itself, and with a folder all that is in it.
    ENTRY = auto()
    # Only creates a folder.
    FOLDER = auto()


class Write(NamedTuple):
    """A path as the call spells it: absolute, or from the workspace root."""

    path: str
    kind: Kind
    # What is copied or moved there; a folder brings its whole tree.
    source: str | None = None
    # True when the present content survives, as with `>>` or `touch`.
    keeps: bool = False


class Shape(Enum):
    FILE = auto()
    FOLDER = auto()
    # A folder that is only made on the way to files, or removed along with them.
    PASSAGE = auto()


class Landing(NamedTuple):
    """Where a write really goes. `path` is None outside the workspace."""

    path: str | None
    shape: Shape


class Disk(Protocol):
    """The workspace as it is now. The core decides; this only reports."""

    def landings(self, write: Write) -> Iterable[Landing]: ...

    def locate(self, path: str) -> str | None:
        """The path from the root after `..` and links, or None if that is outside."""

    def is_protected(self, path: str) -> bool:
        """Whether it is one of the engine's files that lie outside its folders."""

    def is_folder(self, path: str) -> bool: ...

    def holds_link(self, path: str) -> bool:
        """Whether it is a symbolic link, or a folder with one in it."""

    def expand(self, folder: str, pattern: str) -> list[str] | None:
        """What a shell glob matches, or None when there is too much to look at."""
