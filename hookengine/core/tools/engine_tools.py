"""The tools that the engine performs itself, as the filters see them.

What each one does is in `engine/calls/engine_tools.py`, under the same name.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from hookengine.core.config.traits import COMPLETION, HANDSHAKE
from hookengine.core.tools.tool import Tool


class EngineTool(NamedTuple):
    """No mode hides one."""

    # Makes the definition that the engine adds. Without it, the host decides on having the tool.
    define: Callable[[], Tool] | None = None
    # It is the way out of the lock, so while that holds no phase or plugin hides it either.
    unlocks: bool = False


def handshake_tool() -> Tool:
    """The definition of `select_active_intent`, for a framework that must be told of it."""
    return Tool(
        HANDSHAKE,
        "Declare which intent you are working on. This unlocks the tools that change things, "
        "within its scope. Call it alone, and read its reply before you use them.",
        {
            "type": "object",
            "properties": {"intent_id": {"type": "string"}},
            "required": ["intent_id"],
        },
    )


ENGINE_TOOLS = {
    HANDSHAKE: EngineTool(handshake_tool, unlocks=True),
    COMPLETION: EngineTool(),
}
