"""This module joins each provider's streamed chunks into the response it would have sent whole."""

from __future__ import annotations

import json

from hookengine.providers.base import ENDED_EARLY, Json, StreamAssembler


class ChatChunks(StreamAssembler):
    """This assembles a response from the chunks of OpenAI's Chat Completions."""

    def __init__(self) -> None:
        self._message: Json = {}
        self._calls: list[Json] = []
        self._by_index: dict[object, Json] = {}
        self._reason, self._usage = ENDED_EARLY, None

    def add(self, chunk: Json) -> str:
        self._usage = chunk.get("usage") or self._usage
        choice: Json = next(
            (each for each in chunk.get("choices") or () if not each.get("index")), {}
        )
        self._reason = choice.get("finish_reason") or self._reason
        delta = dict(choice.get("delta") or {})
        for piece in delta.pop("tool_calls", None) or ():
            index = piece.pop("index", None)
            known = self._by_index.get(index)
            # Some servers give every call the same index.
            if known is None or (piece.get("id") and known.get("id") not in (None, piece["id"])):
                known = self._by_index[index] = {}
                self._calls.append(known)
            _extend(known, piece)
        _extend(self._message, delta)
        return str(delta.get("content") or "")

    def whole(self) -> Json:
        message = {**self._message, "tool_calls": self._calls}
        return {
            "choices": [{"finish_reason": self._reason, "message": message}],
            "usage": self._usage,
        }


def _extend(whole: Json, piece: Json) -> None:
    for key, value in piece.items():
        present = whole.get(key)
        if isinstance(value, dict):
            _extend(whole.setdefault(key, {}), value)
        elif (
            present and isinstance(value, str | list) and key not in ("id", "type", "role", "name")
        ):
            whole[key] = present + value
        elif value is not None and not (present and value == ""):
            whole[key] = value


class ResponsesEvents(StreamAssembler):
    """This takes the response from the last event of OpenAI's Responses API."""

    def __init__(self) -> None:
        self._response: Json = {"status": ENDED_EARLY, "output": []}

    def add(self, chunk: Json) -> str:
        kind = chunk.get("type")
        if kind in ("response.completed", "response.incomplete", "response.failed"):
            self._response = {"status": kind.partition(".")[2], **chunk["response"]}
        elif kind == "error":
            self._response |= {"status": "failed", "error": chunk}
        return str(chunk["delta"]) if kind == "response.output_text.delta" else ""

    def whole(self) -> Json:
        return self._response


class MessagesEvents(StreamAssembler):
    """This assembles a response from the events of Anthropic's Messages API."""

    def __init__(self) -> None:
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._inputs: dict[int, str] = {}
        self._has_ended = False

    def add(self, chunk: Json) -> str:
        kind, delta = chunk["type"], chunk.get("delta") or {}
        if kind == "message_start":
            self._message = chunk["message"]
        elif kind == "message_delta":
            usage = {key: value for key, value in chunk.get("usage", {}).items() if value}
            self._message |= {key: value for key, value in delta.items() if value is not None}
            self._message["usage"] = self._message.get("usage", {}) | usage
        elif kind == "message_stop":
            self._has_ended = True
        elif kind == "content_block_start":
            self._blocks[chunk["index"]] = chunk["content_block"]
        elif kind == "content_block_delta":
            index = chunk["index"]
            self._inputs[index] = self._inputs.get(index, "") + delta.pop("partial_json", "")
            citations = {"citations": [delta.pop("citation")]} if "citation" in delta else {}
            _extend(
                self._blocks[index], {k: v for k, v in delta.items() if k != "type"} | citations
            )
            return str(delta.get("text", ""))
        return ""

    def whole(self) -> Json:
        reason = self._message.get("stop_reason") if self._has_ended else ENDED_EARLY
        for index, text in self._inputs.items():
            try:
                self._blocks[index] |= {"input": json.loads(text)} if text else {}
            except (ValueError, RecursionError):
                reason = "a call's input is not valid JSON" if reason == "tool_use" else reason
        return {**self._message, "stop_reason": reason, "content": list(self._blocks.values())}


class GeminiChunks(StreamAssembler):
    """This assembles a response from Gemini's chunks."""

    def __init__(self) -> None:
        self._parts: list[Json] = []
        self._rest: Json = {}
        self._reason = ENDED_EARLY

    def add(self, chunk: Json) -> str:
        candidate = (chunk.pop("candidates", None) or [{}])[0]
        self._rest |= {key: value for key, value in chunk.items() if value}
        self._reason = candidate.get("finish_reason") or self._reason
        parts = (candidate.get("content") or {}).get("parts") or []
        for part in parts:
            if self._parts and part.keys() == self._parts[-1].keys() == {"text"}:
                self._parts[-1] = {"text": self._parts[-1]["text"] + part["text"]}
            else:
                self._parts.append(part)
        return "".join(part.get("text") or "" for part in parts if not part.get("thought"))

    def whole(self) -> Json:
        candidate = {"content": {"parts": self._parts}, "finish_reason": self._reason}
        return {**self._rest, "candidates": [candidate]}
