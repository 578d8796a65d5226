"""An agent does not overwrite what it has not seen."""

import json

import pytest
from helpers import (
    active,
    codes,
    commit_all,
    needs,
    python,
    read,
    run_one,
    shell,
    write,
    write_files,
    writes,
)
from hosts.with_claude_code import send

from hookengine import Tool, ToolCall

pytestmark = needs("bash")

EDIT = ToolCall("edit_file", {"file_path": "src/a.py", "old_string": "two", "new_string": "2"})


@pytest.fixture
def behind(root):
    """An engine that read a file before the user changed it."""
    engine = active(root)
    run_one(engine, read("src/a.py"))
    write_files(root, {"src/a.py": "line one\nline two\nline three"})
    return engine


def verdicts(engine):
    return engine.check(EDIT).code, engine.check(write("src/a.py")).code


@pytest.mark.parametrize("first", [read("./src/a.py"), write("src/a.py"), shell("cat src/a.py")])
@pytest.mark.parametrize(
    "overwrite",
    [write("src/a.py"), ToolCall("delete_file", {"path": "src/a.py"}), shell("echo > src/a.py")],
)
def test_a_stale_file_is_refused_until_it_is_read_again(root, first, overwrite):
    engine = active(root)
    run_one(engine, first)
    (root / "src/a.py").write_text("the user's edit")
    assert codes(engine.run([overwrite, python("pass"), overwrite])) == [
        "stale_file",
        "ok",
        "stale_file",
    ]
    assert codes(engine.run([read("src/a.py"), overwrite])) == ["ok", "ok"]


@pytest.mark.parametrize(
    "own",
    [
        shell("sed -i.old s/1/2/ src/a.py"),
        shell("echo >> src/a.py"),
        shell("nohup echo output > src/a.py"),
        write("src/a.py"),
    ],
)
def test_the_conversations_own_writes_never_make_a_file_stale(root, own):
    write_files(root, {".gitignore": "a.py\n"})
    commit_all(root)
    assert codes(active(root).run([read("src/a.py"), own, write("src/a.py", "last")])) == ["ok"] * 3


def test_after_an_opaque_command_an_edit_passes_but_an_overwrite_needs_a_read(root):
    write_files(root, {".gitignore": "a.py\n"})
    commit_all(root)
    engine = active(root)
    engine.run([read("src/a.py"), writes("src/a.py", text="two\n")])
    assert verdicts(engine) == ("ok", "stale_file")
    assert engine.check(shell("sed -i s/a/b/ src/a.py"))
    assert not run_one(engine, EDIT).is_error
    restored = active(root)
    restored.restore(json.loads(json.dumps(engine.snapshot())))
    assert "Read all of it" in restored.check(shell("rm src/a.py")).message
    assert codes(restored.run([read("src/a.py"), write("src/a.py")])) == ["ok", "ok"]


def test_a_file_never_seen_or_merely_touched_is_not_stale(root):
    engine = active(root)
    assert engine.check(write("src/a.py"))
    run_one(engine, read("src/a.py"))
    (root / "src/a.py").touch()
    assert engine.check(write("src/a.py"))


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("false && cat src/a.py", ("stale_file", "stale_file")),
        ("cat src/a.py > /dev/null", ("stale_file", "stale_file")),
        ("cat src/a.py | wc -l", ("stale_file", "stale_file")),
        ("x=$(cat src/a.py); head -c 0 src/a.py", ("stale_file", "stale_file")),
        ("head -1 src/a.py", ("ok", "stale_file")),
        ("cat src/a.py | grep two", ("ok", "stale_file")),
        ("cat src/a.py; echo done", ("ok", "ok")),
        ("nl -ba src/a.py | sed -n 1,9p", ("ok", "ok")),
    ],
)
def test_only_what_a_command_shows_counts_as_seen(behind, command, expected):
    run_one(behind, shell(command))
    assert verdicts(behind) == expected


def test_a_file_read_in_pages_is_seen_once_all_are(behind):
    for line in (1, 2, 3):
        assert not behind.check(write("src/a.py"))
        page = {"path": "src/a.py", "start_line": line, "max_lines": 1}
        run_one(behind, ToolCall("read_file", page))
    assert behind.check(write("src/a.py"))


@pytest.mark.parametrize("parent_has_read", [True, False])
def test_each_agent_has_its_own_view(root, parent_has_read):
    parent = active(root)
    parent.run([read("src/a.py")] * parent_has_read)
    first, second = parent.delegate(), parent.delegate()
    assert codes(first.run([write("src/a.py", "1"), write("src/a.py", "2")])) == ["ok", "ok"]
    assert [each.check(write("src/a.py")).code for each in (parent, second)] == ["stale_file"] * 2
    run_one(second, read("src/a.py"))
    assert [each.check(write("src/a.py")).code for each in (parent, second)] == ["stale_file", "ok"]


def test_claude_codes_agents_each_have_their_own_view(project):
    def use(tool, arguments, does=lambda: None, printed="", **agent):
        fields = {"tool_name": tool, "tool_input": arguments, "tool_use_id": "u", **agent}
        if send(project, "PreToolUse", **fields).get("permissionDecision"):
            return False
        does()
        send(project, "PostToolUse", **fields, tool_response={"stdout": printed})
        return True

    def overwrite(text, **agent):
        file = project / "src/a.py"
        return use("Write", {"file_path": str(file)}, lambda: file.write_text(text), **agent)

    use("Bash", {"command": "hookengine select A"})
    assert overwrite("first", agent_id="child")
    assert overwrite("second", agent_id="child")
    assert not overwrite("the parent's")
    use("Bash", {"command": "cat src/a.py"}, printed="second")
    assert overwrite("the parent's")


def test_a_read_through_safe_when_sets_a_baseline(root):
    engine = active(
        root, tools=[Tool("file", handler=lambda **_: "", safe_when={"action": "read"})]
    )
    run_one(engine, ToolCall("file", {"action": "read", "path": "src/a.py"}))
    write_files(root, {"src/a.py": "changed"})
    assert (
        engine.check(ToolCall("file", {"action": "write", "path": "src/a.py"})).code == "stale_file"
    )


def test_only_an_overwrite_of_a_seen_file_is_stale(root):
    engine = active(root)
    run_one(engine, read("src/a.py"))
    write_files(root, {"src/a.py": "changed", "src/unseen": ""})
    assert engine.check(shell("echo >> src/a.py"))
    assert engine.check(write("src/unseen"))
