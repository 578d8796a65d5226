"""Workflows, and the task loop that walks them."""

import asyncio
import logging

import pytest
from helpers import active, codes, finish, locked, read, select, shell, write

from hookengine import HookEngineError, Phase, Task, Tool, ToolCall, builtin_tools, hookimpl
from hookengine.core.config.phases import BUILTIN_WORKFLOWS
from hookengine.testing import ScriptedModel

TWO = [Phase(name="edit", requires=["write_to_file"]), Phase(name="report", read_only=True)]


def fifteen():
    safe = [Tool(name, classification="SAFE") for name in ("search", "navigate", "context")]
    others = "code_edit test bash git github web db mail calendar deploy notes".split()
    return [*safe, Tool("file", safe_when={"action": ["read"]}), *map(Tool, others)]


def test_builder_shows_3_4_5_4_2(root, caplog):
    caplog.set_level(logging.DEBUG, "hookengine")
    engine = active(root, tools=fifteen(), workflow="builder")
    model = ScriptedModel(["ok"] * 5)
    assert Task(engine, model).run("go").status == "completed"
    assert [len(request.tools) for request in model.requests] == [3, 4, 5, 4, 2]
    assert engine.active_intent.id == "A"
    assert "Phase deliver tools: 2/15 allowed (git, github)" in caplog.messages
    with pytest.raises(HookEngineError, match="no next phase"):
        engine.next_phase()


def test_read_only_admits_only_safe_calls_even_in_action(root):
    engine = active(root, tools=fifteen(), workflow="builder")
    assert engine.check(ToolCall("file", {"action": "read", "path": "README.md"}))
    assert (
        engine.check(ToolCall("file", {"action": "write", "path": "src/a"})).rule == "phase:analyze"
    )


@pytest.mark.parametrize("name", sorted(set(BUILTIN_WORKFLOWS) - {"builder"}))
def test_shipped_workflows_fit_the_built_in_tools(root, name, caplog):
    engine = active(root, workflow=name, headless=True)
    assert "read_file" in engine.allowed_tools()
    assert caplog.text == ""


def test_logging_of_unrestricted_missing_manual_and_hidden_tools(root, caplog):
    caplog.set_level(logging.DEBUG, "hookengine")
    phases = [
        Phase(name="all"),
        Phase(name="none", tools=["ghost", "git_push"]),
        Phase(name="b", tools=["ghost"]),
    ]
    engine = active(root, workflow=phases)
    assert len(engine.llm_tools()) == 10
    engine.next_phase()
    assert engine.llm_tools() == []
    engine.run([read("README.md")])
    engine.reload()
    assert "Phase all tools: unrestricted" in caplog.text
    assert "held back: git_push" in caplog.text
    ghost, net = [each.message for each in caplog.records if each.levelname == "WARNING"]
    assert "'ghost'" in ghost
    assert "'read_file', a tool that was not shown" in net


def test_requires_needs_a_success_in_this_visit_of_the_phase(root):
    engine = active(root, workflow=TWO)
    engine.run([write("README.md"), write("src")])
    for leave in (engine.next_phase, lambda: engine.set_phase("report")):
        with pytest.raises(HookEngineError, match="requires write_to_file"):
            leave()
    engine.run([write("src/b.py")])
    assert engine.next_phase().name == "report"
    engine.set_phase("edit")
    with pytest.raises(HookEngineError, match="requires"):
        engine.next_phase()
    with pytest.raises(HookEngineError, match="report"):
        engine.set_phase("reprot")


def test_a_new_request_starts_at_the_first_phase_unless_it_keeps_the_intent(root):
    engine = active(root, workflow="review")
    engine.next_phase()
    engine.begin_request(keep_intent=True)
    assert engine.current_phase.name == "report"
    engine.begin_request()
    assert engine.current_phase.name == "inspect"


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_task_reads_selects_writes_and_finishes(root, asynchronous):
    model = ScriptedModel([read("src/a.py"), select(), [write("src/a.py", "b")], finish("did it")])
    task = Task(locked(root), model, instructions="Be brief.")
    result = asyncio.run(task.arun("go")) if asynchronous else task.run("go")
    assert (result.status, result.output, codes(result.results)) == (
        "completed",
        "did it",
        ["ok"] * 4,
    )
    assert ["write_to_file" in each for each in model.offered] == [False, False, True, True]
    assert len({request.instructions for request in model.requests}) == 1
    assert "<intent>A</intent>" in task.messages[0].text
    assert (root / "src/a.py").read_text() == "b"
    assert task.engine.current_state == "REQUEST"


def test_a_turn_starts_locked_unless_the_host_set_it_up(root):
    engine = active(root)
    model = ScriptedModel(["one", "two", select("A"), "three"])
    task = Task(engine, model)
    task.run("with the host's handshake")
    task.run("a new turn")
    engine.begin_request(intent_ids=["B"])
    assert codes(task.run("with the host's limit").results) == ["invalid_arguments"]
    assert ["write_to_file" in each for each in model.offered[:2]] == [True, False]


def test_a_refusal_to_leave_goes_back_to_the_model(root):
    model = ScriptedModel(
        ["done?", finish(), write("src/b.py"), finish("edited"), finish("reported")]
    )
    task = Task(active(root, workflow=TWO), model)
    result = task.run("go")
    assert "successful call of write_to_file" in model.requests[1].messages[-1].text
    assert codes(result.results) == ["phase", "ok", "ok", "ok"]
    assert "report (2/2)" in model.requests[4].messages[-1].text
    assert (result.status, result.output) == ("completed", "reported")


def test_a_guards_refusal_goes_back_to_the_model(root):
    class Guard:
        @hookimpl
        def check_phase(self, phase):
            return None if (root / "src/b.py").exists() else f"{phase.name} needs b.py"

    engine = active(root, workflow=[Phase(name="a"), Phase(name="b")], plugins=[Guard()])
    model = ScriptedModel(["done", write("src/b.py"), "done", "done"])
    assert Task(engine, model).run("go").status == "completed"
    assert "b needs b.py" in model.requests[1].messages[-1].text


@pytest.mark.parametrize(
    "limits", [({"max_rounds": 2}, None), ({}, [Phase(name="p", max_rounds=2)])]
)
def test_round_limits(root, limits):
    model = ScriptedModel([read("README.md")] * 9)
    result = Task(locked(root, workflow=limits[1]), model, **limits[0]).run("go")
    assert (result.status, len(model.requests)) == ("max_rounds", 2)
    assert "2 rounds" in result.reason


@pytest.mark.parametrize(
    ("required", "keys"),
    [
        ("ghost", {}),
        ("execute_command", {"mode": "architect"}),
        ("edit_file", {"intent": {"tools": []}}),
    ],
)
def test_a_task_stops_when_nothing_would_meet_requires(root, required, keys):
    engine = locked(root, workflow=[Phase(name="p", requires=[required])], **keys)
    result = Task(engine, ScriptedModel(["done"])).run("go", intent_ids=["A"])
    assert result.status == "needs_user"
    assert required in result.reason


def test_the_users_own_call_meets_a_requirement(root):
    tools = [builtin_tools(), Tool("ship", handler=lambda: "shipped", manual=True)]
    phases = [Phase(name="edit"), Phase(name="ship", tools=["ship"], requires=["ship"])]
    engine = active(root, tools=tools, workflow=phases)
    model = ScriptedModel(["edited", "all done"])
    task = Task(engine, model)
    assert task.run("go").status == "needs_user"
    assert len(model.requests) == 1
    engine.run_manual("ship")
    assert task.run("go on").status == "completed"


def test_an_interrupted_turn_leaves_one_result_for_each_call(root):
    def stop():
        raise KeyboardInterrupt

    calls = [ToolCall("stop"), shell("ls")]
    task = Task(active(root, tools=[Tool("stop", handler=stop)]), ScriptedModel([calls, "fine"]))
    with pytest.raises(KeyboardInterrupt):
        task.run("go")
    assert [each.call_id for each in task.messages[-1].results] == [call.id for call in calls]
    assert task.run("again").output == "fine"
