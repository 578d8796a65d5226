"""Recording what came of a call."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator
from itertools import islice

from hookengine.core.calls import ToolResult
from hookengine.core.intents import id_of
from hookengine.core.text import describe, encodable, jsonable, listing, quoted
from hookengine.engine.journal import Event, about
from hookengine.engine.others import publish
from hookengine.engine.selection import UNTRUSTED
from hookengine.engine.session import Session
from hookengine.engine.tickets import Ticket
from hookengine.engine.watch import Aftermath, apply_watch, finish_watch
from hookengine.workspace.context import ToolError

logger = logging.getLogger("hookengine")

BY_USER = "user"
_MOST_ITEMS = 1_000_000


def record(
    session: Session,
    ticket: Ticket,
    output: object,
    *,
    is_error: bool,
) -> ToolResult:
    """Nothing that goes wrong here loses the output."""
    if isinstance(output, ToolResult):
        is_error |= output.is_error
        output = output.content
    text = as_text(output)
    aftermath = finish_watch(session, ticket.watch, text) if ticket.watch else None
    content = text + (_report(ticket, aftermath) if aftermath else "")
    outside = aftermath.outside_scope if aftermath else ()
    result = ToolResult(ticket.call.id, encodable(content), is_error, ticket.decision, outside)
    if aftermath:
        publish(session.disk, (each for each in aftermath.changes if each.path not in outside))
    with session.changing():
        if session.journal is not None and (ticket.decision or ticket.case is None):
            session.note(*_events(ticket, aftermath, is_error))
        if ticket.watch and aftermath and ticket.decision.rule != BY_USER:
            apply_watch(session, ticket.watch, aftermath, failed=is_error)
        if ticket.decision and not is_error and ticket.succeeded is not None:
            ticket.succeeded.add(ticket.call.name)
        session.announce("on_tool_result", call=ticket.call, result=result)
    return result


def describe_failure(error: BaseException) -> str:
    if isinstance(error, ToolError):
        return describe(error)
    logger.debug("A tool raised", exc_info=error)
    return f"The tool failed: {type(error).__name__}: {describe(error)}"


def drained(output: object) -> object:
    """A generator does its work only as it is read, so that is part of the call."""
    if not isinstance(output, Iterator):
        return output
    items = list(islice(output, _MOST_ITEMS + 1))
    if len(items) > _MOST_ITEMS:
        raise ToolError(f"The tool gave over {_MOST_ITEMS:,} items.")
    return items


def as_text(output: object) -> str:
    try:
        if output is None or isinstance(output, str):
            return "" if output is None else str.__str__(output)
        if isinstance(output, bytes):
            return output.decode(errors="replace")
        plain = jsonable(drained(output))
        return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    except Exception:  # A host's object can fail to serialize in any way.
        return describe(output, repr)


def _report(ticket: Ticket, aftermath: Aftermath) -> str:
    report = (
        "\n\nWarning: what this changed could not be checked. Tell the user." * aftermath.incomplete
    )
    if aftermath.outside_scope:
        files = listing(map(quoted, aftermath.outside_scope), 100)
        logger.warning("Call %s changed files outside the scope: %s", quoted(ticket.call.id), files)
        report += (
            f"\n\nWarning: this command changed files outside the scope: {files}. "
            "Nothing was reverted. Tell the user."
        )
    return f"{report}\n\n{UNTRUSTED}" if aftermath.config_changed else report


def _events(ticket: Ticket, aftermath: Aftermath | None, is_error: bool) -> Iterator[Event]:
    intent = ticket.case.grant.intent if ticket.case else None
    subject = about(ticket.call, ticket.watch.intent_id if ticket.watch else id_of(intent))
    yield {"event": "result", **subject, "is_error": is_error}
    outside = set(aftermath.outside_scope if aftermath else ())
    for change in aftermath.changes if aftermath else ():
        yield {
            "event": "change",
            **subject,
            **change._asdict(),
            "in_scope": change.path not in outside,
        }
