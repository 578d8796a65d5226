"""Calls that a host is running. Their results may come back to another process."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from hookengine.core.calls import Decision, ToolCall, refuse
from hookengine.core.errors import ConfigError
from hookengine.engine.calls.changes import Comparison
from hookengine.engine.calls.tickets import Ticket, Tickets
from hookengine.engine.state import responses
from hookengine.engine.state.conversation import OpenCall
from hookengine.engine.state.session import Session

_UNAUTHORIZED = refuse("rejected", "unauthorized", "This call was never authorized.")
# Hosts store a snapshot often, so the state of a whole workspace is too much for one.
_MOST_FILES_IN_A_SNAPSHOT = 100


def keep(session: Session, ticket: Ticket) -> None:
    """Put it into the snapshot, until its result comes."""
    if ticket.decision and ticket.decision.reply is None:
        comparison = ticket.comparison and ticket.comparison.at_most(_MOST_FILES_IN_A_SNAPSHOT)
        responses.keep_open(session, _as_open_call(ticket, comparison))


def take(session: Session, tickets: Tickets, call: ToolCall) -> Ticket:
    """The ticket of a call whose result has come, whichever process authorized it."""
    stored = responses.take_open(session, str(call.id))
    if (ticket := tickets.find(call)) is not None:
        return ticket
    if stored is None or stored.tool != call.name:
        return Ticket(call, _UNAUTHORIZED)
    return Ticket(
        call,
        Decision(True, "ok", stored.rule),
        stored.intent_id,
        is_recorded=True,
        phase_visit=session.root.phase_visit,
        comparison=_comparison_of(stored),
        approved=stored.approved,
    )


def hand_over(session: Session, tickets: Tickets, call: ToolCall) -> dict[str, Any] | None:
    ticket = tickets.find(call)
    if ticket is None or not ticket.decision:
        return None
    tickets.remove(ticket)
    responses.take_open(session, str(call.id))
    return _as_open_call(ticket, ticket.comparison)._asdict()


def take_over(session: Session, data: Mapping[str, Any]) -> None:
    try:
        call = OpenCall(**data)
    except TypeError as error:
        raise ConfigError(f"this is not what hand_over() gave: {error}") from None
    responses.keep_open(session, call)


def comparisons(session: Session, tickets: Tickets) -> Iterator[Comparison]:
    stored = map(_comparison_of, session.conversation.open_calls)
    return filter(None, [*(each.comparison for each in tickets), *stored])


def _as_open_call(ticket: Ticket, comparison: Comparison | None) -> OpenCall:
    data = comparison.as_data() if comparison else None
    return OpenCall(
        str(ticket.call.id),
        ticket.call.name,
        ticket.decision.rule,
        ticket.intent_id,
        data,
        list(ticket.approved),
    )


def _comparison_of(call: OpenCall) -> Comparison | None:
    return None if call.comparison is None else Comparison.from_data(call.comparison)
