"""Decide how often a loop's body is walked, and with which values for its variable.

A body is walked until one more pass teaches nothing new. If each nested loop did that by itself,
the work would double with every level. So only the outermost loop repeats, and the others remember
what they changed, and start from there the next time.
"""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Iterable

from hookengine.core.shell.situations import Situations, anywhere
from hookengine.core.shell.syntax import Block, Chain, Node, Simple, Word
from hookengine.core.shell.values import Change, either
from hookengine.core.shell.words import COUNT, HASHES, ONE_VALUE, quote

# Further in, a loop's list counts as one unknown value.
MOST_UNROLLED_LEVELS = 4


class Loops:
    """Keeps track of the loops of one script."""

    def __init__(self, source: str, *, is_inner: bool = False) -> None:
        self._source, self._is_inner = source, is_inner
        self._mentions: Counter[str] | None = None
        # The loops that are under way, and those among them that go through several values.
        self.depth = self.unrolled = 0
        # An inner loop has learned something in this pass of the outermost one.
        self.is_unsettled = False
        self.is_first_pass = True
        # Each loop is held too, so that no other can get its id.
        self._changes: dict[int, tuple[Block, dict[str | None, str]]] = {}
        self._moving: set[int] = set()

    def is_used(self, variable: str) -> bool:
        """Tell whether the text names this variable anywhere but in the loop's head."""
        if self._mentions is None:
            self._mentions = Counter(re.findall(r"\w+", self._source, re.ASCII))
        # `eval` can put a name together, and a function of the outer script can use it.
        return self._mentions[variable] != 1 or "eval" in self._mentions or self._is_inner

    def skip_passes(self) -> None:
        """Note that one pass stands for several. A second must still follow the first."""
        self.is_unsettled |= self.is_first_pass

    def remember(self, loop: Block, changes: Iterable[Change], *, moves: bool) -> None:
        _, known = self._changes.setdefault(id(loop), (loop, {}))
        for name, value in changes:
            known[name] = either(known.get(name, value), value)
        if moves:
            self._moving.add(id(loop))
        self.is_unsettled = True

    def recalled(self, loop: Block, start: Situations) -> Situations:
        """Return where a pass may start, given what this loop has changed before."""
        if id(loop) not in self._changes:
            return start
        changes = self._changes[id(loop)][1].items()
        start = anywhere(start) if id(loop) in self._moving else start
        return frozenset(each.or_after(changes) for each in start)


def as_item(word: Word) -> str:
    """Return the value that a loop's variable takes from one word of its list."""
    if word.known:
        return quote(word.text)
    if word.pattern in (COUNT.upper(), HASHES.upper()):
        return word.pattern.lower()
    return ONE_VALUE if word.splits else quote(word.text) + ONE_VALUE


def any_of(values: list[str]) -> str:
    return re.sub(r"(?s)[\\\0].*", "", posixpath.commonprefix(values)) + ONE_VALUE


def read_by(head: Node) -> str | None:
    """Return the variable of `while read name`, if that is the loop's head."""
    command = head.links[0][1] if isinstance(head, Chain) and len(head.links) == 1 else None
    if not isinstance(command, Simple) or command.redirects or command.nested:
        return None
    line = " ".join(word.text if word.fixed else "?" for word in command.words)
    found = re.fullmatch(r"read (?:-r )?(\w+)", line)
    return found[1] if found and all(each == Word("IFS=") for each in command.assignments) else None
