"""List the forms of git's subcommands that only read."""

from __future__ import annotations

import re

from hookengine.core.shell.options import Parsed, Syntax
from hookengine.core.shell.syntax import Word

# Git is not regular about whether a value may be the next word. So most values are written as
# optional here: a separate one is then checked as the operand or the option that it looks like.
_DIGITS = "0123456789"
_DIFF = (
    "patch no-patch raw patch-with-raw patch-with-stat unified? stat? stat-width? stat-count? "
    "stat-name-width? stat-graph-width? compact-summary numstat shortstat dirstat? summary "
    "name-only name-status submodule? color? no-color color-moved? no-color-moved color-moved-ws? "
    "word-diff? word-diff-regex? color-words? no-renames find-renames? find-copies? "
    "find-copies-harder break-rewrites? irreversible-delete check full-index binary abbrev? "
    "no-abbrev diff-filter? diff-algorithm? minimal patience histogram pickaxe-all pickaxe-regex "
    "find-object? relative? no-relative text ignore-cr-at-eol ignore-space-at-eol "
    "ignore-space-change ignore-all-space ignore-blank-lines ignore-matching-lines? "
    "inter-hunk-context? function-context exit-code quiet no-ext-diff no-textconv "
    "ignore-submodules? src-prefix? dst-prefix? no-prefix default-prefix ws-error-highlight? "
    "cached staged merge-base no-index base ours theirs cc combined-all-paths diff-merges? "
    "no-diff-merges root no-commit-id"
)
_REVISIONS = (
    "all branches? tags? remotes? glob? exclude? not reflog stdin max-count? skip? since? after? "
    "until? before? author? committer? grep? grep-reflog? all-match invert-grep regexp-ignore-case "
    "basic-regexp extended-regexp fixed-strings perl-regexp merges no-merges min-parents? "
    "max-parents? first-parent cherry cherry-mark cherry-pick left-only right-only left-right "
    "walk-reflogs merge boundary simplify-by-decoration simplify-merges full-history dense sparse "
    "ancestry-path? date-order author-date-order topo-order reverse no-walk? do-walk objects "
    "count parents children graph pretty? format? oneline abbrev-commit no-abbrev-commit date? "
    "relative-date encoding? notes? no-notes decorate? no-decorate decorate-refs? "
    "decorate-refs-exclude? source follow full-diff mailmap no-mailmap use-mailmap timestamp "
    "no-show-signature filter? no-commit-header header"
)
_HISTORY = Syntax(f"{_DIGITS}abcgimpqrstuvwzDEFPRWn?l?B?C?G?I?L?M?S?U?X?", f"{_DIFF} {_REVISIONS}")
_FILTERS = "contains? no-contains? merged? no-merged? points-at?"
_SORTED = f"sort= format= color? no-color ignore-case {_FILTERS}"
_BLAME = Syntax(
    "bcefklnpstwL?M?C?",
    "root show-stats porcelain line-porcelain incremental show-name show-number show-email "
    "abbrev? date? reverse first-parent since? ignore-rev? ignore-revs-file? color-lines "
    "color-by-age minimal no-textconv no-progress",
)
# Any operands will do for these.
READERS = {
    **dict.fromkeys(
        "log show diff whatchanged rev-list diff-tree diff-files diff-index range-diff".split(),
        _HISTORY,
    ),
    **dict.fromkeys(("blame", "annotate"), _BLAME),
    "shortlog": Syntax(f"{_DIGITS}cenisw?", f"summary numbered email group? {_REVISIONS}"),
    "grep": Syntax(
        f"{_DIGITS}acEFGhHiIlLnoPpqrvwWze:f:A:B:C:m:",
        "cached no-index untracked exclude-standard no-exclude-standard recurse-submodules text "
        "ignore-case word-regexp invert-match full-name extended-regexp basic-regexp perl-regexp "
        "fixed-strings line-number column files-with-matches name-only files-without-match null "
        "only-matching count color? no-color break heading show-function function-context "
        "context/C after-context/A before-context/B max-count/m max-depth= threads= and or not "
        "all-match quiet no-textconv",
    ),
    "cat-file": Syntax(
        "eptsz", "batch? batch-check? batch-all-objects buffer unordered follow-symlinks"
    ),
    "rev-parse": Syntax(
        "q",
        "verify quiet short? abbrev-ref? symbolic symbolic-full-name all branches? tags? remotes? "
        "show-toplevel show-prefix show-cdup show-superproject-working-tree show-object-format? "
        "git-dir git-common-dir absolute-git-dir git-path? path-format? is-inside-work-tree "
        "is-inside-git-dir is-bare-repository is-shallow-repository revs-only no-revs not",
    ),
    "name-rev": Syntax("", "name-only tags refs? exclude? all always no-undefined annotate-stdin"),
    "show-ref": Syntax(
        "dqs?", "head heads branches tags dereference hash? verify exists quiet abbrev?"
    ),
    "show-branch": Syntax(
        "ar", "all remotes current list more? merge-base independent no-name topics"
    ),
    "for-each-ref": Syntax("", f"count= exclude= shell python {_SORTED}"),
    "cherry": Syntax("v", "verbose abbrev?"),
    "count-objects": Syntax("vH", "verbose human-readable"),
    "check-attr": Syntax("az", "all cached stdin"),
    "check-ref-format": Syntax("", "branch normalize allow-onelevel refspec-pattern"),
    "var": Syntax("l"),
    "version": Syntax("", "build-options"),
}
# No option of these writes or runs anything, so a variable may stand among their arguments.
ALWAYS_READERS = {
    "status": Syntax(
        "bsvzu?",
        "short branch porcelain? long verbose untracked-files? ignored? ignore-submodules? null "
        "show-stash column? no-column ahead-behind no-ahead-behind renames no-renames",
    ),
    "ls-files": Syntax(
        "cdfikmostuvzx:X:",
        "cached deleted modified others ignored stage unmerged killed directory "
        "no-empty-directory exclude/x exclude-from/X exclude-standard error-unmatch full-name eol "
        "recurse-submodules deduplicate abbrev? format? with-tree?",
    ),
    "ls-tree": Syntax(
        "dlrtz", "long name-only name-status object-only full-name full-tree abbrev? format?"
    ),
    "merge-base": Syntax("a", "all octopus independent is-ancestor fork-point"),
    "check-ignore": Syntax("nqvz", "quiet verbose stdin non-matching no-index"),
    "describe": Syntax(
        "", "all tags contains always long exact-match first-parent abbrev? dirty? match? exclude?"
    ),
}
# Each with the verbs that only read, and their options. "" stands for no verb.
WITH_VERBS = {
    "stash": {"list": _HISTORY, "show": Syntax("pu", f"include-untracked only-untracked {_DIFF}")},
    "worktree": {"list": Syntax("vz", "porcelain verbose")},
    "remote": {"": Syntax("v", "verbose"), "get-url": Syntax("", "push all")},
    "submodule": {"": Syntax(), "status": Syntax("", "cached recursive")},
    "notes": dict.fromkeys(("", "list", "show"), Syntax()),
    "bisect": {"log": Syntax()},
    "reflog": dict.fromkeys(("show", "list", "exists"), _HISTORY),
}
LISTINGS = {
    "branch": Syntax(
        "arvli",
        f"all remotes verbose list/l show-current column? no-column abbrev? no-abbrev {_SORTED}",
    ),
    "tag": Syntax("ln?i", f"list/l column? {_SORTED}"),
}
_SYMBOLIC_REF = Syntax("q", "quiet short no-recurse")
_CONFIG = Syntax(
    "lzf:",
    "list/l get get-all get-regexp get-urlmatch global local system worktree file/f show-origin "
    "show-scope name-only null bool int type= default= includes all",
)
# To these, all that follows `--` is a path. Others may hand it on to a command that takes it for
# options, as `git stash list` does to `git log`.
_STOP_AT_DASHES = {
    *"log show diff whatchanged rev-list diff-tree diff-files diff-index shortlog grep".split(),
    *"rev-parse check-attr check-ignore status ls-files ls-tree".split(),
}
# These placeholders have gpg check a signature.
_RUNS_GPG = re.compile(r"%[-+ ]?G|%\(\*?signature|^-?\*?signature")


def only_reads(name: str, args: list[Word]) -> bool:
    if any(word.may_be_option or word.text[:1] == "-" for word in options_after_dashes(name, args)):
        return False
    if name in ALWAYS_READERS:
        # In first place, the variable might be `--help`, which starts a viewer.
        known = [word if word.known or not at else Word("x") for at, word in enumerate(args)]
        return _parse(ALWAYS_READERS[name], known) is not None
    if name in READERS:
        return _parse(READERS[name], args) is not None
    if name in WITH_VERBS:
        return _verb_only_reads(name, args)
    if name in LISTINGS:
        parsed = _parse(LISTINGS[name], args)
        lists = parsed and parsed.has("l", "n", *_FILTERS.replace("?", "").split())
        return parsed is not None and bool(lists or not parsed.operands)
    if name == "symbolic-ref":
        parsed = _SYMBOLIC_REF.parse(args)
        return parsed is not None and [word.fixed for word in parsed.operands] == [True]
    return name == "config" and reads_config(args)


def options_after_dashes(name: str, args: list[Word]) -> list[Word]:
    """Return the words after `--` that git may read as options all the same."""
    if name in _STOP_AT_DASHES or Word("--") not in args:
        return []
    words = args[args.index(Word("--")) + 1 :]
    # In `git blame -- FILE REVISION`, only the first is a path.
    starts_with_path = name in ("blame", "annotate") and words and not words[0].splits
    return words[1:] if starts_with_path and words[0].glob is None else words


def reads_config(args: list[Word]) -> bool:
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


def _verb_only_reads(name: str, args: list[Word]) -> bool:
    # `git stash -m list` stashes, so the verb must come first.
    verbs, first = WITH_VERBS[name], args[0] if args else Word("")
    if first.fixed and first.text and first.text in verbs:
        return _parse(verbs[first.text], args[1:]) is not None
    if name == "reflog":
        # Without a verb it shows. Any bare word may be a verb, in some release.
        parsed = _parse(_HISTORY, args)
        return parsed is not None and all(
            word.fixed and re.search(r"[^a-z-]|^main$|^master$", word.text)
            for word in parsed.operands[:1]
        )
    parsed = _parse(verbs[""], args) if "" in verbs else None
    return parsed is not None and not parsed.operands


def _parse(syntax: Syntax, args: list[Word]) -> Parsed | None:
    parsed = syntax.parse(args)
    formats = parsed.values("format", "pretty", "sort", "group") if parsed else []
    return (
        parsed if all(each.known and not _RUNS_GPG.search(each.text) for each in formats) else None
    )
