"""OpenAI's Chat Completions and Responses formats."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import Any

from hookengine.core.calls import ToolCall, ToolResult
from hookengine.core.text import jsonable
from hookengine.core.tools.entries import Entry
from hookengine.core.tools.wire import CHAT, RESPONSES
from hookengine.engine.facade import HookEngine
from hookengine.providers.base import Json, Provider, as_json, require, result_text
from hookengine.providers.model import Message, ModelRequest, ModelResponse


class _OpenAI(Provider):
    def tool_params(self, engine: HookEngine) -> Json:
        allowed = engine.allowed_tools()
        tools = self._definitions(engine, allowed)
        if not tools or self.delivery == "filter":
            return {"tools": tools} if tools else {}
        mask = [self._named(entry) for entry in self._declared(engine) if entry.name in allowed]
        return {"tools": tools, "tool_choice": self._choice(mask) if mask else "none"}

    def _named(self, entry: Entry) -> Json:
        raise NotImplementedError

    def _choice(self, mask: list[Json]) -> Json:
        raise NotImplementedError

    def _connect(self) -> Any:
        # The SDK insists on a key, and a local server takes any.
        key = os.environ.get("OPENAI_API_KEY") or ("unused" if self._base_url else None)
        return require("openai", "openai").OpenAI(base_url=self._base_url, api_key=key)

    def _common(self, request: ModelRequest) -> Json:
        body = {"model": self.model, **self._options, **self.tool_params(request.engine)}
        if "tools" not in body:
            body.pop("tool_choice", None)
            body.pop("parallel_tool_calls", None)
        return body


class OpenAIChat(_OpenAI):
    """Chat Completions. With `base_url`, also Ollama, llama.cpp and vLLM."""

    _name, _shape = "openai", CHAT

    def calls(self, response: Any) -> list[ToolCall]:
        return _chat_calls(as_json(response)["choices"][0]["message"])

    def result_messages(
        self, calls: Sequence[ToolCall], results: Sequence[ToolResult]
    ) -> list[Json]:
        return [
            {"role": "tool", "tool_call_id": each.call_id, "content": result_text(each)}
            for each in results
        ]

    def _named(self, entry: Entry) -> Json:
        kind = self._wire(entry).definition["type"]
        return {"type": kind, kind: {"name": entry.name}}

    def _choice(self, mask: list[Json]) -> Json:
        return {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": mask}}

    def _body(self, request: ModelRequest) -> Json:
        system = {"role": "system", "content": request.instructions}
        return {**self._common(request), "messages": [system, *self._history(request.messages)]}

    def _send(self, client: Any, body: Json) -> Any:
        return client.chat.completions.create(**body)

    def _read(self, response: Any, body: Json) -> ModelResponse:
        message = as_json(response)["choices"][0]["message"]
        calls = _chat_calls(message)
        kept = {key: value for key, value in message.items() if value not in (None, [])}
        if not calls:
            kept.setdefault("content", "")
        text = message.get("content") or message.get("refusal") or ""
        return ModelResponse(text, calls, {self._name: [{**kept, "role": "assistant"}]})

    def _said(self, message: Message) -> list[Json]:
        calls = [
            {"id": call.id, "type": "function", "function": _function(call)}
            for call in message.calls
        ]
        return [
            {"role": message.role, "content": message.text}
            | ({"tool_calls": calls} if calls else {})
        ]


class OpenAIResponses(_OpenAI):
    """The Responses API. The whole history is sent each time, so nothing need be stored."""

    _name, _shape = "openai-responses", RESPONSES

    def calls(self, response: Any) -> list[ToolCall]:
        return [
            _FreeTextCall(item["name"], {"input": item.get("input", "")}, item["call_id"])
            if item["type"] == "custom_tool_call"
            else ToolCall(item["name"], item.get("arguments"), item["call_id"])
            for item in as_json(response)["output"]
            if item["type"] in ("function_call", "custom_tool_call")
        ]

    def result_messages(
        self, calls: Sequence[ToolCall], results: Sequence[ToolResult]
    ) -> list[Json]:
        return [
            {
                "type": "custom_tool_call_output"
                if isinstance(call, _FreeTextCall)
                else "function_call_output",
                "call_id": result.call_id,
                "output": result_text(result),
            }
            for call, result in zip(calls, results, strict=True)
        ]

    def _named(self, entry: Entry) -> Json:
        definition = self._wire(entry).definition
        return {
            key: definition[key] for key in ("type", "name", "server_label") if key in definition
        }

    def _choice(self, mask: list[Json]) -> Json:
        return {"type": "allowed_tools", "mode": "auto", "tools": mask}

    def _body(self, request: ModelRequest) -> Json:
        history = self._history(request.messages)
        free_text = {each["call_id"] for each in history if each.get("type") == "custom_tool_call"}
        for item in history:
            # A history that was saved and loaded holds plain calls.
            if item.get("type") == "function_call_output" and item["call_id"] in free_text:
                item["type"] = "custom_tool_call_output"
        return {**self._common(request), "instructions": request.instructions, "input": history}

    def _send(self, client: Any, body: Json) -> Any:
        return client.responses.create(**body)

    def _read(self, response: Any, body: Json) -> ModelResponse:
        data = as_json(response)
        parts = (
            part for item in data["output"] if item["type"] == "message" for part in item["content"]
        )
        text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        return ModelResponse(text, self.calls(data), {self._name: data["output"]})

    def _said(self, message: Message) -> list[Json]:
        said = [{"role": message.role, "content": message.text}] if message.text else []
        calls = ({"type": "function_call", "call_id": c.id, **_function(c)} for c in message.calls)
        return [*said, *calls]


class _FreeTextCall(ToolCall):
    """A call of a `custom` tool, whose answer has a type of its own."""

    __slots__ = ()


def _function(call: ToolCall) -> Json:
    return {"name": call.name, "arguments": json.dumps(call.arguments, default=jsonable)}


def _chat_calls(message: Json) -> list[ToolCall]:
    calls = []
    for item in message.get("tool_calls") or ():
        custom, function = item.get("custom"), item.get("function") or {}
        arguments = {"input": custom.get("input", "")} if custom else function.get("arguments")
        calls.append(
            ToolCall((custom or function).get("name", ""), arguments, item.get("id") or None)
        )
        # Some local servers send no id, and the answer needs one to refer to.
        item["id"] = calls[-1].id
    return calls
