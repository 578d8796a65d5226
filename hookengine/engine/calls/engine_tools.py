"""What the engine's own tools do. `core/tools/engine_tools.py` lists them by the same names."""

from __future__ import annotations

from collections.abc import Callable

from hookengine.core.calls import Decision, refuse
from hookengine.core.config.intents import Intent
from hookengine.core.config.traits import COMPLETION, HANDSHAKE
from hookengine.core.prompts import intent_context
from hookengine.engine.calls.resolving import ResolvedCall
from hookengine.engine.state import approvals, phasing, responses
from hookengine.engine.state.approvals import Question
from hookengine.engine.state.selection import refusal_to_select
from hookengine.engine.state.session import Session

# Called once the lock is free, since it may ask plugins. Its `str()` goes to the model.
Reply = Callable[[], object]


class Behaviour:
    """What a tool adds to each step of a call. Only `perform` changes anything."""

    def refusal(self, session: Session, resolved: ResolvedCall) -> Decision | None:
        return None

    def veto(self, session: Session, resolved: ResolvedCall) -> Decision | None:
        """Ask the guards that are its own."""
        return None

    def question(self, session: Session, resolved: ResolvedCall) -> Question | None:
        return None

    def rule(self, resolved: ResolvedCall) -> str | None:
        """What the decision names when it passes."""
        return None

    def perform(self, session: Session, resolved: ResolvedCall) -> Reply:
        """Called under the lock, with the grant still the one that it was checked under."""
        raise NotImplementedError


class _Handshake(Behaviour):
    def refusal(self, session: Session, resolved: ResolvedCall) -> Decision | None:
        return refusal_to_select(session, resolved.effects.arguments["intent_id"])

    def veto(self, session: Session, resolved: ResolvedCall) -> Decision | None:
        intent = self._intent(session, resolved)
        return (
            None
            if intent is None
            else session.hooks.veto("check_intent", engine=session.engine(), intent=intent)
        )

    def question(self, session: Session, resolved: ResolvedCall) -> Question | None:
        intent, active = self._intent(session, resolved), resolved.grant.intent
        if intent is None or not intent.approval or (active is not None and active.id == intent.id):
            return None
        return approvals.about_intent(intent)

    def rule(self, resolved: ResolvedCall) -> str:
        return f"intent:{resolved.effects.arguments['intent_id']}"

    def perform(self, session: Session, resolved: ResolvedCall) -> Reply:
        intent = session.setup.intents[resolved.effects.arguments["intent_id"]]
        session.enter(intent)
        responses.note_success(session, HANDSHAKE, session.phase_visit)
        grant = session.grant()

        def reply() -> object:
            notes = session.hooks.notify("intent_context", engine=session.engine(), intent=intent)
            return intent_context(grant, intent, [str(note) for note in notes if note])

        return reply

    def _intent(self, session: Session, resolved: ResolvedCall) -> Intent | None:
        """None if the intents have just changed, and then the call is checked again anyway."""
        return session.setup.intents.get(resolved.effects.arguments["intent_id"])


class _Completion(Behaviour):
    def refusal(self, session: Session, resolved: ResolvedCall) -> Decision | None:
        unfinished = phasing.refusal_to_leave(session)
        return None if unfinished is None else refuse("phase", "requires", unfinished.for_model)

    def perform(self, session: Session, resolved: ResolvedCall) -> Reply:
        if phasing.following_phase(session) is not None:
            # Only the host moves between phases.
            return lambda: "Noted. This phase is finished; wait for the next one to begin."
        responses.complete_in_response(session)
        return lambda: resolved.effects.arguments.get("result") or "Done."


BEHAVIOURS: dict[str, Behaviour] = {HANDSHAKE: _Handshake(), COMPLETION: _Completion()}
