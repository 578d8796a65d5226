"""List programs that only read with certain options, and may write or run with others."""

from __future__ import annotations

import re
from collections.abc import Mapping

from hookengine.core.shell.invocation import Invocation, Rule
from hookengine.core.shell.options import Syntax
from hookengine.core.shell.syntax import Word
from hookengine.core.shell.writers import write_second_operand

RG = Syntax(
    "e:f:g:t:T:A:B:C:m:M:j:r:E:d:0.abcFhHiIlLnNopPqsSuUvVwx",
    "regexp/e file/f glob/g iglob= type/t type-not/T type-add= type-clear= type-list "
    "after-context/A before-context/B context/C max-count/m max-columns/M max-columns-preview "
    "threads/j replace/r encoding/E max-depth/d maxdepth/d max-filesize= ignore-file= color= "
    "colors= sort= sortr= sort-files engine= context-separator= no-context-separator "
    "field-match-separator= field-context-separator= path-separator= null null-data hidden "
    "no-hidden text binary byte-offset count count-matches include-zero fixed-strings help "
    "with-filename no-filename ignore-case case-sensitive smart-case files files-with-matches "
    "files-without-match follow line-number no-line-number only-matching pretty pcre2 quiet "
    "unrestricted multiline multiline-dotall invert-match version word-regexp line-regexp column "
    "no-column heading no-heading json stats trim vimgrep passthru crlf no-messages no-config "
    "no-ignore no-ignore-vcs no-ignore-dot no-ignore-parent no-ignore-global no-ignore-exclude "
    "no-require-git glob-case-insensitive one-file-system line-buffered no-unicode debug",
)
_FD = Syntax(
    "e:t:E:d:S:j:c:o:01aFgHhiILpqsuV",
    "extension/e type/t exclude/E max-depth/d min-depth= exact-depth= size/S threads/j color/c "
    "owner/o changed-within= changed-before= max-results= search-path= base-directory= "
    "ignore-file= path-separator= and= print0 absolute-path fixed-strings glob regex hidden help "
    "ignore-case case-sensitive no-ignore no-ignore-vcs no-ignore-parent follow full-path quiet "
    "unrestricted version prune one-file-system show-errors strip-cwd-prefix",
)
# In `tree -Lo 1 x`, each letter takes a word of its own, and `x` is written.
_TREE = Syntax(
    "L:P:I:acdfghilnpqrstuvxACDFJNQSUX",
    "dirsfirst filesfirst noreport prune gitignore matchdirs ignore-case du si inodes device "
    "charset? filelimit? sort? timefmt? help version",
    attached=r"\d*",
)
_FILE = Syntax(
    "e:f:F:0bEhiIkLNnrv",
    "brief mime mime-type mime-encoding extension dereference no-dereference keep-going no-pad "
    "print0 raw exclude/e files-from/f separator/F help version",
)
_DIFF = Syntax(
    "C:U:F:I:W:x:X:S:D:L:0123456789abBcdeEfHinNpPqrsTtuvwyZ",
    "normal brief report-identical-files context? unified? ed rcs side-by-side width/W "
    "left-column suppress-common-lines show-c-function show-function-line/F label/L expand-tabs "
    "initial-tab tabsize= suppress-blank-empty recursive no-dereference new-file "
    "unidirectional-new-file exclude/x exclude-from/X starting-file/S from-file= to-file= "
    "ignore-case ignore-tab-expansion ignore-trailing-space ignore-space-change ignore-all-space "
    "ignore-blank-lines ignore-matching-lines/I text strip-trailing-cr ifdef/D line-format= "
    "old-line-format= new-line-format= unchanged-line-format= old-group-format= "
    "new-group-format= changed-group-format= unchanged-group-format= minimal speed-large-files "
    "color? help version",
)
_DATE = Syntax(
    "juRI?d:r:", "utc universal date= reference= iso-8601? rfc-3339= rfc-email help version"
)
_PIP = Syntax("fvV", "files verbose version format= all")
# xxd knows no clusters: it goes by an option's first letter, and drops the rest of the word.
_XXD_FLAG = re.compile(r"-(?:[abCdeEipru]|ps|plain|revert|bits|include|[cglos][-+]?\d\w*)")
_XXD_VALUED = re.compile(r"-(?:[cglos]|cols|len|seek|groupsize)")


# Its -D can write a cache, and a host after `@` is looked up.
_LSOF = re.compile(
    r"-(?=.)[abhlnNPRtUvVw]*(?:i[46]?(?i:tcp|udp)?(?::[\w,-]+)?|s(?i:tcp|udp):[\w,^]+|[cdpu][\w,^.-]*)?"
    r"|\+[dD]|[^-+@][^@]*"
)
_LISTING = "all/a quiet/q no-trunc filter/f format="
# None of docker's own options is among these: they can name another machine.
_DOCKER = {
    **dict.fromkeys(
        ("ps", "container ls", "container ps"),
        Syntax("alqsf:n:", f"{_LISTING} latest size last/n"),
    ),
    **dict.fromkeys(("images", "image ls"), Syntax("aqf:", f"{_LISTING} digests")),
    **dict.fromkeys(("network ls", "volume ls"), Syntax("qf:", _LISTING)),
    "logs": Syntax("tn:", "timestamps tail/n since= until= details"),
    "port": Syntax(),
    "version": Syntax("f:", "format/f"),
    "--version": Syntax(),
}
_GO = {"version": Syntax(), "env": Syntax()}


def reader(syntax: Syntax, operand: str = "", most: int | None = None) -> Rule:
    """Make a rule that is read-only with these options, and at most `most` matching operands."""

    def rule(args: list[Word], invocation: Invocation) -> None:
        parsed = syntax.parse(args, globs_as_values=most is None)
        if parsed is None or (
            most is not None
            and not (
                len(parsed.operands) <= most
                and all(not each.glob and not each.splits for each in parsed.operands)
                and all(re.match(operand, each.text) for each in parsed.operands)
            )
        ):
            invocation.opaque()

    return rule


def version_query(*settings: str) -> Rule:
    """Make a rule for `--version`.

    The program obeys `settings` even then, so the workspace must have none.

    The program obeys `settings` even then, so there must be none.
    """

    def rule(args: list[Word], invocation: Invocation) -> None:
        if args != [Word("--version")] or (settings and invocation.may_find(settings)):
            invocation.opaque()

    return rule


def subcommands(syntaxes: Mapping[str, Syntax]) -> Rule:
    def rule(args: list[Word], invocation: Invocation) -> None:
        for name, syntax in syntaxes.items():
            words = [Word(each) for each in name.split()]
            if args[: len(words)] == words and syntax.parse(args[len(words) :]) is not None:
                return
        invocation.opaque()

    return rule


def _go(args: list[Word], invocation: Invocation) -> None:
    subcommands(_GO)([word for word in args if word != Word("-json")], invocation)


def _lsof(args: list[Word], invocation: Invocation) -> None:
    if not all(word.known and _LSOF.fullmatch(word.text) for word in args):
        invocation.opaque()


def _diff(args: list[Word], invocation: Invocation) -> None:
    # The worst that a variable could hold is `-l`, which pipes the output through `pr`.
    if (
        _DIFF.parse([word if word.known else Word("x") for word in args], globs_as_values=True)
        is None
    ):
        invocation.opaque()


def _pip(args: list[Word], invocation: Invocation) -> None:
    parsed = _PIP.parse(args)
    verbs = {Word("list"), Word("show"), Word("freeze")}
    if parsed is None or not verbs.issuperset(parsed.operands[:1]):
        invocation.opaque()


def _whereis(args: list[Word], invocation: Invocation) -> None:
    # On BSD and macOS the name is pasted into a shell command.
    if not all(word.known and re.fullmatch(r"-[bm]|\w[\w.+-]*", word.text) for word in args):
        invocation.opaque()


def _xxd(args: list[Word], invocation: Invocation) -> None:
    rest = list(args)
    while rest and rest[0].fixed and rest[0].text.startswith("-") and rest[0].text != "-":
        option = rest.pop(0).text
        if _XXD_VALUED.fullmatch(option) and rest and not (rest[0].splits or rest[0].glob):
            rest.pop(0)
        elif option == "--":
            break
        elif not _XXD_FLAG.fullmatch(option):
            return invocation.opaque()
    if rest and (rest[0].may_be_option or (rest[0].glob and not rest[0].known)):
        return invocation.opaque()
    return write_second_operand(rest, invocation)


READERS: dict[str, Rule] = {
    "rg": reader(RG),
    **dict.fromkeys(("fd", "fdfind"), reader(_FD)),
    "tree": reader(_TREE),
    "file": reader(_FILE),
    "diff": _diff,
    "xxd": _xxd,
    "whereis": _whereis,
    "lsof": _lsof,
    "docker": subcommands(_DOCKER),
    "go": _go,
    # A filter can name a host, which is then looked up.
    "ss": reader(Syntax("46aehHilmnopstuwxV", "all listening numeric processes tcp udp"), most=0),
    "netstat": reader(Syntax("46aehilnprtuvV", "all listening numeric tcp udp"), r"(tcp|udp)\Z", 1),
    # Some write to a second operand, and macOS's to `-o`.
    "base64": reader(Syntax("dDiw:", "decode ignore-garbage wrap/w help version"), most=1),
    # OpenBSD's write to `-h`.
    **dict.fromkeys(("cksum", "sum"), reader(Syntax("a:rs", "algorithm/a tag untagged"))),
    # With an operand, these set the clock and the name.
    "date": reader(_DATE, r"\+", 1),
    "hostname": reader(Syntax("sfiI"), most=0),
    # `-v` runs another getconf.
    "getconf": reader(Syntax("a")),
    **dict.fromkeys(("pip", "pip3"), _pip),
    **dict.fromkeys("gcc g++ cc clang cmake make java javac ruff mypy uv".split(), version_query()),
    "npm": version_query(".npmrc"),
    **dict.fromkeys(("cargo", "rustc"), version_query("rust-toolchain", "rust-toolchain.toml")),
    "pytest": version_query(
        *"conftest.py test tests testing pyproject.toml pytest.ini .pytest.ini pytest.toml "
        ".pytest.toml tox.ini setup.cfg".split()
    ),
}
