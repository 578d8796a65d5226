"""`hookengine init`."""

from __future__ import annotations

from pathlib import Path

import click

from hookengine.cli.screen import Screen
from hookengine.core.errors import ConfigError
from hookengine.workspace.layout import FOLDER, INTENTS, POLICY, TESTS, find_root
from hookengine.workspace.starter import POLICY_TEXT, intents_text, tests_text


@click.command()
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path | None) -> None:
    """Write a starter policy, intent and tests. Never overwrites.

    Without FOLDER it completes the nearest .orchestration/, or else makes one here.
    """
    screen = Screen()
    root = folder or _nearest_root()
    (root / FOLDER).mkdir(parents=True, exist_ok=True)
    files = {
        INTENTS: intents_text(root),
        POLICY: POLICY_TEXT,
        TESTS: tests_text(root),
        f"{FOLDER}/.gitignore": "/ledger/\n/state/\n",
    }
    for name, content in files.items():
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
