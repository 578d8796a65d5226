"""This module stores a run's state as notes in a message history.

Each note is a whole snapshot, except that it lists only the changes to the files seen. Otherwise
the history would grow with the square of the reads.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hookengine.engine.snapshot_edits import files_seen, with_files_seen
from hookengine.integrations._adapter import Saved


def next_note(earlier: Sequence[Saved], saved: Saved) -> dict[str, Any]:
    before, now = _all_seen(earlier), files_seen(saved["snapshot"])
    changed = {path: state for path, state in now.items() if before.get(path) != state}
    return {
        **saved,
        "snapshot": with_files_seen(saved["snapshot"], changed),
        "forgotten": [path for path in before if path not in now],
    }


def latest(notes: Sequence[Saved]) -> Saved | None:
    if not notes:
        return None
    snapshot = with_files_seen(notes[-1].get("snapshot", {}), _all_seen(notes))
    return {**notes[-1], "snapshot": snapshot}


def _all_seen(notes: Sequence[Saved]) -> dict[str, str]:
    seen: dict[str, str] = {}
    for note in notes:
        # A note without this key lists every file.
        for path in note["forgotten"] if "forgotten" in note else list(seen):
            seen.pop(path, None)
        seen |= files_seen(note.get("snapshot", {}))
    return seen
