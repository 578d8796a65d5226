"""The ledger records that an engine writes."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any, NamedTuple

from hookengine.core.calls import Decision, ToolCall
from hookengine.core.effects import Effects
from hookengine.core.entries import Entry
from hookengine.core.text import shorten
from hookengine.ledger.masking import mask_arguments, mask_text
from hookengine.ledger.writer import append
from hookengine.workspace.layout import FOLDER

logger = logging.getLogger("hookengine")

Event = dict[str, Any]


class Journal(NamedTuple):
    root: Path
    conversation_id: str
    fsync: bool
    # How many delegations deep the engine is.
    depth: int
    # The policy came from the folder. Making that anew would hide its loss from the next engine.
    needs_folder: bool

    def write(self, *events: Event) -> bool:
        """False if they could not be stored. Only the caller knows whether that matters."""
        marked = [{**each, "depth": self.depth} for each in events] if self.depth else events
        try:
            if self.needs_folder and not (self.root / FOLDER).is_dir():
                raise FileNotFoundError(f"{FOLDER}/ is gone")
            append(self.root, self.conversation_id, marked, fsync=self.fsync)
        except OSError as error:
            logger.error("The ledger cannot be written: %s", error)
            return False
        return True


def about(call: ToolCall, intent_id: str | None) -> Event:
    return {"call": shorten(str(call.id)), "tool": mask_text(call.name), "intent": intent_id}


def decision_event(
    event: str,
    call: ToolCall,
    decision: Decision,
    intent_id: str | None,
    entry: Entry | None,
    effects: Effects | None,
) -> Event:
    return {
        "event": event,
        **about(call, intent_id),
        "allowed": decision.allowed,
        "code": decision.code,
        "rule": decision.rule,
        "arguments": mask_arguments(call.arguments, entry, effects),
    }
