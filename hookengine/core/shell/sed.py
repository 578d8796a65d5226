"""Read sed's arguments and its script, which can write files and run commands."""

from __future__ import annotations

import re

from hookengine.core.shell.invocation import Invocation
from hookengine.core.shell.options import Parsed, Syntax, may_use
from hookengine.core.shell.syntax import Word
from hookengine.core.shell.writers import may_be_bsd
from hookengine.core.writes import Kind

_SYNTAX = Syntax(
    "nErsuze:f:i?",
    "quiet/n silent/n expression/e file/f in-place/i line-length= regexp-extended separate "
    "unbuffered null-data posix debug sandbox version help",
)
# There `-i` always takes the backup's ending, from the next word if need be.
_BSD_SYNTAX = Syntax("nErsue:f:i:", stops_at_operand=True)
_GAP = re.compile(r"[\s;]*")
_BLANKS = re.compile(r"[ \t]*")
_NUMBER = re.compile(r"\d+(?:~\d+)?|\$|[+~]\d+")
_MODIFIERS = re.compile(r"[IM \t]*")
_NEGATION = re.compile(r"[! \t]*")
_LINE = re.compile(r"[^\n]*")
_TEXT = re.compile(r"(?:[^\\\n]|\\.?)*+", re.DOTALL)
_LABEL = re.compile(r"[ \t]*[^\s;}#]*")
_CONTINUED = re.compile(r"[^\n]{0,1000}\\\n|[^\n]{1000}")
_COUNT = re.compile(r"[ \t]*\d*")
_FLAGS = re.compile(r"[gpiImM\d \t]*")
_BRACKETS = re.compile(r"\[\^?\]?(?:\[:\w+:\]|\[(?![:.=])|[^\[\]\n])*+\]")


class _NotUnderstood(Exception):
    """Says that the script may do anything."""


def sed(args: list[Word], invocation: Invocation) -> None:
    parsed = _SYNTAX.parse(args)
    if parsed is None:
        known = [word for word in args if word.known]
        if may_use(known, "iI", "in-place", valued="efl"):
            invocation.unknown_target(
                "sed edits in place, with arguments that cannot be worked out"
            )
        return invocation.opaque()
    if may_be_bsd() and parsed.values("i") == [Word("")]:
        on_bsd = _BSD_SYNTAX.parse(args)
        if on_bsd is not None and on_bsd.has("i") and _would_run(on_bsd):
            _report(on_bsd, on_bsd.operands, invocation)
            if parsed.operands[:1] == on_bsd.values("i") and parsed.operands[0].text[:1] == ".":
                return None  # To GNU's sed that ending is a script, and not a valid one.
    files = parsed.operands
    if parsed.values("i") == [Word("")] and files[:1] == [Word("")] and not parsed.has("n"):
        # BSD spells "no backup" as -i ''. To GNU that is an empty script, which changes nothing.
        files = files[1:]
    # To BSD's sed, the first operand is the script unless an -e comes before it.
    elsewhere = _SYNTAX.as_on_bsd().parse(args)
    if elsewhere and parsed.has("e") and not elsewhere.has("e", "i"):
        _read_scripts(elsewhere.operands[:1], invocation, complete=True)
    return _report(parsed, files, invocation)


def _would_run(parsed: Parsed) -> bool:
    """Tell whether BSD's sed may write anything, and not just stop with an error."""
    scripts = parsed.values("e") or parsed.operands[:1]
    reader = _Script("\n".join(script.text for script in scripts))
    try:
        reader.read()
    except _NotUnderstood:
        # A script for GNU's sed is mostly followed by a path, which is no script.
        return bool(reader.written) or not re.fullmatch(r"[\w./-]*", reader.text)
    return bool(reader.written) or bool(parsed.files("e"))


def _report(parsed: Parsed, files: list[Word], invocation: Invocation) -> None:
    scripts = parsed.values("e")
    if not parsed.has("e", "f"):
        scripts, files = files[:1], files[1:]
    _read_scripts(scripts, invocation, complete=not parsed.has("f"))
    for file in files:
        if not parsed.has("i"):
            invocation.read(file)
        for suffix in parsed.values("i"):
            if re.search(r"[*/]", suffix.text):
                invocation.unknown_target("sed keeps its backup elsewhere")
            invocation.write(file, Kind.ENTRY, edits=True)
            if suffix.text:
                invocation.write(file._replace(text=file.text + suffix.text), Kind.ENTRY)


def _read_scripts(scripts: list[Word], invocation: Invocation, *, complete: bool) -> None:
    if not complete or not all(script.fixed for script in scripts):
        return invocation.opaque()
    reader = _Script("\n".join(script.text for script in scripts))
    try:
        reader.read()
    except _NotUnderstood:
        invocation.runs_inline_code()
        invocation.opaque()
    for file in reader.written:
        invocation.write(Word(file), Kind.CONTENT)
    for file in reader.included:
        invocation.include(Word(file))
    return None


class _Script:
    """Reads a sed script, and notes the files that it writes and includes."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.written: list[str] = []
        self.included: list[str] = []

    def read(self) -> None:
        self._skip(_GAP)
        while self.at < len(self.text):
            self._address()
            if self.text.startswith(",", self.at):
                self.at += 1
                self._address()
            self._skip(_NEGATION)
            self._command(self._next())
            self._skip(_GAP)

    def _command(self, letter: str) -> None:
        if letter in "sy":
            delimiter = self._next()
            self._delimited(delimiter, regex=letter == "s")
            self._delimited(delimiter, regex=False)
            # A following `w` or `e` flag is then read as the command of the same letter.
            self._skip(_FLAGS)
        elif letter in "wW":
            self.written.append(self._skip(_LINE).lstrip())
        elif letter in "rR":
            self.included.append(self._skip(_LINE).lstrip())
        elif letter == "#":
            self._skip(_LINE)
        elif letter in "aic":
            self._skip(_TEXT)
        elif letter in ":btT":
            self._skip(_LABEL)
            # BSD's label takes the whole line, so there a new command starts on the next one.
            if _CONTINUED.match(self.text, self.at):
                raise _NotUnderstood
        elif letter in "qQl":
            self._skip(_COUNT)
        elif letter not in "{}=dDgGhHnNpPxzF":
            raise _NotUnderstood

    def _address(self) -> None:
        self._skip(_BLANKS)
        if not self._skip(_NUMBER) and self.text.startswith(("/", "\\"), self.at):
            opener = self._next()
            self._delimited(self._next() if opener == "\\" else opener, regex=True)
            self._skip(_MODIFIERS)
        self._skip(_BLANKS)

    def _delimited(self, delimiter: str, *, regex: bool) -> None:
        if delimiter in "\\\n[]" or not delimiter.isascii():
            raise _NotUnderstood
        while (character := self._next()) != delimiter:
            if character == "\n":
                raise _NotUnderstood
            if character == "\\":
                self._next()
            elif character == "[" and regex:
                self.at -= 1
                if not self._skip(_BRACKETS):
                    raise _NotUnderstood

    def _next(self) -> str:
        if self.at >= len(self.text):
            raise _NotUnderstood
        self.at += 1
        return self.text[self.at - 1]

    def _skip(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self.text, self.at)
        self.at = found.end() if found else self.at
        return found[0] if found else ""
