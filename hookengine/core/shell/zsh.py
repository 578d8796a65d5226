"""Find where zsh, with its usual options, reads a command otherwise than bash does.

A command that zsh may run is read twice, once as each shell would. What only zsh has is not
followed: it is either unsupported, or a word whose value is not known.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import cycle

from hookengine.core.shell import variables
from hookengine.core.shell.options import without_leading
from hookengine.core.shell.syntax import Unsupported, Word
from hookengine.core.shell.values import is_numeric
from hookengine.core.shell.words import (
    ANY_VALUES,
    COUNT,
    ONE_VALUE,
    REFERENCE,
    is_assignment,
    unquote,
)

# A name may have letters of any script, and `$10` is the tenth argument.
VARIABLE = re.compile(r"\$([A-Za-z_\x80-\U0010ffff][\w\x80-\U0010ffff]*|[0-9]+|[@*#?$!-])")
# These only change the value before them, as `:t` takes a path's last part.
MODIFIERS = re.compile(r"(?::[gfw]*[aAcehlPqQrtux])+")
# A subscript is evaluated, and so are the operands of the other modifiers.
EVALUATED = re.compile(r"\[|:[gfw]*[sSFW&]|[\w:]*\\\n(?![ \t])")
FLAGS = re.compile(r"\$(?:[=~^]|[+#](?:[\w@*#?$!+=~^\x80-\U0010ffff-]|\\\n))")
# A range of numbers in a glob, and the redirections and the `&` that end in `!`.
OPERATORS = re.compile(r"[0-9]*(?:<[0-9]*-[0-9]*>|(?:&?>>?&?|&)(?:\\\n)*!)")
# It runs the words after these, or changes its folder.
OWN_WORDS = frozenset("noglob nocorrect - repeat foreach chdir".split())

_UNQUOTED_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_MAY_BE_EMPTY = rf"(?:{REFERENCE.pattern})*"
_PROGRAM_PATH = rf"{_MAY_BE_EMPTY}(?==[^=])"
_IN_WORD = re.compile(rf"\A{_PROGRAM_PATH}")
_IN_VALUE = re.compile(rf"(?<=[^\\][=:]){_PROGRAM_PATH}")
_IN_BRACES = re.compile(rf"(?<=[{{,}}]){_PROGRAM_PATH}")
# These choose what runs, or change how the rest is read.
_STEERING = re.compile(
    r"(?:|cd|f|module_|man|mail)path|argv|histchars|(?:READ)?NULLCMD|USERNAME|KEYBOARD_HACK"
    r"|\w+_functions"
)
_INTEGERS = re.compile(
    r"COLUMNS|LINES|SHLVL|E?[UG]ID|SAVEHIST|KEYTIMEOUT|LISTMAX|TRY_BLOCK_\w+|ERRNO|LOGCHECK|TMOUT"
    r"|BAUD|PERIOD|REPORT(?:TIME|MEMORY)|DIRSTACKSIZE|ZLE_RPROMPT_INDENT|MBEGIN|MEND"
)
_CONVERSION = re.compile(r"%%|%([-+ #'\d.*]*)[hlL]*(.)")
_BINARY_TEST = re.compile(r"-(?:eq|ne|[lg][te]|[no]t|ef|a|o)")
_TAKE_A_NUMBER = ("exit", "break", "continue", "return", "shift")


def only_in_zsh(text: str, remedy: str = "") -> Unsupported:
    return Unsupported(f"{text!r}, which zsh reads otherwise than bash{remedy}")


def as_read(pattern: str) -> str:
    """Return a word's pattern, with whatever zsh would expand further marked as not known."""
    braces = "".join(each for each in _UNQUOTED_BRACE.findall(pattern) if len(each) == 1)
    if braces.count("}") > braces.count("{") and pattern.endswith("}"):
        # It closes a group even without a `;` before it.
        raise only_in_zsh(unquote(REFERENCE.sub("$", pattern))[-20:])
    # `=ls` stands for the path of that program.
    places = [_IN_WORD]
    if is_assignment(pattern):
        places.append(_IN_VALUE)
    if braces:
        places.append(_IN_BRACES)
    for place in places if "=" in pattern else ():
        pattern = place.sub(lambda found: found[0] + ONE_VALUE, pattern)
    if not braces:
        return pattern
    # Braces are expanded after variables, whose values may so spell a range.
    start, end = pattern.find("{"), pattern.rfind("}") + 1
    inside = REFERENCE.sub(ANY_VALUES, pattern[start:end])
    return pattern[:start] + inside + pattern[end:] if 0 <= start < end else pattern


def steers(assignment: Word) -> bool:
    """Tell whether an assignment chooses what runs, or gives an integer text to evaluate."""
    name = variables.name_of(assignment)
    return _STEERING.fullmatch(name) is not None or (
        _INTEGERS.fullmatch(name) is not None and not assigns_a_number(assignment)
    )


def assigns_a_number(assignment: Word) -> bool:
    whole = assignment.text if assignment.known else assignment.pattern or ""
    return "=" in whole and is_numeric(whole.partition("=")[2])


def evaluates(name: str, args: Sequence[Word]) -> bool:
    """Tell whether this builtin may take text for arithmetic, which can run commands."""
    if name == "read":
        # Its -n takes no count, so the next word is a variable's name.
        return any(re.match(r"-[rs]*n", word.text) for word in args)
    if name in ("test", "["):
        return _may_ask_for_a_terminal(args[:-1] if name == "[" else args)
    if name == "printf":
        return not all(map(_is_number, _numbers_printed(args)))
    return name in _TAKE_A_NUMBER and not all(map(_is_number, args))


def _is_number(word: Word) -> bool:
    if word.known:
        return re.fullmatch(r"[-+\d. ]*", word.text, re.ASCII) is not None
    return is_numeric((word.pattern or ONE_VALUE).replace(COUNT.upper(), COUNT))


def _numbers_printed(args: Sequence[Word]) -> Iterator[Word]:
    """Yield the arguments that may meet a conversion such as `%d`, or a `*` for a width."""
    form, *values = without_leading("--", args) or [Word("")]
    are_numbers = [
        each
        for flags, letter in _CONVERSION.findall(form.text)
        if letter
        for each in (*[True] * flags.count("*"), letter not in "sbqc")
    ]
    is_shifted = False
    for word, is_number in zip(
        values, cycle(are_numbers) if any(are_numbers) else (), strict=False
    ):
        # After a word that may be several or none, any word may meet any conversion.
        is_shifted |= word.splits or word.glob is not None
        if is_number or is_shifted:
            yield word


def _may_ask_for_a_terminal(args: Sequence[Word]) -> bool:
    for at, word in enumerate(args[:-1]):
        following = args[at + 1]
        is_operand = _BINARY_TEST.fullmatch(following.text) and at + 2 < len(args)
        names_nothing = following.known and not re.search(r"[^\W\d]", following.text)
        if not names_nothing and (word == Word("-t") or (word.may_be_option and not is_operand)):
            return True
    return False
