"""A host that runs commands itself is told that they get no sandbox."""

import pytest
from helpers import POLICY, cli, needs, write_files

from hookengine import HookEngine, Intent, Policy, Tool, ToolCall, builtin_tools


def engine_with(root, *, sandbox=True):
    shell = Tool("shell", handler=lambda command: "ran", command="command")
    engine = HookEngine(
        tools=[builtin_tools(), shell],
        intents=[Intent(id="I", owned_scope=["src/**"])],
        policy=Policy(sandbox=sandbox),
        workspace=root,
    )
    engine.select_active_intent("I")
    return engine


def by_handler(engine, call):
    return engine.run([call])[0].decision


def by_dispatcher(engine, call):
    return engine.run([call], execute=lambda call: "ran")[0].decision


def warnings_after_two_calls(engine, way, tool, caplog):
    for command in ("ls", "echo 1 > src/out"):
        assert way(engine, ToolCall(tool, {"command": command}))
    return [each.getMessage() for each in caplog.records if "sandbox" in each.getMessage()]


@pytest.mark.parametrize("way", [by_handler, by_dispatcher, HookEngine.authorize])
def test_a_shell_of_the_host_is_reported_once(root, caplog, way):
    (warning,) = warnings_after_two_calls(engine_with(root), way, "shell", caplog)
    assert "'shell'" in warning and "not sandboxed" in warning


@needs("bwrap")
@pytest.mark.parametrize(
    ("way", "count"), [(by_handler, 0), (by_dispatcher, 1), (HookEngine.authorize, 1)]
)
def test_the_built_in_shell_is_reported_if_the_host_runs_it(root, caplog, way, count):
    assert len(warnings_after_two_calls(engine_with(root), way, "execute_command", caplog)) == count


def test_nothing_is_reported_without_the_sandbox_or_a_command_that_runs(root, caplog):
    assert not warnings_after_two_calls(
        engine_with(root, sandbox=False), by_handler, "shell", caplog
    )
    engine = engine_with(root)
    assert engine.check(ToolCall("shell", {"command": "ls"}))
    assert not engine.authorize(ToolCall("shell", {"command": "rm docs/guide.md"}))
    assert engine.authorize(ToolCall("read_file", {"path": "src/a.py"}))
    assert "sandbox" not in caplog.text


@pytest.mark.parametrize("sandbox", [True, False])
def test_the_user_of_a_coding_agent_is_told_by_install_and_check(project, sandbox):
    write_files(project, {POLICY: f"sandbox: {sandbox}"})
    for args in (["install", "codex"], ["check"]):
        printed = " ".join(cli(project, *args).stdout.split())
        assert ("codex runs its commands itself" in printed) == sandbox
