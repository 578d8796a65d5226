import asyncio
import os

from helpers import python_for
from mcp import Client, StdioServerParameters, types

from hosts import UPSTREAM, Played


def connect(project, *arguments, **client):
    program, *words = *python_for("mcp"), "-m", "hookengine", "mcp", *map(str, arguments)
    environment = {**os.environ, "RAN": str(project.parent / "ran.jsonl")}
    server = StdioServerParameters(command=program, args=words, env=environment, cwd=project)
    return Client(server, read_timeout_seconds=60, **client)


async def list_all(client):
    page = await client.list_tools(cache_mode="bypass")
    tools = list(page.tools)
    while page.next_cursor is not None:
        page = await client.list_tools(cursor=page.next_cursor, cache_mode="bypass")
        tools += page.tools
    return tools


async def handshake(client, intent_id="A"):
    return (
        await client.call_tool("select_active_intent", {"intent_id": intent_id})
    ).structured_content


def play(project, script, approve=None, turns=1, mode="auto"):
    played = Played()

    async def ask(context, params):
        played.asked += 1
        return types.ElicitResult(action="accept" if approve else "decline")

    async def converse():
        arguments = ("--name", "custom", "--", *python_for("mcp"), UPSTREAM)
        async with connect(project, *arguments, mode=mode, elicitation_callback=ask) as client:
            played.revision, handle = client.protocol_version, {}
            for calls in script:
                played.offered.append({each.name for each in await list_all(client)})
                # A handle is known only from the next response on, and not in the next turn.
                known = handle = handle if calls else {}
                for call in calls:
                    result = await client.call_tool(call.name, call.arguments | known)
                    played.results[call.id] = result.content[0].text
                    handle = result.structured_content or handle

    asyncio.run(converse())
    played.read_log(project.parent / "ran.jsonl")
    return played
