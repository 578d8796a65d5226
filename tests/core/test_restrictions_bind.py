"""A restriction that loads also binds."""

import json
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pytest
import yaml
from helpers import (
    INTENTS,
    POLICY,
    active,
    locked,
    write,
    write_files,
)
from pydantic import BaseModel, Field

from hookengine import ConfigError, HookEngine, Intent, Policy, Tool, ToolCall, load_intents, tool


@pytest.mark.parametrize("where", ["protected", "intent", "mode", "delegation"])
@pytest.mark.parametrize(
    "pattern",
    [
        "/src/key",
        "{root}/src/key",
        "{root}/src/k*/",
        "{root}/{{src,lib}}/key/**",
        "{above}/link/src/key",
        "{above}/*/src/key",
        "{above}/**/key",
        "~/project/src/key",
    ],
)
def test_an_absolute_path_binds(root, monkeypatch, where, pattern):
    (root.parent / "link").symlink_to(root)
    monkeypatch.setenv("HOME", str(root.parent))
    pattern = pattern.format(root=root, above=root.parent)
    scopes = {
        "intent": ["src"],
        "mode": ["src"],
        "delegation": ["src"],
        where: ["src", f"!{pattern}"],
    }
    policy = Policy(
        protected=[pattern] * (where == "protected"), modes={"m": {"write_scope": scopes["mode"]}}
    )
    engine = active(root, scopes["intent"], policy=policy, mode="m").delegate(
        owned_scope=scopes["delegation"]
    )
    assert [bool(engine.check(write(path))) for path in ("src/key", "src/other")] == [False, True]


def test_an_absolute_path_that_is_elsewhere_or_one_name_does_not_cover_the_workspace(root):
    first = f"/{root.parts[1]}"
    assert active(root, policy=Policy(protected=[first, f"{root}x/src"])).check(write("src/a"))
    assert not active(root, policy=Policy(protected=[str(root)])).check(write("src/a"))
    freeing = Policy(protected=[f"{root}/src", f"!{root}/src/a"])
    assert [bool(active(root, policy=freeing).check(write(f"src/{each}"))) for each in "ab"] == [
        True,
        False,
    ]


def passes(root, name, rule, arguments, tool=None):
    engine = active(root, intent={"arguments": {"t": {name: rule}}}, tools=[tool or Tool("t")])
    return [each for each in arguments if engine.check(ToolCall("t", each))]


@pytest.mark.parametrize(
    ("name", "rule", "good", "bad"),
    [
        (
            "m.cc",
            {"absent": True},
            [{}, {"m": {}}, {"m": {"cc": []}}, {"m": None}],
            [{"m": {"cc": "x"}}, {"m.cc": "x"}, {"m": [{}, {"cc": "x"}]}, {"m": '{"cc": "x"}'}],
        ),
        (
            "m.to",
            {"one_of": "a"},
            [{"m": {"to": "a"}}, {"m.to": "a"}, {"m": [{"to": ["a"]}]}],
            [
                {},
                {"m": []},
                {"m.to": "a", "m": {"to": "b"}},
                {"m.to": "a", "m": {}},
                {"m.to": "b", "m": {"to": "a"}},
            ],
        ),
        ("a[].b", {"max": 1}, [{"a": [{"b": 1}]}], [{"a": [{"b": 1}, {"b": 2}]}]),
        ("a.1", {"max": 1}, [{"a": [2, 1]}], [{"a": [1, 2]}, {"a": [1]}]),
        ("a.*.b", {"absent": True}, [{"a": {"x": {}}}], [{"a": {"x": {"b": 1}}}]),
    ],
)
def test_a_dotted_name_binds_inside_and_as_it_is(root, name, rule, good, bad):
    assert passes(root, name, rule, good + bad) == good


class Message(BaseModel):
    copies: list[str] = Field(default=[], alias="cc")


@dataclass
class Envelope:
    message: Message


def test_a_dotted_name_reaches_into_validated_objects_and_is_spell_checked(root):
    @tool
    def t(envelope: Envelope) -> None: ...

    calls = [{"envelope": {"message": each}} for each in ({}, {"cc": ["x"]})]
    assert passes(root, "envelope.message.cc", {"absent": True}, calls, t) == calls[:1]
    policy = Policy(
        toolsets={"custom": {"t": {"arguments": {"envelope.mesage.cc": {"absent": True}}}}}
    )
    with pytest.raises(ConfigError, match=r"envelope\.message\.cc"):
        locked(root, tools=[t], policy=policy)


def test_a_declared_name_with_a_dot_is_not_also_required_inside(root):
    schema = {"properties": {"q": {}, "q.name": {}}}
    calls = [
        {"q": "text", "q.name": "a"},
        {"q": {"name": "a"}},
        {"q": {"name": "b"}, "q.name": "a"},
    ]
    assert passes(root, "q.name", {"one_of": "a"}, calls, Tool("t", parameters=schema)) == calls[:1]


def test_traits_take_dotted_names_too(root):
    engine = active(root, tools=[Tool("t", writes=["to.path"], safe_when={"to.dry": True})])
    targets = [{"path": "src/a"}, {"path": "a", "dry": True}, {"path": "a"}, {}]
    assert [bool(engine.check(ToolCall("t", {"to": each}))) for each in targets] == [
        True,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        (
            {"glob": ["**", "!.env"]},
            ["a", "a.env"],
            [".env", "./.env", ".ENV", "a/../.env", "/w/.env", ".env/", "a\\.env"],
        ),
        ({"glob": ["!secrets/**"]}, ["a"], ["secrets", "secrets/a/b", "x/../secrets/a"]),
        ({"glob": ["*@a.test", "!boss@*"]}, ["me@a.test"], ["Boss@a.test", "me@b.test"]),
        ({"glob": ["!*@evil.test"]}, ["me@a.test"], ["x@evil.test, me@a.test", "X <x@evil.test>"]),
        (
            {"glob": ["https://a.test/*", "!https://a.test/admin"]},
            ["https://a.test/x"],
            ["https://a.test/admin/x", "https://a.test//%61dmin?x"],
        ),
        (
            {"host": ["*.a.test", "!Admin.a.test"]},
            ["x.a.test"],
            ["https://admin.a.test./", "b.test"],
        ),
        (
            {"glob": "https://*.a.test/*"},
            ["https://x.y.a.test/", "https://x.a.test/p?q=@/"],
            [f"https://evil.test{mark}x.a.test/" for mark in ("/", "?", "#", "\\", " ", "@")],
        ),
        ({"glob": "*://a.test/*"}, ["ftp://a.test/x"], ["https://evil.test/?://a.test/"]),
        (
            {"glob": "http://localhost:*"},
            ["http://localhost:80/a"],
            ["http://localhost:1@evil.test"],
        ),
        ({"glob": "*.a.test/*"}, ["x.a.test/p", "https://x.a.test/p"], ["evil.test/x.a.test/"]),
        ({"glob": "*.a.test"}, ["x.a.test"], ["https://evil.test/x.a.test"]),
        (
            {"glob": ["https://*", "*.test.js"]},
            ["https://a.test/b", "src/a.test.js"],
            ["http://a.test"],
        ),
    ],
)
def test_exclusions_and_url_globs(root, rule, good, bad):
    assert passes(root, "v", rule, [{"v": each} for each in good + bad]) == [
        {"v": each} for each in good
    ]


def test_an_unquoted_value_matches_as_a_value_and_as_text(project):
    policy = """
toolsets:
  custom:
    pay: {classification: SAFE, arguments: {n: {one_of: [9.90, 1e3, 010, '2.50'], optional: yes}}}
    cap: {classification: SAFE, arguments: {n: {max: 9.90}}}
    find: {safe_when: {paid: true, user_id: 5, dry: no}}
"""
    engine = HookEngine.from_workspace(
        write_files(project, {POLICY: policy}), tools=map(Tool, ["pay", "cap", "find"])
    )
    amounts = [9.9, "9.90", 1000, "010", "2.50", 10, 8, 2.5, "9.9"]
    assert [each for each in amounts if engine.check(ToolCall("pay", {"n": each}))] == amounts[:5]
    assert [bool(engine.check(ToolCall("cap", {"n": each}))) for each in (9.9, 10)] == [True, False]
    calls = [(True, 5, False), ("true", "5", "no"), (1, 5, False), (True, 6, False)]
    named = (dict(zip(("paid", "user_id", "dry"), each, strict=True)) for each in calls)
    assert [bool(engine.check(ToolCall("find", each))) for each in named] == [
        True,
        True,
        False,
        False,
    ]


def test_such_a_value_is_stored_as_it_always_was(project):
    write_files(
        project, {INTENTS: "- {id: A, release: 1.10, arguments: {t: {n: {one_of: [9.90]}}}}"}
    )
    as_text = Intent(id="A", arguments={"t": {"n": {"one_of": ["9.90"]}}})
    earlier = HookEngine(intents=[as_text])
    earlier.select_active_intent("A")
    engine = HookEngine.from_workspace(project)
    engine.restore(json.loads(json.dumps(earlier.snapshot())))
    dumped = engine.active_intent.model_dump(
        include={"arguments", "release"}, exclude_defaults=True
    )
    assert yaml.safe_load(yaml.safe_dump(dumped)) == {
        "arguments": {"t": {"n": {"one_of": ["9.90"]}}},
        "release": "1.10",
    }


def test_a_key_that_only_sounds_like_a_restriction_is_warned_of_once(project, caplog):
    write_files(project, {INTENTS: "- {id: A, forbidden_paths: [a], blocked_by: [B], owner: me}"})
    HookEngine.from_workspace(project).begin_request()
    load_intents(project / INTENTS)
    HookEngine(intents=[{"id": "A", "allowedFiles": ["a"]}])
    assert [each.split("'")[1] for each in caplog.messages] == ["forbidden_paths"] * 2 + [
        "allowedFiles"
    ]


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
