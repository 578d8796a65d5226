"""Report what find's expression deletes, writes and runs."""

from __future__ import annotations

import posixpath
import re
from functools import partial

from hookengine.core.shell.find_expression import RUNS, WITH_VALUE, WRITES, Expression, Part
from hookengine.core.shell.invocation import Invocation
from hookengine.core.shell.syntax import ANYTHING, Word
from hookengine.core.shell.words import filled
from hookengine.core.writes import Kind

_PLAIN = set(
    "( ) ! , -a -and -o -or -not -print -print0 -ls -prune -quit -true -false -empty "
    "-depth -readable -writable -executable -nouser -nogroup -xdev -mount -daystart "
    "-noleaf -follow -ignore_readdir_race -nowarn -warn --version --help".split()
)
# Each changes the paths that it is given, and moves none into the search's way.
_CHANGES_ITS_OPERANDS = re.compile(
    r"(?:rm|rmdir|unlink|touch|truncate|chmod) .*|(?:sed|perl) (?:.* )?(?:-\w*i|--in-place).*",
    re.DOTALL,
)
_MOST_MATCHES = 1_000


def find(args: list[Word], invocation: Invocation) -> None:
    expression = Expression(args)
    for part in expression.parts:
        if part.name in RUNS:
            _run(part, expression, invocation)
        elif part.name == "-delete":
            whole = [ANYTHING] if expression.follows_links else expression.roots
            for path in _matches(part, expression, invocation) or whole:
                invocation.write(path, Kind.ENTRY)
        elif part.name in WRITES:
            invocation.write(part.values[0], Kind.CONTENT)
            if any(each.splits for each in part.values[1:]):
                invocation.opaque()
        elif WITH_VALUE.fullmatch(part.name):
            if any(each.splits or (each.glob and not each.known) for each in part.values):
                invocation.opaque()
        # Further matches of an unquoted glob only make find stop with an error.
        elif part.name not in _PLAIN and not any(each.known for each in part.values):
            invocation.opaque()


def _run(action: Part, expression: Expression, invocation: Invocation) -> None:
    argv, is_elsewhere = list(action.values), action.name.endswith("dir")
    if not all(word.fixed for word in argv):
        # It could be the `;` that ends this command and starts another action.
        invocation.opaque()
    head = [word for word in argv if "{}" not in word.text]
    ends_in_paths = argv[len(head) :] in ([Word("{}")], [Word("{}")] * 2)
    changes = _CHANGES_ITS_OPERANDS.fullmatch(" ".join(word.text for word in argv))
    if changes and ends_in_paths and not is_elsewhere:
        paths = _matches(action, expression, invocation)
        if paths is not None:
            # Like a glob's matches, they may come in any order.
            return invocation.run([*head, *(each._replace(glob="*") for each in paths)])
    # A found path starts with one of the roots, so never with a dash.
    argv = [filled(word, "{}", "./") for word in argv]
    return invocation.run(argv, folder=ANYTHING if is_elsewhere else None)


def _matches(action: Part, expression: Expression, invocation: Invocation) -> list[Word] | None:
    """Return the paths that find may take this action on, or None if that may be a whole tree."""
    found: list[str] = []
    for root in expression.roots:
        own_kind = "d" if invocation.is_folder(root) else None
        if expression.follows_links or expression.reaches(root.text, "", own_kind, action):
            return None
        below = invocation.entries_below(root, partial(expression.enters, root.text))
        if below is None:
            return None
        own = [
            posixpath.join(root.text, path)
            for path, kind in below
            if expression.reaches(root.text, path, kind, action)
        ]
        found += own or [_stand_in(root, expression)]
    return list(map(Word, found)) if len(found) <= _MOST_MATCHES else None


def _stand_in(root: Word, expression: Expression) -> str:
    """Return a path to count as written where nothing matches yet, as for an unmatched glob."""
    names = (each.values[0].text for each in expression.parts if each.name in ("-name", "-iname"))
    return posixpath.join(root.text, next(names, "*").replace("/", "") or "*")
