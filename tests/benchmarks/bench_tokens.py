"""This counts the tokens of the tool definitions, as compact JSON in OpenAI's chat shape."""

import asyncio
import json
import shutil
import subprocess
import sys
import tempfile

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

from hookengine import Policy, Toolset, build_native_tools, builtin_tools
from hookengine.core.config.policy import find_workflow
from hookengine.core.tools.servers import ServerTool

TOKENIZER = MistralTokenizer.v3(is_tekken=True).instruct_tokenizer.tokenizer


def cost(definitions):
    text = json.dumps(definitions, separators=(",", ":"))
    return f"{len(TOKENIZER.encode(text, bos=False, eos=False)):,} ({len(definitions)})"


def server_tools(preset, command, *arguments):
    async def listed():
        server = StdioServerParameters(command=command, args=list(arguments))
        async with Client(stdio_client(server, errlog=subprocess.DEVNULL)) as client:
            return (await client.list_tools()).tools

    tools = asyncio.run(listed())
    return Toolset(
        preset, [ServerTool(t.name, t.description, t.input_schema, preset=preset) for t in tools]
    )


def main():
    toolsets = {
        "built-in": builtin_tools(),
        "git server": server_tools("git", sys.executable, "-m", "mcp_server_git"),
    }
    if shutil.which("mcp-server-filesystem"):
        toolsets["filesystem server"] = server_tools(
            "filesystem", "mcp-server-filesystem", tempfile.gettempdir()
        )
    else:
        print("Left out: mcp-server-filesystem is not on PATH.\n")
    print("| Tools | No gate | REQUEST, REASONING | ACTION |\n|---|---|---|---|")
    for name, toolset in toolsets.items():
        locked, unlocked = (
            build_native_tools("code", state, tools=toolset) for state in ("REQUEST", "ACTION")
        )
        assert locked == build_native_tools("code", "REASONING", tools=toolset)
        print(f"| {name} | {cost(unlocked[:-1])} | {cost(locked)} | {cost(unlocked)} |")
    print("\n| Phase (built-in tools) | REQUEST, REASONING | ACTION |\n|---|---|---|")
    for workflow in ("feature", "debug", "review"):
        for phase in find_workflow(Policy(), workflow):
            costs = (
                cost(build_native_tools("code", state, phase=phase))
                for state in ("REQUEST", "ACTION")
            )
            print(f"| {workflow}: {phase.name} | {' | '.join(costs)} |")
