"""An entry that was pasted from elsewhere restricts as it was meant to, or is pointed out."""

import json

import pytest
from helpers import INTENTS, POLICY, active, cli, read, shell, write, write_files

from hookengine import Intent, Policy
from hookengine.core.config.intents import fingerprint
from hookengine.core.config.policy import hides_variable

COMMANDS = [
    "make\u00a0ship --fast",
    "make ship\u200b --fa\u00adst",
    "\u201cmake ship --fast\u201d",
    "\u201emake \u2018ship\u2019 --fast\u201c",
    "`make ship --fast`",
    '"make ship --fast",',
    "$ make ship --fast",
    "make ship \u2014fast",
    "make ship \u2013k",
    "\u201cBash(make\u202fship:*)\u201d",
    "Bash(ls) Bash(make ship)",
    "run_shell_command(make ship)",
]
GLOBS = [
    "Read(./src/key/**)",
    "Edit(src/key)",
    "Write(/{root}/src/key/*)",
    "\ufeffsrc/key\u200e",
    "\u00absrc/key\u00bb",
    "'src/key'",
    "src/key/\uff0a",
    "$HOME/{name}/src/key",
    "${{HOME}}/{name}/src/key",
    "Edit(~/{name}/src/key)",
]


@pytest.mark.parametrize("entry", COMMANDS)
def test_a_pasted_command_is_barred(root, entry):
    manual = {"builtin": {"git_push": {"shell_equivalents": [entry]}}}
    for engine in (
        active(root, policy=Policy(commands={"deny": [entry]})),
        active(root, policy=Policy(commands={"ask": [entry]})),
        active(root, policy=Policy(toolsets=manual)),
        active(root, intent={"commands": ["make", f"!{entry}"]}),
    ):
        assert not engine.check(shell("make ship --fast -k"))
        assert engine.check(shell("make test"))


@pytest.mark.parametrize("entry", GLOBS)
def test_a_pasted_glob_is_kept(root, monkeypatch, entry):
    monkeypatch.setenv("HOME", str(root.parent))
    entry = entry.format(root=root, name=root.name)
    for engine in (
        active(root, policy=Policy(protected=[entry])),
        active(root, policy=Policy(unreadable=[entry])),
        active(root, ["src", f"!{entry}"]),
        active(root).delegate(owned_scope=["src", f"!{entry}"]),
    ):
        assert [bool(engine.check(write(f"src/{each}/a"))) for each in ("key", "b")] == [
            False,
            True,
        ]


def test_a_name_that_really_has_such_characters_stays_kept(root):
    name = "src/Ann\u2019s\u00a0notes"
    assert active(root, policy=Policy(unreadable=[name])).check(read(name)).code == "unreadable"


def test_other_lists_restrict_too(root):
    programs = {"yq": {"effect": "read_only", "except_options": ["\u2013i"]}}
    policy = Policy(hide_env=["\u201c*_KEY\u201d", "${PASS}"], programs=programs)
    assert all(hides_variable(policy, each) for each in ("A_KEY", "PASS"))
    assert not active(root, intent={"commands": []}, policy=policy).check(shell("yq -i . a"))
    rules = {"read_file": {"path": {"glob": ["*", "!\u201csrc/key\u201d"]}}}
    assert not active(root, intent={"arguments": rules}).check(read("src/key"))


def test_a_pasted_entry_never_allows_more(root):
    policy = Policy(
        commands={"deny": ["ls", "!ls\u00a0src", "\u201c!ls src\u201d"]},
        unreadable=["key", "!Read(key)"],
    )
    engine = active(root, ["Edit(src/**)"], {"commands": ["make\u00a0test"]}, policy=policy)
    calls = (shell("ls src"), read("key"), write("src/a"), shell("make test"))
    assert not any(map(engine.check, calls))


def test_settings_with_pasted_entries_survive_a_dump():
    globs = [each.format(root="a", name="b") for each in GLOBS]
    policy = Policy(commands={"deny": COMMANDS}, protected=[*globs, "Edit(../a)"])
    assert Policy.model_validate(policy.model_dump()) == policy
    intent = Intent(id="A", owned_scope={"exclude": globs}, commands=[f"!{COMMANDS[0]}"])
    assert "!src/key" in intent.owned_scope
    assert Intent.model_validate(intent.model_dump()) == intent


def warnings_on(root, policy, **intent):
    intents = [{"id": "A", "owned_scope": ["src"], "commands": [], **intent}]
    write_files(root, {POLICY: json.dumps(policy), INTENTS: json.dumps(intents), "src/a": ""})
    return json.loads(cli(root, "check", "--json").stdout)["warnings"]


def test_check_names_each_entry_that_binds_nothing(root):
    globs = ["Bash(rm:*)", "*.[ch]", "$PROJECT/keys", "^keys$", "Edit(../a)", "!Edit(a)", "a # b"]
    commands = ["Read(a)", "!ls\u00a0-l", "git {tag,gc}", "sh $DIR/a", "^rm", "A=1", "git -C src"]
    policy = {
        "protected": [*globs, "Read(keys)"],
        "unreadable": [".env .npmrc"],
        "commands": {"deny": commands, "ask": ["WebFetch", "npm publish ..."]},
        "hide_env": ["!\u201cA\u201d"],
        "scratch": ["/tmp/a\u200b"],
        "programs": {"yq *": {"effect": "read_only", "except_options": ["inplace"]}},
        "sandbox": {"writable": ["$HOME/.cache"]},
        "modes": {"docs": {"write_scope": ["Write(docs/**)"]}},
        "proposals": {"auto_accept": {"commands": ["`tox`"]}},
    }
    rules = {"read_file": {"path": {"host": ["!https://a.test"]}}}
    said = warnings_on(
        root, policy, owned_scope=["Edit(src/**)"], commands=["make\u00a0a"], arguments=rules
    )
    idle = [*globs, *commands, "Read(keys)", ".env .npmrc", "WebFetch", "npm publish ..."]
    idle += ["!\u201cA\u201d", "/tmp/a\u200b", "yq *", "inplace", "$HOME/.cache", "Write(docs/**)"]
    idle += ["`tox`", "Edit(src/**)", "make\u00a0a", "!https://a.test"]
    assert [each for each in idle if sum(repr(each) in line for line in said) != 1] == []


def test_check_is_silent_on_entries_that_work(root):
    write_files(root, {"docs/Ann\u2019s/a": ""})
    commands = [*COMMANDS, "sh ~/a", "git checkout --", "curl", "!curl localhost*", "git * -f"]
    commands += ["go test ./...", "Bash(npm run test:*)", "A=1 make", "'/my tools/ship'", "sudo"]
    policy = {
        "protected": ["Edit(./src/key)", "$HOME/.ssh", "app/[id]/**", "app/$id.tsx", "My Notes"],
        "unreadable": ["Read(./keys/**)", "!$HOME/.ssh/config"],
        "commands": {"deny": commands},
    }
    assert warnings_on(root, policy, owned_scope=["src", "docs/Ann\u2019s"]) == []


def test_a_conversation_that_was_stored_by_an_earlier_release_keeps_such_an_intent():
    scope, commands = ["src/**", "!Edit(src/no/**)"], ["git *", "!git\u00a0push"]
    stored = "99a2cf77e4c85fe17835695050a9e2592e9e92ace46e0667542e7366ac4541ff"
    assert fingerprint(Intent(id="A", owned_scope=scope, commands=commands)) == stored
