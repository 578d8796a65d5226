"""An MCP server for the tests. It lists one tool on each page, and logs each call it gets."""

import asyncio
import json
import os
import sys

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
NAMES = ["look", "save", "pay", "ship", "read_file", "crash"]
NAMES += [f"filler{number}" for number in range(int(sys.argv[1]) if sys.argv[1:] else 0)]


async def list_tools(ctx, params):
    at = int(params.cursor or 0) if params else 0
    hints = types.ToolAnnotations(read_only_hint=NAMES[at] == "look")
    tool = types.Tool(name=NAMES[at], input_schema=SCHEMA, annotations=hints)
    return types.ListToolsResult(tools=[tool], next_cursor=str(at + 1) if NAMES[at + 1 :] else None)


async def call_tool(ctx, params):
    if params.name == "crash":
        os._exit(1)
    with open(os.environ["RAN"], "a") as log:
        print(json.dumps([params.name, params.arguments or {}]), file=log)
    return types.CallToolResult(content=[types.TextContent(text="ran")])


async def list_prompts(ctx, params):
    return types.ListPromptsResult(prompts=[types.Prompt(name="greet")])


async def main():
    server = Server(
        "upstream", on_list_tools=list_tools, on_call_tool=call_tool, on_list_prompts=list_prompts
    )
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


asyncio.run(main())
