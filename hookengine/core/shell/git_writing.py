"""What git's subcommands do to the files in the work tree. They all stay opaque besides."""

from __future__ import annotations

import re

from hookengine.core.shell.git_discarding import DISCARDING
from hookengine.core.shell.git_reading import options_after_dashes
from hookengine.core.shell.invocation import Invocation, Rule
from hookengine.core.shell.options import Syntax
from hookengine.core.shell.patching import git_apply
from hookengine.core.shell.syntax import ANYTHING, Word
from hookengine.core.shell.writers import move
from hookengine.core.writes import Kind

_REMOVE = Syntax("rfqn", "cached no-cached dry-run/n no-dry-run pathspec-from-file=")
_MOVE = Syntax("fkvn", "dry-run/n no-dry-run")
_MAIL = Syntax("3kqs", "3way keep keep-cr quiet signoff whitespace= ignore-whitespace")
_OUTPUT = Syntax("", "output= output-directory= output-indicator-new=")
# After these, git's present answer about uncommitted work no longer holds.
_CHANGE_THE_INDEX = {"add", "stage", "rm", "mv", "restore", "update-index", "read-tree"}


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
    """`git am`. Its other forms, such as `--continue`, show no patch."""
    if (parsed := _MAIL.parse(args)) is not None:
        git_apply([Word("--"), *parsed.operands], invocation)


_RULES: dict[str, Rule] = {
    **DISCARDING,
    "am": _apply_mail,
    "apply": git_apply,
    "mv": _move,
    "rm": _remove,
}
