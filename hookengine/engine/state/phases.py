"""This module moves a conversation between the phases of its workflow."""

from __future__ import annotations

from hookengine.core.config.phases import Phase
from hookengine.core.config.traits import HANDSHAKE, SHELL
from hookengine.core.errors import HookEngineError
from hookengine.core.prompts import nameable
from hookengine.core.text import listing, suggest
from hookengine.engine.state.intents import selectable
from hookengine.engine.state.session import Session


class PhaseRefused(HookEngineError):
    """A phase cannot begin. `for_model` says why without naming a manual-only tool."""

    def __init__(self, message: str, for_model: str) -> None:
        super().__init__(message)
        self.for_model = for_model


def following_phase(session: Session) -> Phase | None:
    workflow, phase = session.conversation.workflow, session.conversation.phase
    later = workflow[workflow.index(phase) + 1 :] if phase else ()
    return later[0] if later else None


def next_phase(session: Session) -> Phase:
    target = following_phase(session)
    if target is None:
        phase = session.conversation.phase
        why = f"{phase.name!r} is the last" if phase else "this engine has no workflow of its own"
        raise HookEngineError(f"There is no next phase: {why}.")
    return _go_to(session, target)


def finish_phase(session: Session) -> str | None:
    """Go on to the next phase, if any. If that is refused, return what to tell the model."""
    refusal = refusal_to_leave(session)
    try:
        if refusal is None and following_phase(session) is not None:
            next_phase(session)
    except PhaseRefused as refused:
        refusal = refused
    return None if refusal is None else refusal.for_model


def set_phase(session: Session, name: str) -> Phase:
    target = session.conversation.find_phase(name)
    if target is None:
        names = [phase.name for phase in session.conversation.workflow]
        raise HookEngineError(f"There is no phase {name!r}. {suggest(name, names)}")
    return _go_to(session, target)


def refusal_to_leave(session: Session) -> PhaseRefused | None:
    conversation = session.conversation
    return _unmet(session, conversation.phase, conversation.unmet()) if conversation.phase else None


def within_reach(session: Session, names: list[str]) -> list[str]:
    """Return those of `names` that the model can call now, or could after a handshake."""
    grants = [session.settled()]
    if HANDSHAKE in grants[0].view.names:
        inputs = session.conversation.grant_inputs
        grants += [
            session.build(inputs._replace(intent_id=each.id)) for each in selectable(session)
        ]
    hidden = session.hidden_by_plugins(grants[0])
    reachable = {name for grant in grants for name in grant.view.names} - set(hidden)
    return [name for name in names if name in reachable]


def _go_to(session: Session, target: Phase) -> Phase:
    source = session.conversation.phase
    _check_requirements(session, target)
    refusal = session.hooks.ask_guards("check_phase", engine=session.engine(), phase=target)
    if refusal is not None:
        message = f"Phase {target.name!r} cannot begin. {refusal.message}"
        raise PhaseRefused(message, session.setup.catalog.redact(message))
    with session.lock:
        if session.conversation.phase is not source:
            raise HookEngineError("The phase was changed by someone else in the meantime.")
        _check_requirements(session, target)
        session.enter_phase(target)
    return target


def _check_requirements(session: Session, target: Phase) -> None:
    """Raise unless this phase and each skipped one have what they require. Going back is free."""
    conversation = session.conversation
    workflow = conversation.workflow
    start = workflow.index(conversation.phase) if conversation.phase else 0
    for phase in workflow[start : workflow.index(target)]:
        if refusal := _unmet(session, phase, conversation.unmet(phase)):
            raise refusal


def _unmet(session: Session, phase: Phase, missing: list[str]) -> PhaseRefused | None:
    if not missing:
        return None
    start = f"Phase {phase.name!r} is not finished:"
    own = nameable(session.setup.catalog, missing)
    step = f"first make a successful call of {listing(own)}." if own else "it waits for the user."
    if own == [SHELL] and phase.verifies:
        step = f"run the tests with {SHELL}. They must succeed, after your last edit."
    return PhaseRefused(f"{start} it requires {listing(missing)} to succeed.", f"{start} {step}")
