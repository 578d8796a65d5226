"""Tenants, and each way in which one agent starts another."""

import asyncio

import pytest
from helpers import INTENTS, POLICY, codes, plugin, select, write_files

from hookengine import ConfigError, Intent, Policy, ToolCall
from hookengine.testing import ScriptedModel

ai = pytest.importorskip("pydantic_ai")
agents = pytest.importorskip("agents")
deepagents = pytest.importorskip("deepagents")

from deepagents.backends import (  # noqa: E402
    CompositeBackend,
    FilesystemBackend,
    LocalShellBackend,
    StateBackend,
)
from langchain.agents import create_agent  # noqa: E402

from hookengine.integrations.langchain import HookEngineMiddleware  # noqa: E402
from hookengine.integrations.openai_agents import gated  # noqa: E402
from hookengine.integrations.pydantic_ai import HookEngineCapability  # noqa: E402

ONE_CALL = "- {id: A, owned_scope: src, budget: {max_calls: 1}}\n- {id: B, owned_scope: docs}"
HANDOFF = ToolCall("transfer_to_b")


def save(path="src/a"):
    return ToolCall("save", {"path": path})


class Saves(list):
    @property
    def tool(self):
        def save(path: str) -> str:
            """Save."""
            return self.append(path) or "saved"

        return save

    def agent(self, name, *script, **settings):
        model = ScriptedModel(script).for_openai_agents()
        settings = {"tools": [agents.function_tool(self.tool)], **settings}
        return agents.Agent(name, model=model, **settings)


@pytest.fixture
def saves():
    return Saves()


def run(agent, **settings):
    return asyncio.run(agents.Runner.run(agent, "go", **settings))


@pytest.mark.parametrize("framework", ["pydantic-ai", "langchain", "openai-agents"])
def test_one_agent_serves_two_tenants(root, saves, framework):
    def tenant(ctx):
        return ctx.deps if framework == "pydantic-ai" else ctx.context

    model = ScriptedModel([select("B"), select(), [save("src/a"), save("docs/a")], "ok"] * 2)
    contexts = set()
    settings = {
        "intents": lambda ctx: [Intent(id="A", owned_scope=[tenant(ctx)]), Intent(id="B")],
        "intent_ids": lambda ctx: ["A"],
        "context": tenant,
        "plugins": [plugin(on_decision=lambda engine: contexts.add(engine.context))],
    }
    if framework == "pydantic-ai":
        gate = HookEngineCapability(root, **settings)
        agent = ai.Agent(model.for_pydantic_ai(), tools=[saves.tool], capabilities=[gate])
        [asyncio.run(agent.run("go", deps=each)) for each in ("src", "docs")]
    elif framework == "langchain":
        gate = HookEngineMiddleware(root, **settings)
        agent = create_agent(model.for_langchain(), [saves.tool], middleware=[gate])
        [agent.invoke({"messages": ["go"]}, context=each) for each in ("src", "docs")]
    else:
        agent = gated(saves.agent("a"), root, **settings).clone(model=model.for_openai_agents())
        [run(agent, context=each) for each in ("src", "docs")]
    assert (saves, contexts) == (["src/a", "docs/a"], {"src", "docs"})


def test_a_lookup_that_misses_does_not_lift_the_limit(project, saves):
    with pytest.raises(ConfigError, match="returned None"):
        run(gated(saves.agent("a"), project, intent_ids=lambda ctx: None))


class TestOpenAIAgents:
    @pytest.mark.parametrize(
        ("source", "target", "saved"),
        [
            ({}, {}, ["src/a"]),
            ({}, {"mode": "ask"}, []),
            ({}, {"intent_ids": ["B"]}, []),
            ({"mode": "ask"}, {}, []),
            ({"mode": "ask"}, {"mode": "code"}, ["src/a"]),
            (
                {
                    "plugins": [
                        plugin(check_tool_call=lambda call: (call.name == "save" and "no") or None)
                    ]
                },
                {"plugins": []},
                [],
            ),
        ],
    )
    def test_a_handoff_keeps_both_agents_limits(self, project, saves, source, target, saved):
        second = gated(saves.agent("b", save(), "ok"), project, **target)
        run(gated(saves.agent("a", select(), HANDOFF, handoffs=[second]), project, **source))
        assert saves == saved

    @pytest.mark.parametrize(
        "source", [{"policy": Policy()}, {"headless": True, "allow_manual": ["save"]}]
    )
    def test_a_handoff_lifts_nothing_in_the_targets_policy(self, project, saves, source):
        write_files(project, {POLICY: "toolsets: {custom: {save: {mode: manual}}}"})
        second = gated(saves.agent("b", select(), save(), "ok"), project)
        run(gated(saves.agent("a", HANDOFF, handoffs=[second]), project, **source))
        assert saves == []

    def test_a_handoff_keeps_what_was_spent(self, project, saves):
        write_files(project, {INTENTS: ONE_CALL})
        second = gated(saves.agent("b", select(), save("src/b"), "ok"), project)
        run(gated(saves.agent("a", select(), save(), HANDOFF, handoffs=[second]), project))
        assert saves == ["src/a"]

    def test_the_next_turn_has_the_first_agents_mode_again(self, project, saves):
        second = gated(saves.agent("b", "ok"), project, mode="code")
        first = saves.agent("a", HANDOFF, select(), save(), "ok", handoffs=[second])
        first, context = gated(first, project, mode="ask"), agents.RunContextWrapper(None)
        run(first, context=context)
        run(first, context=context)
        assert saves == []

    def test_an_agent_as_a_tool_shares_the_budget_and_the_choice(self, project, saves):
        safe = "toolsets: {custom: {helper: {classification: SAFE}}}"
        write_files(project, {INTENTS: ONE_CALL, POLICY: safe})
        script = [select("B"), save("docs/a"), "ok", *[select(), save(), "ok"] * 2]
        helper = gated(saves.agent("b", *script), project).as_tool("helper", "")
        calls = [ToolCall("helper", {"input": each}) for each in "xyz"]
        run(gated(saves.agent("a", *calls, "ok", tools=[helper]), project, intent_ids=["A"]))
        assert saves == ["src/a"]

    def test_a_reused_context_starts_locked_and_keeps_its_budget(self, project, saves):
        write_files(project, {INTENTS: ONE_CALL})
        turns = [
            select(),
            "ok",
            save("src/1"),
            select(),
            save("src/2"),
            "ok",
            select(),
            save(),
            "ok",
        ]
        agent, context = gated(saves.agent("a", *turns), project), agents.RunContextWrapper(None)
        for _ in range(3):
            run(agent, context=context)
        assert saves == ["src/2"]

    def test_a_live_state_resumes_with_its_intent(self, project, saves):
        write_files(project, {INTENTS: "- {id: A, owned_scope: src, approval: true}"})
        agent = gated(saves.agent("a", select(), save(), "ok"), project)
        state = run(agent).to_state()
        state.approve(state.get_interruptions()[0])
        asyncio.run(agents.Runner.run(agent, state))
        assert saves == ["src/a"]

    def test_a_target_with_no_gate_is_warned_of(self, project, saves):
        plain = saves.agent("b")
        for settings in (
            {"handoffs": [plain]},
            {"handoffs": [agents.handoff(plain)]},
            {"tools": [plain.as_tool("t", "")]},
        ):
            with pytest.warns(UserWarning, match="'b', whose tools have no gate"):
                gated(saves.agent("a", **settings), project)


class TestDeepAgents:
    TASK = ToolCall("task", {"description": "x", "subagent_type": "general-purpose"})

    def play(self, project, *script, helper=True, backend=None):
        results = []
        watching = plugin(on_tool_result=lambda result: results.append(result))
        gate = HookEngineMiddleware(project, plugins=[watching])
        deepagents.create_deep_agent(
            ScriptedModel(script).for_langchain(),
            backend=backend or FilesystemBackend(root_dir=project, virtual_mode=True),
            middleware=[gate],
            subagents=gate.subagents() if helper else None,
        ).invoke({"messages": ["go"]})
        return codes(results)

    def write(self, path):
        return ToolCall("write_file", {"file_path": path, "content": "x"})

    def test_the_sub_agent_works_under_its_parents_intent_and_budget(self, project):
        write_files(project, {INTENTS: ONE_CALL.replace("1", "3")})
        inner = [self.write("/docs/x"), select("B"), self.write("/src/x"), "ok"]
        after = [self.write("/src/y"), self.write("/src/z"), "ok"]
        seen = self.play(project, select(), self.TASK, *inner, *after)
        assert [each == "ok" for each in seen] == [True, False, False, True, True, True, False]
        assert sorted(each.name for each in project.glob("*/?")) == ["x", "y"]

    def test_without_the_helper_no_sub_agent_starts(self, project):
        with pytest.warns(UserWarning, match="subagents="):
            assert self.play(project, select(), self.TASK, "ok", helper=False)[1] != "ok"

    def test_reading_needs_no_intent_and_spares_unreadable_files(self, project):
        write_files(project, {POLICY: "unreadable: [.env]", ".env": "KEY=1"})
        reads = [ToolCall("read_file", {"file_path": each}) for each in ("/src/a.py", "/.env")]
        greps = [ToolCall("grep", {"pattern": "a", **more}) for more in ({"glob": "*.py"}, {})]
        seen = self.play(project, *reads, *greps, ToolCall("ls", {"path": "/"}), "ok")
        assert seen == ["ok", "unreadable", "ok", "unreadable", "ok"]

    def test_paths_are_judged_where_they_land(self, project):
        routes = {"/src/": FilesystemBackend(root_dir=project / "docs", virtual_mode=True)}
        backend = CompositeBackend(default=StateBackend(), routes=routes)
        seen = self.play(project, select(), self.write("/src/x"), "ok", backend=backend)
        assert seen == ["ok", "out_of_scope"]

    def test_commands_are_judged_where_they_run(self, project):
        backend = LocalShellBackend(root_dir=project / "src", virtual_mode=True, inherit_env=True)
        commands = [ToolCall("execute", {"command": f"touch {each}"}) for each in ("x", "../x")]
        seen = self.play(project, select(), *commands, "ok", backend=backend)
        assert (seen, (project / "src/x").exists()) == (["ok", "ok", "out_of_scope"], True)
