"""Commands for other hosts: the MCP proxy, and Claude Code's hook."""

from __future__ import annotations

import click

from hookengine.cli import options
from hookengine.cli.screen import Screen
from hookengine.core.errors import HookEngineError
from hookengine.workspace.layout import find_root

_HOST = click.argument("host", type=click.Choice(["claude-code"]))
_FOLDER = click.Path(exists=True, file_okay=False)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--name", help="The server's name in the policy.  [default: the preset's, or mcp]")
@click.option(
    "--preset", type=click.Choice(["filesystem", "git"]), help="Traits for a reference server."
)
@click.option("--workspace", type=_FOLDER, default=".", help="Where to look for .orchestration/.")
@options.mode
def mcp(
    command: tuple[str, ...], name: str | None, preset: str | None, workspace: str, mode: str
) -> None:
    """Gate an MCP server over stdio.

    Write: hookengine mcp -- <server command>
    """
    from hookengine.integrations.mcp import serve

    serve(list(command), find_root(workspace), name=name, preset=preset, mode=mode)


@click.command()
@_HOST
def hook(host: str) -> None:
    """Answer one hook event, read from standard input."""
    from hookengine.integrations.claude_code.hook import main

    raise click.exceptions.Exit(main())


@click.command()
@_HOST
@click.option("--undo", is_flag=True, help="Take the hooks out again.")
@click.option("--local", is_flag=True, help="Use settings.local.json, which git does not share.")
def install(host: str, undo: bool, local: bool) -> None:
    """Merge the hooks into .claude/settings.json."""
    from hookengine.integrations.claude_code.settings import install_hooks

    path, changed = install_hooks(find_root(), undo=undo, local=local)
    done = "Removed the hooks from" if undo else "Installed the hooks in"
    Screen().say(f"{done if changed else 'Nothing to change in'} {path}")


@click.command()
@click.argument("intent_id")
def select(intent_id: str) -> None:
    """The handshake, for a model in Claude Code. The hook sees this command and performs it."""
    # A proposal lives in the conversation, which only the hook knows.
    is_known = intent_id in [each.id for each in options.preview_engine().intents]
    if not (is_known or intent_id.startswith("proposal-")):
        raise HookEngineError(f"There is no intent {intent_id!r}.")
    Screen().say(f"Asked for {intent_id}. The hook's <intent_context> confirms it.")


@click.command(hidden=True)
@click.argument("arguments")
def ask(arguments: str) -> None:
    """`propose` and `widen`, for a model in Claude Code. The hook sees them and performs them."""
    Screen().say("Asked. The hook's <intent_context> confirms it.")
