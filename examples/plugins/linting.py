"""Show the model a linter's findings after each write, by whichever tool. Needs `ruff`."""

import asyncio
import sys
from pathlib import Path

from hookengine import hookimpl

RUFF = [sys.executable, "-P", "-m", "ruff", "check", "--quiet", "--no-cache", "--no-fix"]


class Linting:
    def __init__(self, workspace):
        self.workspace = Path(workspace)

    @hookimpl
    async def transform_result(self, result):
        files = [name for name in result.changed if name.endswith(".py")]
        files = [name for name in files if (self.workspace / name).is_file()]
        if not files:
            return None
        ruff = await asyncio.create_subprocess_exec(
            *(*RUFF, "--output-format=concise", "--", *files),
            cwd=self.workspace,
            stdout=asyncio.subprocess.PIPE,
        )
        findings, _ = await ruff.communicate()
        return f"{result.content}\n\nruff found:\n{findings.decode()}" if findings else None
