"""`hookengine init`."""

from __future__ import annotations

from pathlib import Path

import click

from hookengine.cli.screen import Screen
from hookengine.core.errors import ConfigError
from hookengine.workspace.layout import FOLDER, INTENTS, POLICY, find_root

_INTENTS = """\
# Each intent is one piece of work. A model must select one before it can change
# anything, and is then held to it. Put globs in quotes.
active_intents:
  - id: INT-1
    name: Describe the work here
    status: PENDING  # PENDING, IN_PROGRESS, BLOCKED, COMPLETED or ABANDONED
    owned_scope: ["src/**", "tests/**"]  # where it may write; "!src/legacy" excludes
    constraints: []  # prose for the model
    acceptance_criteria: []
    # Programs that the gate cannot see into. Without this key, any may run.
    commands: [pytest]
    # tools: [write_to_file, edit_file]  # without this key, all in the mode
    # budget: {max_calls: 50, max_seconds: 3600}
    # approval: true  # ask the user before it is selected
"""

_POLICY = """\
# What holds for every intent. `hookengine check` validates this file.
toolsets:
  builtin:
    # Commands such as `grep` and `git log` need no intent.
    execute_command: {safe_when: read_only_command}
    # delete_file: {approval: true}
  # custom:
  #   deploy: {mode: manual}  # only you can run it, with /tool

# protected: [".github/workflows/**"]  # never writable, whatever the intent
# plugins: [my_plugin]  # an entry point or a module, with your tools and hooks
# programs: {"cargo tree": read_only, black: writes_operands}
# sandbox: true  # Linux, with bubblewrap: no network, only the scope writable
"""

_FILES = {INTENTS: _INTENTS, POLICY: _POLICY, f"{FOLDER}/.gitignore": "/ledger/\n/state/\n"}


@click.command()
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path | None) -> None:
    """Write a starter policy and intents file. Never overwrites.

    Without FOLDER it completes the nearest .orchestration/, or else makes one here.
    """
    screen = Screen()
    root = folder or _nearest_root()
    (root / FOLDER).mkdir(parents=True, exist_ok=True)
    for name, content in _FILES.items():
        shown = name if root == Path.cwd() else str(root / name)
        try:
            with (root / name).open("x", encoding="utf-8") as file:
                file.write(content)
            screen.say(f"Created {shown}", "green")
        except FileExistsError:
            screen.say(f"Kept    {shown}, which already exists")
    screen.say("Describe your work in the intents file, then run `hookengine check`.")


def _nearest_root() -> Path:
    try:
        return find_root()
    except ConfigError:
        return Path.cwd()
