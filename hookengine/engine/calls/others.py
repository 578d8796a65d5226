"""Changes that other calls have recorded, which are not to be blamed on a running command."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable

from hookengine.ledger.reader import changes_since
from hookengine.workspace.disk import Workspace
from hookengine.workspace.file_states import Change

# Engines that keep no ledger can still share a process. Each entry is a root, a time, a change.
_in_this_process: deque[tuple[str, float, Change]] = deque(maxlen=2_000)


def publish(disk: Workspace, changes: Iterable[Change]) -> None:
    _in_this_process.extend([(disk.root, time.time(), change) for change in changes])


def made_by_others(disk: Workspace, changes: list[Change], since: float) -> set[Change]:
    """Those that rightful recorded changes lead to, step by step, from the content before."""
    recorded = {
        each for root, at, each in list(_in_this_process) if root == disk.root and at >= since
    }
    recorded.update(changes_since(disk.home, since))
    steps: dict[tuple[str, str | None], set[str | None]] = {}
    for path, before, after in recorded:
        steps.setdefault((path, before), set()).add(after)
    found = set()
    for change in changes:
        reached = list(steps.get((change.path, change.before), ()))
        for content in reached:
            reached += steps.get((change.path, content), set()).difference(reached)
        if change.after in reached:
            found.add(change)
    return found
