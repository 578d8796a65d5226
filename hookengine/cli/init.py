"""This module has the commands `hookengine init` and `hookengine schema`."""

from __future__ import annotations

from pathlib import Path

import click

from hookengine.cli.screen import Screen
from hookengine.core.errors import ConfigError
from hookengine.workspace.layout import FOLDER, INTENTS, POLICY, TESTS, find_root
from hookengine.workspace.schemas import NAMES, schema_copies, schema_line, schema_text
from hookengine.workspace.starter import POLICY_TEXT, intents_text, tests_text


@click.command()
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path | None) -> None:
    """Write a starter policy, intent and tests, and their schemas. Never overwrites.

    Without FOLDER it completes the nearest .orchestration/, or else makes one here.
    """
    screen = Screen()
    root = folder or _nearest_root()
    files = {
        INTENTS: schema_line("intents") + intents_text(root),
        POLICY: schema_line("policy") + POLICY_TEXT,
        TESTS: schema_line("tests") + tests_text(root),
        f"{FOLDER}/.gitignore": "/ledger/\n/state/\n",
        **schema_copies(),
    }
    for name, content in files.items():
        shown = name if root == Path.cwd() else str(root / name)
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            with (root / name).open("x", encoding="utf-8") as file:
                file.write(content)
            screen.say(f"Created {shown}", "green")
        except FileExistsError:
            screen.say(f"Kept    {shown}, which already exists")
    screen.say("Describe your work in the intents file, then run `hookengine check`.")


@click.command()
@click.argument("name", type=click.Choice(NAMES))
def schema(name: str) -> None:
    """Print the JSON Schema of the intents, the policy or the tests file."""
    click.echo(schema_text(name), nl=False)


def _nearest_root() -> Path:
    try:
        return find_root()
    except ConfigError:
        return Path.cwd()
