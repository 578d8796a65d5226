"""Options that several commands share, and the engine and model that they describe."""

from __future__ import annotations

from typing import Any

import click

from hookengine.core.errors import ConfigError
from hookengine.engine.facade import HookEngine
from hookengine.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses
from hookengine.providers.base import Provider
from hookengine.workspace.layout import find_root

_PROVIDERS: dict[str, type[Provider]] = {
    "openai": OpenAIChat,
    "openai-responses": OpenAIResponses,
    "anthropic": Anthropic,
    "gemini": Gemini,
}

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
mode = click.option("--mode", default="code", show_default=True, help="The mode to work in.")
workflow = click.option("--workflow", help="A built-in workflow, or one from the policy.")
intent = click.option("--intent", metavar="ID", help="Start with this intent active.")
base_url = click.option("--base-url", help="Another server for the provider's API.")
delivery = click.option(
    "--delivery",
    type=click.Choice(["filter", "append", "stable"]),
    help="How tools are hidden. The default depends on the model.",
)
MODEL_HELP = f"provider:name, where provider is one of {', '.join(_PROVIDERS)}."


def open_engine(**keywords: Any) -> HookEngine:
    return HookEngine.from_workspace(find_root(), **keywords)


def preview_engine(**keywords: Any) -> HookEngine:
    """An engine to ask questions of. It keeps no ledger, and nothing is run on it."""
    return open_engine(
        approver=lambda request: request.intent is not None, ledger=False, **keywords
    )


def open_model(spec: str, base_url: str | None, delivery: str | None) -> Provider:
    provider, _, name = spec.partition(":")
    if provider not in _PROVIDERS or not name:
        raise ConfigError(f"--model cannot be {spec!r}", remedy=f"Write {MODEL_HELP}")
    model = _PROVIDERS[provider](name, base_url=base_url, delivery=delivery)
    try:
        model.connect()
    except ConfigError:
        raise
    except Exception as error:  # Each SDK has its own error for a missing key.
        raise ConfigError(f"{provider} cannot be used: {error}") from error
    return model
