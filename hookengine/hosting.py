"""An adapter for a new host builds on these names and the engine's own methods.

The built-in adapters use them too.
"""

from hookengine.core.tools.engine_tools import engine_tools
from hookengine.core.tools.servers import hosted_tool, server_tool
from hookengine.engine.host import Host
from hookengine.engine.output import as_text
from hookengine.engine.setup import EngineOptions

__all__ = [
    "EngineOptions",
    "Host",
    "as_text",
    "engine_tools",
    "hosted_tool",
    "server_tool",
]
