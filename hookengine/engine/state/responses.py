"""What a conversation keeps about the present model response and its calls."""

from __future__ import annotations

from hookengine.core.calls import ToolCall, signature
from hookengine.core.grants import Grant
from hookengine.engine.state.conversation import OpenCall, Repeats
from hookengine.engine.state.session import Session
from hookengine.workspace.file_states import FileStates

# A host that never calls `record` must not make its snapshots grow without end.
_MOST_OPEN_CALLS = 100


def open_response(session: Session, *, anew: bool = False) -> Grant:
    """The grant that the present model response began with."""
    session.settled()
    with session.changing():
        session.rewrite(prepared=False)
        if anew or session.opening is None:
            session.opening = session.grant()
            session.rewrite(opening=session.conversation.grant_inputs)
            session.round += 1
            session.completed = False
        return session.opening


def end_response(session: Session) -> None:
    with session.changing():
        session.opening = None
        session.rewrite(opening=None)


def prepare(session: Session) -> None:
    """The host has set the turn up, and that counts from the next call on."""
    with session.changing():
        end_response(session)
        session.rewrite(prepared=True)


def complete_in_response(session: Session) -> None:
    with session.changing():
        session.move("complete")
        session.completed = True


def count_refusal(session: Session, refused: ToolCall | None) -> int:
    """How often in a row this same call has now been refused. None stands for one that passed."""
    with session.changing():
        last, this = session.conversation.repeats, signature(refused) if refused else ""
        times = (last.times if this == last.call else 0) + bool(refused)
        session.rewrite(repeats=Repeats(this, times))
        return times


def note_success(session: Session, tool: str, phase_visit: int) -> None:
    """It counts only for the phase in which the call was made."""
    with session.changing():
        if phase_visit == session.phase_visit:
            session.rewrite(succeeded=session.conversation.succeeded | {tool})


def keep_open(session: Session, call: OpenCall) -> None:
    with session.changing():
        others = (each for each in session.conversation.open_calls if each.id != call.id)
        session.rewrite(open_calls=(*others, call)[-_MOST_OPEN_CALLS:])


def take_open(session: Session, call_id: str) -> OpenCall | None:
    with session.changing():
        calls = session.conversation.open_calls
        found = next((each for each in calls if each.id == call_id), None)
        if found is not None:
            session.rewrite(open_calls=tuple(each for each in calls if each is not found))
        return found


def remember_files(session: Session, states: FileStates) -> None:
    session.family.file_states = states
