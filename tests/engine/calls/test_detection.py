"""What commands change, and who is blamed for it."""

import pytest
from helpers import (
    INTENTS,
    POLICY,
    active,
    cli,
    codes,
    commit_all,
    git,
    ledger,
    locked,
    needs,
    python,
    run_one,
    select,
    shell,
    write,
    write_files,
    writes,
)

from hookengine import HandshakeError, HookEngine, ToolCall
from hookengine.testing import Recorder

pytestmark = needs("bash")


@pytest.mark.parametrize("in_git", [True, False])
def test_changes_outside_the_scope_are_reported_and_not_reverted(root, in_git, caplog):
    if in_git:
        commit_all(root)
    recorder = Recorder()
    code = (
        "import os; os.remove('README.md'); os.chmod('docs/guide.md', 0o755);"
        "open('new', 'w'); open('src/b', 'w')"
    )
    result = run_one(active(root, plugins=[recorder]), python(code))
    assert result.outside_scope == ("README.md", "docs/guide.md", "new")
    assert "'README.md'" in result.content
    assert recorder.results[-1][1] is result
    assert "outside the scope" in caplog.text
    assert (root / "new").exists()


def test_ignored_files_are_passed_over_but_never_gits_own(root):
    write_files(root, {".gitignore": "*.log\n"})
    commit_all(root)
    result = run_one(
        active(root), writes("run.log", ".git/hooks/pre-commit", ".git/config", text="#")
    )
    assert result.outside_scope == (".git/config", ".git/hooks/pre-commit")


def test_a_change_that_keeps_size_and_time_is_seen(root):
    engine = active(root)
    assert run_one(engine, python("pass")).outside_scope == ()
    code = (
        "import os; s = os.stat('README.md'); open('README.md', 'w').write('HELLO\\n'); "
        "os.utime('README.md', ns=(s.st_atime_ns, s.st_mtime_ns))"
    )
    assert run_one(engine, python(code)).outside_scope == ("README.md",)


def test_a_hosts_own_execution_is_watched_too(root):
    engine, call = active(root), shell("make")
    engine.authorize(call)
    (root / "README.md").write_text("changed")
    assert engine.record(call, "built").outside_scope == ("README.md",)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (INTENTS, "- {id: A, owned_scope: '**'}"),
        (POLICY, "toolsets: {builtin: {git_push: {mode: llm}}}"),
    ],
)
def test_changed_files_end_the_intent_and_are_not_trusted_until_reload(project, file, text):
    write_files(project, {".gitignore": ".orchestration\n", POLICY: "modes: {mine: {}}"})
    commit_all(project)
    engine = HookEngine.from_workspace(project)
    engine.select_active_intent("A")
    assert codes(engine.run([writes(file, text=text), write("src/b")])) == [
        "ok",
        "handshake_required",
    ]
    engine.begin_request()
    restarted = HookEngine.from_workspace(project, mode="mine")
    for each in (engine, restarted):
        with pytest.raises(HandshakeError, match="reload"):
            each.select_active_intent("A")
        assert each.get_manual_only_tools() == {"git_push"}
    engine.reload()
    assert engine.check(select())
    assert HookEngine.from_workspace(project).check(select())


def test_a_crash_during_the_command_does_not_restore_trust(project):
    engine = HookEngine.from_workspace(project)
    engine.select_active_intent("A")
    engine.authorize(shell("make"))
    assert HookEngine.from_workspace(project).check(select())
    (project / INTENTS).write_text("- {id: A, owned_scope: '**'}")
    assert not HookEngine.from_workspace(project).check(select())


def test_the_users_own_edit_is_trusted(project):
    engine = HookEngine.from_workspace(project)
    engine.select_active_intent("A")
    engine.run([python("pass")])
    (project / INTENTS).write_text("- id: C")
    engine.begin_request()
    assert engine.check(select("C"))


def test_the_files_are_compared_after_a_command_that_passed_as_read_only(project):
    write_files(
        project, {POLICY: "toolsets: {builtin: {execute_command: {safe_when: read_only_command}}}"}
    )
    engine, call = HookEngine.from_workspace(project), shell("ls")
    assert engine.authorize(call).rule == "safe"
    (project / INTENTS).write_text("- {id: A, owned_scope: '**'}")
    assert engine.record(call, "").outside_scope == (INTENTS,)
    engine.begin_request()
    assert not engine.check(select())
    assert not HookEngine.from_workspace(project).check(select())


@pytest.mark.parametrize("other", ["in a process of its own", "without a ledger"])
@pytest.mark.parametrize("strays_too", [False, True])
def test_another_conversations_write_is_not_blamed_on_a_command(project, other, strays_too):
    engine, call = HookEngine.from_workspace(project), shell("make")
    engine.select_active_intent("A")
    engine.authorize(call)
    if other == "without a ledger":
        second = locked(project)
        second.select_active_intent("B")
        second.run([write("docs/b.md", "1"), write("docs/b.md", "2")])
    else:
        assert cli(project, "tool", "write_to_file", "path=docs/b.md", "content=2").returncode == 0
    if strays_too:
        (project / "docs/b.md").write_text("3")
    assert engine.record(call, "").outside_scope == ("docs/b.md",) * strays_too
    blamed = [
        each for each in ledger(project) if each["event"] == "change" and each["call"] == call.id
    ]
    assert len(blamed) == strays_too


def test_two_commands_do_not_excuse_each_others_stray_write(project):
    engines = [HookEngine.from_workspace(project) for _ in range(2)]
    call = shell("make")
    for engine in engines:
        engine.select_active_intent("A")
        engine.authorize(call)
    (project / "README.md").write_text("stray")
    assert [each.record(call, "").outside_scope for each in engines] == [("README.md",)] * 2


@pytest.mark.parametrize(
    ("where", "command", "reported"),
    [
        ("top", "echo y >> mid/leaf/f", "mid/leaf/f"),
        ("top", "git -C mid/leaf config core.x 1", ".git/modules/mid/modules/leaf/config"),
        ("tree", "git config core.x 1", "../top/.git/config"),
        ("tree", "touch ../top/.git/hooks/pre-push", "../top/.git/hooks/pre-push"),
        ("tree", "echo >> .git", ".git"),
        ("top/package", "git config core.x 1", "../.git/config"),
        ("top/package", "echo '*' >> ../.git/info/exclude", "../.git/info/exclude"),
    ],
)
def test_a_change_is_seen_in_every_layout_of_git(tmp_path, where, command, reported):
    for name in ("top", "mid", "leaf"):
        commit_all(write_files(tmp_path / name, {"f": "x", "package/g": "x"}))
    local = ("-c", "protocol.file.allow=always")
    for outer, inner in (("mid", "leaf"), ("top", "mid")):
        git(tmp_path / outer, *local, "submodule", "add", f"../{inner}", inner)
        git(tmp_path / outer, "commit", "-qm", "nest")
    git(tmp_path / "top", *local, "submodule", "update", "--init", "--recursive")
    git(tmp_path / "top", "worktree", "add", "../tree")
    engine = active(tmp_path / where, ["**", "!mid"])
    assert run_one(engine, python(f"import os; os.system({command!r})")).outside_scope == (
        reported,
    )


def test_a_very_deep_folder_is_compared_listed_and_removed(root):
    engine = active(root)
    calls = [
        shell("nohup mkdir -p src/" + "a/" * 1100),
        python("open('src/' + 'a/' * 1100 + 'f', 'w')"),
        ToolCall("list_files", {"recursive": True}),
        ToolCall("delete_file", {"path": "src/a"}),
    ]
    assert [each.is_error for each in engine.run(calls)] == [False] * 4
    assert not (root / "src/a").exists()
