"""Tell which variables a command may set.

One that *steers* changes which program runs or how the shell reads the rest, and makes any
command opaque. Any other variable that reaches a program takes away its read-only status, unless
it is known to be *harmless*.
"""

from __future__ import annotations

import re

from hookengine.core.shell.syntax import Word

_STEERING = re.compile(
    r"PATH|HOME|IFS|ENV$|^LD_|^DYLD_|^GIT_|^BASH|^SSH_|^PS\d|^PROMPT|PAGER|EDITOR|VISUAL|BROWSER"
    r"|OPT|FLAGS|CONF|RC$|^XDG_|SHELL|GLOB|^TMP|PWD|POSIX|^LESS|RANDOM|SECONDS|^HIST|LINENO"
    r"|^MAIL|^EXEC|^FUNC|PRELOAD|PLUGIN|BACKUP|VERSION_CONTROL|^MAKE|^C(?:C|XX)$|^PIP_|^NPM_"
    r"|^PYTHON(?!UNBUFFERED|DONTWRITE|HASHSEED|IOENC|UTF8)|^PERL|^RUBY|^RUSTC|^CARGO_|^MAGIC"
    r"|^npm_|[^\w]"
)
# Of the names that only look as if they steer, these are the ones that scripts use for themselves.
_OF_A_SCRIPT = re.compile(
    r"(?:\w*(?:FILE|DIR|SRC|OUT|OUTPUT|INPUT|LOG|PLAN|TEST|REPO)_?PATH|\w*SRC|BACKUP\w*(?<!SUFFIX)"
    r"|TMP(?:_\w+|FILE)?|CONF(?:IG)?(?:_FILE|_DIR)?|OPTS|OPTIONS|FLAGS)"
)
# They say which settings an application loads, and choose no program.
_STAGE = re.compile(r"(?:NODE|APP|RAILS|RACK|FLASK|DJANGO|MIX)_ENV=[\w-]*")
# After a change to one of these, the shell may expand a word otherwise than the gate would.
_OF_EXPANSION = re.compile(r"IFS|PWD|BASH\w*|POSIXLY_CORRECT|GLOB(?:IGNORE|SORT)|CDPATH|SHELLOPTS")
# Bash or zsh gives these a value of its own, whatever was assigned.
_SET_BY_THE_SHELL = re.compile(
    r"_|E?[UG]ID|PPID|S?RANDOM|SECONDS|EPOCH\w+|LINENO|REPLY|OPT(?:ARG|IND)|OLDPWD|SHLVL|HISTCMD"
    r"|FUNCNAME|status|argv|reply|match|MATCH|m(?:begin|end)|M(?:BEGIN|END)|pipestatus"
)
# The shell itself reads these, exported or not. The last four are zsh's, which some hosts run.
_OF_THE_SHELL = re.compile(
    r"LANG|LC_\w+|TEXTDOMAIN\w*|COMP\w+|COPROC|DIRSTACK|GROUPS|PIPESTATUS|MAPFILE|TMOUT|CHILD_MAX"
    r"|path|cdpath|fpath|module_path"
)
_HARMLESS = re.compile(
    # In some other encodings a backslash can be half of a character, which moves quotes.
    r"(?:LANG|LC_[A-Z]+)=(?:C|POSIX|(?:C|[a-z]+_[A-Z]+)\.(?i:utf-?8))?"
    r"|(?:GIT_)?PAGER=(?:cat)?|GIT_OPTIONAL_LOCKS=0|TERM=[\w-]*"
    r"|(?:TZ|COLUMNS|LINES|CI|NO_COLOR|FORCE_COLOR|CLICOLOR|CLICOLOR_FORCE|GREP_COLORS?|LS_COLORS"
    r"|TIME_STYLE|QUOTING_STYLE|BLOCK_SIZE|RUST_LOG|RUST_BACKTRACE|PYTHONUNBUFFERED"
    r"|PYTHONDONTWRITEBYTECODE|PYTHONHASHSEED|PYTHONUTF8)=(?P<any_value>(?s:.*))"
)


def name_of(assignment: Word) -> str:
    return re.split(r"\+?=", assignment.text)[0]


def is_harmless(assignment: Word) -> bool:
    found = _HARMLESS.fullmatch(assignment.text)
    return found is not None and (assignment.known or found["any_value"] is not None)


def steers(assignment: Word) -> bool:
    is_stage = assignment.known and _STAGE.fullmatch(assignment.text)
    return not (is_stage or is_harmless(assignment) or not _STEERING.search(name_of(assignment)))


def is_a_scripts_own(assignment: Word) -> bool:
    """Tell whether scripts use this name for themselves.

    It steers nothing unless it is exported.
    """
    return _OF_A_SCRIPT.fullmatch(name_of(assignment)) is not None


def changes_expansion(name: str) -> bool:
    return _OF_EXPANSION.fullmatch(name) is not None


def keeps_its_value(name: str) -> bool:
    return not (_SET_BY_THE_SHELL.fullmatch(name) or _OF_THE_SHELL.fullmatch(name))


def is_read_by_the_shell(assignment: Word) -> bool:
    return _OF_THE_SHELL.fullmatch(name_of(assignment)) is not None
