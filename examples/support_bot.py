"""A support bot with no files: intents from a database, a bounded refund, a late approval."""

import json
import sqlite3

from hookengine import HookEngine, Intent, Task, ToolCall, tool
from hookengine.testing import ScriptedModel

database = sqlite3.connect(":memory:")
database.executescript(
    """
    create table tickets (id, order_id, paid, snapshot);
    create table refunds (order_id, amount);
    insert into tickets values ('T-7', 'A100', 40, null);
    """
)


@tool(approval=True)
def refund(order_id: str, amount: float) -> str:
    """Refund money for an order."""
    database.execute("insert into refunds values (?, ?)", (order_id, amount))
    return "refunded"


def open_ticket(ticket):
    """Any worker can do this: all that the gate remembers is in the ticket's row."""
    order, paid, snapshot = database.execute(
        "select order_id, paid, snapshot from tickets where id = ?", (ticket,)
    ).fetchone()
    rules = {"order_id": {"one_of": [order]}, "amount": {"min": 0, "max": paid}}
    intent = Intent(id=ticket, arguments={"refund": rules}, budget={"max_calls": 1})
    engine = HookEngine(tools=[refund], intents=[intent])
    if snapshot:
        engine.restore(json.loads(snapshot))
    return engine


def converse(engine, message, script):
    result = Task(engine, ScriptedModel(script)).run(message, keep_intent=True)
    database.execute(
        "update tickets set snapshot = ? where id = 'T-7'", (json.dumps(engine.snapshot()),)
    )
    print(result.status, [each.decision.code for each in result.results])


def refund_of(amount):
    return ToolCall("refund", {"order_id": "A100", "amount": amount})


select = ToolCall("select_active_intent", {"intent_id": "T-7"})
converse(
    open_ticket("T-7"), "I want 500 back!", [select, refund_of(500), refund_of(40), "I have asked."]
)

later = open_ticket("T-7")
for request in later.pending_approvals:
    print("approving", request.call.arguments)
    later.resolve_approval(request.id, True)
converse(later, "The supervisor has approved it.", [refund_of(40), refund_of(40), "Refunded."])
print("refunds:", database.execute("select * from refunds").fetchall())
