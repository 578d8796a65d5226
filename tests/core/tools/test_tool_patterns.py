"""Tool names with `*` in them."""

import pytest
from helpers import active, locked, names

from hookengine import Phase, Policy, Tool, ToolCall, Toolset, builtin_tools
from hookengine.hosting import server_tool

SAFE = {"classification": "SAFE"}
NAMES = ("get_user", "get_secret", "delete_user")


def shown(engine):
    return set(names(engine.llm_tools())) - {"select_active_intent"}


def under(root, make=locked, tools=None, home="custom", **section):
    policy = Policy(toolsets={home: section})
    return make(root, tools=tools or map(Tool, NAMES), policy=policy)


def test_an_exact_name_wins(root):
    section = {"get_secret": {"classification": "DESTRUCTIVE"}, "get_*": SAFE}
    assert shown(under(root, **section)) == {"get_user"}
    assert shown(under(root, **{"*": {"mode": "manual"}, "get_user": {"mode": "llm", **SAFE}})) == {
        "get_user"
    }


@pytest.mark.parametrize("order", [1, -1])
def test_among_patterns_the_stricter_wins(root, order):
    section = [("get_*", SAFE), ("*_secret", {"classification": "DESTRUCTIVE"})][::order]
    assert shown(under(root, **dict(section))) == {"get_user"}
    rules = [("get_*", {"max": 5}), ("*_user", {"min": 2})][::order]
    engine = under(root, active, **{name: {"arguments": {"n": rule}} for name, rule in rules})
    assert [bool(engine.check(ToolCall("get_user", {"n": n}))) for n in (1, 3, 9)] == [
        False,
        True,
        False,
    ]


def test_a_pattern_does_not_loosen_what_is_known_of_a_tool(root):
    tools = [Tool("get_a", classification="DESTRUCTIVE"), Tool("get_b", writes=["path"])]
    assert shown(under(root, tools=tools, **{"get_*": SAFE})) == set()
    assert "write_to_file" not in shown(
        under(root, tools=builtin_tools(), home="builtin", **{"*": SAFE})
    )


@pytest.mark.parametrize(
    ("home", "name", "pattern", "is_safe"),
    [
        ("jira", "get_issue", "get_*", True),
        ("custom", "get_issue", "get_*", False),
        ("claude-code", "mcp__jira__get_issue", "mcp__jira__get_*", True),
        ("claude-code", "mcp__jira__get_issue", "mcp__*__get_*", False),
        ("claude-code", "mcp__jira__get_issue", "*get_*", False),
        ("gemini-cli", "mcp_jira_get_issue", "mcp_jira_get_*", True),
        ("gemini-cli", "mcp_jira_get_issue", "mcp_*_get_*", False),
        ("gemini-cli", "mcp_jira_get_issue", "*get_*", False),
    ],
)
def test_an_untrusted_tool_is_safe_only_under_its_own_server(root, home, name, pattern, is_safe):
    engine = under(root, tools=[Toolset(home, [server_tool(name)])], home=home, **{pattern: SAFE})
    assert bool(engine.check(ToolCall(name))) is is_safe


def test_a_misplaced_pattern_that_restricts_does_not_open_the_gate(root):
    engine = under(root, active, home="costum", **{"delete_*": {"approval": True}})
    assert shown(engine) == {"get_user", "get_secret"}
    assert "in toolset 'custom'" in engine.tools.warnings[0]


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        (["get_*"], {"get_user", "get_secret"}),
        (["*", "!*_secret"], {"get_user", "delete_user"}),
        (["get_secret", "!get_*"], {"get_secret"}),
        (["!get_*"], set()),
    ],
)
def test_in_an_intent_a_delegation_and_a_phase(root, listed, expected):
    tools = list(map(Tool, NAMES))
    assert shown(active(root, intent={"tools": listed}, tools=tools)) == expected
    assert shown(active(root, tools=tools).delegate(tools=listed)) == expected
    assert shown(active(root, tools=tools, workflow=[Phase(name="p", tools=listed)])) == expected


def test_the_handshake_names_what_matches_but_no_manual_tool(root):
    tools = [Tool("get_user"), Tool("get_secret", manual=True)]
    reply = str(locked(root, intent={"tools": ["get_*"]}, tools=tools).select_active_intent("A"))
    assert "<tool>get_user</tool>" in reply
    assert "get_secret" not in reply


def test_an_intents_argument_rules(root):
    intent = {"arguments": {"*_user": {"id": {"one_of": [1]}}}}
    engine = active(root, intent=intent, tools=map(Tool, NAMES))
    assert [engine.check(ToolCall(name, {"id": 2})).code for name in NAMES] == [
        "argument",
        "ok",
        "argument",
    ]
