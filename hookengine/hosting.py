"""For those who write an adapter: what the built-in ones use, beside the engine's own methods."""

from hookengine.core.tools.engine_tools import engine_tools
from hookengine.core.tools.servers import hosted_tool, server_tool
from hookengine.engine.host import Host
from hookengine.engine.options import EngineOptions
from hookengine.engine.output import as_text

__all__ = [
    "EngineOptions",
    "Host",
    "as_text",
    "engine_tools",
    "hosted_tool",
    "server_tool",
]
