"""What an engine shares with its sub-agents and its siblings: one lock, and all that it guards."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hookengine.core.config.intents import Intent
from hookengine.core.config.rules import sources_of
from hookengine.core.proposals import EffectiveIntent, effective_intents
from hookengine.engine.setup import Setup, Sources
from hookengine.engine.state.accounts import Accounts
from hookengine.workspace.disk import Workspace
from hookengine.workspace.file_states import FileStates

if TYPE_CHECKING:
    from hookengine.engine.state.session import Session

Announcement = Callable[[], object]


class Family:
    def __init__(self, setup: Setup, disk: Workspace, sources: Sources, *, headless: bool) -> None:
        self.setup = setup
        self.disk = disk
        self.sources = sources
        self.headless = headless
        self.accounts = Accounts()
        # From the last comparison, so that the next one reads only the files that have changed.
        self.file_states: FileStates = {}
        self.last_call: str | None = None
        self.warned: tuple[str, ...] = ()
        self._independent: list[weakref.ref[Session]] = []
        self._standings: tuple[Setup, object, dict[str, EffectiveIntent]] | None = None
        self._sources: tuple[Setup, frozenset[str] | None] | None = None
        self._lock = threading.RLock()
        self._depth = 0
        self._outbox: list[Announcement] = []

    @property
    def standings(self) -> dict[str, EffectiveIntent]:
        """The intents that were proposed or widened."""
        setup, accepted = self.setup, self.accounts.accepted
        if not accepted:
            return {}
        known = self._standings
        if known is None or known[0] is not setup or known[1] is not accepted:
            known = (setup, accepted, effective_intents(setup.intents, accepted, setup.catalog))
            self._standings = known
        return known[2]

    @property
    def intents(self) -> dict[str, Intent]:
        if not self.accounts.accepted:
            return self.setup.intents
        return self.setup.intents | {name: each.intent for name, each in self.standings.items()}

    @property
    def value_sources(self) -> frozenset[str] | None:
        """All that a `from` or a `links_from` names, under any intent. None without such a rule."""
        setup, known = self.setup, self._sources
        if known is None or known[0] is not setup:
            ceiling = setup.catalog.policy.proposals.auto_accept
            holders = (*setup.intents.values(), *([ceiling] if ceiling else ()))
            rule_sets = [rules for each in holders for rules in each.arguments.values()]
            rule_sets += [rules for _, _, rules in setup.catalog.rule_sets()]
            known = self._sources = (setup, sources_of(rule_sets))
        return known[1]

    def independent(self) -> list[Session]:
        """The live sessions that are no sub-agents."""
        return [session for each in self._independent if (session := each()) is not None]

    def add_independent(self, session: Session) -> None:
        self._independent = [weakref.ref(each) for each in (*self.independent(), session)]

    @property
    def lock(self) -> threading.RLock:
        return self._lock

    def use_lock_of(self, other: Family) -> None:
        self._lock = other.lock

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Hold the lock. Observers hear of the changes afterwards, outside it."""
        held = []
        try:
            with self._lock:
                self._depth += 1
                try:
                    yield
                finally:
                    self._depth -= 1
                    if not self._depth:
                        held = self.hold_announcements()
        finally:
            for announce in held:
                announce()

    def announce(self, announcement: Announcement) -> None:
        with self.changing():
            self._outbox.append(announcement)

    def hold_announcements(self) -> list[Announcement]:
        """Take back what this change would tell the observers, to tell them later."""
        held, self._outbox = self._outbox, []
        return held
