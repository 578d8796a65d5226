"""Recording what came of a call."""

from __future__ import annotations

import logging
from collections.abc import Iterator

from hookengine.core.calls import BY_USER, VERIFYING, ToolResult
from hookengine.core.text import encodable, listing, quoted
from hookengine.engine.calls import changes, others
from hookengine.engine.calls.changes import Changes, Comparison
from hookengine.engine.calls.completing import note_work
from hookengine.engine.calls.tickets import Ticket
from hookengine.engine.ledger_events import Event, about
from hookengine.engine.output import TextOf, as_text
from hookengine.engine.state import hearing, responses
from hookengine.engine.state.session import Session
from hookengine.workspace.trust import UNTRUSTED

logger = logging.getLogger("hookengine")

_NO_CHANGES = Changes({}, [], (), False, [])


def record(session: Session, ticket: Ticket, output: object, *, is_error: bool) -> ToolResult:
    """The result, before plugins have seen it. Nothing that goes wrong here loses the output."""
    if isinstance(output, ToolResult):
        is_error |= output.is_error
        output = output.content
    text, comparison = as_text(output), ticket.comparison
    found = changes.finish(session, comparison, text) if comparison else _NO_CHANGES
    is_enforced = session.setup.catalog.policy.enforce
    content = encodable(text + _report(ticket, found) if is_enforced else text)
    result = ToolResult(
        ticket.call.id,
        content,
        is_error,
        ticket.decision,
        found.outside_scope,
        tuple(each.path for each in found.files),
    )
    outside = set(found.outside_scope)
    others.publish(session.disk, (each for each in found.files if each.path not in outside))
    with session.changing():
        # A refusal that has its `decision` record needs no second one.
        if session.ledger is not None and (ticket.decision or not ticket.is_recorded):
            session.note(*_events(ticket, found, is_error))
        if ticket.decision and ticket.decision.rule != VERIFYING:
            note_work(session, ticket, found, failed=is_error)
        if comparison and ticket.decision.rule != BY_USER:
            changes.take_note(session, comparison, found, failed=is_error)
        if ticket.decision and not is_error:
            data = output.data if isinstance(output, TextOf) else output
            # An iterator has been used up by now.
            hearing.result(
                session,
                ticket.call.name,
                text if isinstance(data, Iterator) else data,
                ticket.approved,
            )
            responses.note_success(session.root, ticket.call.name, ticket.phase_visit)
    return result


def record_changes(session: Session, ticket: Ticket, comparison: Comparison) -> str:
    """For a command in the background, whose result the model has had. Returns any warning."""
    found = changes.finish(session, comparison, "")
    with session.changing():
        if found.files:
            session.note(*_change_events(ticket, found))
        note_work(session, ticket, found, failed=False)
        changes.take_note(session, comparison, found, failed=False)
    return _report(ticket, found).strip() if session.setup.catalog.policy.enforce else ""


def _report(ticket: Ticket, found: Changes) -> str:
    report = ""
    if found.incomplete:
        report += "\n\nWarning: what this changed could not be checked. Tell the user."
    if found.outside_scope:
        files = listing(map(quoted, found.outside_scope), 100)
        logger.warning("Call %s changed files outside the scope: %s", quoted(ticket.call.id), files)
        report += (
            f"\n\nWarning: while a command ran in the background, files outside the scope changed: "
            f"{files}. The user may have saved them. If they are the command's work, tell the user."
            if _is_in_background(ticket)
            else f"\n\nWarning: this command changed files outside the scope: {files}. "
            "Nothing was reverted. Tell the user."
        )
    return f"{report}\n\n{UNTRUSTED}" if found.config_changed else report


def _events(ticket: Ticket, found: Changes, is_error: bool) -> Iterator[Event]:
    yield {"event": "result", **about(ticket.call, ticket.intent_id), "is_error": is_error}
    yield from _change_events(ticket, found)


def _change_events(ticket: Ticket, found: Changes) -> Iterator[Event]:
    subject, outside = about(ticket.call, ticket.intent_id), set(found.outside_scope)
    for change in found.files:
        yield {
            "event": "change",
            **subject,
            **change._asdict(),
            "in_scope": change.path not in outside,
            **({"background": True} if _is_in_background(ticket) else {}),
        }


def _is_in_background(ticket: Ticket) -> bool:
    return ticket.comparison is not None and ticket.comparison.in_background
