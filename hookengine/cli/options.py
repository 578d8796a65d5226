"""Several commands share these options, and the engine and the model that they describe."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from hookengine.core.config.policy import Policy
from hookengine.core.errors import ConfigError
from hookengine.engine.facade import HookEngine
from hookengine.integrations.coding_agents.agent import CodingAgent
from hookengine.integrations.coding_agents.conversation import open_host
from hookengine.integrations.coding_agents.settings import AGENTS, installed_events
from hookengine.workspace.layout import find_root
from hookengine.workspace.worktrees import checkout_at, find_home

if TYPE_CHECKING:
    from hookengine.providers.base import Provider

# These name the classes, because only `run` and `chat` should pay for importing them.
_PROVIDERS = {
    "openai": "OpenAIChat",
    "openai-responses": "OpenAIResponses",
    "anthropic": "Anthropic",
    "gemini": "Gemini",
}

_PREVIEW: dict[str, Any] = {"approver": lambda request: request.intent is not None, "ledger": False}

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
    """Return an engine for dry runs. It keeps no ledger, and nothing is run on it."""
    return open_engine(**_PREVIEW, **keywords)


def coding_agents(policy: Policy) -> list[type[CodingAgent]]:
    """Return the coding agents that have the hook in this project, or a section in its policy."""
    home = find_home()
    return [
        kind
        for name, kind in AGENTS.items()
        if name in policy.toolsets or any(installed_events(kind, home).values())
    ]


def preview_engine_for(tool: str, **keywords: Any) -> HookEngine:
    """Return a preview engine, with a coding agent's tools if only that agent has `tool`."""
    engine = preview_engine(**keywords)
    for kind in () if tool in engine.tools.entries else coding_agents(engine.policy):
        if tool in kind.traits or tool.startswith("mcp_"):
            checkout = checkout_at(find_root().resolve(), ".")
            return open_host(kind, checkout, [kind.define(tool)], **_PREVIEW, **keywords).engine
    return engine


def open_model(spec: str, base_url: str | None, delivery: str | None) -> Provider:
    from hookengine import providers

    provider, _, name = spec.partition(":")
    if provider not in _PROVIDERS or not name:
        raise ConfigError(f"--model cannot be {spec!r}", remedy=f"Write {MODEL_HELP}")
    kind: type[Provider] = getattr(providers, _PROVIDERS[provider])
    model = kind(name, base_url=base_url, delivery=delivery)
    try:
        model.connect()
    except ConfigError:
        raise
    except Exception as error:  # Each SDK has its own error for a missing key.
        raise ConfigError(f"{provider} cannot be used: {error}") from error
    return model
