"""Read a command roughly when it is not understood.

It serves the rules that hold even while the gate only observes, when such a command still runs.
The text is cut at everything that may end a command, and each piece is read by itself.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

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
# The words of an array or of a loop, which a later piece may use one by one.
_LIST = re.compile(
    r"\b(\w+)(?:\+?=| )\(([^()]*)\)|\b(?:for|select)\s+(\w+)\s+in\s([^;\n]*)"
    r"|\b(\w+)\[[^\[\]]*\]=([^\s;]*)"
)
_KEY = re.compile(r"\[[^\[\]]*\]=")
_ELEMENT = re.compile(r"\$\{(\w+)\[[^{}]*\}")
_WITH_DEFAULT = re.compile(r"\$\{(\w+):?=(?=[^{}]*\})")
_RARE_EXPANSION = re.compile(r"\$\{(?!\w+(?::-[\w./-]*)?\})[^{}]*\}|\$[=~^+]\w+|\$\[[^\[\]]*\]")
# Quotes may hold a script or a substitution, and a heredoc or `$'` may seem to leave one open.
_MAY_HIDE_COMMANDS = re.compile(r"\$[(']|`|<<|\beval\b|sh\s")
_ODD = re.compile(r"""<<-?|(?<=>)!|&(?=>)|[<>&\s]+\Z|['"\\{}\[\]]""")


def read_roughly(shell: Findings, policy: Policy, disk: Disk) -> Findings | None:
    """Return what the pieces would do, or None if the text is too long even for this."""
    findings = Findings(shell.source, shell.folder)
    text = _QUOTES_AND_COMMENTS.sub(r"\1", shell.source).replace("\\\n", "")
    bare = re.sub(r"""['"]|\\\n?""", "", shell.source)
    for reading in dict.fromkeys((text, bare) if _MAY_HIDE_COMMANDS.search(text) else (text,)):
        pieces = list(islice(_pieces(reading), _MOST_PIECES + 1))
        found = _read_each(pieces, shell, policy, disk) if len(pieces) <= _MOST_PIECES else None
        if found is None:
            return None
        if reading != text or "<<" in text:
            # A piece of these that starts with a glob or a variable is mostly mere text.
            found.invocations = [each for each in found.invocations if each[0].known]
        findings.add(found)
    return findings


def _pieces(text: str) -> Iterator[str]:
    lists: dict[str, str] = {}
    for found in _LIST.finditer(text):
        name, words = (each for each in found.groups() if each is not None)
        lists[name] = " ".join((lists.get(name, ""), *_KEY.sub("", words).split()))
    for found in _PIECE.finditer(text):
        start = _BEFORE_A_COMMAND.match(found[0])
        piece = _ELEMENT.sub(r"${\1}", found[0][start.end() if start else 0 :].strip())
        piece = _RARE_EXPANSION.sub("$_", _WITH_DEFAULT.sub(r"${\1:-", piece))
        used = sorted(lists.keys() & set(re.findall(r"\$\{?(\w+)", piece)))
        yield from (f"for {name} in {lists[name]}; do {piece}; done" for name in used)
        if piece and (not used or piece[0] not in '$"'):
            yield piece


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
            # After `declare` no variable can be relied on, but a guess is better than none here.
            reached = frozenset(
                each._replace(values=walker.inherited) if each.values.are_lost else each
                for each in reached
            )
            # A `cd` may have stood in a subshell, or in a branch that is not taken.
            back = {each._replace(folder=shell.folder) for each in reached}
            situations = few(reached | back) if reached else situations
            break
    return walker.findings
