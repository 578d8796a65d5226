"""What one agent has seen of each file, so that it does not overwrite what it has not."""

from __future__ import annotations

import re
from collections.abc import Iterable

# Before a SHA-256: the agent has seen enough of that content to edit it, but not to replace it.
_PARTLY = "partly:"
# In place of a SHA-256, so that no content matches.
_UNSEEN = "unseen"
_LINE_NUMBER = re.compile(r"\s*\d+[\t:\u2192|]")
# Readers cut long lines short.
_COMPARED = 200


class Baselines:
    """A sub-agent goes by its parent's for the files that it has not seen itself."""

    def __init__(self, own: dict[str, str] | None = None, parent: Baselines | None = None) -> None:
        self.own = own or {}
        self.parent = parent
        # For a file that is being read in parts: its SHA-256, and the lines still to be shown.
        self._unshown: dict[str, tuple[str, frozenset[str]]] = {}

    def __contains__(self, path: object) -> bool:
        return path in self.own or (self.parent is not None and path in self.parent)

    def knows(self, path: str, sha256: str | None, *, whole: bool) -> bool:
        """Whether the agent has seen this content, or else none of the file at all."""
        if path not in self.own:
            return self.parent is None or self.parent.knows(path, sha256, whole=whole)
        return self.own[path] == sha256 or (not whole and self.own[path] == f"{_PARTLY}{sha256}")

    def note(self, path: str, sha256: str | None, *, whole: bool) -> None:
        self._unshown.pop(path, None)
        if sha256 is None:
            self.own.pop(path, None)
        else:
            self.own[path] = sha256 if whole else f"{_PARTLY}{sha256}"

    def replace(self, own: dict[str, str]) -> None:
        self.own, self._unshown = own, {}

    def note_output(
        self, path: str, sha256: str, lines: frozenset[str], shown: frozenset[str]
    ) -> None:
        """The file has `lines`, and a result has `shown` these of them."""
        if self.knows(path, sha256, whole=True) or (lines and not shown):
            return
        earlier, unshown = self._unshown.get(path, ("", lines))
        left = (unshown if earlier == sha256 else lines) - shown
        self.note(path, sha256, whole=not left)
        if left:
            self._unshown[path] = sha256, left

    def note_others_work(self, paths: Iterable[str]) -> None:
        """A sub-agent has written these, so they are not to be overwritten unseen."""
        paths = list(paths)
        for path in paths:
            self.own.setdefault(path, _UNSEEN)
        if self.parent is not None:
            self.parent.note_others_work(paths)


def lines_of(text: str) -> frozenset[str]:
    return frozenset(filter(None, (line.strip()[:_COMPARED] for line in text.splitlines())))


def shown_in(output: str, text: str) -> frozenset[str]:
    """Those of a file's lines that stand in the output, with or without their numbers."""
    numbered = (_LINE_NUMBER.match(line) for line in output.splitlines())
    bare = "\n".join(each.string[each.end() :] for each in numbered if each)
    shown = lines_of(text) & (lines_of(output) | lines_of(bare))
    # A last line without its newline runs into whatever is printed next.
    last = text.rpartition("\n")[2].strip()[:_COMPARED]
    has_the_rest = last and lines_of(text) - shown == {last} and (shown or len(last) > 12)
    return shown | {last} if has_the_rest and last in output else shown
