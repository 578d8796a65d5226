"""Read an awk program, which can write files and run commands."""

from __future__ import annotations

import re

from hookengine.core.shell.invocation import Invocation
from hookengine.core.shell.options import Syntax
from hookengine.core.shell.syntax import Word
from hookengine.core.writes import Kind

_SYNTAX = Syntax("F:v:", "field-separator/F assign/v posix version", stops_at_operand=True)
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"')
_REGEX = re.compile(r"/(?:\\.|\[\^?\]?(?:\[:\w+:\]|[^\]\\/\n]|\\[^\]/])*+\]|[^/\\\[\n])*+/")
_OTHER = re.compile(r'[^"/#]+')
_KEYWORD = re.compile(r"\b(?:print|printf|return|case|in|else|do|getline|exit|length)\Z")
# `@` loads code and calls functions by name. ARGV and /inet/ can open a network connection.
_ACTS = re.compile(r"system|@|\|&|ARGV|\\\n")
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")
_LITERAL_TARGET = re.compile(r'>>?\s*"([^"\\]+)"\s*(?:[;}]|\Z)')


def awk(args: list[Word], invocation: Invocation) -> None:
    parsed = _SYNTAX.parse(args)
    if parsed is None:
        if any(word.text.endswith("inplace") for word in args):
            invocation.unknown_target("awk edits in place")
        return invocation.opaque()
    if not parsed.operands:
        return None
    program = parsed.operands[0]
    code = _without_literals(program.text)
    opens_a_file = any("<" in each for each in re.findall(r"getline[^;}]*", code))
    online = opens_a_file or any("/inet" in word.text for word in args)
    redirects = any(">" in each for each in re.findall(r"print[^;}]*", code))
    if redirects:
        for target in _LITERAL_TARGET.findall(program.text):
            invocation.write(Word(target), Kind.CONTENT)
    if not program.fixed or online or redirects or _ACTS.search(code) or _PIPE.search(code):
        invocation.runs_inline_code()
        invocation.opaque()
    return None


def _without_literals(program: str) -> str:
    """Blank out strings and regular expressions, as far as every awk agrees where they end.

    From the first doubt on, only `;` and `}` are dropped: what is left is all taken as code,
    in a single statement.
    """
    code: list[str] = []
    before = ""
    at = 0
    while at < len(program):
        if other := _OTHER.match(program, at):
            text, end = other[0], other.end()
        elif program[at] == "/" and re.search(r"[\w\]]\Z", before) and not _KEYWORD.search(before):
            text, end = "/", at + 1
        else:
            starts_regex = program[at] == "/" and before[-1:] in "(,~!{};&|\n="
            literal = (_REGEX if starts_regex else _STRING).match(program, at)
            if literal is None:
                return "".join(code) + re.sub("[;}]", " ", program[at:])
            text, end = '""', literal.end()
        code.append(text)
        before = text.rstrip(" \t")[-12:] or before
        at = end
    return "".join(code)
