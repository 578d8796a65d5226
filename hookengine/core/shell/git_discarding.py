"""Report the uncommitted work that git's subcommands throw away, or take out of the work tree."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from typing import Literal

from hookengine.core.shell.findings import Argv, Findings, Hazard, program_name
from hookengine.core.shell.invocation import Invocation, Rule
from hookengine.core.shell.options import Parsed, Syntax
from hookengine.core.shell.syntax import Word
from hookengine.core.writes import Discard, Kind

_RECURSE = "recurse-submodules? no-recurse-submodules"
_PATHS = f"pathspec-from-file= {_RECURSE}"
_CHECKOUT = Syntax("fpqb:B:", f"force/f patch/p orphan= conflict= {_PATHS}")
_SWITCH = Syntax("fqc:C:", f"force/f discard-changes/f create/c force-create/C orphan= {_PATHS}")
_RESTORE = Syntax("SWpqs:", f"staged/S worktree/W patch/p source/s conflict= {_PATHS}")
_RESET = Syntax("q", f"hard merge {_PATHS}")
_CLEAN = Syntax("dfinqxXe:", "force/f interactive/i quiet/q dry-run/n no-dry-run exclude/e")
_CHECKOUT_INDEX = Syntax("afqu", "all/a force/f stdin prefix=")
_READ_TREE = Syntax("u", f"reset {_RECURSE}")
_STASH = Syntax(
    "akpquSm:",
    "all/a keep-index/k no-keep-index patch/p quiet/q include-untracked/u staged/S message/m "
    "pathspec-from-file= pathspec-file-nul",
)
_FORCE = Syntax("fqj:", "force/f quiet/q jobs/j depth= reference= filter= ref-format=")
_ADD = Syntax("Afuv", "all/A force/f update/u verbose/v")
_PATTERN = re.compile(r"^:|[*?\[]")
_STASH_VERBS = "apply branch clear create drop export import list pop show store".split()
_MAY_REPEAT = re.compile(r"\b(?:for|while|until|repeat|select|find|xargs|parallel|watch)\b")
_EVERY_STASH = Discard("stashes")
# The options with which a subcommand discards, or writes files that it does not name.
_DISCARDING_OPTIONS = {
    "checkout": (_CHECKOUT, "f p pathspec-from-file"),
    "checkout-index": (_CHECKOUT_INDEX, "f"),
    "read-tree": (_READ_TREE, "reset"),
    "reset": (_RESET, "hard merge"),
    "restore": (_RESTORE, "p pathspec-from-file"),
    "rm": (_RESTORE, "pathspec-from-file"),
    "submodule": (_FORCE, "f"),
    "switch": (_SWITCH, "f"),
    "worktree": (_FORCE, "f"),
}
_DISCARDING_WORDS = {
    "reflog": {"delete", "drop", "expire"},
    "stash": {"clear", "drop"},
    "update-ref": {"refs/stash"},
}


def spells_the_loss(words: Sequence[str]) -> bool:
    """Tell whether these words after `git` rule out the subcommand's harmless uses."""
    name, args = words[0], [Word(each) for each in words[1:]]
    if name == "submodule" and "foreach" in words:
        return any(spells_the_loss(each) for each in _run_in_each(args))
    if name in _DISCARDING_WORDS:
        return not _DISCARDING_WORDS[name].isdisjoint(words)
    if name == "clean":
        return not _CLEAN.skim(args).has("n")
    if name not in _DISCARDING_OPTIONS:
        return True
    syntax, options = _DISCARDING_OPTIONS[name]
    parsed = syntax.skim(args)
    if parsed.has("S") and not parsed.has("W"):
        return False
    takes_any_path = words[-1] == "--" or any(map(_is_whole_folder, words[1:]))
    return parsed.has(*options.split()) or (name in ("checkout", "restore") and takes_any_path)


def only_stashes(argv: Argv) -> bool:
    """Tell whether the command only stashes.

    Such work can be brought back, so it may be anybody's.
    """
    return list(argv[:2]) == [Word("git"), Word("stash")] and _stashed(argv[2:]) is not None


def question(hazard: Hazard, shell: Findings) -> Discard | None:
    """Return what to ask git. In a loop, one name stands for another stash each time."""
    discard = hazard.discard
    if discard is not None and discard.what == "stashes" and _MAY_REPEAT.search(shell.source):
        return discard._replace(revision=None)
    return discard


def at_worst(argv: Argv, shell: Findings) -> list[Discard]:
    """List all that may leave the workspace, where git cannot be asked about the command itself."""
    name, args = argv[1].text if argv[1:] and argv[0] == Word("git") else "", argv[2:]
    is_stash = name == "stash" and not (args and args[0].fixed and args[0].text in _STASH_VERBS)
    if not is_stash and name not in _IN_THE_WORK_TREE:
        return []
    changed = Discard("uncommitted", options=("-uno",), is_stashed=name != "clean")
    found = [changed]
    if is_stash or name == "clean":
        parsed = (_STASH if is_stash else _CLEAN).parse(args)
        frees_files = any(each.path.endswith(".gitignore") for each in shell.writes)
        if parsed is None or parsed.has("a", "x", "X"):
            found.append(changed._replace(options=("-uall", "--ignored")))
        elif parsed.has("u") or not is_stash:
            found.append(changed._replace(options=_with_ignored("-uall", frees_files)))
    for each in shell.invocations:
        if each[0] == Word("git") and each[1:] and each[1].text in ("add", "stage", "update-index"):
            found += _added(each[2:], changed)
    return found


def _with_ignored(untracked: str, counts_ignored: bool) -> tuple[str, ...]:
    return (untracked, "--ignored") if counts_ignored else (untracked,)


def _added(args: Argv, changed: Discard) -> list[Discard]:
    """List the untracked files that `git add` may hand to git, from whichever folder."""
    parsed = _ADD.parse(args)
    if parsed is not None and parsed.has("u"):
        return []
    paths = parsed.operands if parsed else []
    names = [posixpath.basename(each.text.rstrip("/")) for each in paths]
    is_plain = all(
        each.known and not re.search(r"^/|\.\.|\\", each.text) and not _is_broad(each.text)
        for each in paths
    )
    anywhere = (f":(top,glob,icase)**/{name}{end}" for name in names for end in ("", "/**"))
    options = _with_ignored("-uall", parsed is None or parsed.has("f"))
    return [changed._replace(paths=tuple(anywhere) if is_plain else (), options=options)]


def _checkout(args: list[Word], invocation: Invocation) -> None:
    separator = args.index(Word("--")) if Word("--") in args else len(args)
    parsed, paths = _CHECKOUT.skim(args[:separator]), args[separator + 1 :]
    operands, reach = parsed.operands, _reach(parsed)
    if parsed.has("p") and not paths and not _any_path(operands, invocation):
        operands = [*operands, Word(":/")]
    if parsed.has("pathspec-from-file"):
        invocation.discard(None)
    elif paths:
        _restore_paths(paths, operands[:1], parsed, invocation)
    elif not parsed.has("b", "B", "orphan") and _any_path(operands, invocation):
        # Only git can tell whether the first word is a branch or a path.
        _discard(invocation, Discard("paths", ambiguous=True, submodules=reach), operands)
    if parsed.has("f") and not paths and len(operands) < 2:
        _discard(invocation, _everything(parsed)._replace(ambiguous=True))


def _switch(args: list[Word], invocation: Invocation) -> None:
    parsed = _SWITCH.skim(args)
    if parsed.has("f"):
        _discard(invocation, _everything(parsed))


def _restore(args: list[Word], invocation: Invocation) -> None:
    parsed = _RESTORE.skim(args)
    if parsed.has("S") and not parsed.has("W"):
        return
    if parsed.has("pathspec-from-file"):
        invocation.discard(None)
    source = parsed.values("s")[-1:] or ([Word("HEAD")] if parsed.has("S") else [])
    paths = parsed.operands or ([Word(":/")] if parsed.has("p") else [])
    _restore_paths(paths, source, parsed, invocation)


def _reset(args: list[Word], invocation: Invocation) -> None:
    parsed = _RESET.skim(args)
    if parsed.has("hard", "merge"):
        _discard(invocation, _everything(parsed))
    if not parsed.has("hard"):
        invocation.note_git("staged")


def _clean(args: list[Word], invocation: Invocation) -> None:
    parsed = _CLEAN.skim(args)
    if _CLEAN.parse(args) is None or not all(each.known for each in parsed.values("e")):
        return invocation.discard(None)
    if parsed.has("n") and not parsed.has("no-dry-run") and Word("-n") not in parsed.values("e"):
        return None
    return _discard(invocation, _untracked(parsed), parsed.operands)


def _checkout_index(args: list[Word], invocation: Invocation) -> None:
    parsed = _CHECKOUT_INDEX.skim(args)
    if parsed.has("f") and parsed.has("stdin", "prefix"):
        invocation.discard(None)
    elif parsed.has("f"):
        _discard(invocation, Discard("paths"), [Word(".")] if parsed.has("a") else parsed.operands)


def _read_tree(args: list[Word], invocation: Invocation) -> None:
    parsed = _READ_TREE.skim(args)
    if parsed.has("u") and parsed.has("reset"):
        _discard(invocation, _everything(parsed))


def _stash(args: list[Word], invocation: Invocation) -> None:
    verb = args[0].text if args else ""
    if (stashed := _stashed(args)) is not None:
        parsed = _STASH.parse(stashed)
        if parsed is None:
            invocation.discard(None)
        else:
            untracked = "-uall" if parsed.has("u", "a") else "-uno"
            options = _with_ignored(untracked, parsed.has("a"))
            discard = Discard("uncommitted", options=options, is_stashed=True)
            _discard(invocation, discard, [] if verb == "save" else parsed.operands)
        invocation.note_git("stash")
    elif not args[0].fixed:
        invocation.discard(None)
    elif verb in ("drop", "clear"):
        names = _STASH.skim(args[1:]).operands or [Word("0")]
        is_one = verb == "drop" and names[0].fixed and not invocation.has_noted_git("dropped")
        _drop(invocation, names[0].text if is_one else None)
    elif verb in ("pop", "apply", "branch"):
        invocation.note_git("staged")
        if verb != "apply":
            invocation.note_git("dropped")
    elif verb in ("store", "import"):
        invocation.note_git("stash")


def _stashed(args: Argv) -> Argv | None:
    """Return the arguments of `git stash push`, if that is what this command is."""
    if not args or args[0].text[:1] == "-":
        return args
    return args[1:] if args[0] in (Word("push"), Word("save")) else None


def _drop(invocation: Invocation, name: str | None = None) -> None:
    is_new = invocation.has_noted_git("stash")
    invocation.discard(None if is_new else _EVERY_STASH._replace(revision=name))
    invocation.note_git("dropped")


def _reflog(args: list[Word], invocation: Invocation) -> None:
    """Report `git reflog`, which can drop stashes, since those are the entries of one log."""
    texts = {word.text for word in args}
    may_be_stash = "--all" in texts or any("stash" in each.text or not each.known for each in args)
    if may_be_stash and texts & _DISCARDING_WORDS["reflog"] and not texts & {"-n", "--dry-run"}:
        _drop(invocation)


def _update_ref(args: list[Word], invocation: Invocation) -> None:
    if Word("refs/stash") in args:
        _drop(invocation)


def _worktree(args: list[Word], invocation: Invocation) -> None:
    parsed = _FORCE.skim(args[1:])
    if args[:1] == [Word("move")]:
        invocation.note_git("moved")
    elif args[:1] == [Word("remove")] and parsed.has("f"):
        names = parsed.operands
        is_known = all(each.known for each in names) and not invocation.has_noted_git("moved")
        paths = tuple(each.text for each in names if is_known)
        invocation.discard(Discard("worktrees", paths=paths))


def _submodule(args: list[Word], invocation: Invocation) -> None:
    parsed = _FORCE.skim(args)
    verb = parsed.operands[0].text if parsed.operands else ""
    changed = Discard("everything", submodules="only")
    if verb == "foreach":
        for name, *rest in filter(spells_the_loss, _run_in_each(args)):
            if name == "clean":
                untracked = _untracked(_CLEAN.skim([Word(each) for each in rest]))
                _discard(invocation, untracked._replace(submodules="only"))
            elif name in _DISCARDING_WORDS:
                _discard(invocation, _EVERY_STASH._replace(submodules="only"))
            else:
                _discard(invocation, changed)
    elif verb in ("update", "deinit") and parsed.has("f"):
        if verb == "deinit":
            changed = changed._replace(what="uncommitted", options=("-uall",))
        paths = parsed.operands[1:]
        _discard(invocation, changed, paths if all(each.known for each in paths) else [])


def _run_in_each(args: Argv) -> list[list[str]]:
    """Find the discarding subcommands in the script of `git submodule foreach`, however quoted."""
    found = []
    for command in re.split(r"[;&|()`\n]", " ".join(word.text for word in args)):
        words = re.findall(r"""[^\s'"]+""", command)
        start = next((at for at, each in enumerate(words) if program_name(each) == "git"), None)
        for at in range(start + 1, len(words)) if start is not None else ():
            if words[at][0] != "-" and words[at - 1] not in ("-c", "-C"):
                if words[at] in DISCARDING:
                    found.append(words[at:])
                break
    return found


def _restore_paths(
    paths: list[Word], source: list[Word], parsed: Parsed, invocation: Invocation
) -> None:
    """Report each path that is spelt out as a write. For `.` and patterns, git is asked."""
    broad = [each for each in paths if each.known and _is_broad(each.text)]
    for path in paths:
        if path not in broad:
            invocation.write(path, Kind.ENTRY)
    if broad and not all(each.fixed for each in source):
        invocation.discard(None)
    elif broad:
        revision = source[0].text if source else None
        _discard(invocation, Discard("paths", revision, submodules=_reach(parsed)), broad)


def _discard(invocation: Invocation, discard: Discard, paths: Argv = ()) -> None:
    known = all(each.known for each in paths) and not invocation.has_noted_git("staged")
    invocation.discard(
        discard._replace(paths=tuple(each.text for each in paths)) if known else None
    )


def _everything(parsed: Parsed) -> Discard:
    operands = parsed.operands
    revision = operands[0].text if operands and operands[0].known else None
    return Discard("everything", revision, submodules=_reach(parsed))


def _untracked(parsed: Parsed) -> Discard:
    options = [f"-{letter}" for letter in "dfxX" for _ in parsed.values(letter)]
    options += [f"--exclude={each.text}" for each in parsed.values("e")]
    return Discard("untracked", options=tuple(options))


def _reach(parsed: Parsed) -> Literal["never", "if set", "too"]:
    if parsed.has("recurse-submodules"):
        return "too"
    return "never" if parsed.has("no-recurse-submodules") else "if set"


def _is_whole_folder(path: str) -> bool:
    return path == ":/" or posixpath.basename(posixpath.normpath(path)) in (".", "..")


def _is_broad(path: str) -> bool:
    return _PATTERN.search(path) is not None or _is_whole_folder(path)


def _any_path(words: Argv, invocation: Invocation) -> bool:
    return any(each.known and (_is_broad(each.text) or invocation.exists(each)) for each in words)


_IN_THE_WORK_TREE: dict[str, Rule] = {
    "checkout": _checkout,
    "checkout-index": _checkout_index,
    "clean": _clean,
    "read-tree": _read_tree,
    "reset": _reset,
    "restore": _restore,
    "switch": _switch,
}
DISCARDING: dict[str, Rule] = {
    **_IN_THE_WORK_TREE,
    "reflog": _reflog,
    "stash": _stash,
    "submodule": _submodule,
    "update-ref": _update_ref,
    "worktree": _worktree,
}
