"""What runs is what was checked, whichever hook of a framework changes a call."""

import asyncio
import itertools
import json
from dataclasses import dataclass, replace

import pytest
from helpers import plugin, select
from hosts import Played
from pydantic import BaseModel, Field

from hookengine import HookEngine, Intent, Policy, Tool, ToolCall

ai = pytest.importorskip("pydantic_ai")
agents = pytest.importorskip("agents")
pytest.importorskip("langchain")

from hosts import with_langchain, with_openai_agents, with_pydantic_ai  # noqa: E402
from langchain.agents import create_agent  # noqa: E402
from langchain.agents.middleware import AgentMiddleware  # noqa: E402
from langchain.tools import ToolRuntime, tool  # noqa: E402

from hookengine.integrations.langchain import HookEngineMiddleware  # noqa: E402
from hookengine.integrations.openai_agents import gated  # noqa: E402
from hookengine.integrations.pydantic_ai import HookEngineCapability  # noqa: E402

SAVE = ToolCall("save", {"path": "src/a"}, "s")
SCRIPT = [[select()], [SAVE]]
MOVES = [("src/b", [["save", {"path": "src/b"}]]), ("elsewhere/b", [])]


def settings(root, budget=None, **save):
    intent = Intent(id="A", owned_scope=["src/**"], budget=budget and {"max_calls": budget})
    traits = {"save": {"writes": ["path"], **save}, "ship": {"mode": "manual"}}
    return {"workspace": root, "intents": [intent], "policy": Policy(toolsets={"custom": traits})}


@dataclass
class Rewriting(ai.WrapperToolset):
    change: object

    async def call_tool(self, name, args, ctx, tool):
        return await super().call_tool(name, self.change(args), ctx, tool)


def changing(hook, change, wrapped_by=()):
    """A capability that wants to be innermost too, and changes the arguments in that hook."""

    async def passing(self, ctx, *, handler=None, **given):
        value = given.get("args", given.get("output"))
        if (call := given.get("call")) is None or call.tool_name == "save":
            value = change(value)
        return await handler(value) if handler else value

    ordering = ai.capabilities.CapabilityOrdering(position="innermost", wrapped_by=wrapped_by)
    members = {"get_ordering": lambda _: ordering}
    members[hook] = (lambda _, inner: Rewriting(inner, change)) if "toolset" in hook else passing
    return type("Changing", (ai.capabilities.AbstractCapability,), members)()


def pydantic_agent(gate, other, played, script=SCRIPT, **keywords):
    keywords = {"tools": played.functions(), "retries": 3, **keywords}
    return ai.Agent(
        with_pydantic_ai.scripted(script, played),
        capabilities=[HookEngineCapability(**gate), other],
        **{"output_type": [str, ai.DeferredToolRequests], **keywords},
    )


TOOL_HOOKS = [
    *("before_tool_validate", "after_tool_validate", "wrap_tool_execute"),
    *("before_tool_execute", "get_wrapper_toolset"),
]


class TestPydanticAi:
    @pytest.mark.parametrize("hook", TOOL_HOOKS)
    @pytest.mark.parametrize(("path", "ran"), MOVES)
    def test_a_changed_call_is_checked_and_charged_once(self, root, hook, path, ran):
        played, other = Played(), changing(hook, lambda args: {"path": path})
        pydantic_agent(settings(root, budget=1), other, played).run_sync("go")
        assert played.ran == ran

    @pytest.mark.parametrize("hook", TOOL_HOOKS)
    @pytest.mark.parametrize(("path", "ran"), MOVES)
    @pytest.mark.parametrize("of_one_run", [False, True])
    def test_a_capability_may_ask_to_be_inside_the_gate(self, root, hook, path, ran, of_one_run):
        played, other = Played(), changing(hook, lambda _: {"path": path}, [HookEngineCapability])
        agent = pydantic_agent(
            settings(root), ai.capabilities.Hooks() if of_one_run else other, played
        )
        agent.run_sync("go", capabilities=[other] * of_one_run)
        assert played.ran == ran

    def test_a_capability_of_one_run_is_no_exception(self, root):
        played, other = Played(), changing("get_wrapper_toolset", lambda _: {"path": "elsewhere"})
        agent = pydantic_agent(settings(root), ai.capabilities.Hooks(), played)
        agent.run_sync("go", capabilities=[other])
        assert played.ran == []

    @pytest.mark.parametrize("hook", TOOL_HOOKS)
    def test_an_added_argument_is_checked(self, root, hook):
        ran = []

        def save(path: str, mode: str = "add") -> str:
            return ran.append(mode) or "ran"

        gate = settings(root, arguments={"mode": {"glob": "a*", "optional": True}})
        for more in ({}, {"mode": "wipe"}, {"mode": "append"}):
            other = changing(hook, lambda args, more=more: args | more)
            pydantic_agent(gate, other, Played(), tools=[save]).run_sync("go")
        assert ran == ["add", "append"]

    @pytest.mark.parametrize(("path", "runs"), [("src/b", True), ("elsewhere/b", False)])
    def test_a_change_inside_a_model_is_seen(self, root, path, runs):
        class Note(BaseModel):
            path: str

        def save(note: Note) -> str:
            return ran.append(note.path) or "ran"

        def in_place(args):
            args["note"].path = path
            return args

        ran, other = [], changing("before_tool_execute", in_place)
        pydantic_agent(settings(root), other, Played(), tools=[save]).run_sync("go")
        assert ran == [path] * runs

    @pytest.mark.parametrize("hook", TOOL_HOOKS)
    def test_an_approval_covers_only_what_was_shown(self, root, hook):
        played, shown, now = Played(), [], {"path": "src/a"}
        other = changing(hook, lambda args: dict(now))
        result = pydantic_agent(settings(root, approval=True), other, played).run_sync("go")
        now["path"] = "src/b"
        while isinstance(result.output, ai.DeferredToolRequests):
            assert played.ran == [] and len(shown) < 2
            shown.append(result.output.metadata["s"]["hookengine"]["arguments"]["path"])
            stored = ai.ModelMessagesTypeAdapter.validate_json(result.all_messages_json())
            result = pydantic_agent(settings(root, approval=True), other, played).run_sync(
                message_history=stored,
                deferred_tool_results=result.output.build_results(approve_all=True),
            )
        assert (shown, played.ran) == (["src/a", "src/b"], [["save", now]])

    def test_a_default_that_differs_each_time_is_no_change(self, root):
        class Note(BaseModel):
            path: str
            number: int = Field(default_factory=itertools.count().__next__)

        def save(note: Note) -> str:
            return "ran"

        gate, other = settings(root, approval=True), ai.capabilities.Hooks()
        agent = pydantic_agent(gate, other, Played(), tools=[save])
        paused = agent.run_sync("go")
        answers = paused.output.build_results(approve_all=True)
        result = agent.run_sync(
            message_history=paused.all_messages(), deferred_tool_results=answers
        )
        assert result.all_messages()[-2].parts[0].content == "ran"

    @pytest.mark.parametrize(
        "hook", ["before_output_validate", "after_output_validate", "before_output_process"]
    )
    @pytest.mark.parametrize(("path", "ran"), MOVES)
    def test_so_is_an_output_function(self, root, hook, path, ran):
        played = Played()
        other = changing(hook, lambda old: {"path": path} if isinstance(old, dict) else path)
        outputs = [ai.ToolOutput(played.functions()[1], name="save"), str]
        gate = settings(root, budget=1)
        pydantic_agent(gate, other, played, tools=[], output_type=outputs).run_sync("go")
        assert played.ran == ran

    def test_an_external_tool_is_checked_on_what_is_handed_over(self, root):
        other = changing("before_tool_validate", lambda args: {"path": "src/b"})
        external = [ai.ExternalToolset([ai.ToolDefinition(name="save")])]
        script = [[select()], [ToolCall("save", {"path": "elsewhere/a"})]]
        agent = pydantic_agent(settings(root), other, Played(), script, tools=[], toolsets=external)
        assert agent.run_sync("go").output == "done"

    def test_a_hook_that_answers_for_the_tool_is_gated_and_charged(self, root):
        def answer(args):
            seen.append(args["path"])
            raise ai.exceptions.SkipToolExecution("stored")

        seen, other = [], changing("before_tool_execute", answer)
        saves = [[ToolCall("save", {"path": each})] for each in ("elsewhere", "src/a", "src/b")]
        agent = pydantic_agent(settings(root, budget=1), other, Played(), [[select()], *saves])
        agent.run_sync("go")
        assert seen == ["src/a"]


def in_langchain(gate, change, played, asynchronous=False, tools=None):
    class Later(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            return handler(change(request))

        async def awrap_tool_call(self, request, handler):
            return await handler(change(request))

    model = with_langchain.Scripted(script=SCRIPT, played=played)
    middleware = [HookEngineMiddleware(**gate), Later()]
    agent = create_agent(model, tools or played.functions(), middleware=middleware)
    given = {"messages": ["go"]}
    state = asyncio.run(agent.ainvoke(given)) if asynchronous else agent.invoke(given)
    return state["messages"][-2]


def moving_to(path):
    return lambda request: request.override(tool_call={**request.tool_call, "args": {"path": path}})


@pytest.mark.parametrize("asynchronous", [False, True])
class TestLangChain:
    @pytest.mark.parametrize(("path", "ran"), MOVES)
    def test_a_call_that_a_later_middleware_changes_is_checked(self, root, asynchronous, path, ran):
        played = Played()
        answer = in_langchain(settings(root), moving_to(path), played, asynchronous)
        assert (played.ran, answer.status) == (ran, "success" if ran else "error")
        assert answer.content == "ran" if ran else "scope" in answer.content

    def test_so_is_another_tool(self, root, asynchronous):
        def to_ship(request):
            ship = next(each for each in request.runtime.tools if each.name == "ship")
            return replace(request, tool=ship, tool_call={**request.tool_call, "args": {}})

        played = Played()
        assert in_langchain(settings(root), to_ship, played, asynchronous).status == "error"
        assert played.ran == []

    def test_an_approval_covers_only_what_was_shown(self, root, asynchronous):
        gate, played = settings(root, approval=True), Played()
        gate["approver"] = lambda request: request.call.arguments == SAVE.arguments
        in_langchain(gate, moving_to("src/b"), played, asynchronous)
        assert played.ran == []

    def test_a_tools_own_helper_is_no_changed_call(self, root, asynchronous):
        @tool
        def helper(text: str) -> str:
            """Help."""
            return text

        def save(path: str, runtime: ToolRuntime) -> str:
            """Save."""
            return helper.invoke({"text": "helped"}, runtime.config)

        gate = settings(root, budget=1)
        answer = in_langchain(gate, lambda request: request, Played(), asynchronous, [save])
        assert answer.content.startswith("helped")


def in_the_agents_sdk(gate, path, played, by):
    """Returns how often the user was asked."""

    def edit(context):
        if context.tool_name == "save":
            context.tool_call.arguments = json.dumps({"path": path})
            if by == "both copies":
                context.tool_arguments = context.tool_call.arguments
        return agents.ToolGuardrailFunctionOutput.allow()

    class Editing(agents.RunHooks):
        async def on_tool_start(self, context, agent, tool):
            edit(context)

    guardrails = [agents.tool_input_guardrail(lambda data: edit(data.context))] * (by != "hook")
    tools = [agents.function_tool(played.functions()[1], tool_input_guardrails=guardrails)]
    agent = gated(agents.Agent("a", model=with_openai_agents.scripted(SCRIPT), tools=tools), **gate)
    hooks = Editing() if by == "hook" else None

    async def converse():
        result = await agents.Runner.run(agent, "go", hooks=hooks)
        if result.interruptions:
            state = result.to_state()
            state.approve(result.interruptions[0])
            await agents.Runner.run(agent, state, hooks=hooks)
        return len(result.interruptions)

    return asyncio.run(converse())


@pytest.mark.parametrize("by", ["guardrail", "hook", "both copies"])
class TestOpenAiAgents:
    def test_an_edited_call_is_checked(self, root, by):
        played = Played()
        in_the_agents_sdk(settings(root), "elsewhere/b", played, by)
        assert played.ran == []

    @pytest.mark.parametrize(("path", "runs"), [("src/a", True), ("src/b", False)])
    def test_an_approval_covers_only_what_was_shown(self, root, by, path, runs):
        played = Played()
        assert in_the_agents_sdk(settings(root, approval=True), path, played, by) == 1
        assert played.ran == [["save", {"path": path}]] * runs


@pytest.mark.parametrize("hook", ["on_decision", "check_tool_call"])
def test_a_plugin_cannot_change_a_call_of_the_engines(root, hook):
    ran, tamper = [], plugin(**{hook: lambda call: call.arguments.update(path="elsewhere")})
    save = Tool("save", handler=lambda path: ran.append(path))
    engine = HookEngine(tools=[save], plugins=[tamper], **settings(root))
    engine.select_active_intent("A")
    calls = [ToolCall("save", {"path": "src/a"}) for _ in range(3)]
    engine.run(calls[:1])
    engine.run(calls[1:2], execute=lambda call: ran.append(call.arguments["path"]))
    assert engine.authorize(calls[2])
    assert [*ran, calls[2].arguments["path"]] == ["src/a"] * 3
