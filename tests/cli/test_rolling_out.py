"""Observe an agent, draft its files, test them, and enforce them."""

import json

import pytest
from helpers import INTENTS, POLICY, cli, codes, select, shell, write, write_files

from hookengine import HookEngine, Task, Tool, ToolCall, builtin_tools
from hookengine.testing import ScriptedModel

TESTS = ".orchestration/tests.yaml"
NAMES = [f"{verb}_thing_{n}" for verb in ("get", "update") for n in range(15)]
CALLS = [
    *map(ToolCall, [*NAMES[:3], *NAMES[-3:]]),
    write("src/auth/new/a.py"),
    write("src/auth/b.py"),
    write("CHANGES.md"),
    shell("mkdir -p out/logs && echo hi > out/logs/a"),
    shell("TOKEN=made-up PYTHONPATH=src python3 -m json.tool --help"),
    shell("grep -r a src | wc -l"),
]


def agent(root):
    tools = [builtin_tools(), *(Tool(name, handler=lambda: "done") for name in NAMES)]
    return HookEngine.from_workspace(root, tools=tools)


def test_a_40_tool_agent_is_observed_and_then_held_to_the_draft(root):
    write_files(root, {POLICY: "enforce: false\nprotected: [LICENSE]"})
    engine = agent(root)
    assert len(engine.allowed_tools()) == 40
    result = Task(engine, ScriptedModel([*CALLS, "Done."])).run("Work as always.")
    assert (result.status, [each.is_error for each in result.results]) == (
        "completed",
        [False] * len(CALLS),
    )

    for command in ("check", "log"):
        assert "not enforcing" in cli(root, command).stdout
    summary = json.loads(cli(root, "log", "--summary", "--json").stdout)
    assert summary["never_fired"] == ["policy:protected"]
    row = {"tool": "write_to_file", "outcome": "would refuse", "code": "handshake_required"}
    assert {**row, "rule": "state", "count": 3} in summary["decisions"]

    before = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    policy, intents = cli(root, "suggest").stdout.split("\n---\n")
    assert before == {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    assert "# get_thing_0: {classification: SAFE}" in policy
    assert "made-up" not in intents
    write_files(root, {POLICY: policy, INTENTS: intents})
    assert cli(root, "check").returncode == 0

    engine = agent(root)
    assert engine.policy.protected == ["LICENSE"]
    assert not any(map(engine.check, CALLS))
    engine.run([select("INT-1")])
    assert codes(engine.run(CALLS)) == ["ok"] * len(CALLS)
    strays = [write("src/other.py"), ToolCall(NAMES[20]), shell("python3 x.py")]
    assert codes(engine.run(strays)) == ["out_of_scope", "intent_tools", "command"]


def test_a_name_of_the_models_cannot_add_to_the_draft(root):
    write_files(root, {POLICY: "enforce: false"})
    agent(root).run([write(name) for name in ("**", "{a,b}/x", "a\n      - '**'", "ok/x")])
    write_files(root, {INTENTS: cli(root, "suggest", "--only", "intents").stdout})
    assert agent(root).intents[0].owned_scope == ["ok/**"]


def test_the_cases_that_init_writes_pass(root):
    cli(root, "init")
    assert cli(root, "test").stdout == "5 passed, 0 failed\n"


def test_cases_are_judged_as_if_enforcing_and_nothing_runs(project):
    cases = """
- {intent: A, command: touch src/new, expect: allowed}
- {intent: A, tool: write_to_file, arguments: {path: docs/a.md, content: ""}, expect: allowed}
- {command: touch src/new, expect: refused}
- {tool: wirte_to_file, expect: refused}
- {intent: Z, command: ls, expect: refused}
"""
    done = cli(write_files(project, {POLICY: "enforce: false", TESTS: cases}), "test")
    assert done.returncode == 1
    assert "tests.yaml:3" in done.stdout
    assert "expected allowed, got out_of_scope by the rule intent:A" in done.stdout
    assert done.stdout.endswith("2 passed, 3 failed\n")
    assert not (project / "src/new").exists()
    assert not (project / ".orchestration/ledger").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n- {command: ls, expect: alowed}", ":2: expect cannot be"),
        ("- {expect: allowed}", "no call"),
        ("", "list"),
    ],
)
def test_a_bad_case_is_an_error(project, text, expected):
    done = cli(write_files(project, {TESTS: text}), "test")
    assert done.returncode == 2
    assert expected in done.stderr
