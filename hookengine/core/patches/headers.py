"""This module reads which files the headers of a unified diff name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from datetime import datetime

from hookengine.core.limits import MAX_PATH_LENGTH
from hookengine.core.patches.model import Exists, FilePatch, PatchError
from hookengine.core.text import quoted, unquote_git_name

NULL = "/dev/null"
_TIME = re.compile(r"\t(19(?:69-12-31|70-01-01) \d\d:\d\d:00)(?:\.0+)? ([-+]\d\d:?\d\d)\s*\Z")


def from_file_lines(old_line: str, new_line: str, exists: Exists) -> FilePatch:
    """Read the names that follow `---` and `+++`, where there is no `diff --git` line."""
    spelled = [name for name in map(name_in, (old_line, new_line)) if name != NULL]
    if not spelled:
        raise PatchError("a file header names no file")
    old, new = name_in(old_line), name_in(new_line)
    if (old == NULL or old.startswith("a/")) and (new == NULL or new.startswith("b/")):
        old, new = old.removeprefix("a/"), new.removeprefix("b/")
    elif (shared := _shared_name(old, new)) and (exists(shared) or not exists(old)):
        old = new = shared
    if NULL not in (old, new):
        # As `git apply` reads `a` against `a.new`, and `a.orig` against `a`.
        if new.startswith(old):
            new = old
        elif exists(new):
            old = new
    return FilePatch(
        None if old == NULL or _is_dated_absent(old_line) else old,
        None if new == NULL or _is_dated_absent(new_line) else new,
        spelled=tuple(spelled),
        generated="\t" in old_line,
    )


def from_git_lines(both: str, details: Mapping[str, str]) -> FilePatch:
    """Read what follows `diff --git`. `details` has the lines below it, by their first words."""
    if len(both) > 2 * MAX_PATH_LENGTH:
        raise PatchError(f"a path is over {MAX_PATH_LENGTH:,} characters")
    modes = {key: value for key, value in details.items() if key.endswith("mode")}
    if not set(modes.values()) <= {"100644", "100755"}:
        raise PatchError("only ordinary files can be patched, not links or submodules")
    spelled, (old, new) = _git_names(both, details)
    created = "new file mode" in modes or name_in(details.get("---", "")) == NULL
    deleted = "deleted file mode" in modes or name_in(details.get("+++", "")) == NULL
    if created and deleted:
        raise PatchError("a file header names no file")
    mode = modes.get("new mode") or modes.get("new file mode")
    return FilePatch(
        None if created else old,
        None if deleted else new,
        copy="copy from" in details,
        executable=None if mode is None else mode == "100755",
        spelled=spelled,
        generated="index" in details,
    )


def name_in(line: str) -> str:
    name, tab, _ = line.partition("\t")
    return _unquote(name if tab else name.strip())


def _git_names(both: str, details: Mapping[str, str]) -> tuple[tuple[str, str], tuple[str, str]]:
    """Return the two names as spelled and as meant.

    Either may hold spaces, so each split is tried.
    """
    source = details.get("rename from") or details.get("copy from")
    target = details.get("rename to") or details.get("copy to")
    readings = [
        (spelled, meant)
        for spelled in _splits(both)
        if all(
            name_in(details[key]) in (NULL, name)
            for key, name in zip(("---", "+++"), spelled, strict=True)
            if key in details
        )
        for meant in (spelled, (_rest(spelled[0]), _rest(spelled[1])))
        if all(meant)
    ]
    if source or target:
        moved = (_unquote(source or ""), _unquote(target or ""))
        fitting = [each for each in readings if each[1] == moved]
    else:
        fitting = [each for each in readings if each[1][0] == each[1][1]] or [
            (spelled, meant)
            for spelled, meant in readings
            if spelled == (f"a/{meant[0]}", f"b/{meant[1]}")
        ]
    if not fitting:
        raise PatchError("the 'diff --git' line and the lines below it name different files")
    return fitting[0]


def _splits(both: str) -> Iterator[tuple[str, str]]:
    for space in re.finditer(" ", both):
        left, right = both[: space.start()], both[space.end() :]
        if left.startswith('"') == left.endswith('"') and right.startswith('"') == right.endswith(
            '"'
        ):
            yield _unquote(left), _unquote(right)


def _shared_name(old: str, new: str) -> str | None:
    """Return `x` for `before/x` against `after/x`, as `diff -r` writes them."""
    compares_folders = old != new and _rest(old) == _rest(new) and "/" not in (old[:1], new[:1])
    return _rest(old) if compares_folders else None


def _rest(name: str) -> str:
    return name.partition("/")[2]


def _is_dated_absent(line: str) -> bool:
    """Say whether the date is the local start of 1970, as `diff -N` dates a missing file."""
    found = _TIME.search(line)
    try:
        return found is not None and datetime.fromisoformat(found[1] + found[2]).timestamp() == 0
    except ValueError:
        return False


def _unquote(name: str) -> str:
    try:
        return unquote_git_name(name)
    except ValueError:
        raise PatchError(f"the name {quoted(name)} is badly quoted") from None
