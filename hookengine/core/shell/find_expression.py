"""Work out what find's expression does with one path.

Tests of its name and its type are followed, and any other test may be true or false.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from hookengine.core.limits import MAX_NESTING
from hookengine.core.shell.syntax import ANYTHING, Word
from hookengine.core.shell.words import unquote

RUNS = ("-exec", "-execdir", "-ok", "-okdir")
WRITES = {"-fprint": 1, "-fprint0": 1, "-fls": 1, "-fprintf": 2}
WITH_VALUE = re.compile(
    r"-(?:i?(?:name|lname|path|wholename|regex)|x?type|m(?:ax|in)depth|size|perm|user|group|uid"
    r"|gid|[acm](?:time|min|newer)|newer(?:[aBcm][aBcmt])?|links|inum|samefile|fstype|regextype"
    r"|printf|used)"
)
_ACTIONS = {*RUNS, *WRITES, "-delete", "-print", "-print0", "-printf", "-ls"}
_ALWAYS_TRUE = {"-true", "-prune", "-print", "-print0", "-maxdepth", "-mindepth"}
_OF_NAMES = ("-name", "-iname", "-path", "-ipath", "-wholename", "-iwholename")
# From the one that binds least. Nothing at all between two tests stands for `-a`.
_OPERATORS = ((",",), ("-o", "-or"), ("-a", "-and"))
_EITHER = frozenset({True, False})
_MOST_PARTS = 500


class Part(NamedTuple):
    """Holds an operator, a test or an action, with the words that it takes."""

    name: str
    values: Sequence[Word]
    place: int


class _Joined(NamedTuple):
    """Holds the members that one operator joins."""

    operator: str
    members: Sequence[Part | _Joined]


class _Malformed(Exception):
    """Says that the expression cannot be followed, so that any path may reach any action."""


class Expression:
    """Holds find's arguments.

    A path's `kind` is find's letter for its type, or None if not known.
    """

    def __init__(self, args: Sequence[Word]) -> None:
        at = 0
        while at < len(args) and args[at].known and args[at].text in ("-H", "-L", "-P", "-E"):
            at += 1
        first = at
        while at < len(args) and not args[at].may_be_option and args[at].text[:1] not in "-(!":
            at += 1
        # What may be an option here is most likely a folder.
        self.roots = list(args[first:at]) or [each for each in args[at : at + 1] if not each.known]
        self.roots = self.roots or [Word(".")]
        self.follows_links = any(word.text in ("-L", "-follow") for word in args)
        self.parts = list(_parts(args[at:]))
        self._rest = self.parts[::-1]
        try:
            self._tree: Part | _Joined | None = self._whole()
        except _Malformed:
            self._tree = None
        names = {each.name for each in self.parts}
        self._prints = names.isdisjoint(_ACTIONS)
        # When a folder's contents come first, it is too late to skip them.
        self._prunes = "-prune" in names and names.isdisjoint(("-depth", "-d", "-delete"))
        self._least, self._most = self._depth("-mindepth", 0), self._depth("-maxdepth", 10**9)

    def enters(self, root: str, path: str) -> bool:
        if _depth_of(path) >= self._most:
            return False
        is_tested = self._prunes and _depth_of(path) >= self._least
        return not (is_tested and all(each.prunes for each in self._visits(root, path, "d")))

    def reaches(self, root: str, path: str, kind: str | None, action: Part | None = None) -> bool:
        """Tell whether this action, or else any, may be taken on the path, which is "" for the
        root.
        """
        if not self._least <= _depth_of(path) <= self._most:
            return False
        return self._tree is None or any(
            action.place in each.actions if action else each.actions or each.is_printed
            for each in self._visits(root, path, kind)
        )

    def _visits(self, root: str, path: str, kind: str | None) -> Iterator[_Visit]:
        # After a last slash, some systems add another.
        for whole in {posixpath.join(root, path), f"{root}/{path}"} if path else {root}:
            visit = _Visit(whole, kind)
            if self._tree is not None:
                results = visit.results(self._tree, is_sure=True)
                visit.is_printed = self._prints and True in results
            yield visit

    def _depth(self, name: str, otherwise: int) -> int:
        given = [each.values[0] for each in self.parts if each.name == name]
        is_sure = len(given) == 1 and given[0].fixed and re.fullmatch(r"[0-9]{1,9}", given[0].text)
        return int(given[0].text) if is_sure and self._tree is not None else otherwise

    def _whole(self) -> Part | _Joined:
        if len(self.parts) > _MOST_PARTS:
            raise _Malformed
        tree = self._joined(0, 0) if self.parts else Part("-true", (), 0)
        if self._rest:
            raise _Malformed
        return tree

    def _joined(self, level: int, depth: int) -> Part | _Joined:
        if level == len(_OPERATORS):
            return self._single(depth)
        operators, members = _OPERATORS[level], [self._joined(level + 1, depth)]
        while self._rest:
            if self._rest[-1].name in operators:
                self._rest.pop()
            elif "-a" not in operators or self._rest[-1].name in (")", ",", "-o", "-or"):
                break
            members.append(self._joined(level + 1, depth))
        return _Joined(operators[0], members) if members[1:] else members[0]

    def _single(self, depth: int) -> Part | _Joined:
        if not self._rest or depth > MAX_NESTING:
            raise _Malformed
        part = self._rest.pop()
        if part.name in ("!", "-not"):
            return _Joined("!", [self._single(depth + 1)])
        if part.name == "(":
            inner = self._joined(0, depth + 1)
            if not self._rest or self._rest.pop().name != ")":
                raise _Malformed
            return inner
        # A word that is not known may be any operator, unless it is the first folder.
        is_root = not part.place and part.values == self.roots
        if part.name in (")", ",", "-o", "-or", "-a", "-and") or not (part.name or is_root):
            raise _Malformed
        return part


class _Visit:
    """Evaluates the expression for one path, and notes the actions that may be taken."""

    def __init__(self, path: str, kind: str | None) -> None:
        self._path, self._kind = path, kind
        self.actions: set[int] = set()
        self.prunes = self.is_printed = False

    def results(self, node: Part | _Joined, *, is_sure: bool) -> frozenset[bool]:
        """Return what the node may come to.

        `is_sure` says that find cannot have stopped before it.
        """
        if isinstance(node, Part):
            if node.name in _ACTIONS:
                self.actions.add(node.place)
            self.prunes |= is_sure and node.name == "-prune"
            holds = self._holds(node)
            return _EITHER if holds is None else frozenset({holds})
        if node.operator == "!":
            return frozenset(not each for each in self.results(node.members[0], is_sure=is_sure))
        ends = {"-a": {False}, "-o": {True}, ",": set()}[node.operator]
        ended: frozenset[bool] = frozenset()
        for member in node.members:
            results = self.results(member, is_sure=is_sure and not ended)
            ended |= results & ends
            if results <= ends:
                break
        return ended | results

    def _holds(self, test: Part) -> bool | None:
        if test.name == "-type" and self._kind and test.values[0].fixed:
            return self._kind in test.values[0].text.split(",") if self._kind in "fdl" else None
        if test.name not in _OF_NAMES:
            return True if test.name in _ALWAYS_TRUE else None
        (value,) = test.values
        glob = value.text if value.fixed else unquote(value.glob or "")
        text = self._path
        if test.name in ("-name", "-iname"):
            text = posixpath.basename(text.rstrip("/")) or "/"
        # How a character is counted, or changes its case, depends on the locale.
        is_foreign = not (text + glob).isascii() and (test.name[1] == "i" or "?" in glob)
        if not (value.fixed or value.glob) or is_foreign or re.search(r"[\[\\]", glob):
            return None
        if test.name[1] == "i":
            text, glob = text.lower(), glob.lower()
        # The shell may put one of its matches in the place of a glob without quotes.
        return fnmatchcase(text, glob) and (value.fixed or None)


def _parts(words: Sequence[Word]) -> Iterator[Part]:
    rest = iter(words)
    for place, word in enumerate(rest):
        name = word.text if word.fixed else ""
        count = WRITES.get(name, 1 if WITH_VALUE.fullmatch(name) else 0)
        values = [next(rest, ANYTHING) for _ in range(count)] if name else [word]
        yield Part(name, _command(rest) if name in RUNS else values, place)


def _command(rest: Iterator[Word]) -> list[Word]:
    """Return the words of `-exec`. After `{} +` the `{}` comes twice, since it is several paths."""
    argv: list[Word] = []
    for word in rest:
        if word == Word(";"):
            break
        if word == Word("+") and argv[-1:] == [Word("{}")]:
            return [*argv, argv[-1]]
        argv.append(word)
    return argv


def _depth_of(path: str) -> int:
    return path.count("/") + 1 if path else 0
