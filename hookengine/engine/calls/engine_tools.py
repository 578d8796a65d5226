"""What the engine's own tools do. `core/tools/engine_tools.py` lists them by the same names."""

from __future__ import annotations

from collections.abc import Callable

from hookengine.core.calls import Decision, refuse
from hookengine.core.config.intents import Intent
from hookengine.core.config.traits import COMPLETION, HANDSHAKE, PROPOSAL, WIDENING
from hookengine.core.decide import invalid, refusal_of_hidden_tool
from hookengine.core.errors import ConfigError
from hookengine.core.grants import NO_PROPOSALS
from hookengine.core.prompts import intent_context
from hookengine.core.proposals import Accepted, new_id, read_proposal, what_is_added
from hookengine.engine.calls import completing
from hookengine.engine.calls.resolving import ResolvedCall
from hookengine.engine.ledger_events import Event
from hookengine.engine.state import approvals, phasing, proposing, responses
from hookengine.engine.state.approvals import Question
from hookengine.engine.state.selection import refusal_by_the_files, refusal_to_select
from hookengine.engine.state.session import Session

# Called once the lock is free, since it may ask plugins. Its `str()` goes to the model.
Reply = Callable[[], object]


class Behaviour:
    """What a tool adds to each step of a call. Only `perform` changes anything."""

    # It passes only once the `verify_commands` that are owed have.
    verifies = False

    def refusal(self, session: Session, resolved: ResolvedCall) -> Decision | None:
        return None

    def veto(self, session: Session, resolved: ResolvedCall) -> Decision | None:
        """Ask the guards that are its own."""
        return None

    def question(
        self, session: Session, resolved: ResolvedCall, *, insists: bool
    ) -> Question | None:
        """`insists` if a guard has asked for one."""
        return None

    def rule(self, resolved: ResolvedCall) -> str | None:
        """What the decision names when it passes."""
        return None

    def events(self, session: Session, resolved: ResolvedCall) -> list[Event]:
        """What the ledger must have before it is performed."""
        return []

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

    def question(
        self, session: Session, resolved: ResolvedCall, *, insists: bool
    ) -> Question | None:
        intent, active = self._intent(session, resolved), resolved.grant.intent
        if intent is None or (active is not None and active.id == intent.id):
            return None
        # Else the model could leave the host's intent for one that nobody has seen.
        accounts = session.accounts
        is_unseen = accounts.host_has_chosen and accounts.way_of(intent.id) == "auto_accept"
        asks = intent.approval or insists or (is_unseen and not resolved.by_host)
        return approvals.about_intent(intent) if asks else None

    def rule(self, resolved: ResolvedCall) -> str:
        return f"intent:{resolved.effects.arguments['intent_id']}"

    def perform(self, session: Session, resolved: ResolvedCall) -> Reply:
        intent = session.family.intents[resolved.effects.arguments["intent_id"]]
        return _enter(session, intent)

    def _intent(self, session: Session, resolved: ResolvedCall) -> Intent | None:
        """None if the intents have just changed, and then the call is checked again anyway."""
        return session.family.intents.get(resolved.effects.arguments["intent_id"])


class _Completion(Behaviour):
    verifies = True

    def veto(self, session: Session, resolved: ResolvedCall) -> Decision | None:
        return completing.veto(session)

    def refusal(self, session: Session, resolved: ResolvedCall) -> Decision | None:
        unfinished = phasing.refusal_to_leave(session)
        return None if unfinished is None else refuse("phase", "requires", unfinished.for_model)

    def perform(self, session: Session, resolved: ResolvedCall) -> Reply:
        if phasing.following_phase(session) is not None:
            # Only the host moves between phases.
            return lambda: "Noted. This phase is finished; wait for the next one to begin."
        responses.complete_in_response(session)
        return lambda: resolved.effects.arguments.get("result") or "Done."


class _Asking(Behaviour):
    """What proposals and widenings share."""

    def accepted(self, session: Session, resolved: ResolvedCall) -> Accepted:
        """What the call would add. Raises `ConfigError` or ValueError if that is nothing sound."""
        raise NotImplementedError

    def refusal(self, session: Session, resolved: ResolvedCall) -> Decision | None:
        if not resolved.grant.may_propose:  # The host's own call has passed no barrier.
            return refusal_of_hidden_tool(resolved.grant, resolved.entry, NO_PROPOSALS)
        if (refusal := refusal_by_the_files(session)) is not None:
            return refusal
        try:
            accepted = self.accepted(session, resolved)
        except (ConfigError, ValueError) as error:
            return invalid(resolved.grant.catalog.redact(str(error).rstrip(".")))
        intent = proposing.outcome_of(session, accepted)
        if typo := resolved.grant.catalog.misspelt_rule(intent):
            message = (
                f"The user must first correct the policy: {resolved.grant.catalog.redact(typo)}"
            )
            return refuse("invalid_arguments", "auto_accept", message)
        if accepted.way == "auto_accept" and not proposing.ceiling_has_budget(session, intent):
            message = "The budget for proposed work is spent. Stop and tell the user."
            return refuse("budget", "budget:auto_accept", message)
        return None

    def veto(self, session: Session, resolved: ResolvedCall) -> Decision | None:
        intent = proposing.outcome_of(session, self.accepted(session, resolved))
        return session.hooks.veto("check_intent", engine=session.engine(), intent=intent)

    def question(
        self, session: Session, resolved: ResolvedCall, *, insists: bool
    ) -> Question | None:
        accepted = self.accepted(session, resolved)
        is_settled = (accepted.way == "auto_accept" and not insists) or resolved.by_host
        return None if is_settled else approvals.about_wish(accepted)

    def rule(self, resolved: ResolvedCall) -> str:
        return "proposals"

    def events(self, session: Session, resolved: ResolvedCall) -> list[Event]:
        return [proposing.as_event(self._signed(session, resolved))]

    def perform(self, session: Session, resolved: ResolvedCall) -> Reply:
        return _enter(session, proposing.accept(session, self._signed(session, resolved)))

    def _signed(self, session: Session, resolved: ResolvedCall) -> Accepted:
        accepted = self.accepted(session, resolved)
        by = approvals.who_approved(session, approvals.about_wish(accepted))
        return accepted._replace(by=by if accepted.way == "asked" else accepted.way)


class _Proposal(_Asking):
    def accepted(self, session: Session, resolved: ResolvedCall) -> Accepted:
        arguments = resolved.effects.arguments
        wish = read_proposal(arguments["goal"], arguments, session.disk.root)
        intent_id = new_id(wish, session.setup.intents, session.accounts.accepted)
        way = "asked" if resolved.by_host else proposing.way_for(session, wish)
        return Accepted("proposal", intent_id, wish, way, "")


class _Widening(_Asking):
    def accepted(self, session: Session, resolved: ResolvedCall) -> Accepted:
        arguments, intent = resolved.effects.arguments, resolved.grant.intent
        if intent is None:
            raise ValueError("no intent is active")
        wish = read_proposal(arguments["reason"], arguments, session.disk.root)
        wish = what_is_added(wish, intent, resolved.grant.catalog)
        way = "asked" if resolved.by_host else proposing.way_for(session, wish, intent)
        return Accepted("widening", intent.id, wish, way, "")


def _enter(session: Session, intent: Intent) -> Reply:
    session.enter(intent)
    responses.note_success(session, HANDSHAKE, session.phase_visit)
    grant = session.grant()

    def reply() -> object:
        notes = session.hooks.notify("intent_context", engine=session.engine(), intent=intent)
        return intent_context(grant, intent, [str(note) for note in notes if note])

    return reply


BEHAVIOURS: dict[str, Behaviour] = {
    HANDSHAKE: _Handshake(),
    PROPOSAL: _Proposal(),
    WIDENING: _Widening(),
    COMPLETION: _Completion(),
}
