"""The coding agents, by name."""

from hookengine.integrations.coding_agents.agent import CodingAgent
from hookengine.integrations.coding_agents.claude_code import ClaudeCode
from hookengine.integrations.coding_agents.codex import Codex
from hookengine.integrations.coding_agents.gemini_cli import GeminiCli

AGENTS: dict[str, type[CodingAgent]] = {each.name: each for each in (ClaudeCode, Codex, GeminiCli)}
