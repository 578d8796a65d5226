"""Refusals at the corners of the decision code, where a small slip would turn into a pass."""

import asyncio
from decimal import Decimal
from itertools import cycle
from pathlib import Path

import pytest
from helpers import (
    READ_ONLY_SHELL,
    active,
    codes,
    locked,
    plugin,
    read,
    run_one,
    select,
    shell,
    write,
    write_files,
)

from hookengine import ConfigError, HookEngine, Intent, Policy, Tool, ToolCall, Toolset, tool
from hookengine.core.servers import ServerTool


@pytest.mark.parametrize(
    ("scope", "inside", "outside"),
    [
        (["**", "!DOCS", "!README.md"], ["src/a"], ["docs/a", "readme.md"]),
        (["**", "!*.key", "!*.PEM"], ["a.txt"], ["a.key", "a.pem", "a.key/x"]),
        (["**", "!*/old/**"], ["a/new"], ["a/old", "a/old/x"]),
        (["**", "!src/tmp**"], ["src/a"], ["src/tmp", "src/tmp1/x/y"]),
        (["**", "!a/**b", "!c**/d"], ["a/c"], ["a/x/yb", "cx/y/d"]),
        (["**", "!pkg/*/**"], ["pkg/a"], ["pkg/a/b"]),
        (["**", "!**"], [], ["a"]),
        (["**", "!."], [], ["a"]),
        (
            ["**", "!./docs//", "!lib\\old", "!app/\\[id\\]", "!{x, y}"],
            ["lib/a"],
            ["docs/a", "lib/old/a", "app/[id]/a", "y"],
        ),
        (["SRC"], ["SRC/a"], ["src/a"]),
        (["pkg/*/**", "*.md"], ["pkg/a/b", "a.md"], ["pkg/a", "a.md/x"]),
        (["*.md"], [], ["*.md/x"]),
        (["**", "!x"], ["!x"], ["x"]),
        (["!x"], [], ["!x"]),
    ],
)
def test_globs(root, scope, inside, outside):
    engine = active(root, scope)
    assert [path for path in inside + outside if engine.check(write(path))] == inside


@pytest.mark.parametrize(
    ("scope", "allowed", "refused"),
    [
        (
            ["a/b/*.py"],
            ["mkdir a", "mkdir -p a/b"],
            ["mkdir -p a/b/c", "mkdir -p a/b/c.py/d", "mkdir -p a/c", "mkdir b"],
        ),
        (["x", "*/b/**/*.py"], ["mkdir -p a/b/c/d"], ["mkdir -p a/c/d"]),
        (["src/*.py"], ["rm src/a.py"], ["rm -r src", "rm -r ."]),
        (["docs/*"], ["rm -r docs"], ["rm -r src"]),
        (["src/*", "!src"], [], ["rm -r src"]),
        (["**", "!docs/empty"], [], ["rm -r docs"]),
    ],
)
def test_folders(root, scope, allowed, refused):
    (root / "docs/empty").mkdir()
    engine = active(root, scope)
    assert [each for each in allowed + refused if engine.check(shell(each))] == allowed


def test_every_kind_of_write_to_a_link_outside_the_scope_is_refused(root):
    (root / "link").symlink_to("src/a.py")
    tools = [Tool("apply_patch"), Tool("many", writes=["paths"]), Tool("move", writes=["a", "b"])]
    engine = active(root, tools=tools)
    assert not engine.check(
        ToolCall("apply_patch", {"patch": "*** Begin Patch\n*** Delete File: link\n*** End Patch"})
    )
    assert not engine.check(ToolCall("many", {"paths": ["src/b", "link", "src/c"]}))
    assert not engine.check(ToolCall("move", {"a": "link", "b": "src/b"}))


def test_paths_start_from_a_presets_base_folder(root):
    tools = [ServerTool(name, "", None, preset="git") for name in ("git_add", "git_reset")]
    engine = active(root, ["src", "*/a", "!docs"], tools=[Toolset("git", tools)])
    for base, file, allowed in (
        (".", "src/a", True),
        ("src", "a", True),
        ("docs", "src/a", False),
        ("src", "../a", False),
    ):
        assert (
            engine.check(ToolCall("git_add", {"repo_path": base, "files": [file]})).allowed
            is allowed
        )
    assert not engine.check(ToolCall("git_add", {"files": ["a"]}))
    assert [
        bool(engine.check(ToolCall("git_reset", {"repo_path": base}))) for base in (".", "..")
    ] == [True, False]


def test_commands_are_read_in_every_form(root):
    @tool(command="argv")
    def spawn(argv: list[str], cwd: Path = Path()) -> None: ...

    engine = active(root, tools=[spawn, Tool("execute_command")])
    assert engine.check(ToolCall("spawn", {"argv": ["touch", "src/a b"]}))
    assert (
        engine.check(ToolCall("spawn", {"argv": ["touch", "src/a"], "cwd": "docs"})).code
        == "out_of_scope"
    )
    assert engine.check(shell("ls \0q")).code == "invalid_arguments"
    assert not active(root, ["*/*"], tools=[spawn]).check(
        ToolCall("spawn", {"argv": ["touch", "a"]})
    )


def test_limits_are_exact(root):
    engine = active(root, policy=Policy(toolsets=READ_ONLY_SHELL))
    assert [bool(engine.check(shell(":".ljust(1024**2 + more)))) for more in (0, 1)] == [
        True,
        False,
    ]


@pytest.mark.parametrize("rule", [{"regex": None}, {"min": None}, {"regex": "("}])
def test_a_rule_that_would_bind_nothing_is_an_error(rule):
    with pytest.raises(ConfigError):
        Intent(id="A", arguments={"t": {"v": rule}})


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        ({"one_of": "a"}, ["a"], ["b"]),
        ({"one_of": None}, [], [[None]]),
        ({"one_of": [None]}, [], [{"a": 1}]),
        (
            {"host": "example.com"},
            ["HTTPS://example.com./"],
            [
                "https://a@example.com",
                "https://example.com/\\",
                "https://exam\nple.com",
                "http://.example.com",
                1,
            ],
        ),
        ({"host": "*"}, ["https://a.test"], ["https://", "https://a%2eb"]),
        ({"max": 1}, [Decimal("0.5")], [Decimal(2)]),
        ({"glob": "a*"}, [Path("ab")], [Path("b"), {"a": 1}]),
    ],
)
def test_rules(root, rule, good, bad):
    engine = active(root, tools=[Tool("t", arguments={"v": rule})])
    assert [each for each in good + bad if engine.check(ToolCall("t", {"v": each}))] == good


def test_a_read_through_safe_when_sets_a_baseline(root):
    engine = active(
        root, tools=[Tool("file", handler=lambda **_: "", safe_when={"action": "read"})]
    )
    run_one(engine, ToolCall("file", {"action": "read", "path": "src/a.py"}))
    write_files(root, {"src/a.py": "changed"})
    assert (
        engine.check(ToolCall("file", {"action": "write", "path": "src/a.py"})).code == "stale_file"
    )


def test_only_an_overwrite_of_a_seen_file_is_stale(root):
    engine = active(root)
    run_one(engine, read("src/a.py"))
    write_files(root, {"src/a.py": "changed", "src/unseen": ""})
    assert engine.check(shell("echo >> src/a.py"))
    assert engine.check(write("src/unseen"))


def test_both_guards_see_the_handshake(root):
    seen = []
    picky = plugin(check_intent=lambda engine, intent: seen.append((type(engine), intent.id)))
    assert locked(root, plugins=[picky]).check(select())
    assert seen == [(HookEngine, "A")]
    assert not locked(root, plugins=[picky, plugin(check_tool_call=lambda: "no")]).check(select())


def test_rules_that_never_settle_refuse(root):
    modes = cycle(["debug", "code"])
    engine = active(
        root, plugins=[plugin(check_tool_call=lambda engine: engine.set_mode(next(modes)))]
    )
    assert codes(engine.run([write("src/b")])) == ["plugin"]
    assert not (root / "src/b").exists()


def test_a_repeated_authorization_is_free_only_while_nothing_else_has_changed(root):
    engine, call = active(root, intent={"budget": {"max_calls": 2}}), write("src/b")
    assert all(asyncio.run(engine.aauthorize(call)) for _ in range(3))
    engine.set_mode("ask")
    assert not engine.authorize(call)
    engine.set_mode("code")
    engine.begin_round()
    assert engine.authorize(call)
    engine.begin_round()
    assert engine.authorize(call).code == "budget"

    engine = active(root)
    assert engine.authorize(call)
    engine.set_intents([])
    assert not engine.authorize(call)
    assert not engine.authorize(call)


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
    gate = engine._gate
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


@pytest.mark.parametrize("asynchronous", [False, True])
def test_running_a_call_is_charged_even_if_it_was_authorized_before(root, asynchronous):
    engine, call = active(root, intent={"budget": {"max_calls": 1}}), write("src/b")
    assert engine.authorize(call)
    assert codes(asyncio.run(engine.arun([call])) if asynchronous else engine.run([call])) == [
        "budget"
    ]


@pytest.mark.parametrize(("intent", "shown"), [({}, False), ({"tools": ["web_search"]}, True)])
def test_a_hosted_tool_needs_its_name_in_the_intent(root, intent, shown):
    engine = active(root, intent=intent, tools=[{"type": "web_search"}])
    assert ("web_search" in engine.allowed_tools()) is shown


def test_the_first_call_begins_reasoning(root):
    engine = locked(root)
    engine.authorize(read("README.md"))
    assert engine.current_state == "REASONING"
