"""git: its own options, and which subcommand they lead to."""

from __future__ import annotations

import re
from collections.abc import Sequence

from hookengine.core.shell.findings import Argv, program_name
from hookengine.core.shell.git_reading import only_reads, reads_config
from hookengine.core.shell.git_writing import report_writes
from hookengine.core.shell.invocation import Invocation
from hookengine.core.shell.options import Syntax
from hookengine.core.shell.syntax import ANYTHING, Word

_GLOBAL = Syntax(
    "C:c:Ppvh",
    "no-pager/P paginate/p version/v help/h git-dir= work-tree= namespace= config-env= "
    "exec-path? bare no-optional-locks literal-pathspecs glob-pathspecs noglob-pathspecs "
    "icase-pathspecs no-replace-objects no-lazy-fetch no-advice",
    stops_at_operand=True,
)
_HARMLESS_GLOBAL = {"C", "c", "P", "v", "no-optional-locks", "literal-pathspecs"}
_HARMLESS_SETTING = re.compile(r"color\.[\w.]+=\w+|core\.quotepath=\w+|core\.pager=(cat)?", re.I)
_RUN_WHAT_THEY_ARE_GIVEN = ("rebase", "submodule", "bisect", "config", "filter-branch", "difftool")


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
    for folder in [*parsed.values("C"), *[ANYTHING] * parsed.has("work-tree")]:
        invocation.change_folder(folder)
    reads = name.fixed and only_reads(name.text, rest)
    # A repository's settings can name programs that even `git status` runs.
    if plain and reads and invocation.in_trusted_repository():
        return None
    invocation.known_as([Word("git"), *parsed.operands], plainly=plain)
    invocation.opaque()
    if not plain or name.text in _RUN_WHAT_THEY_ARE_GIVEN:
        invocation.runs_inline_code()
    return None if reads else report_writes(name.text, rest, invocation)


def invocations_of(argv: list[Word]) -> list[Argv]:
    """The commands that this one amounts to. For any program but git, that is itself."""
    args = as_git(argv)
    if args is None:
        return [argv]
    return [*_asked_of_git(args), *([argv] if args != argv[1:] else [])]


def as_git(argv: list[Word]) -> list[Word] | None:
    """Git's arguments, if this is git. Each subcommand is also a program, such as `git-push`."""
    program, dash, verb = program_name(argv[0].text).partition("-")
    if not argv[0].known or program != "git":
        return None
    return [Word(verb), *argv[1:]] if dash else argv[1:]


def without_own_options(args: Sequence[Word]) -> list[Word]:
    parsed = _GLOBAL.parse(args)
    return list(args) if parsed is None else parsed.operands


def _asked_of_git(args: list[Word]) -> list[list[Word]]:
    """What git is asked to do, with its own options taken off."""
    parsed = _GLOBAL.parse(args)
    settings = parsed.values("c", "config-env") if parsed else []
    aliased = any("alias." in each.text.lower() or "=" not in each.text for each in settings)
    if parsed is None or aliased:
        return [[Word("git"), ANYTHING]]
    asked = [parsed.operands]
    texts = {word.text for word in parsed.operands[1:]}
    verb = parsed.operands[0].text if parsed.operands else ""
    pushes_too = verb in ("subtree", "lfs", "for-each-repo") and "push" in texts
    if verb in ("send-pack", "http-push") or pushes_too:
        asked.append([Word("push")])
    if verb == "config" and not reads_config(parsed.operands[1:]):
        # An alias is a new name for whatever it is set to.
        aliases = any(text.lower().startswith("alias.") for text in texts)
        asked += [[Word(each) for each in text.split()] for text in texts if aliases]
    return [[Word("git"), *words] for words in asked]
