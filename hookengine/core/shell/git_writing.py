"""What git's subcommands do to the files in the work tree. They all stay opaque besides."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable

from hookengine.core.shell.git_reading import handed_on
from hookengine.core.shell.invocation import Invocation
from hookengine.core.shell.options import Syntax
from hookengine.core.shell.patching import git_apply
from hookengine.core.shell.syntax import ANYTHING, Word
from hookengine.core.shell.writers import move
from hookengine.core.writes import Discard, Kind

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
_MAIL = Syntax("3kqs", "3way keep keep-cr quiet signoff whitespace= ignore-whitespace")
_OUTPUT = Syntax("", "output= output-directory= output-indicator-new=")
_PATTERN = re.compile(r"^:|[*?\[]")
# After these, git's present answer about uncommitted work no longer holds.
_CHANGE_THE_INDEX = {"add", "stage", "rm", "mv", "restore", "reset", "update-index", "read-tree"}


def report_writes(name: str, args: list[Word], invocation: Invocation) -> None:
    for words in (args, [each for each in handed_on(name, args) if each != Word("--")]):
        for output in _OUTPUT.skim(words).values("output"):
            invocation.write(output, Kind.CONTENT)
    if name in _RULES:
        _RULES[name](args, invocation)
    if name in _CHANGE_THE_INDEX and not (name == "reset" and _RESET.skim(args).has("hard")):
        invocation.note_git("index")


def _checkout(args: list[Word], invocation: Invocation) -> None:
    separator = args.index(Word("--")) if Word("--") in args else len(args)
    parsed, paths = _CHECKOUT.skim(args[:separator]), args[separator + 1 :]
    operands = parsed.operands
    if parsed.has("pathspec-from-file"):
        invocation.discard(None)
    elif paths:
        _restore_paths(paths, operands[:1], invocation)
    elif not parsed.has("b", "B", "orphan") and any(
        _may_be_path(each, invocation) for each in operands
    ):
        # Only git can tell whether the first word is a branch or a path.
        _discard(invocation, Discard("paths", ambiguous=True), operands)
    if parsed.has("f") and not paths and len(operands) < 2:
        invocation.discard(
            None if parsed.has("recurse-submodules") else _everything(operands, True)
        )


def _switch(args: list[Word], invocation: Invocation) -> None:
    parsed = _SWITCH.skim(args)
    if parsed.has("f"):
        invocation.discard(
            None if parsed.has("recurse-submodules") else _everything(parsed.operands)
        )


def _restore(args: list[Word], invocation: Invocation) -> None:
    parsed = _RESTORE.skim(args)
    if parsed.has("S") and not parsed.has("W"):
        return
    if parsed.has("pathspec-from-file"):
        invocation.discard(None)
    source = parsed.values("s")[-1:] or [Word("HEAD")] * parsed.has("S")
    _restore_paths(parsed.operands, source, invocation)


def _reset(args: list[Word], invocation: Invocation) -> None:
    parsed = _RESET.skim(args)
    if parsed.has("hard", "merge"):
        invocation.discard(
            None if parsed.has("recurse-submodules") else _everything(parsed.operands)
        )


def _clean(args: list[Word], invocation: Invocation) -> None:
    parsed = _CLEAN.skim(args)
    if _CLEAN.parse(args) is None or not all(each.known for each in parsed.values("e")):
        return invocation.discard(None)
    if parsed.has("n") and not parsed.has("no-dry-run") and Word("-n") not in parsed.values("e"):
        return None
    options = [f"-{letter}" for letter in "dfxX" for _ in parsed.values(letter)]
    options += [f"--exclude={each.text}" for each in parsed.values("e")]
    return _discard(invocation, Discard("untracked", options=tuple(options)), parsed.operands)


def _remove(args: list[Word], invocation: Invocation) -> None:
    parsed = _REMOVE.skim(args)
    if parsed.has("cached", "n") and not parsed.has("no-cached", "no-dry-run"):
        return
    if parsed.has("pathspec-from-file"):
        invocation.discard(None)
    for path in parsed.operands:
        invocation.write(ANYTHING if re.search(r"^:|[*?]", path.text) else path, Kind.ENTRY)


def _move(args: list[Word], invocation: Invocation) -> None:
    parsed = _MOVE.skim(args)
    if not parsed.has("n") or parsed.has("no-dry-run"):
        move([Word("--"), *parsed.operands], invocation)


def _checkout_index(args: list[Word], invocation: Invocation) -> None:
    parsed = _CHECKOUT_INDEX.skim(args)
    if parsed.has("f") and parsed.has("stdin", "prefix"):
        invocation.discard(None)
    elif parsed.has("f"):
        _discard(invocation, Discard("paths"), [Word(".")] if parsed.has("a") else parsed.operands)


def _read_tree(args: list[Word], invocation: Invocation) -> None:
    parsed = _READ_TREE.skim(args)
    if parsed.has("u") and parsed.has("reset"):
        invocation.discard(_everything(parsed.operands))


def _apply_mail(args: list[Word], invocation: Invocation) -> None:
    """`git am`. Its other forms, such as `--continue`, show no patch."""
    if (parsed := _MAIL.parse(args)) is not None:
        git_apply([Word("--"), *parsed.operands], invocation)


def _stash(args: list[Word], invocation: Invocation) -> None:
    verb = args[0].text if args else ""
    if verb in ("pop", "apply"):
        invocation.note_git("index")
    elif verb not in ("drop", "clear"):
        invocation.note_git("stash")
    elif invocation.has_noted_git("stash"):
        invocation.discard(None)


def _restore_paths(paths: list[Word], source: list[Word], invocation: Invocation) -> None:
    """A path that is spelt out is a write. For `.` and patterns, git is asked."""
    broad = [each for each in paths if each.known and _is_broad(each.text)]
    for path in paths:
        if path not in broad:
            invocation.write(path, Kind.ENTRY)
    if broad and not all(each.fixed for each in source):
        invocation.discard(None)
    elif broad:
        _discard(invocation, Discard("paths", source[0].text if source else None), broad)


def _discard(invocation: Invocation, discard: Discard, paths: list[Word]) -> None:
    known = all(each.known for each in paths)
    invocation.discard(
        discard._replace(paths=tuple(each.text for each in paths)) if known else None
    )


def _everything(operands: list[Word], ambiguous: bool = False) -> Discard:
    revision = operands[0].text if operands and operands[0].known else None
    return Discard("everything", revision, ambiguous=ambiguous)


def _is_broad(path: str) -> bool:
    is_pattern = _PATTERN.search(path) is not None
    return is_pattern or posixpath.basename(posixpath.normpath(path)) in (".", "..")


def _may_be_path(word: Word, invocation: Invocation) -> bool:
    return word.known and (_is_broad(word.text) or invocation.exists(word))


_RULES: dict[str, Callable[[list[Word], Invocation], None]] = {
    "am": _apply_mail,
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
