"""Intents and policy files, as people write them."""

import json

import pytest
from helpers import outside_data

from hookengine import ConfigError, Intent, Policy, load_intents, load_policy

PLAIN = "active_intents:\n  - id: A\n    owned_scope:\n      - src/**\n"


@pytest.fixture
def load(tmp_path):
    def load(content, reader=load_intents):
        path = tmp_path / "file.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return reader(path)

    return load


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.rstrip(),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(" ", "\xa0"),
        f"```yaml\n{PLAIN}```\n",
        f"---\n{PLAIN}\t\n\t# note\n---\n",
        *(
            PLAIN.encode(name)
            for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
        ),
        "version: 1\nIntents: [{ID: A, Owned Scope: src/**}]",
        "activeIntents: [{intentId: A, ownedScope: [src/**]}]",
        "- {intent_id: A, owned_scopes: [src/**, null]}",
        "- {id: A, scope: src/**}",
        "- {id: A, scope: {paths: [src/**], notes: anything}}",
        "- {id: A, scope: The login code, owned-scope: [src/**]}",
        "- id: A\n  owned_scope: |\n    - src/**\n",
        "intents:\n  A: {scope: [src/**]}",
        "id: A\nscope: [src/**]",
        "base: &b {owned_scope: [src/**]}\nintents: [{<<: *b, id: A}]",
        '{"intents": [{"id": "A", "scope": ["src/**"]}]}',
    ],
)
def test_each_spelling_reads_the_same(load, content):
    (intent,) = load(content)
    assert (intent.id, intent.owned_scope, intent.status) == ("A", ["src/**"], "PENDING")
    assert (intent.tools, intent.commands) == (None, None)


@pytest.mark.parametrize(
    "content", ["", "\n", "# nothing\n", "active_intents:", "intents: []", "{}", b"\xef\xbb\xbf"]
)
def test_an_empty_file_has_no_intents(load, content):
    assert load(content) == []
    assert load("# nothing", load_policy) == Policy()


@pytest.mark.parametrize("text", ["010", "no", "1.10", "7", "True", "2026-01-01", "1e3", "0x1F"])
def test_ids_stay_text(load, text):
    assert load(f"- id: {text}")[0].id == text


@pytest.mark.parametrize(
    ("status", "words"),
    [
        ("IN_PROGRESS", ["active", "In Progress", "in-progress", "WIP"]),
        (
            "PENDING",
            ["planned", "Draft", "proposed", "TO DO", "open", "not started", "inactive", ""],
        ),
        ("COMPLETED", ["done", "Complete"]),
        ("BLOCKED", ["paused", "on hold"]),
        ("ABANDONED", ["cancelled", "canceled", "won't fix"]),
    ],
)
def test_statuses(load, status, words):
    assert {load(f"- id: A\n  status: {word}")[0].status for word in words} == {status}


@pytest.mark.parametrize(
    ("text", "constraints"),
    [
        ("Be kind, always", ["Be kind, always"]),
        ("|\n    - One\n      goes on\n    - Two", ["One goes on", "Two"]),
        ("|\n    One\n    Two", ["One", "Two"]),
        ("{limit: 5, avoid: [a, b]}", ["limit: 5", "avoid: a, b"]),
        (
            "\n    - Rate limit: 100\n    - {type: x, rule: y}",
            ["Rate limit: 100", "type: x; rule: y"],
        ),
        ("null", []),
        ('""', []),
    ],
)
def test_constraints(load, text, constraints):
    assert load(f"- id: A\n  constraints: {text}")[0].constraints == constraints


@pytest.mark.parametrize("empty", ["", "null", '""', "[]"])
def test_an_empty_list_grants_nothing(load, empty):
    (intent,) = load(f"- id: A\n  owned_scope: {empty}\n  tools: {empty}\n  commands: {empty}")
    assert (intent.owned_scope, intent.tools, intent.commands) == ([], [], [])


def test_other_names_of_restricting_keys_restrict(load):
    text = (
        "- {id: A, state: done, allowed_tools: [x], requires_approval: yes,"
        " scope: {include: a, exclude: a/b}}"
    )
    (intent,) = load(text)
    assert (intent.status, intent.tools, intent.approval) == ("COMPLETED", ["x"], True)
    assert intent.owned_scope == ["a", "!a/b"]


def test_unknown_keys_and_prose_are_kept(load):
    (intent,) = load("- {id: A, title: T, comments: hi, priority: 1, scope: all of the login code}")
    assert intent.model_extra == {"comments": "hi", "priority": 1, "scope": "all of the login code"}
    assert (intent.name, intent.owned_scope) == ("T", [])


@pytest.mark.parametrize(
    ("rest", "line", "cause"),
    [
        ("  comands: [ls]", 2, "commands"),
        ("  budjet: {max_calls: 1}", 2, "budget"),
        ("  tool: [x]", 2, "tools"),
        ("  staus: done", 2, "status"),
        ("  aproval: true", 2, "approval"),
        ("  max_calls: 3", 2, "budget"),
        ("  budget:\n    max_call: 1", 3, "max_calls"),
        ("  budget: 5", 2, "key: value"),
        ("  budget: {max_calls: -1}", 2, "max_calls"),
        ("  budget: {max_calls: true}", 2, "number"),
        ("  approval: maybe", 2, "approval"),
        ("  approval:", 2, "approval"),
        ("  arguments:\n    t:\n      a: {globb: x}", 4, "glob"),
        ("  arguments: {t: {a: {regex: '('}}}", 2, "regex"),
        ("  Status: finito", 2, "unknown status"),
        ("- id: A", 2, "duplicate id"),
        ("  name: a\n  name: b", 3, "duplicate key"),
        ("  owned_scope: a\n  ownedScope: b", 3, "duplicate key"),
        ("- name: no id", 2, "'id' is missing"),
        ("- just text", 2, "key: value"),
        ("  scope:\n    - *.ts", 3, "quotes"),
        ("  scope:\n    - **/a", 3, "quotes"),
        ("  scope:\n    - src/**\n    - !src/old/**", 4, "quotes"),
        ("  scope:\n    - ! src/old", 3, "quotes"),
        ("  scope: [a, !b/**]", 2, "quotes"),
        ("  scope:\n    - {a,b}/**", 3, "quotes"),
        ("  scope:\n    - {a,b}", 3, "quotes"),
        ("  scope:\n    - \u201c!src\u201d", 3, "plain quotes"),
        ("  owned_scope: src/**, tests/**", 2, "several globs"),
        ("  owned_scope:\n    - src/**\n      - docs/**", 3, "several globs"),
        ("  name: 'open\n  status: done", 2, "invalid YAML"),
        ("\tname: a", 2, "tabs"),
        ("  name: \x07", 2, "control character"),
        ("---\n- id: B", 2, "second document"),
        ("  x: " + "[" * 60 + "]" * 60, 2, "nesting over 50"),
    ],
)
def test_doubt_is_an_error_with_file_line_and_remedy(load, rest, line, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        load(f"- id: A\n{rest}\n")
    assert f"file.yaml:{line}:" in str(caught.value)
    assert caught.value.remedy


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("agents: {planner: A}", "defines no intents"),
        ("intents: [{id: A}]\nactive_intents: [{id: B}]", "two lists"),
        ("intents: [{id: A}]\nbudget: {max_calls: 1}", "binds nothing"),
        (b"- id: caf\xe9", "UTF-8"),
        ("#" * (8 * 1024**2 + 1), "8 MB"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "8 MB",
        ),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(60)), "nesting"),
        ("&a [*a]", "alias"),
        ("[" * 1_000_000, "nesting"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_files_that_are_refused_whole(load, content, cause):
    with pytest.raises(ConfigError, match=cause):
        load(content)


def test_a_missing_file_and_a_typo_in_python_are_config_errors(tmp_path):
    with pytest.raises(ConfigError, match="cannot read"):
        load_intents(tmp_path / "none.yaml")
    with pytest.raises(ConfigError, match="commands"):
        Intent(id="A", comands=["ls"])


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("protected: []\nprotectd: [a]", 2, "protected"),
        ("toolsets:\n  custom:\n    t:\n      aproval: true", 4, "approval"),
        ("toolsets:\n  custom:\n    t: {mode: manuel}", 3, "mode: manual"),
        ("toolsets:\n  custom:\n    t:\n      mode: manual\n      writes:", 5, "no value"),
        ("toolsets:\n  custom:\n    t: {safe_when: {}}", 3, "safe_when"),
        ("modes:\n  m: {group: [read]}", 2, "groups"),
        ("workflows:\n  w:\n    - name: a\n    - name: b\n      require: [x]", 5, "requires"),
        ("workflows:\n  w: [{name: a}, {name: a}]", 2, "duplicate phase"),
        ("sandbox: {enable: true}", 1, "enabled"),
        ("programs: {x: harmless}", 1, "effect"),
        ("- a", 1, "key: value"),
    ],
)
def test_any_mistake_in_the_policy_is_an_error(load, content, line, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        load(content, load_policy)
    assert caught.value.line == line


def test_public_intents_files_read_as_expected():
    folder = outside_data("intents")
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        try:
            intents = load_intents(folder / name)
        except ConfigError:
            assert "error" in expected or expected.get("error_is_acceptable"), name
            continue
        assert [
            {
                "id": each.id,
                "status": each.status.lower(),
                "owned_scope": each.owned_scope,
                "constraints": len(each.constraints),
                "acceptance_criteria": len(each.acceptance_criteria),
            }
            for each in intents
        ] == expected.get("intents"), name
