"""A rough reading of a command that is not understood.

It serves the rules that hold even while the gate only observes, when such a command still runs.
The text is cut at everything that may end a command, and each piece is read by itself.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from hookengine.core.config.policy import Policy
from hookengine.core.shell.analysis import Walker
from hookengine.core.shell.findings import Findings
from hookengine.core.shell.parser import parse
from hookengine.core.shell.situations import Situation, Situations, few
from hookengine.core.shell.syntax import TooMuch, Unsupported
from hookengine.core.writes import Disk

_MOST_PIECES = 5_000
_PIECE = re.compile(
    r"""(?:\\.|'[^']*'|"(?:[^"\\]|\\.)*+"|\$\{[^{}()`\n]*\}|[<>]&|&>|>\||[^;&|()`\n])++""", re.S
)
_QUOTES_AND_COMMENTS = re.compile(r"""(\\.|'[^']*'|"(?:[^"\\]|\\.)*+")|(?<!\S)#[^\n]*""", re.S)
_BEFORE_A_COMMAND = re.compile(
    r"(?:\s*(?:if|then|elif|else|while|until|do|time|coproc|noglob|nocorrect|function\s+\S+"
    r"|repeat\s+\S+|[{}!-])(?=\s|\Z))*+\s*\{?"
)
# The words of an array or of a loop may be handed to any command that follows.
_LIST = re.compile(r"(?:=|\bforeach\s+\w+\s*)\(([^()]*)\)|\b(?:for|select)\s+\w+\s+in\s([^;\n]*)")
_RARE_EXPANSION = re.compile(r"\$\{(?!\w+\})[^{}]*\}|\$[=~^+]\w+|\$\[[^\[\]]*\]")
# Quotes may hold a script or a substitution, and a heredoc or `$'` may seem to leave one open.
_MAY_HIDE_COMMANDS = re.compile(r"\$[(']|`|<<|\beval\b|sh\s")
_ODD = re.compile(r"""<<-?|(?<=>)!|['"\\{}\[\]]""")


def read_roughly(shell: Findings, policy: Policy, disk: Disk) -> Findings | None:
    """None if the text is too long even for this."""
    findings = Findings(shell.source, shell.folder)
    text = _QUOTES_AND_COMMENTS.sub(r"\1", shell.source).replace("\\\n", "")
    bare = re.sub(r"""['"]|\\\n""", "", shell.source)
    for reading in dict.fromkeys((text, bare) if _MAY_HIDE_COMMANDS.search(text) else (text,)):
        pieces = list(_pieces(reading))
        found = _read_each(pieces, shell, policy, disk) if len(pieces) <= _MOST_PIECES else None
        if found is None:
            return None
        findings.add(found)
    # A piece that starts with a glob or a variable is more often mere text than a command.
    findings.invocations = [each for each in findings.invocations if each[0].known]
    return findings


def _pieces(text: str) -> Iterator[str]:
    for found in _LIST.finditer(text):
        yield f"echo {' '.join((found[1] or found[2] or '').split())} | :"
    for found in _PIECE.finditer(text):
        start = _BEFORE_A_COMMAND.match(found[0])
        piece = _RARE_EXPANSION.sub("$_", found[0][start.end() if start else 0 :]).strip()
        yield from [piece] * bool(piece)


def _read_each(pieces: list[str], shell: Findings, policy: Policy, disk: Disk) -> Findings | None:
    walker = Walker(Findings(shell.source, shell.folder), policy, disk)
    walker.is_captured = True
    situations: Situations = frozenset({Situation(shell.folder, walker.inherited)})
    for piece in pieces:
        for text in dict.fromkeys((piece, _ODD.sub("", piece))):
            walker.start_afresh()
            try:
                reached = walker.walk(parse(text), situations).either
            except TooMuch:
                return None
            except (Unsupported, RecursionError):
                continue
            # A `cd` may have stood in a subshell, or in a branch that is not taken.
            back = {each._replace(folder=shell.folder) for each in reached}
            situations = few(reached | back) if reached else situations
            break
    return walker.findings
