"""Check the shell's own commands that can assign to a variable or evaluate text."""

from __future__ import annotations

import re

from hookengine.core.shell.invocation import Invocation, Rule
from hookengine.core.shell.options import Syntax, without_leading
from hookengine.core.shell.syntax import Word

# Every conversion but `%n`, which assigns. A name with a subscript is then evaluated.
_FORMAT = re.compile(r"(?:[^%]|%%|%[-+ #'\d.*]*+[hlL]*+[sdbqiouxXeEfFgGaAc])*+")
_SHELL_OPTION = re.compile(r"[-+][euxv]*o?|pipefail|errexit|nounset|xtrace")


def printf(args: list[Word], invocation: Invocation) -> None:
    words = without_leading("--", args)
    if words and not (words[0].fixed and _FORMAT.fullmatch(words[0].text)):
        return invocation.opaque()
    # `-v` assigns too. Bash refuses a format such as `---` as a bad option.
    return invocation.opaque() if args and re.match(r"-[^-]", args[0].text) else None


def test(args: list[Word], invocation: Invocation) -> None:
    """Check `test`. `-v 'a[$(cmd)]'` runs cmd, so neither half may be able to turn up."""
    for word, following in zip(args, [*args[1:], Word("")], strict=False):
        may_ask = word.may_be_option or word.text in ("-v", "-R")
        may_be_both = word.may_be_option and (word.splits or word.glob is not None)
        if may_be_both or (may_ask and (not following.fixed or "[" in following.text)):
            return invocation.opaque()
    return None


def set_options(args: list[Word], invocation: Invocation) -> None:
    if not all(word.known and _SHELL_OPTION.fullmatch(word.text) for word in args):
        invocation.opaque()


def wait(args: list[Word], invocation: Invocation) -> None:
    """Check `wait`, whose `-p` assigns to a variable."""
    if any(word.may_be_option or word.text.startswith("-") for word in args):
        invocation.opaque()


def assigns(syntax: Syntax, *, exports: bool) -> Rule:
    def rule(args: list[Word], invocation: Invocation) -> None:
        parsed = syntax.parse(args)
        if parsed is None or not all(word.known or "=" in word.text for word in parsed.operands):
            return invocation.opaque()
        for word in parsed.operands:
            invocation.assign(word, exports=exports)
        return None

    return rule


SHELL_BUILTINS: dict[str, Rule] = {
    "printf": printf,
    "test": test,
    "[": test,
    "set": set_options,
    "wait": wait,
    **dict.fromkeys(("return", "shift"), lambda args, invocation: None),
    "export": assigns(Syntax("p"), exports=True),
    "local": assigns(Syntax(), exports=False),
    "read": assigns(Syntax("rsd:n:", stops_at_operand=True), exports=False),
}

# When the gate cannot follow one of these, any variable may hold anything afterwards.
_CHANGE_THE_SHELL = set(
    "declare typeset local readonly export unset read mapfile readarray getopts let source . "
    "trap alias shopt set enable printf wait hash builtin command coproc compgen fc jobs bind "
    "setopt unsetopt emulate integer float vared zmodload autoload print".split()
)


def may_change_the_shell(program: Word, args: list[Word]) -> bool:
    """Tell whether an opaque command may change the variables of the shell itself."""
    if program == Word("trap") and len(args) == 2 and args[0].known and args[1] == Word("EXIT"):
        return False
    if program.text in ("source", ".") and len(args) == 1 and args[0].text.endswith("/activate"):
        # That of a virtual environment changes only PATH and the prompt.
        return not (program.fixed and args[0].fixed)
    return not program.fixed or program.text in _CHANGE_THE_SHELL
