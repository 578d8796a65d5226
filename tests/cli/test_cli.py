"""The command line, run as a process."""

import json

import pytest
from fake_api import FakeApi
from helpers import INTENTS, POLICY, cli, finish, ledger, read, select, write, write_files

from hookengine import ToolCall

PLUGIN = """
from hookengine import Toolset, hookimpl, tool

@tool(manual=True)
def release(tag: str, count: int = 1):
    return f"released {tag!r} {count!r}"

@tool
def notify(text: str): ...

@hookimpl
def register_toolsets():
    return [Toolset("ops", [release, notify])]
"""


@pytest.fixture
def with_plugin(project):
    policy = "plugins: [ops_tools]\nworkflows: {ship: [{name: ship, requires: [release]}]}"
    return write_files(project, {"ops_tools.py": PLUGIN, POLICY: policy})


def test_the_demo_shows_real_decisions(tmp_path):
    output = cli(tmp_path, "demo").stdout
    for expected in (
        "scripted",
        "The model proposes",
        "handshake_required",
        "out_of_scope",
        "changed src/auth",
        "same src/billing",
    ):
        assert expected in " ".join(output.split())
    assert max(map(len, output.splitlines())) <= 80


def test_init_writes_valid_files_and_never_overwrites(root):
    assert cli(root, "init").returncode == 0
    assert cli(root, "explain", "execute_command", "command=git status").returncode == 0
    (root / INTENTS).write_text("- id: mine")
    assert "Kept" in cli(root / "src", "init").stdout
    assert (root / INTENTS).read_text() == "- id: mine"
    assert not (root / "src/.orchestration").exists()


def test_check_warns_and_prints_the_reach(with_plugin):
    (with_plugin / INTENTS).write_text(
        "- {id: A, owned_scope: ['**', nope/**], forbidden_paths: [a]}"
    )
    report = json.loads(cli(with_plugin / "src", "check", "--json").stdout)
    for expected in (
        "covers everything",
        "'nope/**' matches nothing",
        "DESTRUCTIVE tool notify",
        "beside the manual-only",
        "forbidden_paths",
    ):
        assert expected in " ".join(report["warnings"])
    assert report["reach"]["manual_only"] == ["git_push", "release"]
    assert "notify" in report["reach"]["intents"][0]["tools"]
    assert (
        cli(with_plugin, "check").returncode,
        cli(with_plugin, "check", "--strict").returncode,
    ) == (0, 1)


def test_tools_gives_the_reason_for_each_state_and_phase(project):
    rows = {
        each["name"]: each
        for each in json.loads(cli(project, "tools", "--json", "--workflow", "feature").stdout)
    }
    reasons = {
        (each["state"], each["phase"]): each["reason"] for each in rows["edit_file"]["views"]
    }
    assert reasons["ACTION", "explore"] == "phase"
    assert reasons["REQUEST", "implement"] == "handshake_required"
    assert reasons["ACTION", "implement"] is None
    assert "only the user can run it" in cli(project, "tools").stdout


def test_explain_runs_nothing_and_leaves_no_record(project):
    arguments = ("explain", "write_to_file", "path=docs/x", "content=", "--json")
    verdicts = [
        cli(project, *arguments, *more) for more in ((), ("--intent", "A"), ("--intent", "B"))
    ]
    assert [(json.loads(each.stdout)["rule"], each.returncode) for each in verdicts] == [
        ("state", 1),
        ("intent:A", 1),
        ("intent:B", 0),
    ]
    assert not (project / "docs/x").exists()
    assert ledger(project) == []


def test_tool_makes_a_manual_call_of_a_plugins_tool(with_plugin):
    assert (
        cli(with_plugin / "docs", "tool", "release", "tag=1.10", "count=2").stdout
        == "released '1.10' 2\n"
    )
    assert cli(with_plugin, "tool", "release").returncode == 1
    assert ledger(with_plugin)[0]["event"] == "manual"


@pytest.mark.parametrize(
    ("args", "code", "cause"),
    [
        (["tools", "--mode", "cod"], 2, "'code'"),
        (["explain", "read_file", "stray"], 2, "key=value"),
        (["explain", "read_file", "--intent", "Z"], 1, "can select"),
        (["run", "go", "--model", "gpt"], 2, "provider:name"),
        (["run", "go", "--model", "openai:m"], 2, "openai"),
        (["run", "go", "--model", "openai:m", "--workflow", "ship"], 2, "--allow-manual release"),
        (["chat", "--resume"], 2, "no conversation"),
        (["log", "--conversation", "none"], 1, "no ledger"),
    ],
)
def test_a_users_mistake_gives_a_message_and_no_traceback(with_plugin, args, code, cause):
    done = cli(with_plugin, *args)
    assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (
        code,
        True,
        False,
    )


def test_a_missing_folder_and_a_bad_file_exit_with_2(root):
    assert "hookengine init" in cli(root, "check").stderr
    write_files(root, {INTENTS: "- id: A\n  comands: []"})
    done = cli(root, "check", "--json")
    assert (done.returncode, json.loads(done.stdout)["error"]["line"]) == (2, 2)


@pytest.mark.parametrize(
    ("script", "args", "code", "decisions"),
    [
        (
            [select("B"), write("src/b"), finish()],
            ["--intent", "A"],
            0,
            ["invalid_arguments", "ok", "ok"],
        ),
        ([read("README.md")], ["--max-rounds", "1"], 3, ["ok"]),
        (
            [select(), ToolCall("release", {"tag": "1"}), "ok"],
            ["--workflow", "ship", "--allow-manual", "release"],
            0,
            ["ok", "ok"],
        ),
    ],
)
def test_run_is_a_headless_task(with_plugin, script, args, code, decisions):
    pytest.importorskip("openai")
    with FakeApi(*script) as api:
        done = cli(
            with_plugin, "run", "go", "--model", "openai:m", "--base-url", api.url, "--json", *args
        )
    assert done.returncode == code
    assert [each["decision"]["code"] for each in json.loads(done.stdout)["results"]] == decisions
