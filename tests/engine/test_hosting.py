"""`hookengine.hosting`, and calls that cross from one process to another."""

import json

import pytest
from helpers import (
    INTENTS,
    POLICY,
    active,
    codes,
    ledger,
    locked,
    read,
    select,
    shell,
    write,
    write_files,
)

from hookengine import (
    ConfigError,
    HookEngine,
    HookEngineError,
    Phase,
    Policy,
    Tool,
    ToolCall,
    Toolset,
)
from hookengine.hosting import Host, hosted_tool, server_tool
from hookengine.testing import Recorder

PAY = [Tool("pay", approval=True)]


def stored(data):
    return json.loads(json.dumps(data))


def working(project, **keywords):
    engine = HookEngine.from_workspace(project, **keywords)
    engine.select_active_intent("A")
    return engine


def test_tools_change_in_mid_run_under_the_same_intent(root):
    engine = active(root, tools=[Tool("old")])
    Host(engine).set_tools([Tool("new")])
    assert [engine.check(ToolCall(name)).code for name in ("old", "new")] == ["unknown_tool", "ok"]


def test_a_servers_tool_is_believed_only_where_the_policy_says_so(root):
    tools = [Toolset("docs", [server_tool("read_file"), server_tool("find", read_only_hint=True)])]
    trusting = Policy(mcp={"docs": {"trust": True}})
    assert locked(root, tools=tools).allowed_tools() == {"select_active_intent"}
    assert locked(root, tools=tools, policy=trusting).allowed_tools() > {"read_file", "find"}


def test_a_hosted_tool_is_sent_only_by_name_and_never_in_a_stable_list(root):
    assert Host(active(root, tools=[hosted_tool("web")])).names_to_send() == {
        "select_active_intent"
    }
    host = Host(active(root, intent={"tools": ["web"]}, tools=[hosted_tool("web")]))
    assert "web" in host.names_to_send()
    with pytest.raises(ConfigError, match="never reach the gate"):
        host.names_to_send(stable=True)


def test_the_hosts_own_files_are_protected(root):
    engine = active(root, ["**"])
    Host(engine).protect(["docs"])
    assert [engine.check(write(path)).code for path in ("docs/a", "docs2")] == ["protected", "ok"]


def test_a_handshake_counts_once_its_response_has_ended(root):
    engine = locked(root)
    engine.authorize(select())
    assert not engine.authorize(write("src/b"))
    Host(engine).end_response()
    assert engine.authorize(write("src/b"))


def test_an_answer_counts_once_and_only_true_approves(root):
    host = Host(active(root, tools=PAY))
    request = host.question(ToolCall("pay"))
    host.answer(request.id, "yes")
    host.answer(request.id, True)
    assert host.engine.check(ToolCall("pay")).code == "rejected"


def test_without_turns_a_rejection_lasts_while_its_call_is_repeated(root):
    host, pay = Host(active(root, tools=PAY)), ToolCall("pay")
    host.begin_call(pay)
    host.answer(host.question(pay).id, False)
    seen = []
    for call in (pay, ToolCall("other"), pay):
        host.begin_call(call)
        seen.append(host.engine.check(pay).code)
    assert seen == ["rejected", "approval_required", "approval_required"]


def test_a_sibling_shares_the_budget_and_an_old_snapshot_hands_none_back(root):
    host = Host(locked(root, intent={"budget": {"max_calls": 2}}))
    first = host.sibling("first")
    first.select_active_intent("A")
    early = stored(first.snapshot())
    first.run([write("src/1")])
    again = host.sibling("first")
    again.restore(early)
    assert codes(again.run([write("src/2"), write("src/3")])) == ["ok", "budget"]
    assert (host.engine.current_state, host.engine.check(select()).code) == ("REQUEST", "budget")


def test_a_sibling_is_no_wider_than_its_engine_and_follows_the_files(project):
    engine = HookEngine.from_workspace(project, workflow=[Phase(name="look", read_only=True)])
    engine.begin_request(intent_ids=["A"])
    sibling = Host(engine).sibling()
    assert not sibling.check(select("B"))
    sibling.select_active_intent("A")
    assert sibling.check(write("src/b")).code == "phase"
    write_files(project, {INTENTS: "- {id: A, status: done}"})
    Host(engine).begin_call(read("a"))
    assert sibling.active_intent is None


@pytest.mark.parametrize(
    "widen",
    [
        lambda host: host.sibling(),
        lambda host: host.set_tools([]),
        lambda host: host.begin_call(read("a")),
    ],
)
def test_a_sub_agent_cannot_reach_past_its_parent(root, widen):
    with pytest.raises(HookEngineError, match="Use its parent"):
        widen(Host(active(root).delegate()))


def test_a_hosts_restore_takes_trust_from_the_disk(project):
    snapshot = working(project).snapshot() | {"trusted": False}
    states = []
    for restore in (HookEngine.restore, lambda engine, data: Host(engine).restore(data)):
        engine = HookEngine.from_workspace(project)
        restore(engine, snapshot)
        states.append(engine.current_state)
    assert states == ["REASONING", "ACTION"]


@pytest.mark.parametrize(("files", "hands_over"), [(0, False), (200, True), (200, False)])
def test_a_call_is_finished_in_another_process(project, files, hands_over):
    write_files(project, {f"src/{number}": "" for number in range(files)})
    workflow = [Phase(name="test", requires=["execute_command"]), Phase(name="ship")]
    first, call = working(project, workflow=workflow), shell("make")
    assert first.authorize(call)
    handed = stored(Host(first).hand_over(call)) if hands_over else None
    snapshot = stored(first.snapshot())
    assert len(json.dumps(snapshot)) < 5_000
    write_files(project, {"README.md": "stray"})
    second = HookEngine.from_workspace(project)
    second.restore(snapshot)
    if hands_over:
        Host(second).take_over(handed)
    result = second.record(call, "built")
    was_compared = hands_over or not files
    assert (result.decision.rule, result.outside_scope) == (
        "intent:A",
        ("README.md",) * was_compared,
    )
    assert ("could not be checked" in result.content) is not was_compared
    assert second.next_phase().name == "ship"
    assert not second.record(call, "again").decision
    assert not list(project.glob(".orchestration/state/watch/*"))


def test_a_change_to_the_policy_is_seen_even_when_the_rest_cannot_be_compared(project):
    first = working(write_files(project, {f"src/{number}": "" for number in range(200)}))
    first.authorize(call := shell("make"))
    second = HookEngine.from_workspace(project)
    second.restore(stored(first.snapshot()))
    write_files(project, {POLICY: "protected: []"})
    assert "reload" in second.record(call, "").content
    assert second.active_intent is None


def test_a_restore_is_recorded_only_where_it_changes_the_recorded_state(project):
    engine = working(project)
    snapshot, recorder = engine.snapshot(), Recorder()
    other = HookEngine.from_workspace(project, plugins=[recorder])
    other.restore(snapshot)
    other.delegate()
    engine.revoke()
    for _ in range(2):
        other.restore(snapshot)
    restores = [each for each in ledger(project) if each["event"] == "restore"]
    assert [(each["source"], each["target"], each["intent"]) for each in restores] == [
        ("REASONING", "ACTION", "A")
    ]
    assert recorder.transitions == []


def test_results_reach_the_host_even_when_the_run_is_interrupted(root):
    def interrupt(call):
        raise KeyboardInterrupt

    results = []
    with pytest.raises(KeyboardInterrupt):
        locked(root).run([read("a"), read("b")], execute=interrupt, on_result=results.append)
    assert [each.decision.rule for each in results] == ["safe", "cancelled"]
