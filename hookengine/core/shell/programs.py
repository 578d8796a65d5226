"""The table of what everyday programs do. Whatever is missing here is opaque."""

from __future__ import annotations

import re
from collections.abc import Mapping

from hookengine.core.footprint import Kind
from hookengine.core.policy import Program
from hookengine.core.shell import wrappers, writers
from hookengine.core.shell.awk import awk
from hookengine.core.shell.find import find
from hookengine.core.shell.git import git
from hookengine.core.shell.options import Syntax, may_use
from hookengine.core.shell.sed import sed
from hookengine.core.shell.site import Rule, Site
from hookengine.core.shell.syntax import ANYTHING, Word
from hookengine.core.shell.wrappers import wrapper
from hookengine.core.shell.writers import each_operand

# No argument makes these write or run anything.
READ_ONLY = set(
    ": true false echo pwd exit break continue sleep seq expr ls dir stat du df readlink "
    "realpath basename dirname which whereis type grep egrep fgrep wc cut tr paste join "
    "comm cmp diff fold fmt pr expand unexpand column rev tac tsort numfmt od hexdump "
    "strings zcat cksum sum md5sum sha1sum sha224sum sha256sum sha384sum sha512sum shasum "
    "b2sum jq whoami id groups logname uname arch nproc printenv locale getconf tty "
    "uptime free ps pgrep lsb_release".split()
)
# The same, and running one counts as having read its files.
SHOW_FILES = {"cat", "nl", "head", "tail"}

# Variables that change which program runs, what it loads, or how bash reads the rest.
_STEERING = re.compile(
    r"PATH|HOME|IFS|ENV$|^LD_|^DYLD_|^GIT_|^BASH|^SSH_|^PS\d|^PROMPT|PAGER|EDITOR|VISUAL|BROWSER"
    r"|OPT|FLAGS|CONF|RC$|^XDG_|SHELL|GLOB|^TMP|PWD|POSIX|^LESS|RANDOM|SECONDS|^HIST|LINENO"
    r"|^MAIL|^EXEC|^FUNC|PRELOAD|PLUGIN|BACKUP|VERSION_CONTROL|^MAKE|^C(?:C|XX)$|^PIP_|^NPM_"
    r"|^PYTHON(?!UNBUFFERED|DONTWRITE|HASHSEED|IOENC|UTF8)|^PERL|^RUBY|^RUSTC|^CARGO_|^MAGIC"
    r"|^npm_|[^\w]"
)
_VERSION_ONLY = "npm cargo rustc gcc g++ cc clang cmake make java javac pytest ruff mypy uv"


def steers(assignment: Word) -> bool:
    """Whether setting this variable can make a harmless command harmful."""
    if assignment.known and re.fullmatch(r"(GIT_)?PAGER=(cat)?", assignment.text):
        return False
    return _STEERING.search(re.split(r"\+?=", assignment.text)[0]) is not None


def rule_from_policy(argv: list[Word], programs: Mapping[str, Program]) -> Rule | None:
    """The policy's entry with the most words that start this command."""
    head = [word.text if word.fixed else None for word in argv[:8]]
    matches = [name for name in programs if name.split() == head[: len(name.split())]]
    if not matches:
        return None
    name = max(matches, key=len)
    program = programs[name]
    short = "".join(each[1] for each in program.except_options if re.fullmatch(r"-\w", each))
    long = " ".join(each.lstrip("-") for each in program.except_options if len(each) > 2)

    def rule(args: list[Word], site: Site) -> None:
        args = args[len(name.split()) - 1 :]
        spelled = any(word.text.partition("=")[0] in program.except_options for word in args)
        excepted = program.except_options and (spelled or may_use(args, short, long))
        if program.effect == "opaque" or excepted:
            site.opaque()
        elif program.effect == "writes_operands":
            operands = [word for word in args if not word.known or word.text[:1] != "-"]
            for operand in operands or [ANYTHING]:
                site.write(operand, Kind.ENTRY)

    return rule


def _unless(short: str = "", long: str = "", valued: str = "") -> Rule:
    return lambda args, site: site.opaque() if may_use(args, short, long, valued) else None


def _only(syntax: Syntax, operand: str = "", most: int = 0) -> Rule:
    """Read-only with these options, and at most so many operands that match."""

    def rule(args: list[Word], site: Site) -> None:
        parsed = syntax.parse(args)
        if (
            parsed is None
            or len(parsed.operands) > most
            or not all(not each.glob and re.match(operand, each.text) for each in parsed.operands)
        ):
            site.opaque()

    return rule


def _version(args: list[Word], site: Site) -> None:
    if args != [Word("--version")]:
        site.opaque()


def _pip(args: list[Word], site: Site) -> None:
    parsed = Syntax("fvV", "files verbose version format= all").parse(args)
    verbs = {Word("list"), Word("show"), Word("freeze")}
    if parsed is None or not verbs.issuperset(parsed.operands[:1]):
        site.opaque()


def _printf(args: list[Word], site: Site) -> None:
    # `-v name` and `%n` assign, and a name with a subscript is evaluated.
    if args and (not args[0].fixed or re.search(r"^-v|%[^%a-zA-Z]*[hlLjzt]*n", args[0].text)):
        site.opaque()


def _test(args: list[Word], site: Site) -> None:
    """`-v 'a[$(cmd)]'` runs cmd, so neither half may be able to turn up."""
    for word, following in zip(args, [*args[1:], Word("")], strict=False):
        may_ask = word.may_be_option or word.text in ("-v", "-R")
        if word.splits or (may_ask and (not following.known or "[" in following.text)):
            return site.opaque()
    return None


def _double_test(args: list[Word], site: Site) -> None:
    """In [[ ]], the operands of a numeric test are arithmetic, which can run commands."""
    texts = [word.text for word in args]
    numeric = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v"} & set(texts)
    if texts[-1:] != ["]]"] or numeric:
        site.opaque()


def _set(args: list[Word], site: Site) -> None:
    harmless = re.compile(r"[-+][euxv]*o?|pipefail|errexit|nounset|xtrace")
    if not all(word.known and harmless.fullmatch(word.text) for word in args):
        site.opaque()


def _assigns(syntax: Syntax) -> Rule:
    def rule(args: list[Word], site: Site) -> None:
        parsed = syntax.parse(args)
        if parsed is None or any(
            steers(word) or not (word.known or "=" in word.text) for word in parsed.operands
        ):
            site.opaque()

    return rule


RULES: dict[str, Rule] = {
    "sed": sed,
    "find": find,
    "git": git,
    **dict.fromkeys(("awk", "gawk", "mawk", "nawk"), awk),
    # Read-only but for some options.
    "rg": _unless("z", "pre hostname-bin search-zip", valued="efgtTABCmMjrEd"),
    "fd": _unless("xXl", "exec exec-batch list-details", valued="etEdSj"),
    "tree": _unless("oR", "output"),
    "file": _unless("CzZ", "compile uncompress uncompress-noreport"),
    "base64": _unless("o", "output"),
    "date": _only(Syntax("uRI?d:r:", "utc date= reference= iso-8601? rfc-3339="), r"\+", 1),
    "hostname": _only(Syntax("sfiI")),
    "xxd": _only(Syntax("abeipuErc:g:l:s:", stops_at_operand=True), most=1),
    "printf": _printf,
    "test": _test,
    "[": _test,
    "[[": _double_test,
    "set": _set,
    "export": _assigns(Syntax("p")),
    "read": _assigns(Syntax("rsd:n:")),
    "pip": _pip,
    "pip3": _pip,
    **dict.fromkeys(_VERSION_ONLY.split(), _version),
    # Known writes.
    "rm": each_operand(Syntax("rRfdviI", "recursive force dir verbose"), Kind.ENTRY),
    "rmdir": each_operand(Syntax("v", "verbose ignore-fail-on-non-empty"), Kind.ENTRY),
    "unlink": each_operand(Syntax(), Kind.ENTRY),
    "touch": each_operand(
        Syntax("acmd:r:t:", "no-create date= reference="), Kind.CONTENT, keeps=True
    ),
    "truncate": each_operand(Syntax("cs:r:", "no-create size= reference="), Kind.CONTENT),
    "mkdir": writers.make_folder,
    "tee": writers.tee,
    "cp": writers.copy,
    "mv": writers.move,
    "ln": writers.link,
    "install": writers.install,
    "dd": writers.dd,
    "sort": writers.sort,
    "uniq": writers.uniq,
    "perl": writers.perl,
    **dict.fromkeys(("chmod", "chown", "chgrp"), writers.change_attributes),
    # They run another command.
    "env": wrappers.env,
    "xargs": wrappers.xargs,
    "command": wrappers.command,
    "builtin": wrapper(),
    "exec": wrapper(),
    "time": wrapper("p"),
    "nice": wrapper("n:0123456789", "adjustment="),
    "stdbuf": wrapper("i:o:e:"),
    "timeout": wrapper("vk:s:", "kill-after= signal= preserve-status foreground", skips=1),
    "nohup": wrapper(opaque=True),
    "setsid": wrapper("fw", opaque=True),
    **dict.fromkeys(("sudo", "doas"), wrapper("nEHu:g:", opaque=True)),
    **dict.fromkeys(("bash", "sh", "dash"), wrappers.shell),
    **dict.fromkeys(("zsh", "ksh"), wrappers.other_shell),
    **dict.fromkeys(("python", "python3", "node", "ruby", "php", "deno"), wrappers.interpreter),
    **dict.fromkeys(
        ("ssh su watch script trap alias parallel flock fish pwsh powershell cmd source .".split()),
        lambda args, site: wrappers.not_understood(site),
    ),
}
