"""This module gathers the commands, and turns a user's mistake into a message."""

from __future__ import annotations

import logging
from typing import Any

import click

from hookengine.cli import calls, chat, check, demo, hosts, init, log, policy_tests, suggest, tools
from hookengine.cli.screen import Screen
from hookengine.core.errors import ConfigError, HookEngineError


class _Warnings(logging.Handler):
    """This handler prints the library's warnings on standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        # Refusals and changes outside the scope are shown where they happen.
        if not record.getMessage().startswith(("Safety net", "Call ")):
            cause = f": {record.exc_info[1]!r}" if record.exc_info else ""
            Screen(stderr=True).say(f"Warning: {record.getMessage()}{cause}", "yellow")


class _App(click.Group):
    """This group reports a command's warnings and errors as messages, with no traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        logger, handler = logging.getLogger("hookengine"), _Warnings(logging.WARNING)
        logger.addHandler(handler)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (HookEngineError, OSError) as error:
            Screen(stderr=True).say(f"Error: {error}", "red")
            ctx.exit(2 if isinstance(error, ConfigError) else 1)
        finally:
            logger.removeHandler(handler)


@click.group(cls=_App, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hookengine")
def app() -> None:
    """A tool gate for LLM agents.

    Exit codes: 0 fine, 1 refused or failed, 2 a bad file or bad usage.
    """


for command in (
    demo.demo,
    init.init,
    init.schema,
    check.check,
    check.reload,
    tools.tools,
    calls.explain,
    calls.tool,
    calls.run,
    chat.chat,
    log.log,
    log.blame,
    suggest.suggest,
    policy_tests.test,
    hosts.mcp,
    hosts.hook,
    hosts.install,
    hosts.approve,
    hosts.select,
):
    app.add_command(command)
for name in ("propose", "widen"):
    app.add_command(hosts.ask, name)
