"""The proxy in front of the reference git server. Needs the `mcp` extra and `mcp-server-git`."""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters

HOOKENGINE = [sys.executable, "-m", "hookengine"]


async def main(root):
    arguments = [
        *HOOKENGINE[1:],
        "mcp",
        "--preset",
        "git",
        "--",
        sys.executable,
        "-m",
        "mcp_server_git",
    ]
    async with Client(
        StdioServerParameters(command=sys.executable, args=arguments, cwd=root)
    ) as client:
        add = {"repo_path": root, "files": ["src/a.py"]}
        print("refused without a handle:", (await client.call_tool("git_add", add)).is_error)
        handshake = await client.call_tool("select_active_intent", {"intent_id": "INT-1"})
        print(
            "refused with one:",
            (await client.call_tool("git_add", add | handshake.structured_content)).is_error,
        )


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "src").mkdir()
    Path(folder, "src/a.py").touch()
    for command in (["git", "init"], [*HOOKENGINE, "init", "."]):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    asyncio.run(main(folder))
