"""The built-in shell under bubblewrap."""

import shutil
import socket

import pytest
from helpers import (
    INTENTS,
    READ_ONLY_SHELL,
    active,
    commit_all,
    needs,
    python,
    run_one,
    shell,
    write_files,
    writes,
)

from hookengine import Policy

pytestmark = needs("bash")

MOVE_ASIDE = """
touch src/a/b/new
mv src/a/b src/a/c; mv src/a src/d
mkdir -p src/a/b/old; echo new > src/a/b/old/f
"""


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

    def test_a_writable_folder_that_holds_the_workspace_does_not_open_it(self, project, tmp_path):
        engine = active(project, policy=Policy(sandbox={"writable": [str(tmp_path)]}))
        for path in ("docs/new", "src/new", "../beside"):
            run_one(engine, writes(path))
            assert (project / path).exists() == (path != "docs/new")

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

    @pytest.mark.parametrize("held", ["!src/a/b/old", "protected"])
    def test_a_read_only_path_cannot_be_moved_aside(self, root, held):
        write_files(root, {"src/a/b/old/f": "old", "src/move.sh": MOVE_ASIDE})
        policy = Policy(sandbox=True, protected=["src/a/b/old"] * (held == "protected"))
        run_one(active(root, ["src/**", held], policy=policy), shell("bash src/move.sh"))
        assert (root / "src/a/b/old/f").read_text() == "old"
        assert (root / "src/a/b/new").exists()

    @pytest.mark.parametrize(
        ("scope", "command", "made", "gone"),
        [
            (["src/a.py"], "sed -i s/1/2/ src/a.py", "src/a.py", None),
            (["new"], "mkdir new && touch new/f", "new/f", None),
            (["new/deep/**"], "mkdir new new/deep", "new/deep", None),
            (["NOTES.md"], "echo x > NOTES.md", "NOTES.md", None),
            (["README.md", "docs"], "mv README.md docs", "docs/README.md", "README.md"),
            (["src", "lib"], "mv src lib", "lib/a.py", "src"),
            (["docs/**"], "rm -r docs", "src", "docs"),
        ],
    )
    @pytest.mark.parametrize("then", ["", " && sync"])
    def test_an_allowed_write_lands(self, root, scope, command, made, gone, then):
        result = run_one(active(root, scope, policy=Policy(sandbox=True)), shell(command + then))
        assert not result.is_error, result.content
        assert (root / made).exists()
        assert gone is None or not (root / gone).exists()

    def test_a_folder_opened_for_one_write_keeps_its_other_files_read_only(self, project):
        write_files(project, {"src/try.sh": f"echo x > README.md; rm -r docs; rm {INTENTS}"})
        engine = active(project, ["NOTES.md"], policy=Policy(sandbox=True))
        assert run_one(engine, shell("touch NOTES.md; bash src/try.sh")).outside_scope == ()
        assert (project / "NOTES.md").exists()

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
