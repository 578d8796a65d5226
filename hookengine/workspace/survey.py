"""Compare the workspace before and after a call."""

from __future__ import annotations

import hashlib
import os
import stat
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from hookengine.workspace.layout import FOLDER, INTENTS, LEDGER, POLICY, STATE

UNREADABLE = "unreadable"
_ALWAYS = (INTENTS, POLICY, ".git/config", ".git/info/exclude")
# A file this fresh could change again without its timestamps moving.
_SETTLED_NS = 2_000_000_000


class Seen(NamedTuple):
    """A file's SHA-256 and permissions. While its `stamp` is the same it need not be reread."""

    sha256: str
    mode: int
    stamp: str


class Change(NamedTuple):
    """A hash is None where the file does not exist."""

    path: str
    before: str | None
    after: str | None


Survey = dict[str, Seen | None]


def files_of(root: str, below: str = ".", *, with_ignored: bool = False) -> list[str]:
    """Paths from the root, less what git ignores and the insides of `.git`."""
    listed = None if with_ignored else _ask_git(root, below)
    if not listed:
        return [] if listed is not None and below != "." else list(_walk(root, below))
    files: list[str] = []
    for name in listed:
        path = os.path.join(root, name)
        if os.path.isdir(path) and not os.path.islink(path):  # Another repository.
            inner = _ask_git(path, ".") if os.path.exists(os.path.join(path, ".git")) else None
            folder = name.rstrip("/")
            files += [f"{folder}/{each}" for each in inner] if inner else _walk(root, folder)
        else:
            files.append(name)
    return [name for name in files if not _is_engine_output(name)]


def watched_files(root: str) -> list[str]:
    return [*files_of(root), *_ALWAYS, *_walk(root, ".git/hooks"), *_walk(root, FOLDER)]


def survey(root: str, paths: Iterable[str], earlier: Mapping[str, Seen | None]) -> Survey:
    return {path: look_at(os.path.join(root, path), earlier.get(path)) for path in paths}


def changes(before: Survey, after: Survey) -> list[Change]:
    found = []
    for path in sorted(after):
        old, new = before.get(path), after[path]
        if (old and old[:2]) != (new and new[:2]):
            found.append(Change(path, old.sha256 if old else None, new.sha256 if new else None))
    return found


def look_at(path: str, earlier: Seen | None = None) -> Seen | None:
    try:
        info = os.lstat(path)
        if stat.S_ISDIR(info.st_mode):
            return None
        stamp = f"{info.st_size}:{info.st_mtime_ns}:{info.st_ctime_ns}:{info.st_ino}"
        if earlier is not None and earlier.stamp == stamp:
            return earlier
        settled = time.time_ns() - max(info.st_ctime_ns, info.st_mtime_ns) > _SETTLED_NS
        return Seen(_hash(path, info.st_mode), info.st_mode, stamp if settled else "")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return Seen(UNREADABLE, 0, "")


def _hash(path: str, mode: int) -> str:
    if not stat.S_ISREG(mode):
        target = os.readlink(path) if stat.S_ISLNK(mode) else ""
        return hashlib.sha256(os.fsencode(target)).hexdigest()
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _ask_git(root: str, below: str) -> list[str] | None:
    # The command may just have set a monitor program, which git would run for us.
    git = ["git", "-c", "core.fsmonitor=false", "--literal-pathspecs", "ls-files", "-z"]
    try:
        listing = subprocess.run(
            [*git, "--cached", "--others", "--exclude-standard", "--", below],
            cwd=root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return [os.fsdecode(name) for name in dict.fromkeys(listing.stdout.split(b"\0")) if name]


def _walk(root: str, below: str) -> Iterator[str]:
    start = os.path.join(root, below)
    if os.path.isfile(start):
        yield below
    for folder, subfolders, files in os.walk(start):
        inner = os.path.relpath(folder, root).replace(os.sep, "/")
        prefix = "" if inner == "." else f"{inner}/"
        links = [name for name in subfolders if os.path.islink(os.path.join(folder, name))]
        yield from (prefix + name for name in files + links)
        subfolders[:] = [
            name for name in subfolders if name != ".git" and prefix + name not in (LEDGER, STATE)
        ]


def _is_engine_output(path: str) -> bool:
    return path.startswith((f"{LEDGER}/", f"{STATE}/"))
