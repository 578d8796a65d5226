"""The paths that a command writes, in the order in which it writes them.

The disk is looked at before the command runs, so this also tracks which of its answers an
earlier part of the command may have made untrue.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hookengine.core.footprint import Disk, Kind, Write
from hookengine.core.limits import MAX_PATH_LENGTH
from hookengine.core.shell.findings import Findings
from hookengine.core.shell.syntax import ANYTHING, Unsupported, Word
from hookengine.core.shell.words import unquote

# As the command spells it; "" is the workspace root and None is unknown.
Folder = str | None

_STREAMS = ("/dev/null", "/dev/stdout", "/dev/stderr")
_MOST_WRITES = 10_000
_MOST_GLOBS = 200
_LONGEST_GLOB = 1_000


def join(folder: Folder, path: str) -> str | None:
    if path.startswith("/"):
        return path
    return None if folder is None else posixpath.join(folder, path)


class Paths:
    def __init__(self, disk: Disk, findings: Findings) -> None:
        self._disk = disk
        self._findings = findings
        self._made: set[str] = set()
        # Names that were removed or replaced, and those that received a whole tree.
        self._replaced: set[str] = set()
        self._trees: set[str] = set()
        self._unordered = False
        self._globs = 0
        # Commands are numbered, to tell a link's own write from those that may go through it.
        self._command = 0
        self._writers: set[int] = set()
        self._first_link: int | None = None

    @contextmanager
    def unordered(self, unordered: bool) -> Iterator[None]:
        """In a loop or a pipeline, a later command may already have run."""
        outer = self._unordered
        self._unordered |= unordered
        yield
        self._unordered = outer

    def begin_command(self) -> None:
        self._command += 1

    def is_folder(self, path: str | None) -> bool | None:
        if path is None or len(path) > MAX_PATH_LENGTH:
            return None
        if self._unordered or _at_or_below(path, self._replaced):
            return None
        if self._disk.is_folder(path):
            return True
        return None if posixpath.normpath(path) in self._made else False

    def expand(self, words: Sequence[Word], folder: Folder) -> list[Word]:
        return [each for word in words for each in self._matches(word, folder)]

    def write(
        self,
        folder: Folder,
        target: Word,
        kind: Kind,
        *,
        source: Word | None = None,
        keeps: bool = False,
    ) -> None:
        if target.known and target.text in _STREAMS and not (kind is Kind.ENTRY and not source):
            return
        path = join(folder, target.text)
        origin = join(folder, source.text) if source else None
        if max(len(path or ""), len(origin or "")) > MAX_PATH_LENGTH:
            raise Unsupported(f"a path over {MAX_PATH_LENGTH:,} characters")
        if not target.known:
            self._findings.unknown_target = "a path comes from a variable, a pipe or a search"
        elif path is None or (source and origin is None):
            self._findings.unknown_target = "it is not clear which folder it is in by then"
        elif origin is not None and _at_or_below(origin, self._trees):
            self._findings.unknown_target = "it moves on a folder that it has just put there"
        else:
            self._record(Write(path or ".", kind, origin, keeps))

    def note_link(self) -> None:
        if self._first_link is None:
            self._first_link = self._command
        if self._unordered:
            self._first_link = -1

    def finish(self) -> None:
        first = self._first_link
        if first is not None and any(writer > first for writer in self._writers):
            self._findings.unknown_target = "it makes or moves a link, and may write through it"

    def _record(self, write: Write) -> None:
        if len(self._findings.writes) >= _MOST_WRITES:
            raise Unsupported(f"over {_MOST_WRITES:,} files to write")
        self._findings.writes.append(write)
        self._writers.add(self._command)
        path = posixpath.normpath(write.path)
        if write.kind is Kind.FOLDER:
            self._made.update(_upwards(path))
        elif write.kind is Kind.ENTRY:
            self._replaced.add(path)
        if write.source is not None:
            if self._disk.is_folder(write.source):
                self._trees.add(path)
            if self._disk.holds_link(write.source):
                self.note_link()

    def _matches(self, word: Word, folder: Folder) -> list[Word]:
        if word.known or word.glob is None:
            return [word]
        self._globs += 1
        start = "" if word.glob.startswith("/") else folder
        too_much = self._globs > _MOST_GLOBS or len(word.glob) > _LONGEST_GLOB
        if start is None or too_much or self._trees:
            return [word]
        # Bracket expressions depend on the locale, so take each as "anything".
        loose = re.sub(r"\\.|\[[^/]*\]", lambda m: "*" if m[0][0] == "[" else m[0], word.glob)
        matches = self._disk.expand(start, loose)
        if matches is None or (matches and loose != word.glob):
            return [word]
        if any(match.startswith("-") for match in matches):
            return [ANYTHING]
        # With no match, as may be so by the time it runs, bash passes the pattern on as it is.
        may_change = self._unordered or bool(self._findings.writes)
        if may_change or not matches:
            matches = [*matches, unquote(word.glob)]
        unsure = word.glob if may_change or len(matches) > 1 else None
        return [Word(each, glob=unsure) for each in matches]


def _upwards(path: str) -> Iterator[str]:
    while path.strip("/"):
        yield path
        path = posixpath.dirname(path)


def _at_or_below(path: str, roots: set[str]) -> bool:
    return bool(roots) and any(each in roots for each in (*_upwards(posixpath.normpath(path)), "."))
