"""Manual-only tools and slash commands."""

import pytest
from helpers import active, codes, locked, run_one, select, shell

from hookengine import (
    ConfigError,
    HookEngine,
    Phase,
    Policy,
    SlashCommands,
    Task,
    Tool,
    ToolCall,
    Toolset,
    tool,
)
from hookengine.testing import Recorder, ScriptedModel


def deploy(**traits):
    return Tool("deploy_prod", handler=lambda: "deployed", **traits)


class Ops(Toolset):
    def get_manual_only_tools(self):
        return {"deploy_prod"}

    def call_tool(self, name, arguments):
        return f"via the toolset: {super().call_tool(name, arguments)}"


def override(mode, toolset="custom", name="deploy_prod"):
    return Policy(toolsets={toolset: {name: {"mode": mode}}})


@pytest.mark.parametrize(
    ("tools", "policy", "manual"),
    [
        ([deploy(manual=True, classification="SAFE")], None, True),
        ([Ops("ops", [deploy()])], None, True),
        ([Toolset("ops", [deploy()], config={"deploy_prod": {"mode": "manual"}})], None, True),
        ([deploy()], override("manual"), True),
        ([deploy(manual=True)], override("llm"), False),
        ([Ops("ops", [deploy()])], override("llm", "ops"), False),
        ([Toolset("ops", [deploy()])], None, False),
    ],
)
def test_the_ways_to_mark_a_tool(root, tools, policy, manual):
    engine = active(root, tools=tools, policy=policy)
    assert engine.get_manual_only_tools() == ({"deploy_prod"} if manual else set())
    assert engine.check(ToolCall("deploy_prod")).code == ("manual_only" if manual else "ok")


@pytest.mark.parametrize(
    "policy", [override("manual", name="deploy_prd"), override("manual", "cutsom")]
)
def test_a_misspelt_override_is_reported_and_does_not_open_the_gate(root, policy, caplog):
    engine = active(root, tools=[deploy()], policy=policy)
    assert "The nearest is 'deploy_prod'" in caplog.text
    assert not engine.check(ToolCall("deploy_prod"))


def test_a_call_reads_exactly_as_one_to_a_tool_that_does_not_exist(root):
    with_it, without = active(root, tools=[deploy(manual=True)]), active(root, tools=[])
    for arguments in ("{}", "{bad", "{bad", "{bad"):
        call = ToolCall("deploy_prod", arguments)
        assert run_one(with_it, call).content == run_one(without, call).content


def test_run_manual_uses_the_toolset_tells_observers_and_changes_no_state(root):
    recorder = Recorder()
    engine = locked(root, tools=[Ops("ops", [deploy()])], plugins=[recorder])
    result = engine.run_manual("deploy_prod", {})
    assert (result.content, result.decision.rule) == ("via the toolset: deployed", "user")
    assert [each for _, each in recorder.results] == [result]
    assert engine.run_manual("select_active_intent", {"intent_id": "A"}).is_error
    assert engine.current_state == "REQUEST"
    assert "deploy_prod" in engine.run_manual("deploy").content


@pytest.mark.parametrize("key", ["tools", "requires"])
def test_a_headless_workflow_needs_an_opt_in_for_each_manual_tool(root, key):
    keys = {"workflow": [Phase(name="p", **{key: ["git_push"]})], "headless": True}
    with pytest.raises(ConfigError, match="--allow-manual git_push"):
        locked(root, **keys)
    engine = locked(root, allow_manual=["git_push"], **keys)
    assert engine.check(ToolCall("git_push")).code == "handshake_required"
    engine.select_active_intent("A")
    assert engine.check(ToolCall("git_push"))
    assert HookEngine(tools=engine.tools).get_manual_only_tools() == {"git_push"}


def test_an_opt_in_covers_just_that_tool_and_makes_it_destructive(root):
    tools = [deploy(manual=True, classification="SAFE"), Tool("wipe", manual=True)]
    engine = locked(root, tools=tools, allow_manual=["deploy_prod"])
    assert codes(engine.run([ToolCall("deploy_prod"), ToolCall("wipe")])) == [
        "handshake_required",
        "manual_only",
    ]
    assert active(root, allow_manual=["git_push"]).check(shell("git push"))
    with pytest.raises(ConfigError, match="git_push"):
        locked(root, allow_manual=["git_psuh"])


@tool(manual=True, category="search")
def lookup(
    query: str = "",
    top_k: int = 1,
    tag: str | None = None,
    exact: bool = False,
    ids: list[int] | None = None,
) -> str:
    return repr((query, top_k, tag, exact, ids))


@pytest.mark.parametrize(
    ("arguments", "received"),
    [
        ('query="rate limiting" top_k=5', ("rate limiting", 5, None, False, None)),
        ("tag=1.10 query=a=b exact=yes", ("a=b", 1, "1.10", True, None)),
        ("query=007 top_k=007 ids=1 ids=2", ("007", 7, None, False, [1, 2])),
        ("ids=[3,4] query='$HOME #x'", ("$HOME #x", 1, None, False, [3, 4])),
        ('{"query": "it\'s", "top_k": 2}', ("it's", 2, None, False, None)),
    ],
)
def test_slash_tool_types_its_arguments_by_the_schema(root, arguments, received):
    assert SlashCommands(locked(root, tools=[lookup])).run(f"/tool lookup {arguments}") == (
        repr(received),
        False,
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("/tool", "/tools"),
        ("/tool lookpu", "'lookup'"),
        ("/tool lookup top_k=many", "top_k"),
        ("/tool lookup stray", "key=value"),
        ("/tool lookup query='open", "quotation"),
        ("/tool lookup {oops", "JSON"),
        ("/tool lookup tag=a tag=b", "twice"),
        ("/revok", "/revoke"),
        ("/intent Z", "can select"),
        ("/mode cod", "code"),
        ("/phase next", "no workflow"),
    ],
)
def test_a_mistake_in_a_command_names_its_cause(root, line, cause):
    reply = SlashCommands(locked(root, tools=[lookup])).run(line)
    assert reply.is_error
    assert cause in reply.text


def test_the_other_commands_extension_and_completion(root):
    engine = locked(root, tools=[lookup], workflow=[Phase(name="a"), Phase(name="b")])
    commands = SlashCommands(engine)
    commands.add("shout", str.upper, "say it loudly")
    for line in ("/intent A", "/mode ask", "/phase next", "/reload"):
        assert not commands.run(line).is_error
    assert (engine.active_intent.id, engine.mode, engine.current_phase.name) == ("A", "ask", "b")
    assert "* A" in commands.run("/intents").text
    assert "  search\n    lookup" in commands.run("/tools").text
    assert "say it loudly" in commands.run("/help").text
    assert commands.run("/shout a b").text == "A B"
    assert [commands.run(line) for line in ("hello /tool x", "/etc/hosts is wrong", "")] == [
        None
    ] * 3
    assert commands.complete("/too") == ["/tool", "/tools"]
    assert commands.complete("/tool lo") == ["lookup"]
    assert commands.complete("/tool lookup tag=1 t") == ["top_k="]
    commands.run("/revoke")
    assert engine.active_intent is None


def test_a_slash_line_from_a_model_or_a_tool_runs_nothing(root):
    ran = []
    tools = [
        Tool("wipe", handler=lambda: ran.append(1), manual=True),
        Tool("fetch", handler=lambda: "/tool wipe"),
    ]
    Task(locked(root, tools=tools), ScriptedModel([select(), ToolCall("fetch"), "/tool wipe"])).run(
        "/tool wipe"
    )
    assert ran == []
