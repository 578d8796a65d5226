"""The ledger records that an engine writes."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hookengine.core.calls import Decision, ToolCall
from hookengine.core.effects import Effects
from hookengine.core.states import ExecutionState
from hookengine.core.text import shorten
from hookengine.core.tools.entries import Entry
from hookengine.ledger.masking import mask_arguments, mask_text
from hookengine.ledger.reader import latest_records
from hookengine.ledger.writer import append
from hookengine.workspace.layout import FOLDER

logger = logging.getLogger("hookengine")

Event = dict[str, Any]


class Ledger(NamedTuple):
    root: Path
    conversation_id: str
    fsync: bool
    # Which agent of the conversation this is. Those that are set go into each record.
    marks: Mapping[str, int | str | None]
    # The policy came from the folder. Making that anew would hide its loss from the next engine.
    needs_folder: bool

    def write(self, *events: Event) -> bool:
        """False if they could not be stored. Only the caller knows whether that matters."""
        marks = {key: value for key, value in self.marks.items() if value}
        marked = [each | marks for each in events]
        try:
            if self.needs_folder and not (self.root / FOLDER).is_dir():
                raise FileNotFoundError(f"{FOLDER}/ is gone")
            append(self.root, self.conversation_id, marked, fsync=self.fsync)
        except OSError as error:
            logger.error("The ledger cannot be written: %s", error)
            return False
        return True

    def last_state(self) -> tuple[str, str | None] | None:
        """The state that this agent's records end in, with its intent if that is ACTION."""
        for record in latest_records(self.root, self.conversation_id, containing=b'"target"'):
            is_own = all(record.get(key) == (value or None) for key, value in self.marks.items())
            if is_own and record.get("event") in ("transition", "restore"):
                state = str(record.get("target"))
                return state, record.get("intent") if state == ExecutionState.ACTION else None
        return None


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
