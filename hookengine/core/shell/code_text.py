"""Find the commands that are spelt out in code of some language that is not parsed here."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import islice, takewhile

from hookengine.core.shell.findings import Findings
from hookengine.core.shell.syntax import Word

MOST_WORDS = 50

_STARTS_A_PROCESS = re.compile(r"system|[pP]open|subprocess|exec|spawn|passthru|Command|qx|%x|\|")
_LANGUAGES = re.compile(r"(?:python|node|ruby|php|deno)[\d.]*")
# An option, a variable or a verb that is followed by a command as one text.
_TAKES_TEXT = re.compile(
    r"(?:--[\w-]*(?:command|program|-pack|pager)|\w*(?:EDITOR|VISUAL|PAGER|COMMAND|ASKPASS))="
    r"|-O(?=\S+ )"
)
_BEFORE_TEXT = re.compile(r"exec|foreach|each|--[\w-]*(?:command|program|-pack)")
_ENDS = {")", "\n", ";", "&", "|"}
_BARE = re.compile(r"[^\s'\"`,()\[\]{}\\;&|<>]+|[)\n;&|]")
# Quotes may be the language's own, or may hold one argument of the command. Both readings count.
_WHOLE = re.compile(rf"""'[^'\n]{{,999}}'|"[^"\n]{{,999}}"|{_BARE.pattern}""")
# A line that goes on, and a redirection such as `2>&1`.
_NO_END = re.compile(r"[,\[(\\][ \t]*\n|(?:(?<=\s)\d|&)?>>?&?[ \t]*+[\w./-]++(?!\()")
# A command may be the value of an option, of a variable or of one of git's aliases.
_BEFORE_A_PROGRAM = re.compile(r"\A(?:.*=!?|-[xc]|!)")


def code_of(shell: Findings) -> Iterator[str]:
    """Yield the texts in a command that some program may run."""
    for step in shell.steps:
        has_backticks = step.name.startswith(("php", "ruby"))
        for code in step.code:
            may_start = _STARTS_A_PROCESS.search(code) or (has_backticks and "`" in code)
            yield from [code] if may_start or not _LANGUAGES.fullmatch(step.name) else ()
    for typed, *_ in shell.opaque:
        takes_text = False
        for word in typed.argv:
            if attached := _TAKES_TEXT.match(word.text):
                yield word.text[attached.end() :]
            elif takes_text and " " in word.text:
                yield word.text
            takes_text &= word.text.startswith("-")
            takes_text |= _BEFORE_TEXT.fullmatch(word.text) is not None


def commands_in(code: str, is_program: Callable[[str], bool]) -> Iterator[list[Word]]:
    """Yield each command that starts with such a program, up to where it seems to end."""
    unescaped = code.replace("\\n", "\n").replace("\\t", " ")
    for text in dict.fromkeys(_NO_END.sub(" ", each) for each in (code, unescaped)):
        for found in _BARE.finditer(text):
            program = _BEFORE_A_PROGRAM.sub("", found[0])
            for form in (_BARE, _WHOLE) if program and is_program(program) else ():
                words = (each[0] for each in islice(form.finditer(text, found.end()), MOST_WORDS))
                args = takewhile(lambda word: word not in _ENDS, words)
                yield [Word(program), *(Word(each.strip("'\"")) for each in args)]
