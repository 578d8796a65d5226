"""A conversation goes on elsewhere, with no more than the present files grant."""

import json
import shutil

import pytest
from freezegun import freeze_time
from helpers import INTENTS, REPO, active, cli, codes, in_process, locked, read, select, write

from hookengine import ConfigError, HookEngine, Intent, Phase, Tool, ToolCall, hookimpl

FIXTURES = REPO / "tests/fixtures/v1"


def moved(engine, to):
    to.restore(json.loads(json.dumps(engine.snapshot())))
    return to


def test_2_of_3_calls_spent_resumes_in_a_new_process_with_one_left(project):
    (project / INTENTS).write_text("- {id: A, owned_scope: src, budget: {max_calls: 3}}")
    engine = HookEngine.from_workspace(project)
    engine.select_active_intent("A")
    engine.run([write("src/1"), write("src/2")])
    code = """
import json, sys
from hookengine import HookEngine, ToolCall
engine = HookEngine.from_workspace(".")
engine.restore(json.loads(sys.argv[1]))
calls = [ToolCall("write_to_file", {"path": "src/3", "content": ""}) for _ in "ab"]
print(engine.conversation_id, *(each.decision.code for each in engine.run(calls)))
"""
    assert (
        in_process(code, json.dumps(engine.snapshot()), cwd=project)
        == f"{engine.conversation_id} ok budget"
    )
    assert len(list(project.glob(".orchestration/ledger/*.jsonl"))) == 1


def test_every_restriction_comes_along(root):
    engine = locked(
        root, mode="architect", workflow=[Phase(name="a"), Phase(name="b", requires=["edit_file"])]
    )
    engine.begin_request(intent_ids=["A"])
    engine.next_phase()
    engine.run([read("README.md")])
    engine.begin_round()
    engine.authorize(select())
    other = moved(engine, locked(root))
    assert other.snapshot() == engine.snapshot()
    assert (other.mode, other.current_phase.name, other.current_state) == (
        "architect",
        "b",
        "ACTION",
    )
    assert other.check(write("src/a.md")).code == "handshake_required"
    assert not other.check(select("B"))


def test_baselines_approvals_and_delegation_come_along(root):
    engine = active(root)
    engine.run([read("src/a.py")])
    (root / "src/a.py").write_text("changed")
    assert moved(engine, locked(root)).check(write("src/a.py")).code == "stale_file"
    child = moved(engine.delegate(owned_scope=["src/sub"]), locked(root))
    assert [
        bool(child.check(each)) for each in (write("src/sub/x"), write("src/b"), select("B"))
    ] == [True, False, False]

    tools = [Tool("pay", handler=lambda: "paid", approval=True)]
    waiting = active(root, tools=tools)
    waiting.run([ToolCall("pay")])
    other = moved(waiting, locked(root, tools=tools))
    other.resolve_approval(waiting.pending_approvals[0].id, True)
    assert codes(moved(other, locked(root, tools=tools)).run([ToolCall("pay")] * 2)) == [
        "ok",
        "approval_required",
    ]


def test_the_revision_grows_with_each_change_and_only_then(root):
    engine = locked(root)
    first = engine.snapshot()["revision"]
    assert engine.snapshot()["revision"] == first
    engine.select_active_intent("A")
    other = moved(engine, locked(root))
    other.revoke()
    assert first < engine.snapshot()["revision"] < other.snapshot()["revision"]


@pytest.mark.parametrize(
    ("now", "state"),
    [
        ({"name": "Renamed", "status": "active"}, "ACTION"),
        ({"id": "other"}, "REASONING"),
        ({"status": "done"}, "REASONING"),
        ({"owned_scope": ["**"]}, "REASONING"),
        ({"tools": []}, "REASONING"),
        ({"approval": True}, "REASONING"),
    ],
)
def test_a_snapshot_grants_nothing_that_the_present_files_do_not(root, now, state):
    intent = Intent(**{"id": "A", "owned_scope": ["src/**"], **now})
    assert moved(active(root), HookEngine(intents=[intent], workspace=root)).current_state == state


def test_guards_and_time_limits_apply_on_restore(root):
    class Guard:
        @hookimpl
        def check_intent(self):
            return "no"

    assert moved(active(root), locked(root, plugins=[Guard()])).current_state == "REASONING"
    timed = {"budget": {"max_seconds": 60}}
    with freeze_time("2026-01-01") as clock:
        snapshot = active(root, intent=timed).snapshot()
        clock.tick(61)
        late = locked(root, intent=timed)
        late.restore(snapshot)
        assert late.check(write("src/a.py")).code == "budget"


def test_a_damaged_or_newer_snapshot_raises_and_locks(root):
    good = active(root, workflow="feature").snapshot()
    damaged = [None, "text", {}, *({k: v for k, v in good.items() if k != key} for key in good)]
    changes = [
        {"version": 2},
        {"version": True},
        {"mode": "gone"},
        {"phase": "gone"},
        {"intent": None},
        {"spent": {}},
    ]
    changes += [
        {"spent": {"A": {"calls": -1, "since": 0}}},
        {"surprise": 1},
        *({key: 1.5} for key in good),
    ]
    for snapshot in [*damaged, *(good | change for change in changes)]:
        engine = active(root)
        with pytest.raises(ConfigError):
            engine.restore(snapshot)
        assert engine.check(write("src/a.py")).code == "handshake_required"


def test_the_version_1_fixtures_still_open(root):
    """These files are never regenerated: every release must read them as they are."""
    shutil.copytree(FIXTURES / "orchestration", root / ".orchestration")
    engine = HookEngine.from_workspace(root)
    engine.restore(json.loads((FIXTURES / "snapshot.json").read_text()))
    assert (engine.active_intent.id, engine.current_phase.name) == ("INT-1", "implement")
    assert [each.call.name for each in engine.pending_approvals] == ["delete_file"]
    assert codes(engine.run([write("src/3"), write("src/4")])) == ["ok", "budget"]
    assert cli(root, "log", "--verify").returncode == 0
    assert "INT-1 with write_to_file" in cli(root, "blame", "src/one.py").stdout
