"""For a coding agent's hooks: work that must be verified, though its result or its state is lost.

None of this is public.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from hookengine.core.config.intents import is_open
from hookengine.engine.calls import completing
from hookengine.engine.facade import HookEngine
from hookengine.engine.parts import Parts
from hookengine.engine.state import work
from hookengine.engine.state.conversation import OpenCall
from hookengine.ledger.reader import latest_records


class LostWork(Parts):
    def __init__(self, engine: HookEngine) -> None:
        self._use_those_of(engine)

    def settle(self, handed_over: Mapping[str, Any]) -> None:
        """No result will come, so the files must tell. Nothing is put down to the call."""
        session, call = self._session, OpenCall(**handed_over)
        intent = session.family.intents.get(call.intent_id or "")
        if call.rule == "safe" or intent is None or not intent.verify_commands:
            return
        has_changed = completing.has_changed(session, call)
        work.note_end(session, call.id, has_changed=has_changed)
        if has_changed:
            work.note_change(session, intent.id)

    def recover(self) -> None:
        """Each intent that may have been used in this turn is taken to have changed something."""
        for intent_id in dict.fromkeys(self._used_in_this_turn()):
            work.note_change(self._session, intent_id)

    def _used_in_this_turn(self) -> Iterator[str]:
        session = self._session
        if session.ledger is None:
            yield from (each.id for each in session.family.intents.values() if is_open(each))
            return
        for record in latest_records(session.disk.home, session.conversation.id, b'"intent"'):
            is_main = not (record.get("agent") or record.get("depth"))
            if is_main and record.get("trigger") == "begin_request":
                return
            is_destructive = record.get("allowed") and record.get("safe") is False
            if record.get("event") == "change" or is_destructive:
                yield str(record.get("intent"))
