"""Find a folder's git repository as git does, and ask git about it."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hookengine.core.text import unquote_git_name
from hookengine.core.writes import Discard, Repository

_SETTING = re.compile(
    r'^[ \t]*(?:\[.*\][ \t]*)?(path|hookspath)[ \t]*=[ \t]*"?([^"#;\r\n]*)', re.I | re.M
)
# The one hook that reading can start, when git refreshes its index.
_READING_HOOK = "post-index-change"
_MOST_SETTINGS_FILES = 50


class Found(NamedTuple):
    # The top of the work tree; None for a repository that was not found through a `.git`.
    top: Path | None
    # The repository's own folder, and the one that it shares with its other work trees.
    own: Path
    common: Path

    @property
    def settings(self) -> list[Path]:
        return [self.common / "config", self.own / "config.worktree"]


def find(folder: str) -> Found | None:
    for each in (Path(folder), *Path(folder).parents):
        entry = each / ".git"
        is_pointer = os.path.isfile(entry)
        own = each / _read(entry).removeprefix("gitdir:").strip() if is_pointer else entry
        if is_pointer or all(os.path.lexists(own / name) for name in ("HEAD", "objects", "refs")):
            return Found(each, own, own / _read(own / "commondir").strip())
        # Git asks for more than this, but a model could add the rest at any time.
        if os.path.isfile(each / "HEAD") or os.path.islink(each / "HEAD"):
            return Found(None, each, each)
    return None


def examine(folder: str, is_open: Callable[[str], bool]) -> Repository:
    """`is_open` says whether a model could write to a path."""
    found = find(folder)
    if found is None:
        return Repository(True)
    if found.top is None and ".git" not in found.own.parts:
        return Repository(False)
    obeyed = [path for path in _obeyed(found) if is_open(str(path))]
    inner = Path(folder).relative_to(found.top or folder).as_posix()
    return Repository(
        trusted=not any(map(os.path.lexists, obeyed)),
        prefix="" if inner == "." else f"{inner}/",
        obeys=tuple(path.name for path in obeyed),
        is_top=found.top == Path(folder),
    )


def ask(folder: str | Path, *arguments: str, given: str = "") -> str | None:
    """What git prints, or None if it fails."""
    printed = ask_for_bytes(folder, *arguments, given=given)
    return None if printed is None else os.fsdecode(printed)


def ask_for_bytes(folder: str | Path, *arguments: str, given: str = "") -> bytes | None:
    # A command may just have set a monitor program or a remote, which git would run for us.
    git = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false"]
    try:
        return subprocess.run(
            [*git, *arguments],
            cwd=folder,
            env={**os.environ, "LC_ALL": "C", "GIT_ALLOW_PROTOCOL": "none"},
            input=os.fsencode(given),
            capture_output=True,
            timeout=60,
            check=True,
        ).stdout
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


def ignore_rules(folder: str, paths: Sequence[str]) -> dict[str, bool]:
    given = "".join(f"./{path}\0" for path in paths)
    fields = (ask(folder, "check-ignore", "--no-index", "-vz", "--stdin", given=given) or "").split(
        "\0"
    )
    return {
        path.removeprefix("./"): not pattern.startswith("!")
        for pattern, path in zip(fields[2::4], fields[3::4], strict=False)
    }


def discarded(folder: str, discard: Discard) -> list[str] | None:
    found = find(folder)
    if found is None or found.top is None or not os.path.isdir(folder):
        return []
    if discard.what == "untracked":
        return _cleaned(folder, discard)
    revision, paths = discard.revision, discard.paths
    if discard.what == "everything":
        if revision is not None and not _is_revision(folder, revision):
            if discard.ambiguous and os.path.lexists(os.path.join(folder, revision)):
                return []  # It is a path, and is asked about as one.
            revision = None
    elif discard.ambiguous and _is_revision(folder, paths[0]):
        revision, paths = paths[0], paths[1:]
    if discard.what == "paths" and not paths:
        return []
    status = ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all", "-uno"]
    changed = ask(folder, *status, "--", *paths)
    differing = _differing(folder, revision, paths, only_new=discard.what == "everything")
    if changed is None or differing is None:
        return None
    from_index = discard.what == "paths" and revision is None
    names = [
        each[3:] for each in changed.split("\0") if each and not (from_index and each[1] == " ")
    ]
    if discard.what == "everything":
        # A file that the revision has and HEAD lacks replaces an untracked one.
        differing = [each for each in differing if os.path.lexists(found.top / each)]
    return [str(found.top / name) for name in (*names, *differing)]


def _cleaned(folder: str, discard: Discard) -> list[str] | None:
    listing = ask(folder, "clean", "--dry-run", *discard.options, "--", *discard.paths)
    if listing is None:
        return None
    names = re.findall(r"^Would remove (.*)", listing, re.MULTILINE)
    return [os.path.join(folder, unquote_git_name(name)) for name in names]


def _is_revision(folder: str, name: str) -> bool:
    asked = ("rev-parse", "--verify", "--quiet", f"{name}^{{tree}}")
    return name[:1] not in "-:" and ask(folder, *asked) is not None


def _differing(
    folder: str, revision: str | None, paths: tuple[str, ...], *, only_new: bool
) -> list[str] | None:
    if revision is None:
        return []
    if not _is_revision(folder, revision):
        return None
    options = ["-r", "-z", "--name-only", "--no-renames", *["--diff-filter=A"] * only_new]
    listing = ask(folder, "diff-tree", *options, "HEAD", revision, "--", *(paths or [":/"]))
    return None if listing is None else list(filter(None, listing.split("\0")))


def _obeyed(found: Found) -> Iterator[Path]:
    """The files of settings, those that they include, and the hook that reading can start."""
    home = Path(os.path.expanduser("~"))
    personal = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config") / "git/config"
    files = [*found.settings, home / ".gitconfig", personal]
    yield found.common / "hooks" / _READING_HOOK
    for file in files:
        yield file
        for key, value in _SETTING.findall(_read(file)):
            named = os.path.expanduser(value.strip())
            if key.lower() == "hookspath":
                yield (found.top or found.own) / named / _READING_HOOK
            elif len(files) < _MOST_SETTINGS_FILES and not os.path.isdir(file.parent / named):
                files.append(file.parent / named)


def _read(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes()).replace("\0", "") if os.path.isfile(file) else ""
    except OSError:
        return ""
