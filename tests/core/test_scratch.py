"""The policy's `scratch`."""

import os
import socket
import sys

import pytest
from helpers import (
    READ_ONLY_SHELL,
    active,
    each,
    locked,
    needs,
    python,
    read,
    run_one,
    shell,
    write,
    write_files,
)

from hookengine import ConfigError, Policy, ToolCall


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """It holds the workspace, a folder on PATH, and links that lead out."""
    folder = write_files(
        tmp_path / "s", {"up/ws/src/a": "", "up/ws/top": "", "bin/x": "", "d/f": ""}
    )
    write_files(tmp_path, {"elsewhere/f": "", "elsewhere/g": ""})
    (folder / "out").symlink_to(tmp_path / "elsewhere")
    (folder / "d/a").symlink_to(tmp_path / "elsewhere/f")
    (folder / "in").symlink_to(folder / "up/ws/top")
    (folder / "up/ws/away").symlink_to(folder / "d/f")
    os.link(tmp_path / "elsewhere/g", folder / "hard")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{folder}/bin")
    return folder


def engine_in(scratch, make=active, policy=(), **keywords):
    policy = Policy(**{"scratch": ["$TMPDIR"], "toolsets": READ_ONLY_SHELL, **dict(policy)})
    return make(scratch / "up/ws", policy=policy, **keywords)


@each(r"""
echo x > $TMPDIR/new
echo x > "${TMPDIR:-/tmp}/log.$$"
echo x > $TMPDIR/up/beside
mkdir -p $TMPDIR $TMPDIR/a/b && cd $TMPDIR/a && touch b/c
rm -rf $TMPDIR/d $TMPDIR/new*
cp -r src $TMPDIR/copy
mv $TMPDIR/d/f src/f
d=$(mktemp -d); cp src/a "$d"; echo x > "$d/b"; rm -rf "$d"
cd "$(mktemp -d)" && echo x > a
f=$(mktemp); sort src/a > "$f" && mv "$f" src/a
d=$(mktemp -d); trap 'echo done' EXIT; touch "$d/x"
""")
def test_any_intent_may_write_below_it(scratch, command):
    result = run_one(engine_in(scratch), shell(command))
    assert (result.is_error, result.outside_scope) == (False, ()), result.content
    assert engine_in(scratch, locked).check(shell(command)).code == "handshake_required"
    assert active(scratch / "up/ws").check(shell(command)).code == "out_of_scope"


@each(r"""
rm -rf $TMPDIR
rm -rf $TMPDIR/up
rm -rf $TMPDIR/*
mv $TMPDIR/up $TMPDIR/other
chmod -R 777 $TMPDIR/up
echo x > $TMPDIR/up/ws/top
echo x > $TMPDIR/../x
echo x > $TMPDIR/out/f
echo x > $TMPDIR/in
echo x > $TMPDIR/hard
echo x > $TMPDIR/bin/git
rm -r $TMPDIR/bin
rm away
cp -r src/. $TMPDIR/d
ln -s ../.. $TMPDIR/l && echo x > $TMPDIR/l/x
ln top $TMPDIR/top
mkdir -p $TMPDIR/r/.git && echo x > $TMPDIR/r/.git/config
d=$(mktemp -d); rm -rf "$d/../up"
d=$(mktemp -d -p ..); rm -rf "$d"/../ws
d=$(mktemp -d); read d; rm -rf "$d"
TMPDIR=.; echo x > "$(mktemp)"
TMPDIR=.; bash -c 'echo x > $TMPDIR/top'
""")
def test_but_nothing_else_by_way_of_it(scratch, command):
    assert engine_in(scratch).check(shell(command)).code in ("out_of_scope", "protected")


def test_nor_the_interpreter_or_a_socket(scratch, monkeypatch):
    policy = {"scratch": [os.path.dirname(sys.prefix), scratch]}
    engine = engine_in(scratch, policy=policy) if os.path.dirname(sys.prefix) != "/" else None
    assert engine is None or "Python" in engine.check(write(f"{sys.prefix}/x.pth")).message
    monkeypatch.chdir(scratch)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("gate.sock")
        assert "socket" in engine_in(scratch).check(shell(f"rm {scratch}/gate.sock")).message


def test_nor_what_the_gates_folder_is_a_link_to(scratch):
    (scratch / "up/ws/.orchestration").symlink_to(scratch / "d")
    assert "gate's own" in engine_in(scratch).check(write(scratch / "d/policy.yaml")).message


def test_the_built_in_tools_work_there(scratch):
    engine, path = engine_in(scratch), str(scratch / "n/notes")
    edit = ToolCall("edit_file", {"file_path": path, "old_string": "one", "new_string": "two"})
    search = ToolCall("search_files", {"regex": "two", "path": str(scratch / "n")})
    calls = [write(path, "one"), edit, read(path), search, ToolCall("delete_file", {"path": path})]
    results = engine.run(calls)
    assert [each.is_error for each in results] == [False] * 5
    assert (results[2].content, results[3].content) == ("two", f"{path}:1: two")
    assert not os.path.exists(path)
    assert run_one(engine, read(scratch / "out/f")).is_error


def test_a_modes_or_a_delegations_scope_still_applies(scratch):
    call = write(scratch / "plan.md")
    assert engine_in(scratch, mode="architect").check(call).rule == "mode:architect"
    assert engine_in(scratch).delegate(owned_scope=["src/**"]).check(call).rule == "delegation"
    assert engine_in(scratch).delegate().check(call)


@pytest.mark.parametrize("call", ["echo x > $TMPDIR/d/f", "rm -r $TMPDIR/d"])
def test_an_absolute_restriction_binds_there(scratch, call):
    path = f"{scratch}/d/f"
    assert engine_in(scratch, policy={"protected": [path]}).check(shell(call)).code == "protected"
    assert not engine_in(scratch, policy={"unreadable": [path]}).check(shell(call))
    assert engine_in(scratch, scope=["**", f"!{path}"]).check(shell(call)).rule == "intent:A"


@pytest.mark.parametrize(
    "name", [".git/HEAD", ".orchestration/x", "a.pem", "a.lock", "own", "hard"]
)
@each("""
rm -rf $TMPDIR/box
mv $TMPDIR/box $TMPDIR/aside
chmod -R 777 $TMPDIR/box
rm -rf $TMPDIR/to-box/
""")
def test_a_folder_is_judged_by_what_is_in_it(scratch, command, name):
    policy = {"unreadable": ["*.pem"], "protected": [f"{scratch}/**/*.lock"]}
    engine = engine_in(scratch, policy=policy, scope=["src", f"!{scratch}/*/deep/own"])
    deep = write_files(scratch / "box/deep", {"plain": ""})
    os.link(deep / "plain", deep / "twin")
    (scratch / "to-box").symlink_to("box")
    assert engine.check(shell(command)).message == ""
    if name == "hard":
        os.link(scratch / "hard", deep / name)
    else:
        write_files(deep, {name: ""})
    assert f"deep/{name.partition('/')[0]}" in engine.check(shell(command)).message
    assert engine.check(shell("rm $TMPDIR/to-box"))


def test_so_is_one_that_arrives(scratch):
    engine = engine_in(scratch, policy={"protected": [f"{scratch}/**/*.lock"]})
    assert engine.check(shell("cp top $TMPDIR/new; cp -r src $TMPDIR/copy"))
    assert not engine.check(shell("touch src/a.lock; cp -r src $TMPDIR/copy"))
    assert not engine.check(shell("mkdir src/n; touch src/n/a.lock; mv src/n $TMPDIR/copy"))
    for folder, name in (("one", "a.lock"), ("two", ".git/config")):
        write_files(scratch / "up/ws" / folder, {name: ""})
        assert not engine.check(shell(f"cp -r {folder} $TMPDIR/copy"))


def test_a_file_there_cannot_make_a_read_only_command_run_code(scratch):
    engine = engine_in(scratch, locked)
    assert engine.check(shell("pytest --version"))
    (scratch / "conftest.py").write_text("")
    assert not engine.check(shell("pytest --version"))


def test_a_variable_that_is_not_set_names_no_folder(scratch, monkeypatch):
    monkeypatch.delenv("TMPDIR")
    assert not engine_in(scratch).check(write(scratch / "x"))


@pytest.mark.parametrize("folder", ["/", "tmp", "../x", "/tmp/*/x", "/tmp /var/tmp"])
def test_a_bad_folder_is_an_error(folder):
    with pytest.raises(ConfigError, match="cannot be a scratch folder"):
        Policy(scratch=[folder])


@needs("bwrap")
def test_in_the_sandbox_it_lasts_and_the_rest_stays_shut(scratch):
    engine = engine_in(scratch, policy={"sandbox": True})
    assert not run_one(engine, shell("echo kept > $TMPDIR/new")).is_error
    assert "kept" in run_one(engine, shell("cat $TMPDIR/new")).content
    for code in (
        f"open('{scratch}/bin/git', 'w')",
        f"open('{scratch}/up/ws/top', 'w')",
        f"import os; os.rename('{scratch}/up', '{scratch}/moved')",
    ):
        assert run_one(engine, python(code)).is_error
    narrowed = engine.delegate(owned_scope=["src/**"])
    assert run_one(narrowed, python(f"open('{scratch}/x', 'w')")).is_error
