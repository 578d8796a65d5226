"""A model that says what it is told to."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from hookengine.core.calls import ToolCall
from hookengine.core.errors import HookEngineError
from hookengine.providers.model import ModelRequest, ModelResponse

Step = str | ToolCall | Sequence[ToolCall]


class ScriptedModel:
    """Takes one item for each response: a text, a `ToolCall`, or a list of calls.

    `requests` keeps what it was sent, and `offered` the names of the tools in each request.
    """

    def __init__(self, script: Iterable[Step]) -> None:
        self._script = list(script)
        self.requests: list[ModelRequest] = []
        self.offered: list[frozenset[str]] = []

    def respond(self, request: ModelRequest) -> ModelResponse:
        """The script's next response. Raises `HookEngineError` when there is none."""
        count = len(self.requests)
        if count >= len(self._script):
            raise HookEngineError(
                f"The script has {count} responses, and the task asked for one more. "
                "End it with a text or a call of attempt_completion."
            )
        self.requests.append(request)
        self.offered.append(request.engine.allowed_tools())
        step = self._script[count]
        if isinstance(step, str):
            return ModelResponse(step)
        return ModelResponse(calls=[step] if isinstance(step, ToolCall) else list(step))

    async def arespond(self, request: ModelRequest) -> ModelResponse:
        """Like `respond`."""
        return self.respond(request)
