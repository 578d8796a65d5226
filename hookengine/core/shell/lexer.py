"""Read characters into words, with their quoting, expansions and heredocs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from hookengine.core.limits import MAX_NESTING
from hookengine.core.shell import zsh
from hookengine.core.shell.syntax import (
    Block,
    Dialect,
    Evaluation,
    Node,
    TooMuch,
    Unsupported,
    Word,
)
from hookengine.core.shell.words import (
    ANY_VALUES,
    COUNT,
    DIGITS,
    NUMBER,
    ONE_VALUE,
    quote,
    reference,
    to_word,
)

_MAX_TOKENS = 200_000
_BLANKS = re.compile(r"(?:[ \t]+|\\\n)*(?:#[^\n]*)?")
_PLAIN = re.compile(r"[^ \t\n|&;()<>'\"\\$`]+")
_PLAIN_QUOTED = re.compile(r'[^"\\$`]+')
_NAME = r"(?:[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-])"
_VARIABLE = re.compile(rf"\$({_NAME})")
# Forms of ${...} that cannot assign, evaluate or run anything.
_OPERAND = r"""(?:[^${}`'"\\()<>\n]|\$[A-Za-z_]|\$\{\w+\}|\\[ -!#%&*-/:=?@|])*+"""
_BRACED = re.compile(
    rf"\$\{{(#?{_NAME}(?:\[[0-9@*]+\])?"
    rf'(?::(?:\d+| -\d+)(?::-?\d+)?|(?::?[-+?]|[#%/^,]){_OPERAND}(?:"{_OPERAND}"{_OPERAND})*+)?)\}}'
)
_IN_ARITHMETIC = re.compile(r"[\w \t\n+\-*/%<>=!&|^~?:,;]+", re.ASCII)
_ARITHMETIC_NAME = re.compile(r"(?<!\w)[A-Za-z_]\w*")
_ARITHMETIC_ASSIGNS = re.compile(r"(?<![=!<>])=(?!=)|<<=|>>=|\+\+|--")
_ANSI_C = re.compile(r"\$'((?:[^'\\]|\\.)*+)'")
_ANSI_ESCAPE = re.compile(r"\\(x[0-9A-Fa-f]{1,2}|[0-7]{1,3}|.)")
_ANSI_LETTERS = dict(zip("abeEfnrtv\\\"'", "\a\b\x1b\x1b\f\n\r\t\v\\\"'", strict=True))
_HOME = re.compile(r"~(?=[/ \t\n|&;)<>]|\Z)")


class Heredoc(NamedTuple):
    """Holds a heredoc whose body is still to come, on the lines after its command."""

    delimiter: str
    expands: bool
    strips_tabs: bool
    nested: list[Node]
    body: list[Word]


class Lexer:
    """Reads words. Substitutions hold whole commands, which the parser subclass reads.

    Dash lacks bash's additions to the language, and zsh has more of its own.
    """

    def __init__(self, text: str, depth: int = 0, dialect: Dialect = "bash") -> None:
        self.dialect: Dialect = dialect
        self.dash, self.zsh = dialect == "dash", dialect == "zsh"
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

    def skip(self, text: str) -> None:
        if self.sees(text):
            self.at += len(text)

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
        """Read the next word's pattern, or return None if an operator or the end comes first."""
        parts = [reference("~", ONE_VALUE)] if self.match(_HOME) else []
        while (part := self._part(nested)) is not None:
            parts.append(part)
            self._count()
        if not parts:
            return None
        return zsh.as_read("".join(parts)) if self.zsh else "".join(parts)

    def _count(self) -> None:
        self.tokens += 1
        if self.tokens > _MAX_TOKENS:
            raise TooMuch(f"over {_MAX_TOKENS:,} words")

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
        """Read the inside of double quotes, or, when not `closed`, a heredoc's body."""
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
                nested.append(type(self)(inside, self.depth, self.dialect).commands_until(""))
        elif self.sees("$(("):
            self.at += 1
            nested.append(self.arithmetic())
            return NUMBER
        elif self.sees("$("):
            self._substitution(nested)
        elif self.zsh and (found := self._zsh_variable(marker)) is not None:
            return found
        elif variable := self.match(_VARIABLE) or self.match(_BRACED):
            return self._variable(variable, marker)
        elif self.sees("${", "$[", "$\\\n"):
            raise Unsupported(f"the expansion {self.text[self.at : self.at + 12]!r}")
        else:
            self.at += 1
            return "$"
        return reference(f"({len(nested) - 1}", marker)

    def _zsh_variable(self, marker: str) -> str | None:
        start = self.at
        if zsh.FLAGS.match(self.text, start):
            raise zsh.only_in_zsh(self.text[start : start + 3])
        if braced := self.match(_BRACED):
            if re.search(r"\$\w+[\[:\x80-\U0010ffff]", braced[1]):
                raise zsh.only_in_zsh(braced[0][:40])
            # An operand may have alternatives, or stand for a program's path.
            is_plain = not re.search(r"[|=]", braced[1])
            return self._variable(braced, marker) if is_plain else ANY_VALUES
        if (plain := self.match(zsh.VARIABLE)) is None:
            return None
        is_modified = self.match(zsh.MODIFIERS)
        if evaluated := zsh.EVALUATED.match(self.text, self.at):
            remedy = f" (for a plain variable, write ${{{plain[1][:40]}}})"
            raise zsh.only_in_zsh(self.text[start : evaluated.end()][-40:], remedy)
        value = self._variable(plain, marker)
        return (ANY_VALUES if plain[1] == "@" else marker) if is_modified else value

    def _variable(self, found: re.Match[str], marker: str) -> str:
        source = found[1]
        if re.fullmatch(r"[$?#]|#\w+(?:\[[@*]\])?|RANDOM", source):
            return DIGITS
        if source == "!":
            return COUNT if marker == ONE_VALUE else COUNT.upper()
        if "@" in source:
            is_listed = source == "@" and marker == ONE_VALUE
            return reference(source, ANY_VALUES) if is_listed else ANY_VALUES
        # Braces are expanded and lines are joined first, so the name may yet grow.
        may_grow = self.sees("\\\n") or (marker == ANY_VALUES and self.sees("{", ",", "}"))
        return marker if may_grow and found.re is not _BRACED else reference(source, marker)

    def arithmetic(self) -> Evaluation:
        """Read arithmetic, from `((` to `))`."""
        start, depth = self.at, 0
        self.at += 2
        plain: list[str] = []
        operands: list[str] = []
        nested: list[Node] = []
        while depth or not self.sees("))"):
            self._count()
            if text := self.match(_IN_ARITHMETIC):
                plain.append(text[0])
            elif self.sees("(") or (depth and self.sees(")")):
                depth += 1 if self.sees("(") else -1
                self.at += 1
                plain.append(" ")
            elif self.sees("$") and not re.match(r"\w", self.text[self.at - 1]):
                with self.deeper():
                    operands.append(self._expansion(nested, ONE_VALUE))
                plain.append("$")
            else:
                raise Unsupported(f"the arithmetic {self.text[start : start + 20]!r}")
        self.at += 2
        code = "".join(plain)
        names = _ARITHMETIC_NAME.findall(code)
        operands += [reference(name, ONE_VALUE) for name in names]
        # Joined to other text, a number or nothing could spell another name or an operator.
        if re.search(r"\$[\w$]|[-+]\$[-+=]|[*/%<>&|^]\$=", code):
            operands.append(ONE_VALUE)
        assigned = tuple(names) if _ARITHMETIC_ASSIGNS.search(code) else ()
        words = [to_word(each) for each in operands]
        return Evaluation(self.text[start : self.at], words, nested, assigned)

    def _ansi_c(self) -> str:
        found = self.match(_ANSI_C)
        if found is None:
            raise Unsupported('$"...", or an unclosed $\'')
        is_alone = self.text[found.start() - 1] == " " and self.sees(" ")
        if self.zsh and found[1] == "\\0" and not is_alone:
            # There it is a character, which cuts a program's argument short.
            raise zsh.only_in_zsh(found[0])
        return "" if found[1] == "\\0" else quote(_ANSI_ESCAPE.sub(_ansi_character, found[1]))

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
        while (line := self._heredoc_line(heredoc)) is not None and line != heredoc.delimiter:
            if self._substitutions and line.startswith(heredoc.delimiter):
                # Inside $(...), bash also ends a heredoc at a line such as `EOF)`.
                raise Unsupported("a heredoc line that starts with its delimiter")
            lines.append(line)
        text = "".join(f"{line}\n" for line in lines)
        if heredoc.expands:
            body = type(self)(text, self.depth, self.dialect)
            heredoc.body.append(to_word(body.quoted(heredoc.nested, closed=False)))
            self.tokens += body.tokens
        else:
            heredoc.body.append(to_word(quote(text)) if "\0" in text else Word(text))

    def _heredoc_line(self, heredoc: Heredoc) -> str | None:
        """Read a line, or return None at the end of the input, which closes a heredoc too."""
        pieces: list[str] = []
        while True:
            if self.at >= len(self.text) and not (pieces or self._substitutions):
                return None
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


def _ansi_character(escape: re.Match[str]) -> str:
    name = escape[1]
    if name in _ANSI_LETTERS:
        return _ANSI_LETTERS[name]
    code = int(name, 8) if name[0] in "01234567" else int(name[1:] or "0", 16)
    # Bash uses 1 and 127 as marks of its own.
    if not 1 < code < 127:
        raise Unsupported(f"the escape {escape[0]!r} in $'...'")
    return chr(code)
