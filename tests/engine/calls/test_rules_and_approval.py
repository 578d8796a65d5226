"""Argument rules, budgets, approvals and sub-agents."""

import asyncio
import json
from decimal import Decimal

import pytest
from freezegun import freeze_time
from helpers import (
    active,
    codes,
    locked,
    read,
    run_one,
    select,
    shell,
    write,
    write_files,
)
from pydantic import BaseModel, Field, SecretStr

from hookengine import (
    ConfigError,
    HandshakeError,
    HookEngine,
    HookEngineError,
    Intent,
    Phase,
    Task,
    Tool,
    ToolCall,
    tool,
)
from hookengine.hosting import Host
from hookengine.testing import ScriptedModel

MISSING = object()


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        (
            {"one_of": [1, "a"]},
            [1, "a", ["a", 1]],
            [True, "1", ["a", "b"], [], [["a"]], None, MISSING],
        ),
        ({"one_of": []}, [], ["a"]),
        (
            {"glob": "*@example.com"},
            ["a@example.com", ["a.b@example.com"]],
            [
                "a@example.com.evil.test",
                "x@evil.test,a@example.com",
                "root, a@example.com",
                "a@example.com\n",
                1,
            ],
        ),
        ({"glob": ["/v1/*", "[x]"]}, ["/v1/a/b", "[x]"], ["/v1/../admin", "x"]),
        ({"regex": "a|b+"}, ["a", "bb"], ["ab", "a\n", 1]),
        ({"regex": "(a+)+"}, ["aa"], ["a" * 5000 + "!"]),
        ({"regex": "(?!x).*"}, ["a"], ["x"]),
        (
            {"host": ["example.com", "*.docs.test"]},
            ["https://EXAMPLE.com:8443/a?b=@", "example.com/a", "http://a.docs.test"],
            [
                *("https://example.com.evil.test", "https://example.com@evil.test", "//evil.test"),
                *(
                    "https://evil.test\\@example.com",
                    "https://evil.test/example.com",
                    "https://sub.example.com",
                ),
                *(
                    "evil.test/?u=https://example.com",
                    "file://example.com/etc",
                    "http://[",
                    "example.com:x",
                ),
            ],
        ),
        ({"min": 0, "max": 50}, [0, 50, 12.5], [-1, 50.01, "5", True, float("nan"), 10**400]),
        ({"absent": True}, [MISSING, None, []], ["", 0, ["a"]]),
        ({"max": 5, "optional": True}, [MISSING, None, 5], [6]),
    ],
)
def test_argument_rules(root, rule, good, bad):
    on_intent = active(root, intent={"arguments": {"t": {"v": rule}}}, tools=[Tool("t")])
    on_safe_tool = locked(root, tools=[Tool("t", classification="SAFE", arguments={"v": rule})])
    for engine in (on_intent, on_safe_tool):
        verdicts = [
            engine.check(ToolCall("t", {} if v is MISSING else {"v": v})).code for v in good + bad
        ]
        assert verdicts == ["ok"] * len(good) + ["argument"] * len(bad)


def test_rules_see_defaults_and_add_up(root):
    @tool(arguments={"amount": {"min": 10}})
    def refund(amount: float = 100) -> None: ...

    engine = active(root, intent={"arguments": {"refund": {"amount": {"max": 50}}}}, tools=[refund])
    verdicts = [engine.check(ToolCall("refund", each)).rule for each in ({}, {"amount": 5})]
    assert verdicts == ["intent:A", "tool:refund"]
    assert engine.check(ToolCall("refund", {"amount": "20"}))


@pytest.mark.parametrize(
    "arguments",
    [{"write_to_fiel": {"path": {"glob": "a"}}}, {"edit_file": {"replace_al": {"absent": True}}}],
)
def test_a_rule_on_a_misspelt_name_blocks_the_intent(root, arguments):
    with pytest.raises(HandshakeError, match="Did you mean"):
        active(root, intent={"arguments": arguments})
    with pytest.raises(ConfigError, match="no value"):
        Intent(id="A", arguments={"t": {"v": {"max": None}}})


def test_a_budget_counts_only_destructive_calls_that_pass_and_stays_spent(root):
    engine = active(root, intent={"budget": {"max_calls": 2}})
    results = engine.run(
        [read("README.md"), write("no"), write("src/1"), write("src/2"), write("src/3")]
    )
    assert codes(results) == ["ok", "out_of_scope", "ok", "ok", "budget"]
    assert engine.current_state == "REASONING"
    engine.begin_request()
    assert engine.check(select()).code == "budget"
    engine.set_intents([Intent(id="A", owned_scope=["src"], budget={"max_calls": 3})])
    engine.select_active_intent("A")
    assert codes(engine.run([write("src/3"), write("src/4")])) == ["ok", "budget"]


def test_time_runs_from_the_first_selection(root):
    with freeze_time("2026-01-01") as clock:
        engine = active(root, intent={"budget": {"max_seconds": 60}})
        clock.tick(59)
        engine.revoke()
        engine.select_active_intent("A")
        assert engine.check(write("src/a"))
        clock.tick(1)
        assert engine.check(write("src/a")).code == "budget"
        assert engine.snapshot()["state"] == "ACTION"
        assert "write_to_file" not in engine.allowed_tools()
        assert engine.current_state == "REASONING"
        with pytest.raises(HandshakeError, match="budget"):
            engine.select_active_intent("A")


def pay(amount=1):
    return ToolCall("pay", {"amount": amount})


PAY = [Tool("pay", handler=lambda amount: "paid", approval=True)]


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("async_approver", [False, True])
def test_an_intent_is_approved_once_for_all_its_calls(root, asynchronous, async_approver):
    asked = []

    async def later(request):
        return asked.append(request) or True

    approver = later if async_approver else lambda request: asked.append(request) or True
    engine = locked(root, intent={"approval": True}, approver=approver)
    assert engine.check(select()).code == "approval_required"
    for calls in ([select()], [write("src/1"), select(), write("src/2")]):
        assert set(
            codes(asyncio.run(engine.arun(calls)) if asynchronous else engine.run(calls))
        ) == {"ok"}
    assert [(each.intent.id, each.call) for each in asked] == [("A", None)]


def test_the_hosts_handshake_needs_the_same_approval(root):
    engine = locked(root, intent={"approval": True})
    with pytest.raises(HandshakeError, match="approval"):
        engine.select_active_intent("A")
    engine.resolve_approval(engine.pending_approvals[0].id, True)
    engine.set_intents([Intent(id="A", owned_scope=["**"], approval=True)])
    assert engine.check(select()).code == "approval_required"


def test_a_late_approval_passes_the_same_call_once(root):
    engine = active(root, tools=PAY)
    assert codes(engine.run([pay(), pay()])) == ["approval_required"] * 2
    (request,) = engine.pending_approvals
    engine.resolve_approval(request.id, True)
    engine.begin_request(keep_intent=True)
    assert engine.check(pay())
    assert codes(engine.run([pay(2), pay(), pay()])) == [
        "approval_required",
        "ok",
        "approval_required",
    ]
    with pytest.raises(HookEngineError, match="pending"):
        engine.resolve_approval(request.id, True)
    engine.revoke()
    assert engine.pending_approvals == []


def test_a_rejected_call_is_not_asked_again_within_the_request(root):
    asked = []
    engine = active(
        root, tools=PAY, approver=lambda request: asked.append(request.call.arguments) or False
    )
    assert codes(engine.run([pay(), pay(), pay(2)])) == ["rejected"] * 3
    engine.begin_request(keep_intent=True)
    run_one(engine, pay())
    assert [each["amount"] for each in asked] == [1, 2, 1]


@pytest.mark.parametrize("approver", [lambda _: "no", lambda _: None, lambda _: 1 / 0])
def test_only_true_approves(root, approver):
    assert run_one(active(root, tools=PAY, approver=approver), pay()).decision.code == "rejected"


def test_a_call_is_checked_again_after_the_user_has_answered(root):
    engine = active(root, tools=PAY, approver=lambda _: engine.revoke() or True)
    assert run_one(engine, pay()).decision.code == "handshake_required"
    assert not run_one(
        locked(root, tools=PAY, approver=lambda _: pytest.fail("asked")), pay()
    ).decision


def test_a_task_with_a_pending_approval_needs_the_user(root):
    engine = active(root, tools=PAY)
    task = Task(engine, ScriptedModel([pay(), "I have asked.", pay(), "Paid."]))
    assert task.run("pay").status == "needs_user"
    engine.resolve_approval(engine.pending_approvals[0].id, True)
    assert codes(task.run("approved").results) == ["ok"]


def test_a_child_can_only_narrow(root):
    parent = active(root, intent={"commands": ["pytest"]})
    child = parent.delegate(
        owned_scope=["src/sub/**", "docs/**"], tools=["write_to_file", "execute_command"]
    )
    calls = [
        write("src/sub/x"),
        read("README.md"),
        write("src/a.py"),
        write("docs/x"),
        shell("make"),
    ]
    assert codes(child.run(calls)) == ["ok", "ok", "out_of_scope", "out_of_scope", "command"]
    grandchild = child.delegate(owned_scope=["**"], tools=["write_to_file", "edit_file"])
    assert grandchild.allowed_tools() == child.allowed_tools() - {"execute_command"}
    assert not grandchild.check(write("src/a.py"))
    assert not child.check(select("B"))
    child.restore(parent.snapshot())
    assert not child.check(write("src/a.py"))
    for widen in (lambda: child.set_intents([]), child.reload, locked(root).delegate):
        with pytest.raises(HookEngineError):
            widen()


def test_a_child_follows_its_parents_mode_and_phase(root):
    parent = active(
        root, mode="architect", workflow=[Phase(name="a"), Phase(name="b", read_only=True)]
    )
    child = parent.delegate()
    child.set_mode("code")
    assert not child.check(write("src/a.py"))
    assert child.check(write("src/a.md"))
    parent.next_phase()
    assert child.check(write("src/a.md")).code == "phase"


@pytest.mark.parametrize(
    "leave", [lambda e: e.revoke(), lambda e: e.complete(), lambda e: e.select_active_intent("B")]
)
def test_a_child_locks_for_good_when_its_parent_does(root, leave):
    parent = active(root)
    child = parent.delegate()
    grandchild = child.delegate()
    leave(parent)
    parent.select_active_intent("A")
    for each in (grandchild, child):
        assert each.check(write("src/a.py")).code == "handshake_required"
        assert each.current_state == "REASONING"
        assert not each.check(select("A"))


def test_children_draw_on_the_same_budget_and_finish_alone(root):
    parent = active(root, intent={"budget": {"max_calls": 3}})
    first, second = parent.delegate(), parent.delegate()
    Task(
        first, ScriptedModel([write("src/1"), ToolCall("attempt_completion", {"result": ""})])
    ).run("go")
    assert codes(parent.run([write("src/2")]) + second.run([write("src/3"), write("src/4")])) == [
        "ok",
        "ok",
        "budget",
    ]
    assert parent.check(write("src/4")).code == "budget"


@pytest.mark.parametrize("rule", [{"regex": None}, {"min": None}, {"regex": "("}])
def test_a_rule_that_would_bind_nothing_is_an_error(rule):
    with pytest.raises(ConfigError):
        Intent(id="A", arguments={"t": {"v": rule}})


def test_a_failing_async_approver_and_a_failing_ledger_refuse(project):
    pay = Tool("pay", handler=lambda: "paid", approval=True)
    engine = active(project, tools=[pay], approver=lambda _: 1 / 0)
    assert codes(asyncio.run(engine.arun([ToolCall("pay")]))) == ["rejected"]
    write_files(project, {".orchestration/ledger": "a file in the folder's place"})
    engine = HookEngine.from_workspace(project)
    engine.select_active_intent("A")
    assert codes(engine.run([write("src/b")])) == ["ledger"]
    assert engine.snapshot()["spent"]["A"]["calls"] == 0


def test_question_makes_pending_only_what_the_user_can_settle(root):
    engine = active(root, tools=[Tool("pay", approval=True), Tool("act")])
    gate = Host(engine)
    assert [
        gate.question(each) for each in (ToolCall("act"), ToolCall("pay", {"path": "top"}))
    ] == [None, None]
    request = gate.question(ToolCall("pay"))
    assert (engine.pending_approvals, engine.check(ToolCall("pay")).code) == (
        [request],
        "approval_required",
    )
    engine.resolve_approval(request.id, True)
    assert gate.question(ToolCall("pay")) is None
    assert [engine.authorize(ToolCall("pay")).code for _ in range(2)] == ["ok", "approval_required"]
    engine.resolve_approval(engine.pending_approvals[0].id, False)
    assert engine.check(ToolCall("pay")).code == "rejected"


def test_an_approval_under_one_intent_does_not_serve_another(root):
    engine = active(root, tools=[Tool("pay", approval=True)])
    engine.authorize(ToolCall("pay"))
    engine.resolve_approval(engine.pending_approvals[0].id, True)
    engine.select_active_intent("B")
    assert engine.check(ToolCall("pay")).code == "approval_required"


@pytest.mark.parametrize("restored", [False, True])
def test_time_that_is_spent_stays_spent_and_goes_on_when_the_clock_is_set_back(root, restored):
    intent = {"budget": {"max_seconds": 60}}
    with freeze_time("2026-01-01 12:00") as clock:
        engine = active(root, intent=intent)

        def writes_after(seconds):
            nonlocal engine
            if restored:
                stored, engine = json.dumps(engine.snapshot()), active(root, intent=intent)
                engine.restore(json.loads(stored))
            clock.tick(seconds)
            return run_one(engine, write("src/b")).decision.code

        assert [writes_after(each) for each in (40, -3600, 19, 1, -3600)] == ["ok"] * 3 + [
            "budget"
        ] * 2
        engine.begin_request()
        assert engine.check(select()).code == "budget"


class Login(BaseModel):
    password: SecretStr
    note: str = Field(default="", exclude=True)


@tool(approval=True)
def change(login: Login, amount: Decimal = Decimal(0), extra: object = None) -> str:
    return "done"


@pytest.mark.parametrize(
    ("other", "code"),
    [
        ({"extra": [40.0], "amount": "1.5"}, "ok"),
        ({"extra": [41]}, "approval_required"),
        ({"login": {"password": "two"}}, "approval_required"),
        ({"login": {"password": "one", "note": "x"}}, "approval_required"),
    ],
)
def test_an_approval_is_bound_to_values_and_not_to_their_looks(root, other, code):
    asked = {"login": {"password": "one"}, "extra": [40], "amount": "1.50"}
    engine = active(root, tools=[change])
    engine.run([ToolCall("change", asked)])
    assert "one" not in json.dumps(engine.snapshot()["pending"]).replace("None", "")
    engine.resolve_approval(engine.pending_approvals[0].id, True)
    assert engine.check(ToolCall("change", asked | other)).code == code


def test_an_approval_that_the_first_release_stored_still_matches(root):
    engine = HookEngine(tools=[Tool("pay", approval=True)], intents=[Intent(id="A")])
    engine.select_active_intent("A")
    engine.restore(
        {
            **engine.snapshot(),
            "granted": ["1ec7c2b0e52dc5a1e9af7cdeff0396c24aa7e35cc42dcd4d76462447344b7a41"],
        }
    )
    call = ToolCall("pay", {"amount": 40.0})
    assert [
        engine.authorize(call).code,
        engine.authorize(ToolCall("pay", call.arguments)).code,
    ] == ["ok", "approval_required"]
