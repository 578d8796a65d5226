"""LangChain: `create_agent(..., middleware=[HookEngineMiddleware()])`. List it last."""

from __future__ import annotations

import os
import threading
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any, NotRequired, Unpack

from hookengine.core.calls import Decision, ToolCall
from hookengine.core.tools.tool import Tool, Toolset, as_tools
from hookengine.hosting import EngineOptions
from hookengine.integrations._adapter import (
    OWN_TOOLS,
    Adapter,
    Run,
    describe,
    extra,
)

with extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
    from langchain.agents.middleware.types import ExtendedModelResponse, PrivateStateAttr
    from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
    from langchain_core.tools import BaseTool, StructuredTool
    from langchain_core.utils.function_calling import convert_to_openai_function
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.types import Command, interrupt

__all__ = ["HookEngineMiddleware"]

# Engines of runs that paused or failed are dropped, oldest first. A snapshot brings one back.
_MOST_LIVE = 10_000

Saved = dict[str, Any]
Outcome = ToolMessage | Command[Any]


def _latest(old: Saved, new: Saved) -> Saved:
    """Parallel calls each report the engine that they share. The last change wins."""
    same_step = old and old["step"] == new["step"]
    return old if same_step and old["snapshot"]["revision"] > new["snapshot"]["revision"] else new


class _EnginesTool(StructuredTool):
    """Its type tells it from an agent's own tool of the same name."""


class GateState(AgentState[Any]):
    hookengine: NotRequired[Annotated[Saved, PrivateStateAttr, _latest]]
    hookengine_new_turn: NotRequired[Annotated[bool, PrivateStateAttr]]
    hookengine_questions: NotRequired[Annotated[list[dict[str, Any]], PrivateStateAttr]]
    hookengine_answers: NotRequired[Annotated[dict[str, bool | str], PrivateStateAttr]]


class HookEngineMiddleware(AgentMiddleware[GateState, Any, Any]):
    """Gates all of an agent's tools. Further keywords go to the engine.

    An approval interrupts the graph. Resume with `Command(resume=True)`, False, or why not.
    """

    state_schema = GateState

    def __init__(
        self,
        workspace: str | os.PathLike[str] = ".",
        *,
        delivery: str = "filter",
        intent_ids: Iterable[str] | None = None,
        **engine: Unpack[EngineOptions],
    ) -> None:
        self._adapter = Adapter(workspace, delivery, intent_ids, engine)
        # By the model step that they last took, so that parallel calls find one engine.
        self._live: dict[str, Run] = {}
        self._lock = threading.Lock()
        # Their functions are never reached: the engine answers in `wrap_tool_call`.
        self.tools = [
            _EnginesTool(name=name, description=description, args_schema=schema, func=dict)
            for name, description, schema in OWN_TOOLS
        ]

    def before_agent(self, state: GateState, runtime: Any) -> dict[str, Any]:
        return {"hookengine_new_turn": True}

    def after_agent(self, state: GateState, runtime: Any) -> None:
        self._live.pop(state.get("hookengine", {}).get("step", ""), None)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        run = self._run_for(request)
        return self._after_model(run, handler(self._before_model(run, request)))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        run = self._run_for(request)
        request = await run.host.aside(self._before_model, run, request)
        return await run.host.aside(self._after_model, run, await handler(request))

    def after_model(self, state: GateState, runtime: Any) -> dict[str, Any]:
        """Ask before any call has run, so that a pause cannot lose what a sibling has spent."""
        questions = state.get("hookengine_questions", [])
        answers = {each["id"]: _as_answer(interrupt({"hookengine": each})) for each in questions}
        return {"hookengine_answers": answers}

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Outcome]
    ) -> Outcome:
        run, call = self._before_tool(request)
        outcome: Outcome | None = _own_message(run, call, run.engine.authorize(call))
        if outcome is None:
            with run.recording_failure(call):
                outcome = handler(request)
            _record(run, call, outcome)
        return _with_state(outcome, run, request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Outcome]]
    ) -> Outcome:
        run, call = self._before_tool(request)
        decision = await run.engine.aauthorize(call)
        outcome: Outcome | None = await run.host.aside(_own_message, run, call, decision)
        if outcome is None:
            with run.recording_failure(call):
                outcome = await handler(request)
            await run.host.aside(_record, run, call, outcome)
        return _with_state(outcome, run, request)

    def _run_for(self, request: ModelRequest[Any]) -> Run:
        state: Any = request.state
        saved, tools = state.get("hookengine") or None, _toolsets(request.tools)
        run = self._live.pop(saved["step"], None) if saved else None
        if run is None or saved is None or run.save()["snapshot"] != saved["snapshot"]:
            run = self._adapter.start(tools, saved)
        run.use_tools(tools)
        return run

    def _before_model(self, run: Run, request: ModelRequest[Any]) -> ModelRequest[Any]:
        state: Any = request.state
        if not state.get("hookengine") or state.get("hookengine_new_turn"):
            run.begin_request()
        run.engine.begin_round()
        send = run.to_send()
        shown = [each for each in request.tools if send.issuperset(_names(each))]
        earlier = request.system_message.content if request.system_message else ""
        if isinstance(earlier, str):
            system = SystemMessage(f"{earlier}\n\n{run.prompt}".lstrip())
        else:
            system = SystemMessage([*earlier, {"type": "text", "text": run.prompt}])
        return request.override(tools=shown, system_message=system)

    def _after_model(self, run: Run, response: ModelResponse[Any]) -> ExtendedModelResponse[Any]:
        messages = (each for each in response.result if isinstance(each, AIMessage))
        requests = (
            run.host.question(_call(each)) for message in messages for each in message.tool_calls
        )
        questions = {each.id: describe(each) for each in requests if each is not None}
        step = os.urandom(8).hex()
        with self._lock:
            self._live[step] = run
            if len(self._live) > _MOST_LIVE:
                self._live.pop(next(iter(list(self._live))), None)
        update = {
            "hookengine": {**run.save(), "step": step},
            "hookengine_new_turn": False,
            "hookengine_questions": list(questions.values()),
        }
        return ExtendedModelResponse(response, Command(update=update))

    def _before_tool(self, request: ToolCallRequest) -> tuple[Run, ToolCall]:
        saved = request.state.get("hookengine") or None
        step = saved["step"] if saved else ""
        with self._lock:
            run = self._live.get(step)
            if run is None:
                run = self._adapter.start(_toolsets(request.runtime.tools), saved)
                if saved:
                    self._live[step] = run
        for request_id, answer in request.state.get("hookengine_answers", {}).items():
            run.host.answer(
                request_id, answer is True, reason=None if answer is True else answer or None
            )
        return run, _call(request.tool_call)


def _as_answer(resumed: object) -> bool | str:
    return resumed if isinstance(resumed, str) else resumed is True


def _call(asked: Any) -> ToolCall:
    return ToolCall(asked["name"], asked["args"], asked["id"])


def _names(tool: BaseTool | dict[str, Any]) -> list[str]:
    return [tool.name] if isinstance(tool, BaseTool) else [each.name for each in as_tools(tool)]


def _toolsets(tools: Sequence[BaseTool | dict[str, Any]]) -> list[Toolset]:
    members: list[Tool | dict[str, Any]] = []
    for each in tools:
        if not isinstance(each, BaseTool):
            members.append(each)
        elif not isinstance(each, _EnginesTool):
            schema = convert_to_openai_function(each).get("parameters")
            members.append(Tool(each.name, each.description, schema))
    return [Toolset("custom", members)]


def _own_message(run: Run, call: ToolCall, decision: Decision) -> ToolMessage | None:
    text = run.own_result(call, decision)
    if text is None:
        return None
    return ToolMessage(
        text, tool_call_id=call.id, name=call.name, status="success" if decision else "error"
    )


def _record(run: Run, call: ToolCall, outcome: Outcome) -> None:
    update = outcome.update if isinstance(outcome, Command) else {"messages": [outcome]}
    messages = update.get("messages", ()) if isinstance(update, dict) else ()
    message = next((each for each in messages if isinstance(each, ToolMessage)), None)
    if message is None:
        run.record(call, "")
        return
    content = message.content
    text, added = run.record(call, content, is_error=message.status == "error")
    if added is None or isinstance(content, str):
        message.content = text
    elif added:
        message.content = [*content, added]


def _with_state(outcome: Outcome, run: Run, request: ToolCallRequest) -> Outcome:
    state = {
        "hookengine": {**run.save(), "step": request.state.get("hookengine", {}).get("step", "")}
    }
    if isinstance(outcome, ToolMessage):
        return Command(update={"messages": [outcome], **state})
    if outcome.graph is None and isinstance(outcome.update, dict | None):
        return replace(outcome, update={**(outcome.update or {}), **state})
    return outcome
