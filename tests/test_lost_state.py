"""Races, lost files, a clock that goes back and odd results all leave the gate closed."""

import asyncio
import itertools
import json
import shutil
from decimal import Decimal

import pytest
from freezegun import freeze_time
from helpers import POLICY, active, cli, codes, plugin, run_one, select, write, write_files
from pydantic import BaseModel, Field, SecretStr

from hookengine import ConfigError, HookEngine, Intent, Tool, ToolCall, tool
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


class Unprintable(Exception):
    def __repr__(self):
        raise RuntimeError

    __str__ = __repr__


class Hostile(str):
    __add__ = isascii = None


def fails_unprintably():
    raise Unprintable


def fails_midway():
    yield 1
    raise ValueError("midway")


def holds_itself():
    (rows := []).append(rows)
    return rows


@pytest.mark.parametrize(
    ("handler", "is_error"),
    [
        (Unprintable, False),
        (lambda: 10**5000, False),
        (lambda: Hostile("text"), False),
        (holds_itself, False),
        (lambda: iter("ab"), False),
        (fails_unprintably, True),
        (fails_midway, True),
        (itertools.count, True),
    ],
)
def test_an_odd_result_is_answered(root, handler, is_error):
    engine, call = active(root, tools=[Tool("t", handler=handler)]), ToolCall("t")
    results = [*engine.run([call]), *asyncio.run(engine.arun([call])), engine.run_manual("t")]
    assert [(each.is_error, bool(each.content)) for each in results] == [(is_error, True)] * 3


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"allowed"', b'"alowed"'),
        (b'"v":1', b'"v":2'),
        (b'"path":"src', b'"path":7,"x":"'),
        (b"{", b""),
    ],
)
def test_log_names_a_damaged_record_and_prints_the_rest(project, old, new):
    engine = HookEngine.from_workspace(project, conversation_id="c")
    engine.select_active_intent("A")
    engine.run([write("src/a.py")])
    file = project / ".orchestration/ledger/c.jsonl"
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join([*lines[:2], *(each.replace(old, new) for each in lines[2:])]))
    done = cli(project, "log")
    assert (done.returncode, "REASONING -> ACTION" in done.stdout) == (0, True)
    assert "c.jsonl: line 3 is damaged" in done.stderr
    assert "Traceback" not in cli(project, "blame", "src").stderr
