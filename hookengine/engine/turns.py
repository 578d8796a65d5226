"""Starting a user's turn, and taking in a new configuration."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable

from hookengine.core.catalog import ToolsLike
from hookengine.core.errors import ConfigError
from hookengine.core.intents import fingerprint, idle_key_warnings
from hookengine.core.phases import Phase
from hookengine.core.policy import find_mode, find_workflow
from hookengine.core.text import listed
from hookengine.engine.selection import refusal_to_select
from hookengine.engine.session import Session
from hookengine.engine.setup import Setup, Sources, check_workflow, read_files, report
from hookengine.workspace import transaction, trust

logger = logging.getLogger("hookengine")


class Turns:
    def __init__(self, session: Session, sources: Sources, *, headless: bool) -> None:
        self._session = session
        self.sources = sources
        self._headless = headless
        self._warned: tuple[str, ...] = ()

    def begin_request(self, intent_ids: Iterable[str] | None, *, keep_intent: bool) -> None:
        session = self._session
        recover_patches(session)
        with session.changing() as conversation:
            conversation.intent_ids = None if intent_ids is None else frozenset(listed(intent_ids))
            conversation.refusals, conversation.prepared = ("", 0), True
            if session.parent is None:
                conversation.approvals.rejected.clear()
            session.close_response()
            # A new grant, so that a handshake already under way is checked against the new ids.
            session.regrant()
            had_intent = conversation.intent is not None
            if not keep_intent:
                conversation.exhausted = None
                self._start_over(phase_too=True)
        try:
            if session.parent is None and any(self.sources):
                self._read_files()
            keep_intent = keep_intent and self._still_granted()
        except ConfigError:
            keep_intent = False
            raise
        finally:
            if not keep_intent or session.conversation.intent is None:
                with session.changing():
                    self._start_over(phase_too=had_intent or not keep_intent)

    def reload(self) -> None:
        session = self._session
        if session.keeps_files:
            trust.trust_again(session.disk.path)
        self._read_files(trusting=True, reloading=True)

    def refresh(self) -> None:
        """Read the files again, for a host that has no turns. The markers on disk decide trust."""
        self._read_files(trusting=True)

    def set_tools(self, tools: ToolsLike) -> None:
        self.change(lambda setup: setup._replace(catalog=setup.catalog.with_tools(tools)))

    def change(self, make: Callable[[Setup], Setup]) -> None:
        """`make` runs outside the lock, and again if another change has come between."""
        session = self._session
        while True:
            before = session.setup
            after = make(before)
            with session.changing():
                if session.setup is before:
                    return self.adopt(after)

    def adopt(self, setup: Setup) -> None:
        """Swap the configuration in, or raise if the conversation cannot use it."""
        session = self._session
        with session.changing() as conversation:
            find_mode(setup.catalog.policy, conversation.mode)
            workflow = conversation.workflow
            if conversation.workflow_name is not None:
                workflow = find_workflow(setup.catalog.policy, conversation.workflow_name)
            self.check(setup, workflow)
            session.setup = setup
            if workflow is not conversation.workflow:
                self._replace_workflow(workflow)
            self._follow_intent()
            session.regrant()

    def check(self, setup: Setup, workflow: tuple[Phase, ...]) -> None:
        missing = check_workflow(workflow, setup.catalog, headless=self._headless)
        report(setup.catalog)
        warnings = [f"The workflow names {name!r}, which is not registered" for name in missing]
        warnings += [text for each in setup.intents.values() for text in idle_key_warnings(each)]
        for warning in warnings:
            if warning not in self._warned:
                self._warned += (warning,)
                logger.warning("%s", warning)

    def _read_files(self, *, trusting: bool = False, reloading: bool = False) -> None:
        session = self._session

        def read(setup: Setup) -> Setup:
            setup = setup._replace(trusted=True) if trusting else setup
            if not any(self.sources):
                return setup
            allow = setup.catalog.allow_manual
            return read_files(setup, session.disk, self.sources, allow, reloading=reloading)

        try:
            self.change(read)
        except ConfigError as error:
            with session.changing():
                session.lock()
                session.setup = session.setup._replace(problem=str(error))
            raise

    def _replace_workflow(self, workflow: tuple[Phase, ...]) -> None:
        conversation = self._session.conversation
        conversation.workflow = workflow
        same = conversation.find_phase(conversation.stance.phase)
        if same is None:
            self._session.enter_phase(workflow[0])
        else:
            conversation.phase = same

    def _follow_intent(self) -> None:
        """Go on under the intent's new definition, if that would be granted without asking."""
        session = self._session
        conversation = session.conversation
        old = conversation.intent
        if old is None:
            return
        new, refusal = session.setup.intents.get(old.id), refusal_to_select(session, old.id)
        if refusal is not None and refusal.code == "budget":
            session.move("budget")
        elif (
            new is None
            or refusal is not None
            or (new.approval and fingerprint(new) != fingerprint(old))
        ):
            session.lock()
        else:
            conversation.intent = new

    def _still_granted(self) -> bool:
        session = self._session
        intent = session.settled().intent
        if intent is None:
            return True
        if refusal_to_select(session, intent.id) is not None:
            return False
        return session.hooks.veto("check_intent", engine=session.engine(), intent=intent) is None

    def _start_over(self, *, phase_too: bool) -> None:
        session = self._session
        conversation = session.conversation
        session.move("begin_request")
        if phase_too and conversation.workflow:
            session.enter_phase(conversation.workflow[0])


def recover_patches(session: Session) -> None:
    transaction.recover(session.disk, sandboxed=session.setup.catalog.policy.sandbox.enabled)
