"""What opaque commands change, stale files, and the sandbox."""

import shutil
import socket

import pytest
from helpers import (
    INTENTS,
    POLICY,
    READ_ONLY_SHELL,
    active,
    codes,
    commit_all,
    needs,
    python,
    read,
    run_one,
    select,
    shell,
    write,
    write_files,
)

from hookengine import HandshakeError, HookEngine, Policy, ToolCall
from hookengine.testing import Recorder

pytestmark = needs("bash")


def writes(*paths, text="changed"):
    return python(f"for path in {paths!r}: open(path, 'w').write({text!r})")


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
        writes("src/a.py"),
        write("src/a.py"),
    ],
)
def test_the_conversations_own_changes_never_make_a_file_stale(root, own):
    write_files(root, {".gitignore": "a.py\n"})
    commit_all(root)
    assert codes(active(root).run([read("src/a.py"), own, write("src/a.py", "last")])) == ["ok"] * 3


def test_a_file_never_seen_or_merely_touched_is_not_stale(root):
    engine = active(root)
    assert engine.check(write("src/a.py"))
    run_one(engine, read("src/a.py"))
    (root / "src/a.py").touch()
    assert engine.check(write("src/a.py"))


@needs("bwrap")
class TestSandbox:
    def test_only_the_scopes_folders_are_writable(self, project, tmp_path):
        commit_all(write_files(project, {"src/old/x": ""}))
        policy = Policy(sandbox={"writable": [str(tmp_path / "cache")]})
        engine = active(project, ["src/**", "lib/*.py", "README.md", "!src/old"], policy=policy)
        for path in ("src/b", "lib/x.py", "README.md", str(tmp_path / "cache/x")):
            assert not run_one(engine, writes(path)).is_error
            assert (project / path).exists()
        for path in ("docs/x", "new", "src/old/x", str(tmp_path / "outside")):
            run_one(engine, writes(path))
            assert not (project / path).exists() or (project / path).read_text() == ""
        assert not run_one(engine, python("import tempfile; tempfile.mkstemp()")).is_error
        assert run_one(engine, writes("lib/finer.txt")).outside_scope == ("lib/finer.txt",)

    @pytest.mark.parametrize("path", [INTENTS, ".git/config", "sub/.git/config"])
    def test_the_engines_folders_stay_read_only_under_any_scope(self, project, path):
        commit_all(project)
        write_files(project, {"sub/.git/config": ""})
        result = run_one(active(project, ["**"], policy=Policy(sandbox=True)), writes(path))
        assert "Read-only file system" in result.content

    def test_a_scope_folder_that_is_a_link_is_not_mounted(self, root):
        (root / "lib").symlink_to("docs")
        assert run_one(
            active(root, ["lib/**"], policy=Policy(sandbox=True)), writes("lib/x")
        ).is_error

    def test_there_is_no_network(self, root):
        with socket.create_server(("127.0.0.1", 0)) as server:
            connect = python(f"import socket; socket.create_connection({server.getsockname()}, 2)")
            assert not run_one(active(root), connect).is_error
            assert run_one(active(root, policy=Policy(sandbox=True)), connect).is_error


def test_a_sandbox_that_is_unavailable_refuses(root, tmp_path, monkeypatch):
    (tmp_path / "bash").symlink_to(shutil.which("bash"))
    monkeypatch.setenv("PATH", str(tmp_path))
    result = run_one(
        active(root, policy=Policy(sandbox=True, toolsets=READ_ONLY_SHELL)), shell("echo hi")
    )
    assert (result.decision.code, result.decision.rule) == ("command", "sandbox")
