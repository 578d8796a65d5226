"""`hookengine check` and `hookengine reload`."""

from __future__ import annotations

import logging

import click

from hookengine.cli import lint, options
from hookengine.cli.screen import Screen, print_json
from hookengine.core.config.policy import Ceiling
from hookengine.core.errors import ConfigError
from hookengine.core.text import listing
from hookengine.workspace.disk import Workspace
from hookengine.workspace.layout import find_root
from hookengine.workspace.trust import UNTRUSTED, last_trusted_policy, trust_again


@click.command()
@options.mode
@click.option("--strict", is_flag=True, help="Exit with 1 if there is a warning.")
@options.as_json
def check(mode: str, strict: bool, as_json: bool) -> None:
    """Validate both files, and print the model's whole reach."""
    logging.disable(logging.WARNING)  # They are part of the report.
    try:
        engine = options.preview_engine(mode=mode)
        if last_trusted_policy(find_root()) is not None:
            raise ConfigError(UNTRUSTED)
    except ConfigError as error:
        if as_json:
            place = {"file": error.file, "line": error.line}
            print_json({"valid": False, "error": {**place, "message": str(error)}})
        raise
    finally:
        logging.disable(logging.NOTSET)
    reach, warnings = lint.reach(engine), list(lint.warnings(engine, Workspace(find_root())))
    if as_json:
        print_json({"valid": True, "warnings": warnings, "reach": reach})
    else:
        screen = Screen()
        screen.say("The policy and the intents are valid.\n", "green")
        if not reach["enforced"]:
            screen.say("The gate is not enforcing. This is what would hold if it were.\n", "yellow")
        screen.say("Without an intent", "bold")
        screen.row(("tools", "dim"), (listing(reach["without_intent"], 500), ""))
        for intent in reach["intents"]:
            screen.say(f"With {intent['id']}" + " (after approval)" * intent["approval"], "bold")
            screen.row(("tools", "dim"), (listing(intent["tools"], 500), ""))
            screen.row(("writes", "dim"), (listing(intent["owned_scope"], 500), ""))
            commands = intent["commands"]
            screen.row(
                ("commands", "dim"), ("any" if commands is None else listing(commands, 500), "")
            )
        if reach["proposals"]["enabled"]:
            _show_proposals(screen, engine.policy.proposals.auto_accept)
        screen.say("Never (manual-only)", "bold")
        screen.row(("tools", "dim"), (listing(reach["manual_only"], 500), ""))
        if warnings:
            screen.say()
        for warning in warnings:
            screen.row(("warning", "bold yellow"), (warning, ""), indent=0)
    if strict and warnings:
        raise click.exceptions.Exit(1)


def _show_proposals(screen: Screen, ceiling: Ceiling | None) -> None:
    screen.say("With a proposal", "bold")
    if ceiling is not None:
        tools = (
            "those with declared writes" if ceiling.tools is None else listing(ceiling.tools, 500)
        )
        screen.row(("tools", "dim"), (tools, ""))
        screen.row(("writes", "dim"), (listing(ceiling.owned_scope, 500), ""))
        screen.row(("commands", "dim"), (listing(ceiling.commands, 500), ""))
    screen.row(("asked", "dim"), ("whatever " + "else " * bool(ceiling) + "you approve", ""))


@click.command()
def reload() -> None:
    """Trust the files again after a command changed them.

    Read the policy and the intents first: a model may have written them.
    """
    trust_again(find_root())
    options.preview_engine()
    Screen().say("The policy and the intents are valid, and trusted.")
