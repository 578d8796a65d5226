"""The sandbox's options for scratch space, and for the files that no command may read."""

from __future__ import annotations

import glob
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from hookengine.core.globs import in_engine_folder
from hookengine.core.grants import Grant
from hookengine.workspace.disk import Workspace
from hookengine.workspace.file_states import walk
from hookengine.workspace.scratch import Scratch, is_within


def scratch_mounts(scratch: Scratch, grant: Grant, *, writable: bool) -> list[str]:
    folders = list(filter(os.path.isdir, scratch.folders))
    listed = (found for _, each in grant.kept_outside for found in _existing(each.listed.patterns))
    kept = [
        path
        for path in (*scratch.kept, *listed)
        if os.path.exists(path)
        and not os.path.islink(path)
        and any(is_within(path, each) for each in folders)
        and (path not in folders or scratch.why_refused(os.path.join(path, "x")))
    ]
    modes = dict.fromkeys(folders, writable) | dict.fromkeys(kept, False)
    for path in kept if writable else ():
        # A mount cannot be moved, so the folders on the way are made mounts too.
        for above in map(str, Path(path).parents):
            if any(is_within(above, each) for each in folders):
                modes.setdefault(above, not any(is_within(above, each) for each in kept))
    argv = []
    for path, may_write in sorted(modes.items()):
        argv += ["--bind" if may_write else "--ro-bind", path, path]
    for socket in _sockets(folders):
        argv += ["--ro-bind", os.devnull, socket]
    return argv


def masks(disk: Workspace, grant: Grant) -> list[str]:
    """A masked file cannot be opened, and a masked folder is empty."""
    unreadable = grant.unreadable
    if unreadable is None:
        return []
    freed = unreadable.inside.freed

    def is_whole(path: str) -> bool:
        return unreadable.inside.covers(path) and not freed.patterns

    def stops(path: str) -> bool:
        return in_engine_folder(path) or unreadable.frees_all_in(path) or is_whole(path)

    inside = filter(unreadable.inside.covers, walk(disk.root, ".", stop_at=stops))
    outside = filter(unreadable.covers, _existing(unreadable.absolute.listed.patterns))
    argv, last = [], None
    for path in sorted(
        {os.path.realpath(disk.absolute(each)) + "/" for each in (*inside, *outside)}
    ):
        if os.path.exists(path[:-1]) and not (last and path.startswith(last)):
            last, path = path, path[:-1]
            is_folder = os.path.isdir(path)
            argv += (
                ["--tmpfs", path, "--remount-ro", path]
                if is_folder
                else ["--ro-bind", os.devnull, path]
            )
    return argv


def _existing(patterns: Iterable[str]) -> Iterator[str]:
    for pattern in patterns:
        literal_brackets = pattern.removesuffix("/**").replace("[", "[[]")
        yield from glob.iglob(f"/{literal_brackets}", recursive=True, include_hidden=True)


def _sockets(folders: list[str]) -> Iterator[str]:
    """A read-only mount does not keep a program from connecting to one."""
    if not folders:
        return
    lines = os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines()[1:]
    for path in {os.path.realpath(line.split(None, 7)[-1]) for line in lines if " /" in line}:
        try:
            if any(is_within(path, each) for each in folders) and stat.S_ISSOCK(
                os.stat(path).st_mode
            ):
                yield path
        except OSError:
            continue
