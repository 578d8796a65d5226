"""This module stores a run's state as notes in a message history.

Each note is a whole snapshot, except that it lists only the changes to the files seen. Otherwise
the history would grow with the square of the reads.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hookengine.integrations._adapter import Saved


def next_note(earlier: Sequence[Saved], saved: Saved) -> dict[str, Any]:
    before, now = _files_seen(earlier), saved["snapshot"]["baselines"]
    changed = {path: state for path, state in now.items() if before.get(path) != state}
    return {
        **saved,
        "snapshot": {**saved["snapshot"], "baselines": changed},
        "forgotten": [path for path in before if path not in now],
    }


def latest(notes: Sequence[Saved]) -> Saved | None:
    if not notes:
        return None
    snapshot = {**notes[-1].get("snapshot", {}), "baselines": _files_seen(notes)}
    return {**notes[-1], "snapshot": snapshot}


def _files_seen(notes: Sequence[Saved]) -> dict[str, str]:
    seen: dict[str, str] = {}
    for note in notes:
        # A note without this key lists every file.
        for path in note["forgotten"] if "forgotten" in note else list(seen):
            seen.pop(path, None)
        seen |= note.get("snapshot", {}).get("baselines", {})
    return seen
