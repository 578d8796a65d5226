"""What the framework adapters share: settings, and one engine for each run."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from hookengine.core.approvals import ApprovalRequest, headline, in_words
from hookengine.core.calls import Decision, ToolCall
from hookengine.core.errors import ConfigError
from hookengine.core.text import digest, jsonable, listed, one_line
from hookengine.core.tools.tool import Toolset
from hookengine.engine.facade import HookEngine
from hookengine.hosting import Host, as_text, engine_tools
from hookengine.workspace.layout import FOLDER, POLICY, policy_is_gone

# Each tool that the engine may add: its name, description and schema.
OWN_TOOLS = [
    (each.name, each.description, {**(each.parameters or {}), "additionalProperties": False})
    for each in engine_tools()
]
Saved = Mapping[str, Any]


@contextmanager
def extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise MissingExtra(
            f"{error}. Install hookengine with its extra: hookengine[{name}]."
        ) from error


class MissingExtra(ConfigError, ImportError):
    pass


def is_engines_own(engine: HookEngine, name: str) -> bool:
    """The engine has added this tool, and answers its calls."""
    return name in engine.tools.entries and name not in engine.tools.host_names


def describe(request: ApprovalRequest) -> dict[str, Any]:
    """An approval request as JSON data, for a framework to show."""
    about: dict[str, Any] = {"id": request.id, "kind": request.kind, "text": as_question(request)}
    if request.intent is not None:
        about["intent"] = request.intent.model_dump(mode="json", exclude_defaults=True)
    if request.call is not None:
        about |= {"tool": request.call.name, "arguments": request.call.arguments}
    return about | ({"reason": request.reason} if request.reason else {})


def as_question(request: ApprovalRequest) -> str:
    """The same in words, for a host that shows the user plain text."""
    rows = in_words(request)
    if request.call is not None:
        arguments = request.call.arguments.items()
        rows = [(name, json.dumps(value, default=jsonable)) for name, value in arguments]
        rows += [("why", request.reason)] * bool(request.reason)
    return "\n".join(
        [f"hookengine: {headline(request)}", *(one_line(f"{k}: {v}") for k, v in rows)]
    )


class Outcome(NamedTuple):
    """What the model is to read of a tool's output."""

    text: str
    # What follows the output, which is usually nothing. None if a plugin has replaced the output.
    added: str | None

    @classmethod
    def of(cls, given: str, text: str) -> Outcome:
        return cls(text, text[len(given) :] if text.startswith(given) else None)


class Adapter:
    """Settings from which each run gets an engine of its own."""

    def __init__(
        self,
        workspace: str | os.PathLike[str],
        delivery: str,
        intent_ids: Iterable[str] | None,
        engine: Mapping[str, Any],
    ) -> None:
        if delivery not in ("filter", "stable"):
            raise ConfigError(f"there is no delivery {delivery!r}", remedy="Use filter or stable.")
        if "tools" in engine:
            raise ConfigError("tools= is taken from the agent", remedy="Set traits in the policy.")
        self.stable = delivery == "stable"
        self._workspace = os.path.abspath(workspace)
        self._intent_ids = None if intent_ids is None else listed(intent_ids)
        self._had_policy = False
        # A generator would be empty for the second run.
        self._engine = {k: list(v) if isinstance(v, Iterator) else v for k, v in engine.items()}

    def start(self, tools: Sequence[Toolset], saved: Saved | None = None) -> Run:
        """Go on from `saved`, if there is such. Call `begin_request` next for a user's turn."""
        keywords: dict[str, Any] = {**self._engine, "tools": tools}
        policy = os.path.join(self._workspace, POLICY)
        has_files = os.path.isdir(os.path.join(self._workspace, FOLDER))
        if self._had_policy and not os.path.lexists(policy):
            raise policy_is_gone(policy)
        self._had_policy = keywords.get("policy") is None and os.path.lexists(policy)
        if has_files or "intents" not in keywords:
            engine = HookEngine.from_workspace(self._workspace, **keywords)
        else:
            engine = HookEngine(workspace=self._workspace, **keywords)
        run = Run(engine, self.stable, self._intent_ids, _signature(tools))
        if saved is not None:
            run.restore(saved)
        return run


class Run:
    def __init__(
        self, engine: HookEngine, stable: bool, intent_ids: list[str] | None, tools: str
    ) -> None:
        self.engine = engine
        self.host = Host(engine)
        # For the system prompt. It is fixed for the turn, because some models reject a change.
        self.prompt = ""
        self._stable = stable
        self._intent_ids = intent_ids
        self._tools = tools
        self._phase = engine.current_phase

    def begin_request(self) -> None:
        self.engine.begin_request(intent_ids=self._intent_ids)
        self.prompt = f"{self.engine.instructions()}\n\n{self.engine.status()}"
        self._phase = self.engine.current_phase

    def save(self) -> dict[str, Any]:
        return {"snapshot": self.engine.snapshot(), "prompt": self.prompt}

    def restore(self, saved: Saved) -> None:
        self.host.restore(saved.get("snapshot", {}))
        self.prompt, self._phase = saved["prompt"], self.engine.current_phase

    def use_tools(self, tools: Sequence[Toolset]) -> None:
        """A framework's tools may differ from step to step."""
        if (signature := _signature(tools)) != self._tools:
            self.host.set_tools(tools)
            self._tools = signature

    def to_send(self) -> frozenset[str]:
        """The names for the outgoing request."""
        return self.host.names_to_send(stable=self._stable)

    def own_result(self, call: ToolCall, decision: Decision) -> str | None:
        """The text for a call that the framework must not run: a refusal, or the engine's own."""
        if decision and not is_engines_own(self.engine, call.name):
            return None
        return self.record(call, decision.reply or decision.message, is_error=not decision).text

    def record(self, call: ToolCall, output: object, *, is_error: bool = False) -> Outcome:
        given = as_text(output)
        text = self.engine.record(call, given, is_error=is_error).content
        if self.engine.current_phase != self._phase:
            self._phase = self.engine.current_phase
            text += f"\n\n{self.engine.status()}"
        return Outcome.of(given, text)

    @contextmanager
    def recording_failure(self, call: ToolCall) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.record(call, repr(error), is_error=True)
            raise


def _signature(toolsets: Sequence[Toolset]) -> str:
    return digest([[s.name, s.config, [[t.name, t.parameters] for t in s]] for s in toolsets])
