"""An agent may not overwrite a file that has changed since it last saw it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from hookengine.core.calls import Decision, refuse
from hookengine.core.text import quoted
from hookengine.engine.state.open_calls import Changes, ResolvedCall, ShownFile, WorkspaceBefore
from hookengine.workspace.file_states import FileStates, state_of
from hookengine.workspace.tools.reading import text_with_hash

if TYPE_CHECKING:
    from hookengine.engine.state.session import Session

# This prefix of a hash says that the agent saw enough of the file to edit, but not to replace it.
_PARTLY = "partly:"
# This stands in place of a hash, so that no content matches.
_UNSEEN = "unseen"
_LINE_NUMBER = re.compile(r"\s*\d+[\t:\u2192|]")
# Readers cut long lines short.
_COMPARED = 200


class Baselines:
    """This remembers which content of each file one agent has seen.

    A sub-agent goes by its parent's baselines for the files that it has not seen itself.
    """

    def __init__(self, own: dict[str, str] | None = None, parent: Baselines | None = None) -> None:
        self.own = own or {}
        self.parent = parent
        # Each file that is being read in parts has its hash here, and the lines still to be shown.
        self._unshown: dict[str, tuple[str, frozenset[str]]] = {}

    def __contains__(self, path: object) -> bool:
        return path in self.own or (self.parent is not None and path in self.parent)

    def knows(self, path: str, sha256: str | None, *, whole: bool) -> bool:
        """Tell whether the agent has seen this content, or else none of the file at all."""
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
        """Note that a result has `shown` some of the file's `lines`."""
        if self.knows(path, sha256, whole=True) or (lines and not shown):
            return
        earlier, unshown = self._unshown.get(path, ("", lines))
        left = (unshown if earlier == sha256 else lines) - shown
        self.note(path, sha256, whole=not left)
        if left:
            self._unshown[path] = sha256, left

    def note_others_work(self, paths: Iterable[str]) -> None:
        """Note that a sub-agent wrote these files, so that they are not overwritten unseen."""
        paths = list(paths)
        for path in paths:
            self.own.setdefault(path, _UNSEEN)
        if self.parent is not None:
            self.parent.note_others_work(paths)


def _lines_of(text: str) -> frozenset[str]:
    return frozenset(filter(None, (line.strip()[:_COMPARED] for line in text.splitlines())))


def _shown_in(output: str, text: str) -> frozenset[str]:
    """Return the lines of a file that stand in the output, with or without their numbers."""
    numbered = (_LINE_NUMBER.match(line) for line in output.splitlines())
    bare = "\n".join(each.string[each.end() :] for each in numbered if each)
    shown = _lines_of(text) & (_lines_of(output) | _lines_of(bare))
    # A last line without its newline runs into whatever is printed next.
    last = text.rpartition("\n")[2].strip()[:_COMPARED]
    has_the_rest = last and _lines_of(text) - shown == {last} and (shown or len(last) > 12)
    return shown | {last} if has_the_rest and last in output else shown


def stale_refusal(session: Session, resolved: ResolvedCall) -> Decision | None:
    """Refuse a write to a file whose present content the agent has not seen."""
    baselines = session.baselines
    if not (baselines.own or baselines.parent):
        return None
    being_written = session.open_calls.being_written(session.round)
    for write, (path, _) in resolved.effects.landings:
        if path and path in baselines and not write.keeps and path not in being_written:
            present = state_of(session.disk.absolute(path))
            if present is None or baselines.knows(path, present.sha256, whole=not write.edits):
                continue
            message = f"{quoted(path)} has changed since you last saw it. Read it again."
            if baselines.knows(path, present.sha256, whole=False):
                message = (
                    f"{quoted(path)} has changed since you last saw all of it. Read all of it "
                    "before you replace it, or edit just a part."
                )
            return refuse("stale_file", "baseline", message)
    return None


def files_shown(
    session: Session, before: WorkspaceBefore, after: FileStates, output: str
) -> list[ShownFile]:
    """Return how much of each file that was read stands in the output, where that could matter."""
    found = []
    for path, sha256 in before.read.items() if before.checks_output else ():
        is_unchanged = after.get(path) == before.files.get(path)
        is_known = is_unchanged and session.baselines.knows(path, sha256, whole=True)
        if not is_known and (present := text_with_hash(session.disk.absolute(path))):
            text, sha256 = present
            found.append(ShownFile(path, sha256, _lines_of(text), _shown_in(output, text)))
    return found


def note_seen(
    baselines: Baselines, before: WorkspaceBefore, changes: Changes, *, failed: bool
) -> None:
    """Move the baselines past what a call has read and written."""
    if not failed or before.is_command:
        for path, sha256 in before.read.items():
            if not before.checks_output or baselines.knows(path, sha256, whole=True):
                baselines.note(path, sha256, whole=True)
    written = _note_writes(baselines, before, changes, failed=failed)
    if baselines.parent is not None:
        baselines.parent.note_others_work(written)
    for each in changes.shown:
        baselines.note_output(*each)


def _note_writes(
    baselines: Baselines, before: WorkspaceBefore, changes: Changes, *, failed: bool
) -> list[str]:
    """Move the baselines past the call's own changes, and return the files that it wrote."""
    changed, replaced, written = {each.path for each in changes.files}, set(before.replaced), []
    for path in changed if before.is_command or failed else changes.after:
        old, new = (each and each.sha256 for each in (before.files.get(path), changes.after[path]))
        # A file that someone else had changed before the command is still unseen.
        if before.is_command and old is not None and not baselines.knows(path, old, whole=False):
            continue
        if before.is_opaque and path not in baselines:
            continue
        # During an opaque command, it may as well have been the user who changed the file.
        knew_all = not before.is_opaque and (old is None or baselines.knows(path, old, whole=True))
        baselines.note(path, new, whole=knew_all or path in replaced)
        if new is not None and path in changed:
            written.append(path)
    return written
