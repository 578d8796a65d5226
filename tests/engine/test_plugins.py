"""Hooks, and how plugins are found."""

from itertools import cycle

import pytest
from helpers import (
    POLICY,
    active,
    codes,
    locked,
    names,
    plugin,
    read,
    run_one,
    select,
    write,
    write_files,
)

from hookengine import ConfigError, HandshakeError, HookEngine, Tool, ToolCall, Toolset, hookimpl
from hookengine.testing import Recorder


def boom():
    raise RuntimeError("boom")


@pytest.mark.parametrize("order", [1, -1])
def test_any_refusal_wins(root, order):
    guards = [
        plugin(check_tool_call=lambda: None),
        plugin(check_tool_call=lambda call: f"no {call.name}"),
    ]
    decision = active(root, plugins=guards[::order]).check(write("src/a.py"))
    assert (decision.code, decision.rule) == ("plugin", "plugin:Plugin")
    assert "no write_to_file" in decision.message


@pytest.mark.parametrize("answer", [False, "", True])
def test_only_none_lets_a_call_pass(root, answer):
    assert not active(root, plugins=[plugin(check_tool_call=lambda: answer)]).check(
        read("README.md")
    )


def test_a_guard_that_raises_refuses(root):
    engine = active(root, plugins=[plugin(check_tool_call=lambda: boom())])
    assert codes(engine.run([write("src/a.py")])) == ["plugin"]
    engine.register(plugin(check_intent=lambda: boom()))
    with pytest.raises(HandshakeError, match="RuntimeError"):
        engine.select_active_intent("B")
    engine.begin_request(keep_intent=True)
    assert engine.current_state == "REQUEST"


@pytest.mark.parametrize("method", ["check", "authorize"])
def test_a_guard_that_re_enters_refuses_even_if_it_hides_the_error(root, method):
    def guard(engine, call):
        try:
            getattr(engine, method)(call)
        except Exception:
            return

    assert (
        active(root, plugins=[plugin(check_tool_call=guard)]).check(read("README.md")).code
        == "plugin"
    )


def test_a_guard_that_revokes_stops_the_call_it_let_pass(root):
    engine = active(root, plugins=[plugin(check_tool_call=lambda engine: engine.revoke())])
    assert codes(engine.run([write("src/a.py")])) == ["handshake_required"]


def test_a_guard_cannot_change_the_call(root):
    engine = active(
        root, plugins=[plugin(check_tool_call=lambda call: call.arguments.update(path="b"))]
    )
    run_one(engine, write("src/new.py"))
    assert (root / "src/new.py").exists()


def test_an_observer_that_raises_is_logged_and_the_others_run(root, caplog):
    before, after = Recorder(), Recorder()
    broken = plugin(
        on_transition=lambda: boom(), on_decision=lambda: boom(), on_tool_result=lambda: boom()
    )
    engine = active(root, plugins=[before, broken, after])
    assert not run_one(engine, write("src/a.py")).is_error
    assert before.timeline() == after.timeline() != ""
    assert "failed in on_decision" in caplog.text


def test_observers_may_call_the_engine(root):
    engine = active(root, plugins=[plugin(on_tool_result=lambda engine: engine.revoke())])
    assert codes(engine.run([write("src/1"), write("src/2")])) == ["ok", "handshake_required"]


def test_hidden_tools_are_refused(root):
    engine = locked(
        root, plugins=[plugin(hide_tools=lambda: ["read_file", "select_active_intent"])]
    )
    assert "read_file" not in names(engine.llm_tools())
    assert engine.check(read("README.md")).code == "plugin"
    assert not run_one(engine, select()).is_error
    assert "select_active_intent" not in engine.allowed_tools()


@pytest.mark.parametrize("hide", [lambda: boom(), lambda: 7, lambda engine: engine.allowed_tools()])
def test_a_failing_hide_tools_hides_everything(root, hide):
    assert locked(root, plugins=[plugin(hide_tools=hide)]).allowed_tools() == {
        "select_active_intent"
    }


def test_providers_add_tools_and_escaped_text(root):
    engine = locked(root)
    engine.register(
        plugin(
            register_toolsets=lambda: [Toolset("extra", [Tool("ping", handler=lambda: "pong")])],
            intent_context=lambda intent: f"<see> {intent.id}",
        )
    )
    assert "&lt;see&gt; A" in run_one(engine, select()).content
    assert run_one(engine, ToolCall("ping")).content == "pong"


class Unmarked:
    @hookimpl
    def on_decision(self): ...

    def check_tool_call(self): ...


class Async:
    @hookimpl
    async def on_decision(self): ...


class Wrapper:
    @hookimpl(wrapper=True)
    def check_tool_call(self):
        yield


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (plugin(check_tool_cal=lambda: None), "check_tool_call"),
        (plugin(check_tool_call=lambda cal: None), "cal"),
        (plugin(check_tool_call=lambda call=None: None), "default"),
        (Unmarked(), "@hookimpl"),
        (Async(), "async"),
        (Wrapper(), "wrapper"),
        (Recorder, "instance"),
        (object(), "no hook"),
    ],
)
def test_a_hook_that_would_never_run_fails_at_registration(root, bad, cause):
    with pytest.raises(ConfigError, match=cause):
        locked(root).register(bad)


GUARD = "from hookengine import hookimpl\n@hookimpl\ndef hide_tools():\n    return ['read_file']\n"


def test_an_installed_plugin_loads_only_when_the_policy_names_it(project, tmp_path, monkeypatch):
    site = {
        "installed_guard.py": GUARD,
        "guard-1.dist-info/METADATA": "Name: guard\nVersion: 1\n",
        "guard-1.dist-info/entry_points.txt": "[hookengine]\nmy-guard = installed_guard\n",
    }
    monkeypatch.syspath_prepend(write_files(tmp_path / "site", site))
    engine = HookEngine.from_workspace(project)
    assert "read_file" in engine.allowed_tools()
    (project / POLICY).write_text("plugins: [my-guard]")
    engine.begin_request()
    assert "read_file" not in engine.allowed_tools()
    (project / POLICY).write_text("plugins: [no_such_plugin]")
    with pytest.raises(ConfigError, match="no_such_plugin"):
        engine.reload()


def test_a_named_plugins_files_are_protected(root):
    write_files(root, {"guard.py": GUARD, POLICY: "plugins: [guard]"})
    engine = HookEngine.from_workspace(root, intents=[{"id": "A", "owned_scope": "**"}])
    engine.select_active_intent("A")
    assert "read_file" not in engine.allowed_tools()
    for path in ("guard.py", "GUARD.py", "guard/__init__.py", "__pycache__/guard.cpython-311.pyc"):
        assert engine.check(write(path)).code == "protected"
    assert engine.check(write("guardian.py"))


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
