"""The `builder` workflow over 15 working tools, in a temporary git repository.

The model is scripted, and `github` writes its pull request to a file instead of sending it.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Literal

from hookengine import HookEngine, Intent, Task, Tool, ToolCall, tool
from hookengine.testing import ScriptedModel

folder = tempfile.TemporaryDirectory()
root = Path(folder.name)
safe = partial(tool, classification="SAFE")


def run(*command):
    return subprocess.run(command, cwd=root, check=True, capture_output=True, text=True).stdout


@safe()
def search(text: str):
    """Find the files that contain some text."""
    return [each.name for each in root.glob("*.py") if text in each.read_text()]


@safe()
def navigate():
    """List the project."""
    return sorted(each.name for each in root.glob("*.py"))


@safe()
def context():
    """Show the recent history."""
    return run("git", "log", "--oneline")


@tool(writes=["path"], safe_when={"action": ["read"]})
def file(action: Literal["read", "write"], path: str, content: str = ""):
    """Read or write a file."""
    return (root / path).read_text() if action == "read" else (root / path).write_text(content)


@tool(writes=["path"])
def code_edit(path: str, old: str, new: str):
    """Replace text in a file."""
    return (root / path).write_text((root / path).read_text().replace(old, new))


@tool
def test():
    """Run the tests."""
    return run(sys.executable, "-B", "-m", "doctest", "-v", "maths.py")


@tool(command="command")
def bash(command: str):
    """Run a command."""
    return run("bash", "-c", command)


@tool
def git(message: str):
    """Commit all changes."""
    return run(
        "git",
        "-c",
        "user.name=example",
        "-c",
        "user.email=example@example.com",
        "commit",
        "-am",
        message,
    )


@tool
def github(title: str):
    """Open a pull request."""
    (root / "PULL_REQUEST").write_text(title)
    return f"opened: {title}"


# Six more that no phase lists, and that the model therefore never sees.
others = [
    Tool(f"git_{verb}", handler=partial(run, "git", verb))
    for verb in "status diff branch tag stash gc".split()
]

with folder:
    (root / "maths.py").write_text(
        'def double(x):\n    """\n    >>> double(3)\n    6\n    """\n    return x * 3\n'
    )
    run("git", "init")
    run("git", "add", ".")
    git("Start")
    engine = HookEngine(
        tools=[search, navigate, context, file, code_edit, test, bash, git, github, *others],
        intents=[Intent(id="FIX", owned_scope=["maths.py"], commands=[])],
        workflow="builder",
        workspace=root,
    )
    engine.select_active_intent("FIX")
    phases = {
        "analyze": [ToolCall("search", {"text": "double"}), ToolCall("navigate")],
        "plan": [ToolCall("file", {"action": "read", "path": "maths.py"}), ToolCall("context")],
        "implement": [ToolCall("code_edit", {"path": "maths.py", "old": "* 3", "new": "* 2"})],
        "validate": [ToolCall("test")],
        "deliver": [
            ToolCall("git", {"message": "Fix double"}),
            ToolCall("github", {"title": "Fix double"}),
        ],
    }
    model = ScriptedModel(step for calls in phases.values() for step in (calls, "Done."))
    result = Task(engine, model).run("double() is wrong.")
    for name, offered in zip(phases, model.offered[::2], strict=True):
        print(f"{name}: {len(offered)} tools ({', '.join(sorted(offered))})")
    print(result.status, "with", sum(each.is_error for each in result.results), "errors")
