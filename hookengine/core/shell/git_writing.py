"""What git's subcommands do to the files in the work tree. They all stay opaque besides."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable

from hookengine.core.footprint import Discard, Kind
from hookengine.core.shell.options import Syntax
from hookengine.core.shell.patching import git_apply
from hookengine.core.shell.site import Site
from hookengine.core.shell.syntax import ANYTHING, Word
from hookengine.core.shell.writers import move

_PATHS = "pathspec-from-file= recurse-submodules?"
_CHECKOUT = Syntax("fqb:B:", f"force/f orphan= conflict= {_PATHS}")
_SWITCH = Syntax("fqc:C:", f"force/f discard-changes/f create/c force-create/C orphan= {_PATHS}")
_RESTORE = Syntax("SWqs:", f"staged/S worktree/W source/s conflict= {_PATHS}")
_RESET = Syntax("q", f"hard merge {_PATHS}")
_CLEAN = Syntax("dfinqxXe:", "force/f interactive/i quiet/q dry-run/n no-dry-run exclude/e")
_REMOVE = Syntax("rfqn", f"cached no-cached dry-run/n no-dry-run {_PATHS}")
_MOVE = Syntax("fkvn", "dry-run/n no-dry-run")
_CHECKOUT_INDEX = Syntax("afqu", "all/a force/f stdin prefix=")
_READ_TREE = Syntax("u", "reset")
_OUTPUT = Syntax("", "output= output-directory= output-indicator-new=")
_PATTERN = re.compile(r"^:|[*?\[]")
# After these, git's present answer about uncommitted work no longer holds.
_CHANGE_THE_INDEX = {"add", "stage", "rm", "mv", "restore", "reset", "update-index", "read-tree"}


def report_writes(name: str, args: list[Word], site: Site) -> None:
    for output in _OUTPUT.skim(args).values("output"):
        site.write(output, Kind.CONTENT)
    if name in _RULES:
        _RULES[name](args, site)
    if name in _CHANGE_THE_INDEX and not (name == "reset" and _RESET.skim(args).has("hard")):
        site.note_git("index")


def _checkout(args: list[Word], site: Site) -> None:
    separator = args.index(Word("--")) if Word("--") in args else len(args)
    parsed, paths = _CHECKOUT.skim(args[:separator]), args[separator + 1 :]
    operands = parsed.operands
    if parsed.has("pathspec-from-file"):
        site.discard(None)
    elif paths:
        _restore_paths(paths, operands[:1], site)
    elif not parsed.has("b", "B", "orphan") and any(_may_be_path(each, site) for each in operands):
        # Only git can tell whether the first word is a branch or a path.
        _discard(site, Discard("paths", ambiguous=True), operands)
    if parsed.has("f") and not paths and len(operands) < 2:
        site.discard(None if parsed.has("recurse-submodules") else _everything(operands, True))


def _switch(args: list[Word], site: Site) -> None:
    parsed = _SWITCH.skim(args)
    if parsed.has("f"):
        site.discard(None if parsed.has("recurse-submodules") else _everything(parsed.operands))


def _restore(args: list[Word], site: Site) -> None:
    parsed = _RESTORE.skim(args)
    if parsed.has("S") and not parsed.has("W"):
        return
    if parsed.has("pathspec-from-file"):
        site.discard(None)
    source = parsed.values("s")[-1:] or [Word("HEAD")] * parsed.has("S")
    _restore_paths(parsed.operands, source, site)


def _reset(args: list[Word], site: Site) -> None:
    parsed = _RESET.skim(args)
    if parsed.has("hard", "merge"):
        site.discard(None if parsed.has("recurse-submodules") else _everything(parsed.operands))


def _clean(args: list[Word], site: Site) -> None:
    parsed = _CLEAN.skim(args)
    if _CLEAN.parse(args) is None or not all(each.known for each in parsed.values("e")):
        return site.discard(None)
    if parsed.has("n") and not parsed.has("no-dry-run") and Word("-n") not in parsed.values("e"):
        return None
    options = [f"-{letter}" for letter in "dfxX" for _ in parsed.values(letter)]
    options += [f"--exclude={each.text}" for each in parsed.values("e")]
    return _discard(site, Discard("untracked", options=tuple(options)), parsed.operands)


def _remove(args: list[Word], site: Site) -> None:
    parsed = _REMOVE.skim(args)
    if parsed.has("cached", "n") and not parsed.has("no-cached", "no-dry-run"):
        return
    if parsed.has("pathspec-from-file"):
        site.discard(None)
    for path in parsed.operands:
        site.write(ANYTHING if re.search(r"^:|[*?]", path.text) else path, Kind.ENTRY)


def _move(args: list[Word], site: Site) -> None:
    parsed = _MOVE.skim(args)
    if not parsed.has("n") or parsed.has("no-dry-run"):
        move([Word("--"), *parsed.operands], site)


def _checkout_index(args: list[Word], site: Site) -> None:
    parsed = _CHECKOUT_INDEX.skim(args)
    if parsed.has("f") and parsed.has("stdin", "prefix"):
        site.discard(None)
    elif parsed.has("f"):
        _discard(site, Discard("paths"), [Word(".")] if parsed.has("a") else parsed.operands)


def _read_tree(args: list[Word], site: Site) -> None:
    parsed = _READ_TREE.skim(args)
    if parsed.has("u") and parsed.has("reset"):
        site.discard(_everything(parsed.operands))


def _stash(args: list[Word], site: Site) -> None:
    verb = args[0].text if args else ""
    if verb in ("pop", "apply"):
        site.note_git("index")
    elif verb not in ("drop", "clear"):
        site.note_git("stash")
    elif site.has_noted_git("stash"):
        site.discard(None)


def _restore_paths(paths: list[Word], source: list[Word], site: Site) -> None:
    """A path that is spelt out is a write. For `.` and patterns, git is asked."""
    broad = [each for each in paths if each.known and _is_broad(each.text)]
    for path in paths:
        if path not in broad:
            site.write(path, Kind.ENTRY)
    if broad and not all(each.fixed for each in source):
        site.discard(None)
    elif broad:
        _discard(site, Discard("paths", source[0].text if source else None), broad)


def _discard(site: Site, discard: Discard, paths: list[Word]) -> None:
    known = all(each.known for each in paths)
    site.discard(discard._replace(paths=tuple(each.text for each in paths)) if known else None)


def _everything(operands: list[Word], ambiguous: bool = False) -> Discard:
    revision = operands[0].text if operands and operands[0].known else None
    return Discard("everything", revision, ambiguous=ambiguous)


def _is_broad(path: str) -> bool:
    is_pattern = _PATTERN.search(path) is not None
    return is_pattern or posixpath.basename(posixpath.normpath(path)) in (".", "..")


def _may_be_path(word: Word, site: Site) -> bool:
    return word.known and (_is_broad(word.text) or site.exists(word))


_RULES: dict[str, Callable[[list[Word], Site], None]] = {
    "apply": git_apply,
    "checkout": _checkout,
    "checkout-index": _checkout_index,
    "clean": _clean,
    "mv": _move,
    "read-tree": _read_tree,
    "reset": _reset,
    "restore": _restore,
    "rm": _remove,
    "stash": _stash,
    "switch": _switch,
}
