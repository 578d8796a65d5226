"""hookengine decides which tools a language model is shown, and which of its calls may run."""

from typing import TYPE_CHECKING

from hookengine._lazy import lazy_names

if TYPE_CHECKING:
    from hookengine.core.calls import Decision, ToolCall, ToolResult
    from hookengine.core.errors import ConfigError, HandshakeError, HookEngineError
    from hookengine.core.intents import Intent
    from hookengine.core.native import build_native_tools
    from hookengine.core.phases import Phase
    from hookengine.core.policy import Policy
    from hookengine.core.prompts import IntentContext
    from hookengine.core.states import ExecutionState, IntentStatus, ToolClassification
    from hookengine.core.tools import Tool, ToolContext, Toolset, tool
    from hookengine.core.traits import COMMAND_CLASSIFICATION
    from hookengine.engine.approvals import ApprovalRequest
    from hookengine.engine.facade import HookEngine
    from hookengine.hookspecs import hookimpl
    from hookengine.slash import SlashCommands
    from hookengine.task import Task, TaskResult
    from hookengine.workspace.builtins import builtin_tools
    from hookengine.workspace.config_files import load_intents, load_policy
else:
    __getattr__ = lazy_names(
        __name__,
        {
            ".core.calls": "Decision ToolCall ToolResult",
            ".core.errors": "ConfigError HandshakeError HookEngineError",
            ".core.intents": "Intent",
            ".core.native": "build_native_tools",
            ".core.phases": "Phase",
            ".core.policy": "Policy",
            ".core.prompts": "IntentContext",
            ".core.states": "ExecutionState IntentStatus ToolClassification",
            ".core.tools": "Tool ToolContext Toolset tool",
            ".core.traits": "COMMAND_CLASSIFICATION",
            ".engine.approvals": "ApprovalRequest",
            ".engine.facade": "HookEngine",
            ".hookspecs": "hookimpl",
            ".slash": "SlashCommands",
            ".task": "Task TaskResult",
            ".workspace.builtins": "builtin_tools",
            ".workspace.config_files": "load_intents load_policy",
        },
    )

__all__ = [
    "COMMAND_CLASSIFICATION",
    "ApprovalRequest",
    "ConfigError",
    "Decision",
    "ExecutionState",
    "HandshakeError",
    "HookEngine",
    "HookEngineError",
    "Intent",
    "IntentContext",
    "IntentStatus",
    "Phase",
    "Policy",
    "SlashCommands",
    "Task",
    "TaskResult",
    "Tool",
    "ToolCall",
    "ToolClassification",
    "ToolContext",
    "ToolResult",
    "Toolset",
    "build_native_tools",
    "builtin_tools",
    "hookimpl",
    "load_intents",
    "load_policy",
    "tool",
]
