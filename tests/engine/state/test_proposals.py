"""Intents that the model proposes, widenings, and the ceiling for headless work."""

import json

import pytest
from helpers import (
    POLICY,
    active,
    codes,
    commit_all,
    ledger,
    locked,
    plugin,
    propose,
    run_one,
    select,
    shell,
    widen,
    write,
    write_files,
)

from hookengine import HookEngine, Intent, Policy, SlashCommands, Tool, ToolCall, builtin_tools
from hookengine.hosting import Host

ON = Policy(proposals=True)
CEILING = {
    "owned_scope": ["src/**", "docs/*.md", "!src/keys"],
    "commands": ["pytest", "!pytest --pdb"],
}


class User:
    def __init__(self, answer=True):
        self.answer, self.asked = answer, []

    def __call__(self, request):
        self.asked.append(request)
        return self.answer


def headless(root, user=None, tools=None, **ceiling):
    policy = Policy(proposals={"auto_accept": ceiling or CEILING})
    return locked(root, policy=policy, approver=user, tools=tools)


def restored(engine, root, policy, **keywords):
    again = locked(root, policy=policy, **keywords)
    again.restore(json.loads(json.dumps(engine.snapshot())))
    return again


def test_it_is_off_by_default_and_the_names_are_free(root):
    assert locked(root).check(propose("src")).code == "unknown_tool"
    own = active(root, tools=[Tool("propose_intent", handler=lambda **_: "mine")])
    assert run_one(own, propose("src")).content == "mine"


def test_a_yes_selects_it_like_a_handshake(root):
    user = User()
    engine = HookEngine(workspace=root, policy=ON, approver=user)
    assert "propose_intent" in engine.instructions()
    assert {"propose_intent", "widen_intent"} & engine.allowed_tools() == {"propose_intent"}
    reply, beside = engine.run([propose("src/**", id="A", approval=False), write("src/b")])
    assert "<intent_context>" in reply.content
    assert beside.decision.code == "handshake_required"
    (request,) = user.asked
    assert (request.kind, request.call, request.intent) == ("proposal", None, engine.active_intent)
    assert request.intent.model_dump(exclude_defaults=True).keys() == {
        "id",
        "description",
        "owned_scope",
    }
    assert engine.intents == [request.intent]
    assert codes(engine.run([write("src/b"), write("docs/b")])) == ["ok", "out_of_scope"]


def test_its_id_is_never_one_of_the_hosts(root):
    first = HookEngine(workspace=root, policy=ON, approver=User())
    first.run([propose("src")])
    taken = Intent(id=first.active_intent.id, owned_scope=["**"])
    second = HookEngine(workspace=root, policy=ON, approver=User(), intents=[taken])
    second.run([propose("src")])
    assert second.active_intent.owned_scope == ["src"]
    first.set_intents([taken])
    assert first.active_intent is None


def test_a_guard_sees_it_before_the_user_does(root):
    user = User()
    guard = plugin(check_intent=lambda intent: "too wide" if "**" in intent.owned_scope else None)
    engine = active(root, policy=ON, approver=user, plugins=[guard])
    assert codes(engine.run([propose("**"), widen("**")])) == ["plugin", "plugin"]
    assert user.asked == []


def test_a_rejected_one_is_not_asked_again_in_that_request(root):
    user = User("Only the docs")
    engine = locked(root, policy=ON, approver=user)
    results = engine.run([propose("src", "tests"), propose("tests", "src", goal="Please")])
    assert (codes(results), len(user.asked)) == (["rejected"] * 2, 1)
    assert "Only the docs" in results[1].content
    engine.begin_request()
    engine.run([propose("src", "tests")])
    assert len(user.asked) == 2


@pytest.mark.parametrize(
    "call",
    [propose("../x"), propose("src", commands=["a 'b"]), propose("src", goal=""), widen("src/a")],
)
def test_one_that_makes_no_sense_asks_nobody(root, call):
    user = User()
    assert codes(active(root, policy=ON, approver=user).run([call])) == ["invalid_arguments"]
    assert user.asked == []


def test_there_are_none_for_a_sub_agent_or_under_intent_ids(root):
    engine = active(root, policy=ON, approver=User())
    child = engine.delegate()
    limited = locked(root, policy=ON, approver=User())
    limited.begin_request(intent_ids=["A"])
    limited.select_active_intent("A")
    for each in (child, limited):
        assert not {"propose_intent", "widen_intent"} & each.allowed_tools()
        assert not any(result.decision for result in each.run([propose("**"), widen("**")]))
        assert "widen_intent" not in each.check(write("docs/x")).message


def test_a_widening_shows_what_is_added_and_lasts(root):
    user = User()
    engine = active(
        root, intent={"commands": ["pytest"], "tools": ["write_to_file"]}, policy=ON, approver=user
    )
    for call in (write("docs/x"), ToolCall("delete_file", {"path": "src/a.py"})):
        assert "widen_intent" in engine.check(call).message
    engine.run([widen("src/x", "docs", commands=["pytest -q", "make"], tools=["execute_command"])])
    added = Intent(
        id="A",
        description="It needs more",
        owned_scope=["docs"],
        commands=["make"],
        tools=["execute_command"],
    )
    assert (user.asked[0].kind, user.asked[0].intent) == ("widening", added)
    engine.begin_request()
    engine.select_active_intent("A")
    for each in (
        engine,
        restored(engine, root, ON, intent={"commands": ["pytest"], "tools": ["write_to_file"]}),
    ):
        assert each.check(write("docs/x"))
        assert each.check(shell("make"))
        assert "widen_intent" in each.check(shell("tox")).message


def test_a_widening_lifts_nothing(root):
    commit_all(root)
    write_files(root, {"src/keys/k": "a day of work"})
    intent = {
        "commands": ["!make clean"],
        "tools": ["*", "!delete_*"],
        "arguments": {"write_to_file": {"content": {"one_of": ["x"]}}},
        "budget": {"max_calls": 1},
    }
    policy = Policy(proposals=True, protected=["docs"], commands={"deny": ["curl"]})
    engine = active(root, ["src", "!src/keys"], intent, policy=policy, approver=User())
    excluded = [widen("src/keys/k"), widen(commands=["make clean"]), widen(tools=["delete_file"])]
    assert codes(engine.run(excluded)) == ["invalid_arguments"] * 3
    assert run_one(engine, widen("**", commands=["*", "git clean"])).decision
    refused = [
        write("src/keys/k"),
        write("docs/x"),
        write("top", "y"),
        *map(shell, ["make clean", "curl x", "git clean -fd"]),
    ]
    for call in (*refused, ToolCall("delete_file", {"path": "src/a.py"})):
        decision = engine.check(call)
        assert not decision
        assert "widen_intent" not in decision.message
    assert codes(engine.run([write("top"), write("top"), widen("x")])) == ["ok", "budget", "budget"]


def test_a_late_answer_in_another_process_is_recorded_with_who_gave_it(project):
    write_files(project, {POLICY: "proposals: true"})
    first = HookEngine.from_workspace(project)
    assert run_one(first, propose("lib")).decision.code == "approval_required"
    second = HookEngine.from_workspace(project)
    second.restore(json.loads(json.dumps(first.snapshot())))
    assert second.pending_approvals == first.pending_approvals
    second.resolve_approval(second.pending_approvals[0].id, True, by="reviewer-2")
    third = HookEngine.from_workspace(project)
    third.restore(json.loads(json.dumps(second.snapshot())))
    assert run_one(third, propose("lib")).decision
    (record,) = (each for each in ledger(project) if each["event"] == "proposal")
    assert (record["by"], record["owned_scope"]) == ("reviewer-2", ["lib"])

    third.begin_request(keep_intent=True)
    assert third.check(write("lib/a"))
    write_files(project, {POLICY: "proposals: false"})
    third.begin_request(keep_intent=True)
    assert (third.active_intent, len(third.intents)) == (None, 2)


@pytest.mark.parametrize(
    ("call", "is_inside"),
    [
        (propose("src/auth/**", "src/*.py", "docs/a.md", "docs/*.md"), True),
        (propose("src", commands=["pytest -q", "python -m pytest"], tools=["edit_file"]), True),
        (propose("**"), False),
        (propose("src*"), False),
        (propose("{src,lib}/**"), False),
        (propose("docs/**"), False),
        (propose("src/keys/a"), False),
        (propose("src", commands=["pytest*"]), False),
        (propose("src", commands=["pytest --pdb"]), False),
        (propose("src", tools=["send"]), False),
        (propose("src", tools=["*"]), False),
    ],
)
def test_only_what_is_surely_inside_the_ceiling_is_not_asked(root, call, is_inside):
    user = User(False)
    engine = headless(root, user, [builtin_tools(), Tool("send")])
    assert (run_one(engine, call).decision.allowed, not user.asked) == (is_inside, is_inside)


def test_it_is_held_to_the_ceiling(root):
    engine = headless(
        root,
        tools=[
            builtin_tools(),
            Tool("send"),
            Tool("guessed", parameters={"properties": {"path": {}}}),
        ],
    )
    engine.run([propose("src", "docs/a.md")])
    assert engine.check(shell("pytest"))
    refused = [write("src/keys/k"), write("docs/a.md/run.sh"), shell("make"), shell("pytest --pdb")]
    refused += [ToolCall("send"), ToolCall("guessed", {"path": "src/a"})]
    assert not any(map(engine.check, refused))
    bare = headless(
        root, owned_scope=["src"], arguments={"write_to_file": {"content": {"one_of": ["x"]}}}
    )
    bare.run([propose("src")])
    assert [
        bool(bare.check(each)) for each in (write("src/a"), write("src/a", "y"), shell("pytest"))
    ] == [True, False, False]


def test_all_that_it_accepts_shares_one_budget(root):
    engine = headless(root, owned_scope=["src"], budget={"max_calls": 2})
    for call in (propose("src/a"), write("src/a"), propose("src/b")):
        assert run_one(engine, call).decision
    engine = restored(engine, root, engine.policy)
    assert codes(engine.run([write("src/b"), write("src/b")])) == ["ok", "budget"]
    engine.begin_request()
    assert run_one(engine, propose("src/c")).decision.code == "budget"


def test_it_widens_its_own_intents_and_the_user_may_go_further(root):
    user = User()
    engine = headless(root, user)
    for call in (propose("src/a"), widen("src/b"), widen("lib")):
        assert run_one(engine, call).decision
    assert [each.intent.owned_scope for each in user.asked] == [["lib"]]
    assert engine.check(write("src/b"))
    assert engine.check(write("lib/c"))


def test_once_the_host_has_chosen_everything_asks(root):
    engine = headless(root)
    engine.run([propose("src")])
    earlier = engine.active_intent.id
    engine.run([select("B")])
    escapes = [widen("src"), propose("src/x"), select(earlier)]
    assert codes(engine.run(escapes)) == ["approval_required"] * 3
    engine.complete()
    assert not restored(engine, root, engine.policy).check(propose("src/x"))
    engine.begin_request()
    assert engine.check(propose("src/x"))


def test_one_that_the_ceiling_no_longer_covers_is_gone(root):
    engine = headless(root)
    engine.run([propose("src")])
    assert restored(engine, root, engine.policy).active_intent == engine.active_intent
    lower = restored(engine, root, Policy(proposals={"auto_accept": {"owned_scope": ["docs"]}}))
    assert (lower.active_intent, len(lower.intents)) == (None, 2)


def test_the_user_makes_and_widens_one_with_slash_commands(root):
    engine = HookEngine(workspace=root, policy=ON)
    commands = SlashCommands(engine)
    assert commands.run("/scope add docs").is_error
    assert commands.run("/intent new no scope").is_error
    assert not commands.run("/intent new Don't log in twice src/auth/** setup.py").is_error
    assert not commands.run("/scope add docs").is_error
    intent = engine.active_intent
    assert (intent.description, intent.owned_scope) == (
        "Don't log in twice",
        ["src/auth/**", "setup.py", "docs"],
    )
    assert "`proposals: true`" in SlashCommands(active(root)).run("/scope add docs").text


@pytest.mark.parametrize("ask", [propose, widen])
@pytest.mark.parametrize(
    "scope",
    [
        ["lib/", "./docs"],
        ["{docs,lib}/**/*"],
        ["/Docs", "lib\\**"],
        ["lib//**/**", "docs", "docs/a/*.md"],
        ["lib", "docs", "!elsewhere"],
    ],
)
def test_a_no_holds_for_each_spelling(root, ask, scope):
    user = User("Not there")
    engine = active(root, intent={"commands": []}, policy=ON, approver=user)
    engine.run([ask("docs/**", "lib/**", commands=["make test"])])
    again = restored(engine, root, ON, intent={"commands": []}, approver=user)
    commands = ["Bash(make  'test':*)", "make test *", "make test -j"]
    assert "Not there" in run_one(again, ask(*scope, commands=commands)).content
    assert len(user.asked) == 1


def test_a_no_leaves_other_wishes_open(root):
    user = User(False)
    wishes = [
        propose("lib"),
        propose("lib", commands=[]),
        propose("lib", commands=["make"]),
        propose("lib", tools=["edit_file"]),
        propose("lib", "!lib/keys"),
        propose("lib", "!**/*.pem"),
        propose("lib/*"),
        propose("lib/**/*.py"),
        propose("lib", "docs"),
    ]
    locked(root, policy=ON, approver=user).run([*wishes, propose("lib", commands=["*"])])
    assert len(user.asked) == len(wishes)


def test_a_yes_is_for_its_own_spelling_and_a_no_for_all_where_there_are_no_turns(root):
    engine = locked(root, policy=ON)
    engine.run([propose("lib"), propose("docs")])
    for request, answer in zip(engine.pending_approvals, (True, False), strict=True):
        Host(engine).begin_call(propose("any"))
        engine.resolve_approval(request.id, answer)
    Host(engine).begin_call(propose("docs/"))
    assert codes(engine.run([propose("docs/"), propose("LIB")])) == [
        "rejected",
        "approval_required",
    ]
