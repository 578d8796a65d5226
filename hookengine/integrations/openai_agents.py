"""OpenAI Agents SDK: `Runner.run(gated(agent), ...)`."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import os
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Unpack

from hookengine.core.calls import ToolCall
from hookengine.core.config.traits import HANDSHAKE
from hookengine.core.errors import HookEngineError
from hookengine.core.tools.tool import Tool, Toolset
from hookengine.hosting import EngineOptions, hosted_tool, server_tool
from hookengine.integrations._adapter import (
    OWN_TOOLS,
    Adapter,
    Run,
    extra,
    is_engines_own,
)

with extra("openai-agents"):
    import agents
    from agents import Agent, FunctionTool, Model, RunContextWrapper, RunState

__all__ = ["gated", "restore", "snapshot"]

# Attributes of the SDK's context, which is one object for each run.
_RUN, _SAVED = "_hookengine_run", "_hookengine_saved"
_MAY_RUN = ("ok", "approval_required")
# How the SDK words a tool's exception, which it has caught before the gate sees the result.
_FAILURE = "An error occurred while running the tool"


def gated(
    agent: Agent[Any],
    workspace: str | os.PathLike[str] = ".",
    *,
    delivery: str = "filter",
    intent_ids: Iterable[str] | None = None,
    **engine: Unpack[EngineOptions],
) -> Agent[Any]:
    """A copy of the agent with its tools and MCP servers gated. Keywords go to the engine.

    Set the model on the agent: one in `RunConfig` would be sent the hidden tools too.
    """
    settings = {
        each.name: getattr(agent, each.name) for each in dataclasses.fields(agent) if each.init
    }
    adapter = Adapter(workspace, delivery, intent_ids, engine)
    return _GatedAgent(**{**settings, "model": _Hiding(agent.model)}, adapter=adapter)


def snapshot(result: agents.RunResult | agents.RunResultStreaming) -> dict[str, Any]:
    """The gate's state after a run, as JSON data to store beside the SDK's own."""
    run: Run | None = getattr(result.context_wrapper, _RUN, None)
    if run is None:
        raise HookEngineError("No gated agent took part in this run.")
    return run.save()


def restore(target: RunState[Any] | RunContextWrapper[Any], saved: Mapping[str, Any]) -> None:
    """Give a snapshot to a `RunState` that was loaded, or to the context of the next turn."""
    resumes = isinstance(target, RunState)
    # The SDK has no public way to a loaded state's context.
    context = target._context if isinstance(target, RunState) else target  # noqa: SLF001
    setattr(context, _RUN, None)
    setattr(context, _SAVED, (saved, resumes))


@dataclasses.dataclass
class _GatedAgent(Agent[Any]):
    adapter: Adapter = dataclasses.field(kw_only=True)

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[agents.Tool]:
        tools = await super().get_all_tools(run_context)
        run = await self._run(run_context, _toolsets(tools))
        send = await run.host.aside(run.to_send)
        own = [
            _EnginesTool(name, text, dict(schema), _unreached, strict_json_schema=name == HANDSHAKE)
            for name, text, schema in OWN_TOOLS
            if is_engines_own(run.engine, name)
        ]
        own[0].run = run
        return [
            _checked(each, run) if isinstance(each, FunctionTool) else each
            for each in (*tools, *own)
            if isinstance(each, FunctionTool) or _name(each) in send
        ]

    async def get_system_prompt(self, run_context: RunContextWrapper[Any]) -> str:
        """The SDK asks for this once for each model request."""
        if getattr(run_context, _RUN, None) is None:
            await self.get_all_tools(run_context)
        run: Run = getattr(run_context, _RUN)
        await run.host.aside(run.engine.begin_round)
        return f"{await super().get_system_prompt(run_context) or ''}\n\n{run.prompt}".lstrip()

    async def _run(self, context: RunContextWrapper[Any], tools: list[Toolset]) -> Run:
        run: Run | None = getattr(context, _RUN, None)
        if run is not None:
            run.use_tools(tools)
            return run
        saved, resumes = getattr(context, _SAVED, (None, False))
        run = self.adapter.start(tools, saved)
        if not resumes:
            await run.host.aside(run.begin_request)
        setattr(context, _RUN, run)
        return run


class _EnginesTool(FunctionTool):
    """The first also carries the run to the model, which is given no context."""

    run: Run


class _Hiding(Model):
    """Takes hidden tools out of the request only: a call to an unregistered one ends the run."""

    def __init__(self, model: str | Model | None) -> None:
        self._given = model

    @property
    def _model(self) -> Model:
        if not isinstance(self._given, Model):
            self._given = agents.MultiProvider().get_model(self._given)
        return self._given

    async def get_response(self, *args: Any, **kwargs: Any) -> agents.ModelResponse:
        return await self._model.get_response(**await self._filtered(args, kwargs))

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        async for event in self._model.stream_response(**await self._filtered(args, kwargs)):
            yield event

    def get_retry_advice(self, request: Any) -> Any:
        return self._model.get_retry_advice(request)

    async def close(self) -> None:
        await self._model.close()

    async def _filtered(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        names = list(inspect.signature(Model.get_response).parameters)[1:]
        request = {**dict(zip(names, args, strict=False)), **kwargs}
        run = next(each.run for each in request["tools"] if isinstance(each, _EnginesTool))
        send = await run.host.aside(run.to_send)
        return {**request, "tools": [each for each in request["tools"] if _name(each) in send]}


def _checked(tool: FunctionTool, run: Run) -> FunctionTool:
    name = _name(tool)

    async def needs_approval(context: RunContextWrapper[Any], arguments: Any, call_id: str) -> bool:
        call = ToolCall(name, arguments, call_id)
        if await run.host.aside(run.host.question, call) is not None:
            return True
        own = tool.needs_approval
        if not own or (await run.host.aside(run.engine.check, call)).code not in _MAY_RUN:
            return False  # Nobody is asked about a call that will be refused.
        answer: Any = own(context, arguments, call_id) if callable(own) else own
        return bool(await answer if inspect.isawaitable(answer) else answer)

    async def invoke(context: Any, arguments: str) -> Any:
        call = ToolCall(name, arguments, context.tool_call_id)
        if context.is_tool_approved(name, call.id) and (
            request := await run.host.aside(run.host.question, call)
        ):
            run.host.answer(request.id, True)
        text = await run.host.aside(run.own_result, call, await run.engine.aauthorize(call))
        if text is not None:
            return text
        with run.recording_failure(call):
            output = await tool.on_invoke_tool(context, arguments)
        failed = isinstance(output, str) and output.startswith(_FAILURE)
        text, added = await run.host.aside(partial(run.record, is_error=failed), call, output)
        return output if added == "" else text

    checked = copy.copy(tool)
    checked.on_invoke_tool, checked.needs_approval = invoke, needs_approval
    return checked


async def _unreached(context: Any, arguments: str) -> None:
    """The engine answers its own tools before this would be called."""


def _name(tool: Any) -> str:
    if isinstance(tool, FunctionTool):
        return tool.qualified_name
    return str(
        getattr(tool, "tool_config", {}).get("server_label")
        if tool.name == "hosted_mcp"
        else tool.name
    )


def _as_accepted(schema: dict[str, Any]) -> dict[str, Any]:
    """A strict schema calls every argument required, but the function still has its defaults."""
    properties = schema.get("properties", {})
    required = [
        name for name in schema.get("required", ()) if "default" not in properties.get(name, {})
    ]
    return {**schema, "required": required}


def _toolsets(tools: Sequence[agents.Tool]) -> list[Toolset]:
    groups: dict[str, list[Tool]] = {"custom": []}
    for each in tools:
        if not isinstance(each, FunctionTool):
            groups["custom"].append(hosted_tool(_name(each)))
            continue
        about = (_name(each), each.description, _as_accepted(each.params_json_schema))
        # The SDK has no public way to tell which MCP server a tool comes from.
        server = getattr(each._tool_origin, "mcp_server_name", None)  # noqa: SLF001
        if server is None:
            groups["custom"].append(Tool(*about))
        else:
            hint = getattr(each.mcp_annotations, "read_only_hint", None)
            groups.setdefault(server, []).append(server_tool(*about, read_only_hint=hint))
    return [Toolset(name, members) for name, members in groups.items()]
