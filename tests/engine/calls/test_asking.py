"""Rules that ask the user, and the user's reasons."""

import json

import pytest
from helpers import active, codes, ledger, locked, run_one, shell, write

from hookengine import ConfigError, HookEngine, Policy, Tool, ToolCall

RULES = {"amount": {"max": 50, "otherwise": "ask"}, "currency": {"one_of": ["EUR"]}}


def refunding(root, make=active, **keywords):
    tools = [Tool("refund", handler=lambda amount, currency: "done")]
    policy = Policy(toolsets={"custom": {"refund": {"arguments": RULES}}})
    return make(root, tools=tools, policy=policy, **keywords)


def refund(amount, currency="EUR"):
    return ToolCall("refund", {"amount": amount, "currency": currency})


def test_a_rule_asks_where_it_would_refuse_and_any_refusal_beats_it(root):
    asked = []
    engine = refunding(root, approver=lambda request: not asked.append(request.reason))
    assert codes(engine.run([refund(50), refund(51), refund(51, "USD")])) == [
        "ok",
        "ok",
        "argument",
    ]
    assert asked == ["The argument 'amount' must be a number of at most 50."]


def test_an_intents_rule_cannot_turn_the_policys_refusal_into_a_question(root):
    intent = {"arguments": {"refund": {"currency": {"one_of": ["EUR"], "otherwise": "ask"}}}}
    assert refunding(root, intent=intent).check(refund(1, "USD")).code == "argument"


def test_a_rule_on_a_safe_tool_asks_too(root):
    tools = [Tool("look", classification="SAFE", arguments={"n": {"max": 1, "otherwise": "ask"}})]
    assert locked(root, tools=tools).check(ToolCall("look", {"n": 2})).code == "approval_required"


@pytest.mark.parametrize("value", ["allow", None, True])
def test_otherwise_takes_no_other_value(value):
    with pytest.raises(ConfigError, match="otherwise"):
        Tool("a", arguments={"n": {"max": 1, "otherwise": value}})


@pytest.mark.parametrize("text", ["Offer a voucher", "yes"])
def test_text_from_an_approver_means_no_and_reaches_the_model(root, text):
    engine = refunding(root, approver=lambda request: text)
    for result in engine.run([refund(99), refund(99)]):
        assert result.decision.code == "rejected"
        assert result.content.endswith(f"Their reason: {text}")


def test_a_late_answer_is_recorded_and_survives_a_restart(project):
    root, from_files = project, HookEngine.from_workspace
    engine = refunding(root, from_files)
    engine.select_active_intent("A")
    assert "at most 50" in run_one(engine, refund(99)).content
    waiting = refunding(root, from_files)
    waiting.restore(json.loads(json.dumps(engine.snapshot())))
    (request,) = waiting.pending_approvals
    assert "at most 50" in request.reason
    waiting.resolve_approval(request.id, False, reason="Too much", by="support-7")
    later = refunding(root, from_files)
    later.restore(json.loads(json.dumps(waiting.snapshot())))
    assert "Too much" in later.check(refund(99)).message
    last = [each for each in ledger(root) if each["event"] == "approval"][-1]
    assert (last["outcome"], last["reason"], last["by"]) == ("rejected", "Too much", "support-7")


def test_a_reason_names_no_manual_tool(root):
    policy = Policy(commands={"ask": ["ls"]})
    engine = active(root, policy=policy, approver=lambda request: "I will git_push later")
    assert "git_push" not in run_one(engine, shell("ls")).content


def test_status_says_what_is_left_of_a_budget(root):
    engine = active(root, intent={"budget": {"max_calls": 3, "max_seconds": 600}})
    engine.run([write("src/a")])
    assert "<calls_left>2</calls_left>" in engine.status()
    assert "<seconds_left>" in engine.status()
    assert "_left" not in active(root).status()


def test_messages_name_the_real_cause(root):
    assert "outside the workspace" in active(root).check(shell("rm ~/x")).message
    assert "${x}" in active(root).check(shell("rm $x")).message
    engine = active(root, tools=[Tool("http_post")])
    message = engine.check(ToolCall("http_post", {"path": "/v1/users"})).message
    assert "`writes: []`" in message
    assert "Write inside" not in message
