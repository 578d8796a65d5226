"""Characters to words: quoting, expansions and heredocs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from hookengine.core.limits import MAX_NESTING
from hookengine.core.shell.syntax import Block, Evaluation, Node, Unsupported, Word
from hookengine.core.shell.words import ANY_VALUES, ONE_VALUE, quote, to_word

_MAX_TOKENS = 200_000
_BLANKS = re.compile(r"(?:[ \t]+|\\\n)*(?:#[^\n]*)?")
_PLAIN = re.compile(r"[^ \t\n|&;()<>'\"\\$`]+")
_PLAIN_QUOTED = re.compile(r'[^"\\$`]+')
_NAME = r"(?:[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-])"
_VARIABLE = re.compile(rf"\${_NAME}")
# Forms of ${...} that cannot assign, evaluate or run anything.
_BRACED = re.compile(
    rf"\$\{{#?{_NAME}(?:\[[0-9@*]+\])?"
    r"(?::\d+(?::\d+)?|(?::?[-+]|[#%/^,])(?:[^${}`'\"\\()<>\n]|\$[A-Za-z_])*+)?\}"
)
_ARITHMETIC = re.compile(r"\$\(\(((?:[\w\s+\-*/%<>=!&|^?:,]|\$\w|\([\w\s+\-*/%]*\))*+)\)\)")
_ANSI_C = re.compile(r"\$'((?:[^'\\]|\\[^'])*+)'")
_ANSI_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"'}


class Heredoc(NamedTuple):
    delimiter: str
    expands: bool
    strips_tabs: bool
    nested: list[Node]
    body: list[Word]


class Lexer:
    """Reads words. Substitutions hold whole commands, which the parser subclass reads.

    With `dash`, it reads as that shell does, which lacks bash's additions to the language.
    """

    def __init__(self, text: str, depth: int = 0, dash: bool = False) -> None:
        self.dash = dash
        self.text = text
        self.at = 0
        self.depth = depth
        self.heredocs: list[Heredoc] = []
        self._substitutions = 0
        self._heredoc_waits_outside = False
        self.tokens = 0

    def commands_until(self, closer: str) -> Node:
        raise NotImplementedError

    @contextmanager
    def deeper(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise Unsupported(f"nesting over {MAX_NESTING}")
        yield
        self.depth -= 1

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.at)
        if found:
            self.at = found.end()
        return found

    def sees(self, *texts: str) -> bool:
        return self.text.startswith(texts, self.at)

    def skip_blanks(self) -> None:
        self.match(_BLANKS)

    def skip_lines(self) -> None:
        self.skip_blanks()
        while self.sees("\n"):
            self.at += 1
            if self._heredoc_waits_outside:
                raise Unsupported("a substitution over several lines on a heredoc's first line")
            while self.heredocs:
                self._heredoc_body(self.heredocs.pop(0))
            self.skip_blanks()

    def word(self, nested: list[Node]) -> str | None:
        """The next word's pattern, or None if an operator or the end comes first."""
        parts: list[str] = []
        while (part := self._part(nested)) is not None:
            parts.append(part)
            self._count()
        return "".join(parts) if parts else None

    def _count(self) -> None:
        self.tokens += 1
        if self.tokens > _MAX_TOKENS:
            raise Unsupported(f"over {_MAX_TOKENS:,} words")

    def _part(self, nested: list[Node]) -> str | None:
        if plain := self.match(_PLAIN):
            return plain[0]
        if self.sees("'"):
            return quote(self._through("'"))
        if self.sees('"'):
            self.at += 1
            return self.quoted(nested, closed=True)
        if self.sees("\\"):
            escaped = self.text[self.at + 1 : self.at + 2]
            self.at += 2
            if not escaped:
                raise Unsupported("a backslash at the end")
            return "" if escaped == "\n" else quote(escaped)
        if self.sees("<(", ">("):
            self._substitution(nested)
            nested.append(Block("concurrent", [nested.pop()]))
            return "/dev/fd/" + ONE_VALUE
        if self.sees("$'", '$"') and not self.dash:
            return self._ansi_c()
        return self._expansion(nested, ANY_VALUES) if self.sees("$", "`") else None

    def _through(self, closer: str) -> str:
        end = self.text.find(closer, self.at + 1)
        if end < 0:
            raise Unsupported(f"an unclosed {closer}")
        inside, self.at = self.text[self.at + 1 : end], end + 1
        return inside

    def quoted(self, nested: list[Node], *, closed: bool) -> str:
        """The inside of double quotes, or, when not `closed`, a heredoc's body."""
        parts: list[str] = []
        while self.at < len(self.text):
            self._count()
            if plain := self.match(_PLAIN_QUOTED):
                parts.append(quote(plain[0]))
            elif self.sees('"'):
                self.at += 1
                if closed:
                    return "".join(parts)
                parts.append('"')
            elif self.sees("\\"):
                escaped = self.text[self.at + 1 : self.at + 2]
                self.at += 2
                if escaped != "\n":
                    is_escape = escaped in "$`\\" or (closed and escaped == '"')
                    parts.append(quote(escaped if is_escape else "\\" + escaped))
            else:
                parts.append(self._expansion(nested, ONE_VALUE))
        if closed:
            raise Unsupported('an unclosed "')
        return "".join(parts)

    def _expansion(self, nested: list[Node], marker: str) -> str:
        if self.sees("`"):
            inside = self._through("`")
            if "\\" in inside:
                raise Unsupported("a backslash between backticks")
            with self.deeper():
                nested.append(type(self)(inside, self.depth, self.dash).commands_until(""))
        elif arithmetic := self.match(_ARITHMETIC):
            if re.search(r"[A-Za-z_$]", arithmetic[1]):
                nested.append(Evaluation(arithmetic[0]))
        elif self.sees("$(") and not self.sees("$(("):
            self._substitution(nested)
        elif variable := self.match(_VARIABLE) or self.match(_BRACED):
            return ANY_VALUES if "@" in variable[0] else marker
        elif self.sees("$(", "${", "$[", "$\\\n"):
            raise Unsupported(f"the expansion {self.text[self.at : self.at + 12]!r}")
        else:
            self.at += 1
            return "$"
        return marker

    def _ansi_c(self) -> str:
        found = self.match(_ANSI_C)
        if found is None or not set(re.findall(r"\\(.)", found[1], re.S)) <= set(_ANSI_ESCAPES):
            raise Unsupported("$'...' with unusual escapes, or $\"...\"")
        return quote(re.sub(r"\\(.)", lambda escape: _ANSI_ESCAPES[escape[1]], found[1]))

    def _substitution(self, nested: list[Node]) -> None:
        self.at += 2
        outer = self.heredocs, self._heredoc_waits_outside
        self._heredoc_waits_outside |= bool(self.heredocs)
        self.heredocs = []
        self._substitutions += 1
        with self.deeper():
            nested.append(self.commands_until(")"))
        self._substitutions -= 1
        if self.heredocs:
            raise Unsupported("a heredoc that outlasts its substitution")
        self.heredocs, self._heredoc_waits_outside = outer

    def _heredoc_body(self, heredoc: Heredoc) -> None:
        lines: list[str] = []
        while (line := self._heredoc_line(heredoc)) != heredoc.delimiter:
            if self._substitutions and line.startswith(heredoc.delimiter):
                # Inside $(...), bash also ends a heredoc at a line such as `EOF)`.
                raise Unsupported("a heredoc line that starts with its delimiter")
            lines.append(line)
        text = "".join(f"{line}\n" for line in lines)
        if heredoc.expands:
            body = type(self)(text, self.depth, self.dash)
            heredoc.body.append(to_word(body.quoted(heredoc.nested, closed=False)))
            self.tokens += body.tokens
        else:
            heredoc.body.append(Word(text))

    def _heredoc_line(self, heredoc: Heredoc) -> str:
        pieces: list[str] = []
        while True:
            if self.at >= len(self.text):
                raise Unsupported(f"a heredoc without its closing {heredoc.delimiter!r}")
            end = self.text.find("\n", self.at)
            end = len(self.text) if end < 0 else end
            line, self.at = self.text[self.at : end], end + 1
            continued = heredoc.expands and (len(line) - len(line.rstrip("\\"))) % 2
            if continued and heredoc.strips_tabs:
                raise Unsupported("a continued line in a <<- heredoc")
            if not continued:
                return "".join(pieces) + (line.lstrip("\t") if heredoc.strips_tabs else line)
            pieces.append(line[:-1])
