"""Races and lost files leave the gate closed."""

import shutil

import pytest
from helpers import POLICY, codes, plugin, select, write_files

from hookengine import ConfigError, HookEngine, ToolCall
from hookengine.engine import setup

MANUAL_SEARCH = "toolsets: {builtin: {search_files: {mode: manual}}}"


SEARCH = ToolCall("search_files", {"regex": "a"})


@pytest.mark.parametrize(
    "change",
    [
        lambda engine: engine.register(plugin(check_tool_call=lambda: "no")),
        lambda engine: engine.set_intents([]),
    ],
)
@pytest.mark.parametrize("reading", ["begin_request", "reload"])
def test_a_change_made_while_the_files_are_read_is_kept(project, monkeypatch, change, reading):
    engine, parse, changes = HookEngine.from_workspace(project), setup.parse_intents, [change]

    def overtaken(*arguments):
        while changes:
            changes.pop()(engine)
        return parse(*arguments)

    monkeypatch.setattr(setup, "parse_intents", overtaken)
    getattr(engine, reading)()
    assert not engine.check(select())


@pytest.mark.parametrize("gone", [".orchestration", POLICY])
def test_a_policy_that_has_gone_is_not_lifted(project, gone):
    engine = HookEngine.from_workspace(write_files(project, {POLICY: MANUAL_SEARCH}))
    engine.select_active_intent("A")
    shutil.move(project / gone, project / "elsewhere")
    for _ in range(2):
        with pytest.raises(ConfigError, match="is gone"):
            engine.begin_request()
        assert codes(engine.run([SEARCH, select()])) == ["manual_only", "protected"]
    assert not (project / gone).exists()
    shutil.move(project / "elsewhere", project / gone)
    engine.begin_request()
    assert codes(engine.run([SEARCH, select()])) == ["manual_only", "ok"]


def test_reload_accepts_that_the_policy_was_removed(project):
    engine = HookEngine.from_workspace(write_files(project, {POLICY: MANUAL_SEARCH}))
    (project / POLICY).unlink()
    engine.reload()
    assert engine.check(SEARCH)
