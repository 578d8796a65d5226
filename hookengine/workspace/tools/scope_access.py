"""This decides which parts of the workspace a confined command may write, and which it may not."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Collection, Iterable, Iterator

from hookengine.core.globs import Scope, in_engine_folder, literal_prefix
from hookengine.core.grants import Grant
from hookengine.workspace.disk import Workspace
from hookengine.workspace.file_states import walk
from hookengine.workspace.layout import FOLDER


def workspace_access(
    disk: Workspace,
    grant: Grant,
    *,
    read_only: bool,
    added: Collection[str],
    renamed: Collection[str],
    opaque: bool,
) -> list[tuple[str, bool]]:
    """Return paths from the root, outer ones first, each with whether it is writable.

    `added` are writable by the policy. `renamed` are the names that the command is known to make,
    replace or remove, which takes the right to write the folder that holds them.
    """
    scopes = [scope for _, scope in grant.scopes]
    owned = [] if read_only or not scopes else _owned(disk, scopes, renamed)
    parents = {_nearest_folder(disk, path) for path in renamed}
    opened = {
        each for each in parents if not any(_within(each, other) for other in (*owned, *added))
    }
    writable: dict[str, bool] = {}
    for folder in opened if opaque else ():
        # An opaque program runs there too, and must be able only to add names to the folder.
        beside = (posixpath.join(folder, name) for name in os.listdir(disk.absolute(folder)))
        writable |= {each: False for each in beside if each not in renamed and _is_real(disk, each)}
    # A path with a rule cannot be replaced or removed, so what is renamed must not get one.
    writable |= {each: True for each in (*owned, *added) if each not in renamed}
    writable |= dict.fromkeys(opened, True)
    locked = _read_only(disk, grant, scopes, owned)
    writable = {
        path: may
        for path, may in writable.items()
        if not any(_within(path, each) for each in locked)
    }
    for path in locked:
        writable[path] = False
        # The folders above get rules too. Moving one aside would free the read-only path's name.
        for folder in _folders_above(path):
            if folder not in writable and _is_writable(folder, writable):
                writable[folder] = True
    return sorted(writable.items())


def _owned(disk: Workspace, scopes: list[Scope], renamed: Collection[str]) -> list[str]:
    """Return the paths that lie under the fixed start of some pattern in every scope."""
    starts = [[literal_prefix(each) for each in scope.included.patterns] for scope in scopes]
    owned = set()
    for path, is_whole_pattern in (start for each in starts for start in each):
        shared = all(any(_within(path, other) for other, _ in each) for each in starts)
        if not shared or in_engine_folder(path) or not _is_real(disk, path):
            continue
        is_made_by_the_command = any(_within(path, each) for each in renamed)
        if not (is_whole_pattern or is_made_by_the_command or disk.exists(path)):
            os.makedirs(disk.absolute(path))
        if disk.exists(path):
            owned.add(path)
    return sorted(
        path for path in owned if not any(_within(path, other) for other in owned - {path})
    )


def _read_only(disk: Workspace, grant: Grant, scopes: list[Scope], owned: list[str]) -> list[str]:
    freed = grant.protection.freed
    protected = (
        each
        for each in _literal_paths(grant.protection.listed.patterns)
        if not (freed.match(each) or freed.reach_into(each))
    )
    excluded = _literal_paths(each for scope in scopes for each in scope.excluded.patterns)
    nested = (
        path
        for top in owned
        for path in walk(disk.root, top, stop_at=in_engine_folder)
        if in_engine_folder(path)
    )
    paths = {FOLDER, ".git", *disk.guarded, *protected, *excluded, *nested}
    return sorted(path for path in paths if _is_real(disk, path) and disk.exists(path))


def _literal_paths(patterns: Iterable[str]) -> Iterator[str]:
    starts = (literal_prefix(each.removesuffix("/**")) for each in patterns)
    return (path for path, is_whole_pattern in starts if is_whole_pattern)


def _nearest_folder(disk: Workspace, path: str) -> str:
    return next((each for each in _folders_above(path) if disk.is_folder(each)), "")


def _folders_above(path: str) -> Iterator[str]:
    while path:
        path = posixpath.dirname(path)
        yield path


def _is_writable(path: str, writable: dict[str, bool]) -> bool:
    return next((writable[each] for each in _folders_above(path) if each in writable), False)


def _is_real(disk: Workspace, path: str) -> bool:
    return disk.locate(path) == path


def _within(path: str, folder: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")
