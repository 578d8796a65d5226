"""Gemini's generateContent format."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from hookengine.core.calls import ToolCall, ToolResult
from hookengine.core.errors import HookEngineError
from hookengine.core.text import jsonable
from hookengine.core.tools.entries import Entry
from hookengine.core.tools.wire import GEMINI, Wire
from hookengine.engine.facade import HookEngine
from hookengine.providers.base import Json, Provider, as_json, require
from hookengine.providers.model import Message, ModelRequest, ModelResponse

# Gemini's ids are optional. One that was made up here is not sent back.
_MADE_UP = "unnumbered_"


class Gemini(Provider):
    """`tool_params` and further keywords are keys of the request's `config`."""

    _name, _shape = "gemini", GEMINI
    _valid_name = r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}"

    def tool_params(self, engine: HookEngine) -> Json:
        allowed = engine.allowed_tools()
        tools = self._definitions(engine, allowed)
        if not tools or self.delivery == "filter":
            return {"tools": tools} if tools else {}
        names = [e.name for e in self._declared(engine) if e.name in allowed and not e.hosted]
        # ANY would force a call; VALIDATED still lets the model answer.
        mask = {"mode": "VALIDATED", "allowed_function_names": names} if names else {"mode": "NONE"}
        return {"tools": tools, "tool_config": {"function_calling_config": mask}}

    def calls(self, response: Any) -> list[ToolCall]:
        asked = (part.get("function_call") or part.get("functionCall") for part in _parts(response))
        return [
            ToolCall(each.get("name", ""), each.get("args"), each.get("id") or _new_id())
            for each in asked
            if each
        ]

    def result_messages(
        self, calls: Sequence[ToolCall], results: Sequence[ToolResult]
    ) -> list[Json]:
        parts = [
            {
                "function_response": {
                    **_identity(call),
                    "response": {"error" if result.is_error else "output": result.content},
                }
            }
            for call, result in zip(calls, results, strict=True)
        ]
        return [{"role": "user", "parts": parts}] if parts else []

    def _wire(self, entry: Entry) -> Wire:
        wire = super()._wire(entry)
        return wire if wire.hosted else wire._replace(group=({}, "function_declarations"))

    def _connect(self) -> Any:
        options = {"base_url": self._base_url} if self._base_url else None
        return require("google.genai", "gemini").Client(http_options=options)

    def _body(self, request: ModelRequest) -> Json:
        config = {
            "system_instruction": request.instructions,
            **self._options,
            **self.tool_params(request.engine),
            "automatic_function_calling": {"disable": True},
        }
        return {"model": self.model, "contents": self._history(request.messages), "config": config}

    def _send(self, client: Any, body: Json) -> Any:
        return client.models.generate_content(**body)

    def _read(self, response: Any, body: Json) -> ModelResponse:
        parts = _parts(response)
        if not parts:
            data = as_json(response)
            candidate = (data.get("candidates") or [{}])[0]
            reason = candidate.get("finish_reason") or data.get("prompt_feedback")
            if reason != "STOP":
                raise HookEngineError(f"Gemini gave no answer: {reason}")
        text = "".join(part.get("text") or "" for part in parts if not part.get("thought"))
        turn = [{"role": "model", "parts": parts}] if parts else []
        return ModelResponse(text, self.calls(response), {self._name: turn})

    def _said(self, message: Message) -> list[Json]:
        parts: list[Json] = [{"text": message.text}] if message.text else []
        for call in message.calls:
            parts.append({"function_call": {**_identity(call), "args": jsonable(call.arguments)}})
        return [{"role": "user" if message.role == "user" else "model", "parts": parts}]


def _parts(response: Any) -> list[Json]:
    candidates = as_json(response).get("candidates") or [{}]
    return (candidates[0].get("content") or {}).get("parts") or []


def _new_id() -> str:
    return _MADE_UP + os.urandom(8).hex()


def _identity(call: ToolCall) -> Json:
    return {"name": call.name} | ({} if call.id.startswith(_MADE_UP) else {"id": call.id})
