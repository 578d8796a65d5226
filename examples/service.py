"""A web backend: two tenants, server-sent events, and approvals that outlast the process.

    TENANTS='{"a-secret": "acme", "another": "globex"}' MODEL=my-model uvicorn service:app

Conversations and the ledger are in SQLite. Run one worker, or lock each conversation's row.
"""

import asyncio
import json
import os
import sqlite3
from collections import defaultdict
from contextlib import closing
from dataclasses import asdict
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse

from hookengine import HookEngine, Intent, Task, ToolContext, hookimpl, tool
from hookengine.events import TextEvent
from hookengine.providers import OpenAIChat

app = FastAPI()
model = OpenAIChat(os.environ["MODEL"])
turns = defaultdict(asyncio.Lock)


def sql(statement, *rows):
    with closing(sqlite3.connect("service.db")) as db, db:
        return [found for row in rows or [()] for found in db.execute(statement, row)]


sql("create table if not exists conversations (id text primary key, snapshot text)")
sql("create table if not exists ledger (conversation text, record text)")
sql("create table if not exists refunds (tenant text, item text, amount real)")


@tool(approval=True)
def refund(item: str, amount: float, ctx: ToolContext) -> str:
    """Pay a customer back."""
    sql("insert into refunds values (?, ?, ?)", (ctx.context, item, amount))
    return f"refunded {amount}"


class Conversation:
    """Loaded for each request. It is also its engine's ledger, and a plugin."""

    def __init__(self, tenant, name):
        self.id = f"{tenant}-{name}"
        intents = [Intent(id=f"{tenant}-support", tools=["refund"], budget={"max_calls": 3})]
        engine = HookEngine(
            tools=[refund], intents=intents, context=tenant, ledger=self, plugins=[self]
        )
        self.task = Task(engine, model)
        for (snapshot,) in sql("select snapshot from conversations where id = ?", (self.id,)):
            self.task.restore(json.loads(snapshot))

    def append(self, records):
        sql("insert into ledger values (?, ?)", *((self.id, json.dumps(each)) for each in records))

    def save(self):
        sql("replace into conversations values (?, ?)", (self.id, json.dumps(self.task.snapshot())))

    @hookimpl
    def on_decision(self):
        self.save()  # Before the call runs, so that a crash cannot make one approval count twice.


def tenant_of(authorization: Annotated[str, Header()]):
    if tenant := json.loads(os.environ["TENANTS"]).get(authorization.removeprefix("Bearer ")):
        return tenant
    raise HTTPException(401)


Tenant = Annotated[str, Depends(tenant_of)]


@app.post("/conversations/{name}")
async def say(name: str, tenant: Tenant, text: Annotated[str, Body(embed=True)]):
    async def events():
        async with turns[tenant, name]:
            conversation = await asyncio.to_thread(Conversation, tenant, name)
            async for event in conversation.task.astream(text):
                if not isinstance(event, TextEvent):
                    await asyncio.to_thread(conversation.save)
                data = json.dumps(asdict(event), default=str)
                yield f"event: {type(event).__name__}\ndata: {data}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


@app.post("/conversations/{name}/approvals/{request_id}")
async def answer(name: str, request_id: str, tenant: Tenant, yes: bool):
    async with turns[tenant, name]:
        conversation = await asyncio.to_thread(Conversation, tenant, name)
        engine = conversation.task.engine
        if all(each.id != request_id for each in engine.pending_approvals):
            raise HTTPException(404)
        await asyncio.to_thread(engine.resolve_approval, request_id, yes, by=tenant)
        try:
            result = await conversation.task.aresume()
        finally:
            await asyncio.to_thread(conversation.save)
        return {"status": result.status, "output": result.output}
