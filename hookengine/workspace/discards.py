"""This asks git which uncommitted work a command would throw away."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from hookengine.core.globs import fold
from hookengine.core.text import unquote_git_name
from hookengine.core.writes import Discard
from hookengine.workspace.repositories import ask, find

_SUBMODULE = "160000"
_MOST_HASHED = 100


class _CannotSay(Exception):
    """This is raised where git fails, or may not be run, so that the loss is unknown."""


def discarded(folder: str, discard: Discard, is_trusted: Callable[[str], bool]) -> list[str] | None:
    """Return the absolute paths that would be lost, or None if git cannot say.

    Git is run only in folders that are trusted.
    """
    try:
        return list(_lost(folder, discard, is_trusted))
    except _CannotSay:
        return None


def _lost(folder: str, discard: Discard, is_trusted: Callable[[str], bool]) -> Iterator[str]:
    found = find(folder)
    if found is None or found.top is None or not os.path.isdir(folder):
        return
    if not is_trusted(folder):
        raise _CannotSay
    if discard.what == "worktrees":
        everything = Discard("uncommitted", options=("-uall",), submodules="too")
        for each in _worktrees(folder, discard.paths):
            yield from _lost(each, everything, is_trusted)
        return
    definite = _disambiguated(folder, discard)
    if definite is None:
        return
    reach = definite.submodules
    if reach != "only":
        yield from (str(found.top / name) for name in _names(folder, found.top, definite))
    if reach in ("too", "only") or (reach == "if set" and _recurses(folder)):
        what = "everything" if definite.what == "paths" else definite.what
        inner = Discard(what, options=definite.options, submodules="too")
        for each in _submodules(folder, definite.paths):
            yield from _lost(each, inner, is_trusted)


def _disambiguated(folder: str, discard: Discard) -> Discard | None:
    """Tell the revision from the paths. Return None if nothing is left to discard."""
    revision, paths = discard.revision, discard.paths
    if discard.what == "everything":
        if revision is not None and not _is_revision(folder, revision):
            if discard.ambiguous and os.path.lexists(os.path.join(folder, revision)):
                return None  # It is a path, and is asked about as one.
            revision = None
    elif discard.ambiguous and _is_revision(folder, paths[0]):
        revision, paths = paths[0], paths[1:]
    if discard.what == "paths" and not paths:
        return None
    return discard._replace(revision=revision, paths=paths)


def _names(folder: str, top: Path, discard: Discard) -> list[str]:
    """List what would be lost, by paths from the top of the work tree or absolute ones."""
    revision, paths = discard.revision, discard.paths
    if discard.what == "untracked":
        listing = _answer(folder, "clean", "--dry-run", *discard.options, "--", *paths)
        names = re.findall(r"^Would remove (.*)", listing, re.MULTILINE)
        return [os.path.join(folder, unquote_git_name(name)) for name in names]
    if discard.what == "stashes":
        return [name for each in _stashes(top, revision) for name in _only_in(top, each)]
    status = ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all", "-uno"]
    changed = _fields(folder, *status, *discard.options, "--", *paths)
    if discard.what == "uncommitted":
        # A repository inside this one is listed as a folder, and a stash leaves it alone.
        return [each[3:] for each in changed if not (discard.is_stashed and each[-1] == "/")]
    from_index = discard.what == "paths" and revision is None
    names = [each[3:] for each in changed if not (from_index and each[1] == " ")]
    if revision is None:
        return names
    if not _is_revision(folder, revision):
        raise _CannotSay
    options = ["-r", "-z", "--name-only", "--no-renames"]
    if discard.what == "paths":
        return names + _fields(folder, "diff-tree", *options, "HEAD", revision, "--", *paths)
    # A file that the revision has and HEAD lacks replaces an untracked one.
    added = _fields(top, "diff-tree", *options, "--diff-filter=A", "HEAD", revision, "--")
    return names + [each for each in added if os.path.lexists(top / each)]


def _stashes(top: Path, name: str | None) -> list[list[str]]:
    """Return the stash of this name, or each one, as its commit and then that commit's parents."""
    every = _answer(top, "stash", "list", "--no-show-signature", "--format=%H %P").splitlines()
    number = re.fullmatch(r"(\d{1,6})|(?:refs/)?stash@\{(\d{1,6})\}", name or "")
    if number is not None:
        every = every[int(number[1] or number[2]) :][:1]
    return [each.split() for each in every]


def _only_in(top: Path, stash: list[str]) -> list[str]:
    """List the files of a stash whose content is neither committed nor in the work tree."""
    if len(stash) < 3:
        raise _CannotSay
    files, base, index, *untracked = stash
    blobs: dict[str, str] = {}
    names: set[str] = set()
    for old, new in ((base, index), (base, files), *(("--root", each) for each in untracked)):
        changed = _changes(top, old, new)
        blobs |= changed
        names = (names - changed.keys()) | (changed.keys() & _changes(top, "HEAD", new))
    present = [name for name in names if os.path.isfile(top / name)]
    kept = {name for name in names if not blobs[name].strip("0") and name not in present}
    for at in range(0, len(present), _MOST_HASHED):
        some = present[at : at + _MOST_HASHED]
        hashes = _answer(top, "hash-object", "--", *some).split()
        kept |= {name for name, blob in zip(some, hashes, strict=True) if blobs[name] == blob}
    return sorted(names - kept)


def _changes(top: Path, old: str, new: str) -> dict[str, str]:
    """Return each file that differs, with its new blob. That is all zeros if the file has gone."""
    options = ("-r", "-z", "--no-renames", "--no-commit-id", "--ignore-submodules=all")
    fields = _fields(top, "diff-tree", *options, old, new, "--")
    return {name: line.split()[3] for line, name in zip(fields[::2], fields[1::2], strict=True)}


def _worktrees(folder: str, names: Sequence[str]) -> list[str]:
    """List the linked worktrees of these names, or all. Git takes a path's end for a name too."""
    listing = _answer(folder, "worktree", "list", "--porcelain")
    linked = re.findall(r"^worktree (.*)", listing, re.MULTILINE)[1:]
    paths = {fold(os.path.realpath(os.path.join(folder, name))) for name in names}
    endings = tuple(fold(f"/{name}") for name in names)
    return [
        each
        for each in linked
        if os.path.lexists(os.path.join(each, ".git"))
        and (not names or fold(os.path.realpath(each)) in paths or fold(each).endswith(endings))
    ]


def _submodules(folder: str, paths: Sequence[str]) -> list[str]:
    """List the submodules among these paths that are checked out."""
    entries = _fields(folder, "ls-files", "-z", "--stage", "--", *(paths or [":/"]))
    names = {each.partition("\t")[2] for each in entries if each.startswith(_SUBMODULE)}
    folders = (os.path.normpath(os.path.join(folder, name)) for name in sorted(names))
    return [
        each
        for each in folders
        if os.path.lexists(os.path.join(each, ".git")) and not os.path.islink(each)
    ]


def _recurses(folder: str) -> bool:
    return ask(folder, "config", "--bool", "submodule.recurse") == "true\n"


def _is_revision(folder: str, name: str) -> bool:
    asked = ("rev-parse", "--verify", "--quiet", f"{name}^{{tree}}")
    return name[:1] not in "-:" and ask(folder, *asked) is not None


def _fields(folder: str | Path, *arguments: str) -> list[str]:
    return list(filter(None, _answer(folder, *arguments).split("\0")))


def _answer(folder: str | Path, *arguments: str) -> str:
    printed = ask(folder, *arguments)
    if printed is None:
        raise _CannotSay
    return printed
