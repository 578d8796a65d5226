"""One conversation's live state: the lock, the present grant, and every change to them.

Rules:
- State changes only inside `changing()`. Observers are called after it, outside the lock.
- Each change builds a new `Grant`. So a decision made outside the lock still holds inside it
  exactly when the grant is the same object.
- A sub-agent shares its parent's lock, budget and approvals. So does a sibling, which has an
  intent of its own and shares the file baselines too.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from hookengine.core.grants import (
    LOCKED,
    Grant,
    budget_lock,
    delegation_restriction,
    intent_restriction,
    mode_restriction,
    phase_restriction,
)
from hookengine.core.intents import Intent, id_of
from hookengine.core.phases import Phase
from hookengine.core.states import Transition
from hookengine.core.traits import HANDSHAKE
from hookengine.engine.conversation import Conversation, Spent, Stance
from hookengine.engine.hooks import Hooks, Plugin
from hookengine.engine.journal import Event, Journal
from hookengine.engine.machine import ACTION, REQUEST, fire
from hookengine.engine.setup import Setup
from hookengine.workspace.disk import Workspace
from hookengine.workspace.survey import Survey

Announcement = tuple["Session", str, dict[str, Any]]


def deliver(announcements: list[Announcement]) -> None:
    for session, hook, arguments in announcements:
        session.hooks.notify(hook, engine=session.engine(), **arguments)


class Session:
    def __init__(
        self,
        engine: object,
        conversation: Conversation,
        setup: Setup,
        disk: Workspace,
        *,
        keeps_files: bool,
        parent: Session | None = None,
        sibling: Session | None = None,
    ) -> None:
        # Weak, so that a dropped engine is freed at once.
        self.engine: weakref.ref[Any] = weakref.ref(engine)
        self.conversation = conversation
        self.disk = disk
        self.keeps_files = keeps_files
        self.parent = parent
        self.own_plugins: tuple[Plugin, ...] = ()
        self.last_survey: Survey = {}
        self.opening: Grant | None = None
        self.round = 0
        # Whether the present response has called `attempt_completion`.
        self.completed = False
        # A new object each time ACTION is entered. A sub-agent lives as long as its parent's.
        self.activation: object | None = None
        self._delegated_in = parent.activation if parent else None
        self._setup = setup
        kin = parent or sibling
        self._lock: threading.RLock = kin._lock if kin else threading.RLock()
        self._outbox: list[Announcement] = kin._outbox if kin else []
        self._nesting: list[int] = kin._nesting if kin else [0]
        self._parent_grant: Grant | None = None
        self.regrant()

    @property
    def root(self) -> Session:
        return self.parent.root if self.parent else self

    @property
    def setup(self) -> Setup:
        return self.parent.setup if self.parent else self._setup

    @setup.setter
    def setup(self, setup: Setup) -> None:
        self.root._setup = setup

    @property
    def hooks(self) -> Hooks:
        if self.parent is None:
            return self._setup.hooks
        inherited = self.parent.hooks
        return Hooks((*inherited.plugins, *self.own_plugins)) if self.own_plugins else inherited

    @property
    def phase(self) -> Phase | None:
        return self.parent.phase if self.parent else self.conversation.phase

    @property
    def journal(self) -> Journal | None:
        settings = self.setup.catalog.policy.ledger if self.keeps_files else None
        if settings is None or not settings.enabled:
            return None
        conversation = self.conversation
        depth = len(conversation.delegations)
        return Journal(
            self.disk.path, conversation.id, settings.fsync, depth, self.setup.has_folder
        )

    def note(self, *events: Event) -> bool:
        journal = self.journal
        return journal is None or journal.write(*events)

    @contextmanager
    def changing(self) -> Iterator[Conversation]:
        waiting = []
        try:
            with self._lock:
                self._nesting[0] += 1
                try:
                    yield self.conversation
                finally:
                    self._nesting[0] -= 1
                    if not self._nesting[0]:
                        waiting = self.hold_announcements()
        finally:
            deliver(waiting)

    def hold_announcements(self) -> list[Announcement]:
        """Take back what this change would tell the observers, to `deliver` it later."""
        held = self._outbox[:]
        self._outbox.clear()
        return held

    def announce(self, hook: str, **arguments: Any) -> None:
        """Tell the observers, as soon as the lock is free."""
        if self.hooks.has(hook):
            with self.changing():
                self._outbox.append((self, hook, arguments))

    # The grant.

    def grant(self) -> Grant:
        """What holds now. Changes no state, even when time is up or the parent has locked."""
        if self.parent is not None and self.parent.grant() is not self._parent_grant:
            with self._lock:
                self.regrant()
        grant = self._grant
        # Time passes, and other engines may draw on the same budget.
        if grant.is_budgeted and grant.intent and not self.conversation.has_budget(grant.intent):
            return self.build(self.conversation.stance._replace(intent_id=None), grant.intent.id)
        return grant

    def settled(self) -> Grant:
        """Like `grant`, but first ends an intent that has run out."""
        grant = self.grant()
        if self.conversation.intent is not None and not grant.unlocked:
            with self.changing() as conversation:
                if conversation.intent is not None and not self.grant().unlocked:
                    if self.parent is not None:
                        self.parent.settled()
                    spent = not conversation.has_budget(conversation.intent)
                    self.move("budget" if spent else "revoke")
                return self.grant()
        return grant

    def regrant(self) -> None:
        conversation = self.conversation
        self._parent_grant = self.parent.grant() if self.parent else None
        self._grant = self.build(conversation.stance, conversation.exhausted)

    def build(self, stance: Stance, exhausted: str | None = None) -> Grant:
        catalog = self.setup.catalog
        intent = self.setup.intents.get(stance.intent_id) if stance.intent_id else None
        restrictions = [mode_restriction(catalog.policy, stance.mode)]
        if self.parent is not None:
            inherited = self.parent.grant()
            intent = inherited.intent if intent and self.parent_is_in_action() else None
            restrictions += [each for each in inherited.restrictions if each not in restrictions]
        elif intent is not None:
            restrictions.append(intent_restriction(intent))
        if phase := self.conversation.find_phase(stance.phase):
            restrictions.append(phase_restriction(phase))
        if intent is None and not any(each.code == "budget" for each in restrictions):
            restrictions.append(budget_lock(exhausted) if exhausted else LOCKED)
        for _, scope, tools in self.conversation.delegations:
            if (narrowing := delegation_restriction(scope, tools)) not in restrictions:
                restrictions.append(narrowing)
        return Grant(
            catalog,
            restrictions,
            intent,
            unlocked=intent is not None,
            from_root=self.disk.from_root,
        )

    def parent_is_in_action(self) -> bool:
        parent = self.parent
        assert parent is not None
        return parent.grant().unlocked and parent.activation is self._delegated_in

    def hidden_by_plugins(self, grant: Grant) -> dict[str, str]:
        hidden = self.hooks.hidden(self.engine(), grant.view.names)
        if not grant.unlocked:
            hidden.pop(HANDSHAKE, None)
        return hidden

    # Changes. Each is called inside `changing()`.

    def move(self, trigger: str, entering: Intent | None = None) -> None:
        conversation = self.conversation
        source, left = conversation.state, conversation.intent
        conversation.state = fire(trigger, source)
        conversation.intent = entering
        self.note_time()
        if trigger == "budget" or entering is not None:
            conversation.exhausted = id_of(left)
        self.activation = object() if conversation.state is ACTION else None
        self.regrant()
        if conversation.state is source:
            return
        intent = entering or left
        transition = Transition(
            source, conversation.state, trigger, id_of(intent), datetime.now(UTC)
        )
        self.note(
            {
                "event": "transition",
                "source": source,
                "target": conversation.state,
                "trigger": trigger,
                "intent": transition.intent_id,
            }
        )
        self.announce("on_transition", transition=transition)

    def note_time(self) -> None:
        """Keep the time in the snapshot, where some budget depends on it."""
        intents = filter(None, map(self.setup.intents.get, self.conversation.spent))
        if any(each.budget and each.budget.max_seconds is not None for each in intents):
            self.conversation.clock.note()

    def enter(self, intent: Intent) -> None:
        conversation = self.conversation
        if conversation.intent is not None:
            if conversation.intent.id == intent.id:
                return
            self.move("switch_intent")
        if conversation.state is REQUEST:
            self.move("begin_reasoning")
        conversation.spent.setdefault(intent.id, Spent(0, conversation.clock.now()))
        self.move("select_active_intent", intent)

    def lock(self) -> None:
        if self.conversation.state is ACTION:
            self.move("revoke")

    def charge(self, intent: Intent) -> None:
        spent = self.conversation.spent
        spent[intent.id] = spent[intent.id]._replace(calls=spent[intent.id].calls + 1)
        session: Session | None = self
        while session is not None and not self.conversation.has_budget(intent):
            if session.conversation.state is ACTION:
                session.move("budget")
            session = session.parent

    def enter_phase(self, phase: Phase | None) -> None:
        conversation = self.conversation
        source, conversation.phase = conversation.phase, phase
        conversation.succeeded = set()
        self.regrant()
        if source is not None and phase is not None and source.name != phase.name:
            self.note({"event": "phase", "source": source.name, "target": phase.name})
            self.announce("on_phase_change", source=source, target=phase)

    def open_response(self, *, anew: bool = False) -> Grant:
        """The grant that the present model response began with."""
        self.settled()
        with self.changing() as conversation:
            conversation.prepared = False
            if anew or self.opening is None:
                self.opening, conversation.opening = self.grant(), conversation.stance
                self.round += 1
                self.completed = False
            return self.opening

    def close_response(self) -> None:
        with self.changing() as conversation:
            self.opening = conversation.opening = None
