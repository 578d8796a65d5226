"""Tell whether a `!` entry of `deny` or `ask` covers a whole command.

What is not known does not.

One that names only a subcommand, such as `!git stash list`, leaves the arguments free. One that
names a target, such as `!curl localhost*`, does not cover a command with another target beside it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from hookengine.core.command_patterns import CommandPattern, fits_word
from hookengine.core.shell.findings import Argv, program_name
from hookengine.core.shell.options import Syntax
from hookengine.core.shell.syntax import Word
from hookengine.core.shell.usage import usage_of

# None of these adds a target, or sends the command to another one.
_HARMLESS = {
    "curl": Syntax(
        "sSfiIvkLNgGO46#X:H:d:F:o:w:m:u:A:b:c:D:e:r:T:",
        "silent show-error fail fail-with-body include head verbose insecure location no-buffer "
        "globoff get compressed no-progress-meter http1.1 http2 ipv4 ipv6 remote-name request= "
        "header= data= data-raw= data-binary= data-urlencode= json= form= output= write-out= "
        "max-time= connect-timeout= retry= retry-delay= retry-max-time= retry-connrefused "
        "retry-all-errors user= user-agent= cookie= cookie-jar= dump-header= referer= range= "
        "upload-file= noproxy=",
    ),
    "wget": Syntax(
        "qvSO:T:t:",
        "quiet verbose server-response spider output-document= timeout= tries= header= method= "
        "post-data= body-data= no-check-certificate",
    ),
    "rm": Syntax("vf", "verbose force"),
    "make": Syntax("sknj?", "silent quiet keep-going dry-run jobs? no-print-directory"),
    "git": Syntax("qvu", "quiet verbose set-upstream dry-run"),
    "npm": Syntax("DE", "silent quiet verbose save-dev save-exact dry-run ignore-scripts"),
}
_USUALLY_HARMLESS = Syntax("", "quiet silent verbose dry-run")
# After each of these comes a further subcommand.
_GROUPS = {
    "git": "stash remote worktree submodule bisect notes reflog lfs sparse-checkout",
    "docker": "compose container image volume network system buildx context",
    "kubectl": "config rollout auth get describe top",
    "terraform": "state workspace",
    "helm": "repo get",
    "go": "mod work tool",
    "uv": "pip run tool python",
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun", "poetry"), "run run-script exec config cache"),
    "bundle": "exec",
}
_ONLY_SUBCOMMANDS = ("gcloud", "az")
# What follows a script is the script's own.
_INTERPRETER = re.compile(r"(?:ba|z|da)?sh|python[\d.]*|node|ruby|perl|php")
_TAKE_HOSTS = ("curl", "wget", "http", "https", "xh", "ssh", "sftp", "nc", "telnet", "ping")
_PATH_OR_HOST = re.compile(r"[./@~]|:\d|localhost")
_ADDRESS = re.compile(r"(?:([\w*+]+)://)?([^/?#@]*@)?(\[[\da-f:]+\]\*?|[\w.*-]*)(:[\w.*~-]*)?")


def is_exempt(exceptions: Sequence[CommandPattern], argv: Argv, source: str) -> bool:
    return any(_covers(each, exceptions, argv, source) for each in exceptions if each.words)


def _covers(
    exception: CommandPattern, exceptions: Sequence[CommandPattern], argv: Argv, source: str
) -> bool:
    words, program = exception.words, program_name(exception.words[0])
    if exception.takes_anything or not _names_a_target(program, words[1:]):
        head, rest = argv[: len(words)], argv[len(words) :]
        return (
            len(head) == len(words)
            and all(_fits(program, *pair) for pair in zip(head, words, strict=True))
            and (exception.takes_anything or not _takes_back(program, words[1:], rest))
        )
    if program in _TAKE_HOSTS and re.search(r"(?i)(?<!no)_proxy\b|CURL_HOME|WGETRC", source):
        return False
    # `!rm -r build` and `!rm -r dist` together cover `rm -r build dist`.
    targets = [each.words[-1] for each in exceptions if each.words[:-1] == words[:-1]]
    targets = [each for each in targets if each[:1] != "-" and words[-2][:2] != "--"]
    added, done, at = list[Word](), 0, 0
    while at < len(argv):
        if done < len(words) and _fits(program, argv[at], words[done]):
            done, at = done + 1, at + 1
        elif done == len(words) and any(_fits(program, argv[at], each) for each in targets):
            at += 1
        elif done and (option := _harmless_option(program, argv, at)):
            added += option
            at += len(option)
        else:
            return False
    return done == len(words) and not _takes_back(program, words[1:], added)


def _names_a_target(program: str, words: Sequence[str]) -> bool:
    if _INTERPRETER.fullmatch(program):
        return False
    usage = usage_of(program, words)
    operands = [word.text for word, _ in usage.read(list(map(Word, words))).operands]
    levels = len(operands) if program in _ONLY_SUBCOMMANDS else usage.levels
    if operands and operands[0] in _GROUPS.get(program, "").split():
        levels += 1
    if program in _TAKE_HOSTS or len(operands) > levels:
        return bool(operands)
    return any(map(_PATH_OR_HOST.search, operands))


def _harmless_option(program: str, argv: Argv, at: int) -> Argv:
    """Return the option at this place with its value, or nothing if it is not harmless."""
    if argv[at].text == "--":
        return () if any(each.text[:1] == "-" for each in argv[at + 1 :]) else [argv[at]]
    for option in (argv[at : at + 1], argv[at : at + 2]):
        parsed = _HARMLESS.get(program, _USUALLY_HARMLESS).parse(option)
        if parsed is not None and not parsed.operands:
            return option
    return ()


def _takes_back(program: str, words: Sequence[str], rest: Argv) -> bool:
    """Tell whether these may undo an option of the entry's, as a second `-n` or `--no-dry-run`
    does.
    """
    usage = usage_of(program, words)
    named, typed = usage.read(list(map(Word, words)), is_entry=True).options, usage.read(rest)
    options = {re.sub(r"\A-no-", "-", each) for each in typed.options}
    return bool(named) and (
        typed.may_have_more_options
        or any(each.text in ("false", "0") for each in rest[:1])
        or any(usage.has(options, re.sub(r"\A-no-", "-", each)) for each in named)
    )


def _fits(program: str, word: Word, wanted: str) -> bool:
    text = word.text
    if not word.fixed or ".." in text or not fits_word(text, wanted):
        return False
    if "*" not in wanted or wanted.startswith("-"):
        return True
    # A wildcard never turns into an option, or into a push to another branch.
    if text.startswith("-") or (program == "git" and text.count(":") > wanted.count(":")):
        return False
    names_a_host = program in _TAKE_HOSTS or "://" in wanted or "localhost" in wanted
    return not names_a_host or wanted == "*" or _keeps_its_host(text, wanted)


def _keeps_its_host(text: str, wanted: str) -> bool:
    """Tell whether a wildcard adds only a port or a path.

    So `localhost*` is neither `localhost.test` nor `localhost@test`.
    """
    typed, named = _ADDRESS.match(text), _ADDRESS.match(wanted)
    if typed is None or named is None or (typed[2] and not named[2]):
        return False
    if not re.match(r"\Z|/|[?#][^@/]*(?:/|\Z)", text[typed.end() :]):
        return False
    host = named[3]
    if not host.strip("*"):
        return True
    if not re.search(r"[.-]\*+\Z", host):
        host = host.rstrip("*")
    start = r"(?:[\w.-]+\.)?" if re.match(r"\*+\w", host) else ""
    wildcard = r"[\d.]*" if re.fullmatch(r"[\d.*]+", host) else r"[\w-]*"
    pieces = map(re.escape, (host.lstrip("*") if start else host).split("*"))
    subdomains = r"[\w.-]*" if host.startswith("*.") else ""
    pattern = start + subdomains + wildcard.join(pieces)
    return re.fullmatch(pattern, typed[3]) is not None
