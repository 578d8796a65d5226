"""Read git's own options, and report what its subcommand does to the work tree."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import dropwhile

from hookengine.core.shell.findings import Argv, program_name
from hookengine.core.shell.git_discarding import DISCARDING
from hookengine.core.shell.git_reading import only_reads, options_after_dashes, reads_config
from hookengine.core.shell.invocation import Invocation, Rule
from hookengine.core.shell.options import Syntax
from hookengine.core.shell.patching import git_apply
from hookengine.core.shell.syntax import ANYTHING, Word
from hookengine.core.shell.writers import move
from hookengine.core.writes import Kind

_GLOBAL = Syntax(
    "C:c:Ppvh",
    "no-pager/P paginate/p version/v help/h git-dir= work-tree= namespace= config-env= "
    "exec-path? bare no-optional-locks literal-pathspecs glob-pathspecs noglob-pathspecs "
    "icase-pathspecs no-replace-objects no-lazy-fetch no-advice",
    stops_at_operand=True,
)
_HARMLESS_GLOBAL = {"C", "c", "P", "v", "no-optional-locks", "literal-pathspecs"}
_HARMLESS_SETTING = re.compile(r"color\.[\w.]+=\w+|core\.quotepath=\w+|core\.pager=(cat)?", re.I)
_RUN_WHAT_THEY_ARE_GIVEN = ("rebase", "config", "filter-branch", "difftool", "for-each-repo")
_BEFORE_A_COMMAND = {"submodule": "foreach", "submodule--helper": "foreach", "bisect": "run"}
_TAKES_A_COMMAND = Syntax("x:", "exec/x extcmd/x")
_FOR_EACH_REPO = Syntax("", "config= keep-going", stops_at_operand=True)
_REMOVE = Syntax("rfqn", "cached no-cached dry-run/n no-dry-run pathspec-from-file=")
_MOVE = Syntax("fkvn", "dry-run/n no-dry-run")
_MAIL = Syntax("3kqs", "3way keep keep-cr quiet signoff whitespace= ignore-whitespace")
_OUTPUT = Syntax("", "output= output-directory= output-indicator-new=")
# After these, git's present answer about uncommitted work no longer holds.
_CHANGE_THE_INDEX = {"add", "stage", "rm", "mv", "restore", "update-index", "read-tree"}


def git(args: list[Word], invocation: Invocation) -> None:
    parsed = _GLOBAL.parse(args)
    if parsed is None:
        return invocation.opaque()
    plain = {name for name, _ in parsed.options} <= _HARMLESS_GLOBAL and all(
        each.known and _HARMLESS_SETTING.fullmatch(each.text) for each in parsed.values("c")
    )
    if not parsed.operands:
        return None if plain else invocation.opaque()
    name, rest = parsed.operands[0], parsed.operands[1:]
    for folder in parsed.values("C"):
        invocation.change_folder(folder)
    if parsed.has("work-tree"):
        invocation.change_folder(ANYTHING)
    reads = name.fixed and only_reads(name.text, rest)
    # A repository's settings can name programs that even `git status` runs.
    if plain and reads and invocation.in_trusted_repository():
        return None
    invocation.known_as([Word("git"), *parsed.operands], plainly=plain)
    invocation.opaque()
    if not plain or name.text in _RUN_WHAT_THEY_ARE_GIVEN or handed_on([Word("git"), name, *rest]):
        invocation.runs_inline_code()
    return None if reads else report_writes(name.text, rest, invocation)


def invocations_of(argv: list[Word]) -> list[Argv]:
    """Return the commands that this one amounts to. For any program but git, that is itself."""
    args = as_git(argv)
    if args is None:
        return [argv]
    return [*_asked_of_git(args), *([argv] if args != argv[1:] else [])]


def handed_on(argv: Argv) -> Argv:
    """Return what git runs in each submodule, or for each step of a search or a rebase.

    `argv` has none of git's own options. A command that is all one text comes back as one word.
    """
    if argv[0] != Word("git") or len(argv) < 3:
        return []
    verb, rest = argv[1].text, list(argv[2:])
    if verb in ("rebase", "difftool"):
        return _TAKES_A_COMMAND.skim(rest).values("x")
    action, *command = _without_options(rest) or [Word("")]
    if verb not in _BEFORE_A_COMMAND or (action.known and action.text != _BEFORE_A_COMMAND[verb]):
        return []
    command = [action] if action.splits else _without_options(command)
    if len(command) > 1 and command[0].known:
        # The first word is text for a shell, and the others are added to it.
        return [*map(Word, command[0].text.split()), *command[1:]]
    return command


def _without_options(args: list[Word]) -> list[Word]:
    return list(dropwhile(lambda word: word.text.startswith("-"), args))


def as_git(argv: list[Word]) -> list[Word] | None:
    """Return git's arguments if this is git.

    Each subcommand is also a program, such as `git-push`.
    """
    program, dash, verb = program_name(argv[0].text).partition("-")
    if not argv[0].known or program != "git":
        return None
    return [Word(verb), *argv[1:]] if dash else argv[1:]


def without_own_options(args: Sequence[Word]) -> list[Word]:
    parsed = _GLOBAL.parse(args)
    return list(args) if parsed is None else parsed.operands


def _asked_of_git(args: list[Word]) -> list[list[Word]]:
    """Return what git is asked to do, with its own options taken off."""
    parsed = _GLOBAL.parse(args)
    settings = parsed.values("c", "config-env") if parsed else []
    aliased = any("alias." in each.text.lower() or "=" not in each.text for each in settings)
    if parsed is None or aliased:
        return [[Word("git"), ANYTHING]]
    asked = [parsed.operands]
    texts = {word.text for word in parsed.operands[1:]}
    verb = parsed.operands[0].text if parsed.operands else ""
    if verb == "for-each-repo":
        inner = _FOR_EACH_REPO.parse(parsed.operands[1:])
        if inner is None or Word(verb) in inner.operands:
            return [[Word("git"), ANYTHING]]
        return [[Word("git"), *parsed.operands], *_asked_of_git(inner.operands)]
    pushes_too = verb in ("subtree", "lfs") and "push" in texts
    if verb in ("send-pack", "http-push") or pushes_too:
        asked.append([Word("push")])
    if verb == "config" and not reads_config(parsed.operands[1:]):
        # An alias is a new name for whatever it is set to.
        aliases = any(text.lower().startswith("alias.") for text in texts)
        asked += [[Word(each) for each in text.split()] for text in texts if aliases]
    return [[Word("git"), *words] for words in asked]


def report_writes(name: str, args: list[Word], invocation: Invocation) -> None:
    for words in (args, [each for each in options_after_dashes(name, args) if each != Word("--")]):
        for output in _OUTPUT.skim(words).values("output"):
            invocation.write(output, Kind.CONTENT)
    if name in _RULES:
        _RULES[name](args, invocation)
    sets_recursion = name == "config" and any("submodule" in each.text.lower() for each in args)
    if name in _CHANGE_THE_INDEX or sets_recursion:
        invocation.note_git("staged")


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


def _apply_mail(args: list[Word], invocation: Invocation) -> None:
    """Report the patch of `git am`. Its other forms, such as `--continue`, show no patch."""
    if (parsed := _MAIL.parse(args)) is not None:
        git_apply([Word("--"), *parsed.operands], invocation)


_RULES: dict[str, Rule] = {
    **DISCARDING,
    "am": _apply_mail,
    "apply": git_apply,
    "mv": _move,
    "rm": _remove,
}
