"""git, one subcommand at a time."""

from __future__ import annotations

import posixpath
import re

from hookengine.core.footprint import Kind
from hookengine.core.shell.options import Syntax, may_use
from hookengine.core.shell.site import Site
from hookengine.core.shell.syntax import ANYTHING, Word
from hookengine.core.shell.writers import move

_GLOBAL = Syntax(
    "C:c:Ppvh",
    "no-pager/P paginate/p version/v help/h git-dir= work-tree= namespace= config-env= "
    "exec-path? bare no-optional-locks literal-pathspecs no-replace-objects",
    stops_at_operand=True,
)
_HARMLESS_GLOBAL = {"C", "c", "P", "v", "no-optional-locks", "literal-pathspecs"}
_HARMLESS_SETTING = re.compile(r"color\.[\w.]+=\w+|core\.quotepath=\w+|core\.pager=(cat)?", re.I)
_READERS = set(
    "status log show diff blame annotate shortlog whatchanged describe grep ls-files "
    "ls-tree cat-file rev-parse rev-list merge-base name-rev show-ref show-branch "
    "for-each-ref cherry diff-tree diff-files diff-index range-diff count-objects "
    "check-ignore check-attr check-ref-format var version".split()
)
# These have no option that writes or runs anything, so their arguments need not be known.
_ALWAYS_READ = {"status", "ls-files", "ls-tree", "merge-base", "check-ignore", "describe"}
_ACTING = "output ext-diff textconv filters open-files-in-pager show-signature help"
# The first operands that make a subcommand read-only. "" stands for no operand.
_VERBS = {
    "stash": {"list", "show"},
    "worktree": {"list"},
    "remote": {"", "get-url"},
    "submodule": {"", "status"},
    "notes": {"", "list", "show"},
    "bisect": {"log"},
}
_FILTERS = "contains no-contains merged no-merged points-at"
_LISTINGS = {
    "branch": Syntax(
        "arvli",
        f"all remotes verbose list/l show-current ignore-case sort= format= color? no-color "
        f"column? no-column abbrev? no-abbrev {_FILTERS}",
    ),
    "tag": Syntax("ln?i", f"list/l ignore-case sort= format= color? column? {_FILTERS}"),
}
_CONFIG = Syntax(
    "lzf:",
    "list/l get get-all get-regexp get-urlmatch global local system worktree file/f show-origin "
    "show-scope name-only null bool int type= default= includes all",
)
_PATH_WRITERS = {
    "rm": Syntax("rfqn", "force quiet cached dry-run/n ignore-unmatch"),
    "restore": Syntax("SWqs:", "staged/S worktree/W quiet source/s ours theirs"),
    "mv": Syntax("fkvn", "force verbose dry-run/n"),
}


def git(args: list[Word], site: Site) -> None:
    parsed = _GLOBAL.parse(args)
    if parsed is None:
        return site.opaque()
    settings = parsed.values("c", "config-env")
    plain = set(parsed.options) <= _HARMLESS_GLOBAL and all(
        each.known and _HARMLESS_SETTING.fullmatch(each.text) for each in settings
    )
    if not parsed.operands:
        return None if plain else site.opaque()
    name, rest = parsed.operands[0], parsed.operands[1:]
    if not plain:
        site.runs_inline_code()
        return site.opaque()
    if name.fixed and _only_reads(name.text, rest):
        return None
    site.opaque([Word("git"), *parsed.operands])
    if name.text in ("rebase", "submodule", "bisect", "config", "filter-branch", "difftool"):
        site.runs_inline_code()
    return _report_writes(name.text, rest, parsed.values("C"), site)


def git_invocations(args: list[Word]) -> list[list[Word]]:
    """What git is asked to do, with its own options taken off."""
    parsed = _GLOBAL.parse(args)
    settings = parsed.values("c", "config-env") if parsed else []
    aliased = any("alias." in each.text.lower() or "=" not in each.text for each in settings)
    if parsed is None or aliased:
        return [[Word("git"), ANYTHING]]
    asked = [parsed.operands]
    texts = {word.text for word in parsed.operands[1:]}
    verb = parsed.operands[0].text if parsed.operands else ""
    if verb in ("send-pack", "http-push") or (verb in ("subtree", "lfs") and "push" in texts):
        asked.append([Word("push")])
    if verb == "config" and not _reads_config(parsed.operands[1:]):
        # An alias is a new name for whatever it is set to.
        aliases = any(text.lower().startswith("alias.") for text in texts)
        asked += [[Word(each) for each in text.split()] for text in texts if aliases]
    return [[Word("git"), *words] for words in asked]


def _only_reads(name: str, args: list[Word]) -> bool:
    if name in _ALWAYS_READ:
        return not any(word.text == "--help" for word in args)
    if name in _LISTINGS:
        parsed = _LISTINGS[name].parse(args)
        return parsed is not None and (
            not parsed.operands or parsed.has("l", "n", *_FILTERS.split())
        )
    if name == "config":
        return _reads_config(args)
    # `--text` and `--filter` are options of their own, not abbreviations.
    suspects = [word for word in args if word.text.partition("=")[0] not in ("--text", "--filter")]
    if may_use(suspects, "O" if name == "grep" else "", _ACTING, valued="ef"):
        return False
    operands = [word.text if word.fixed else "?" for word in args if word.text[:1] != "-"]
    if name == "reflog":
        return not {"expire", "delete", "drop", "write", "?"} & set(operands)
    if name == "symbolic-ref":
        return len(operands) == 1 and operands != ["?"] and not may_use(args, "dm", "delete")
    if name in _VERBS:
        verb = operands[0] if operands else ""
        # `git stash -m list` stashes, so the verb must come before any option.
        return verb in _VERBS[name] and (not verb or args[0].text == verb)
    return name in _READERS


def _reads_config(args: list[Word]) -> bool:
    parsed = _CONFIG.parse(args)
    if parsed is None or not all(word.fixed for word in parsed.operands):
        return False
    texts = [word.text for word in parsed.operands]
    # Git stops reading options at the first operand: `config a.b --get` sets a value.
    if texts and texts[0] not in ("get", "list") and args[-len(texts) :] != parsed.operands:
        return False
    if parsed.has("l", "get", "get-all", "get-regexp", "get-urlmatch"):
        return True
    return texts[:1] in (["get"], ["list"]) or (len(texts) == 1 and "." in texts[0])


def _report_writes(name: str, args: list[Word], folders: list[Word], site: Site) -> None:
    """Hold to the scope the paths that are spelt out. The command stays opaque besides."""

    def placed(word: Word) -> Word:
        path = posixpath.join(*(each.text for each in (*folders, word)))
        return Word(path, known=word.known and all(each.fixed for each in folders))

    for word, following in zip(args, [*args[1:], ANYTHING], strict=False):
        if word.text == "--output" or word.text.startswith("--output="):
            attached = word._replace(text=word.text.removeprefix("--output="))
            site.write(placed(attached if "=" in word.text else following), Kind.CONTENT)
    paths: list[Word] = []
    if name == "checkout" and Word("--") in args:
        paths = args[args.index(Word("--")) + 1 :]
    elif name in _PATH_WRITERS and (parsed := _PATH_WRITERS[name].parse(args)):
        index_only = parsed.has("cached", "n") or (parsed.has("S") and not parsed.has("W"))
        paths = [] if index_only else parsed.operands
    if name == "mv" and paths:
        return move([Word("--"), *map(placed, paths)], site)
    for path in paths:
        is_pathspec = re.search(r"^:|[*?]", path.text)
        site.write(ANYTHING if is_pathspec else placed(path), Kind.ENTRY)
    return None
