"""Anthropic's Messages format."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from hookengine.core.calls import ToolCall, ToolResult
from hookengine.core.errors import ConfigError
from hookengine.core.text import jsonable
from hookengine.core.tools.entries import Entry
from hookengine.core.tools.wire import ANTHROPIC, assemble
from hookengine.engine.facade import HookEngine
from hookengine.providers.base import Json, Provider, as_json, require
from hookengine.providers.model import Message, ModelRequest, ModelResponse

_TOOL_CHANGES_BETA = "mid-conversation-tool-changes-2026-07-01"
_VERSION = re.compile(r"claude-(fable|mythos|opus|sonnet|haiku)-(\d+)(?:[-.](\d{1,2})(?!\d))?")
# From these versions on, thinking blocks are tied to the tool list.
_REJECTS_CHANGED_TOOLS = {"fable": (5, 1), "mythos": (5, 2)}


class Anthropic(Provider):
    """Under delivery `append`, a host with its own loop also calls `tool_changes`."""

    _name, _shape = "anthropic", ANTHROPIC
    _deliveries = ("filter", "append", "stable")

    def tool_params(self, engine: HookEngine, messages: Sequence[Mapping[str, Any]] = ()) -> Json:
        """`messages` matters only under `append`, with a DESTRUCTIVE provider-hosted tool."""
        allowed = engine.allowed_tools()
        if self.delivery == "append":
            headers = {**self._options.get("extra_headers", {})}
            betas = filter(None, (headers.get("anthropic-beta"), _TOOL_CHANGES_BETA))
            headers["anthropic-beta"] = ",".join(betas)
            tools = self._deferred(engine, allowed | _replay(messages, set())[1])
            return {"tools": tools, "extra_headers": headers}
        tools = self._definitions(engine, allowed)
        if tools and not allowed:
            return {"tools": tools, "tool_choice": {"type": "none"}}
        return {"tools": tools} if tools else {}

    def tool_changes(self, engine: HookEngine, messages: Sequence[Mapping[str, Any]]) -> list[Json]:
        """The message, if any, to append to `messages` just before a request, and to keep."""
        if self.delivery != "append":
            return []
        declared = self._declared(engine)
        present, _ = _replay(messages, {each.name for each in declared if _up_front(engine, each)})
        allowed = engine.allowed_tools()
        blocks = [
            {
                "type": "tool_addition" if entry.name in allowed else "tool_removal",
                "tool": {"type": "tool_reference", "name": entry.name},
            }
            for entry in declared
            if (entry.name in allowed) != (entry.name in present)
        ]
        return [{"role": "system", "content": blocks}] if blocks else []

    def calls(self, response: Any) -> list[ToolCall]:
        data = as_json(response)
        blocks = data["content"]
        cut_short = blocks[-1] if blocks and data.get("stop_reason") == "max_tokens" else None
        return [
            # What came of a call that was cut short may look whole, so it is made invalid.
            ToolCall(block["name"], "{" if block is cut_short else block.get("input"), block["id"])
            for block in blocks
            if block["type"] == "tool_use"
        ]

    def result_messages(
        self, calls: Sequence[ToolCall], results: Sequence[ToolResult]
    ) -> list[Json]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": each.call_id,
                "content": each.content or "(no output)",
                "is_error": each.is_error,
            }
            for each in results
        ]
        return [{"role": "user", "content": blocks}] if blocks else []

    def _default_delivery(self) -> str:
        found = _VERSION.search(self.model)
        version = (int(found[2]), int(found[3] or 0)) if found else (0, 0)
        rejects = found and version >= _REJECTS_CHANGED_TOOLS.get(found[1], (5, 5))
        return "append" if rejects else "filter"

    def _deferred(self, engine: HookEngine, ever_allowed: frozenset[str]) -> list[Json]:
        declared = self._declared(engine)
        wires = []
        for entry in declared:
            wire = self._wire(entry)
            if "name" not in wire.definition or wire.kind.startswith("tool_search"):
                raise ConfigError(
                    f"delivery 'append' cannot hide tools beside or as {entry.name!r}",
                    remedy="Remove that tool, or use delivery 'filter'.",
                )
            definition = {k: v for k, v in wire.definition.items() if k != "defer_loading"}
            if not _up_front(engine, entry):
                # A deferred tool cannot carry a cache marker, so it moves as if dropped.
                wires.append((wire, False))
                definition = {k: v for k, v in definition.items() if k != "cache_control"}
                definition["defer_loading"] = True
            if entry.safe or not entry.hosted or entry.name in ever_allowed:
                wires.append((wire._replace(definition=definition), True))
        return deepcopy(assemble(wires))

    def _connect(self) -> Any:
        return require("anthropic", "anthropic").Anthropic(base_url=self._base_url)

    def _body(self, request: ModelRequest) -> Json:
        messages = self._history(request.messages)
        if messages[-1]["role"] == "user":
            messages += self.tool_changes(request.engine, messages)
        body = {"model": self.model, "max_tokens": 8192, "system": request.instructions}
        body |= {
            **self._options,
            **self.tool_params(request.engine, messages),
            "messages": messages,
        }
        if "tools" not in body:
            body.pop("tool_choice", None)
        return body

    def _send(self, client: Any, body: Json) -> Any:
        return client.messages.create(**body)

    def _read(self, response: Any, body: Json) -> ModelResponse:
        data = as_json(response)
        text = "".join(block["text"] for block in data["content"] if block["type"] == "text")
        # A change of tools joins the history only with the answer to it, so that after an
        # error none is left stranded before a user's message.
        change = [each for each in body["messages"][-1:] if each["role"] == "system"]
        turn = [*change, {"role": "assistant", "content": data["content"]}]
        paused = data.get("stop_reason") == "pause_turn"
        return ModelResponse(
            text, self.calls(data), {self._name: turn if data["content"] else []}, paused
        )

    def _said(self, message: Message) -> list[Json]:
        blocks: list[Json] = [{"type": "text", "text": message.text}] if message.text else []
        for call in message.calls:
            arguments = jsonable(call.arguments)
            blocks.append(
                {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}
            )
        return [{"role": message.role, "content": blocks}]


def _up_front(engine: HookEngine, entry: Entry) -> bool:
    """Whether a tool is declared without `defer_loading`. This must not vary in a conversation."""
    return entry.unlocks or (entry.can_be_safe and engine.current_phase is None)


def _replay(messages: Sequence[Mapping[str, Any]], present: set[str]) -> tuple[set[str], set[str]]:
    """The tools that are shown after these messages, and all that they ever added."""
    added = set()
    for message in messages:
        is_change = message["role"] == "system" and not isinstance(message["content"], str)
        for block in message["content"] if is_change else ():
            if block["type"] == "tool_addition":
                added.add(block["tool"].get("name"))
                present.add(block["tool"].get("name"))
            elif block["type"] == "tool_removal":
                present.discard(block["tool"].get("name"))
    return present, added
