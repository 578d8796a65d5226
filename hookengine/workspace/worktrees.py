"""This finds the git worktrees below `.claude/worktrees/`, which share one `.orchestration/`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hookengine.core.errors import ConfigError
from hookengine.workspace import repositories
from hookengine.workspace.layout import find_root

WORKTREES = ".claude/worktrees"


class Checkout(os.PathLike[str]):
    """A checkout is a workspace whose `.orchestration/` is in `home`, and is shared by `others`."""

    def __init__(self, path: Path, home: Path, others: list[Path]) -> None:
        self.path, self.home, self.others = path, home, others

    def __fspath__(self) -> str:
        return str(self.path)


def find_home(start: str | os.PathLike[str] = ".") -> Path:
    """Find the root as `find_root` does, but from inside such a worktree the main checkout's."""
    real = Path(os.path.realpath(start))
    for folder in (real, *real.parents) if "worktrees" in real.parts else ():
        if (main := _main_of(folder)) is not None:
            with suppress(ConfigError):
                return find_root(main / real.relative_to(folder))
    return Path(os.path.realpath(find_root(start)))


def checkout_at(home: Path, path: str | os.PathLike[str]) -> Checkout:
    """Return the checkout that holds this path. That is the main one, if no other does."""
    real, every = Path(os.path.realpath(path)), [home, *_worktrees(home)]
    own = next((each for each in reversed(every) if real.is_relative_to(each)), home)
    return Checkout(own, home, [each for each in every if each != own])


def _worktrees(home: Path) -> Iterator[Path]:
    """Give the folder in each worktree that stands for `home`."""
    found = repositories.find(str(home))
    if found is None or found.top is None:
        return
    for pointer in sorted(found.common.glob("worktrees/*/gitdir")):
        with suppress(OSError):
            named = pointer.parent / os.fsdecode(pointer.read_bytes().strip())
            top = Path(os.path.realpath(named)).parent
            twin = top / home.relative_to(found.top)
            if _main_of(top) == found.top and twin.is_dir() and twin == twin.resolve():
                yield twin


def _main_of(top: Path) -> Path | None:
    """Return the main checkout, if this is the top of one of its worktrees."""
    main, is_below, _ = top.as_posix().rpartition(f"/{WORKTREES}/")
    if not (is_below and (top / ".git").is_file()):
        return None
    ours, theirs = repositories.find(str(top)), repositories.find(main or "/")
    if ours is None or theirs is None or ours.common.resolve() != theirs.common.resolve():
        return None
    return theirs.top
