"""The user's own call of a tool. It needs no intent and changes no state."""

from __future__ import annotations

from hookengine.core.calls import Decision, ToolCall, ToolResult, refuse
from hookengine.core.effects import Effects
from hookengine.core.entries import Entry
from hookengine.core.text import quoted, suggest
from hookengine.core.tools import current_context
from hookengine.engine.journal import decision_event
from hookengine.engine.results import BY_USER, describe_failure, drained, record
from hookengine.engine.session import Session
from hookengine.engine.tickets import Ticket
from hookengine.engine.waiting import resolved
from hookengine.engine.watch import start_watch
from hookengine.workspace.context import CallContext


def run_manual(session: Session, call: ToolCall, context: CallContext) -> ToolResult:
    catalog = session.setup.catalog
    entry = catalog.entries.get(call.name)
    effects = Effects(entry, call, catalog.policy, session.disk) if entry else None
    decision = _decide(session, call, entry, effects)
    with session.changing():
        recorded = session.note(decision_event("manual", call, decision, None, entry, effects))
        if decision and effects and not effects.safe and not recorded:
            decision = refuse("ledger", BY_USER, "The ledger cannot be written, so it did not run.")
        session.announce("on_decision", call=call, decision=decision)
    ticket = Ticket(call, decision, succeeded=session.root.conversation.succeeded)
    if not decision or entry is None or effects is None:
        return record(session, ticket, decision.message, is_error=True)
    landings = [(write, end) for write in effects.writes for end in session.disk.landings(write)]
    ticket.watch = start_watch(session, None, effects, landings, is_builtin=entry.is_builtin)
    token = current_context.set(context)
    try:
        output = drained(resolved(entry.toolset.call_tool(call.name, effects.arguments)))
        failed = False
    except (Exception, SystemExit) as error:
        output, failed = describe_failure(error), True
    except BaseException:
        record(session, ticket, "Interrupted.", is_error=True)
        raise
    finally:
        current_context.reset(token)
    return record(session, ticket, output, is_error=failed)


def _decide(
    session: Session, call: ToolCall, entry: Entry | None, effects: Effects | None
) -> Decision:
    if entry is None or effects is None:
        hint = suggest(call.name, session.setup.catalog.entries)
        return refuse("unknown_tool", BY_USER, f"There is no tool {quoted(call.name)}. {hint}")
    if entry.is_handshake or (entry.is_completion and entry.tool.handler is None):
        message = f"{call.name} changes the engine's state, which a manual call never does."
        return refuse("invalid_arguments", BY_USER, message)
    if effects.problem is not None:
        return refuse("invalid_arguments", BY_USER, f"Invalid arguments: {effects.problem}.")
    return Decision(True, "ok", BY_USER)
