"""Shell functions, and other commands whose writes take some working out."""

import pytest
from helpers import READ_ONLY_SHELL, active, each, locked, shell, write_files

from hookengine import Policy


@pytest.fixture
def project(tmp_path):
    return write_files(tmp_path / "project", dict.fromkeys(("src/a", "src/b", "docs/d"), "x\n"))


@each(r"""
    mark() { touch "$1"; }; mark src/a; mark src/b
    function mark { touch "${1:-src/a}"; }; mark
    function mark() (cd src && touch "$1"); mark a
    edit() {⏎  local file="$1"⏎  sed -i.bak 1d "$file"⏎  rm -f "$file.bak"⏎}⏎edit src/a
    run() { echo "== $1"; shift; "$@"; }; run first touch src/a
    each() { for f in "$@"; do touch "$f"; done; }; each src/a src/b
    in_src() { cd src || return 1; }; in_src && touch a
    one() { touch "$1"; }; two() { one src/b; touch "$1"; }; two src/a
    log() { echo "$*"; } >> src/log; for i in 1 2; do log "$i"; done
""")
def test_a_function_is_judged_by_what_each_call_does(project, command):
    assert active(project, intent={"commands": []}).check(shell(command))


@each(r"""
    mark() { touch "$1"; }; mark src/a; mark docs/d
    mark() { touch "$2"; }; mark $names src/a
    mark() { shift; touch "$1"; }; mark src/a docs/d
    mark() { for i in 1 2; do touch "$1"; shift; done; }; mark src/a docs/d
    mark() { shift 3; touch "$1"; }; mark docs/d src/a
    mark() { builtin shift; touch "$1"; }; mark src/a docs/d
    run() { "$@"; }; run git push
    up() { cd ..; }; cd src; up; touch a
    walk() { cd docs; test -f d && return; cd ../src; }; walk; touch a
    f=docs/d; set_it() { local f=src/a; }; set_it; touch "$f"
    f=src/a; set_it() { false && local f; f=docs/d; }; set_it; touch "$f"
    mark() { touch src/a; }; test -f x && mark() { touch docs/d; }; mark
    test -f x && deploy() { :; }; deploy
    (deploy() { :; }); deploy
    deploy() { :; }; bash -c deploy
    deploy() { :; }; env deploy
    cd() { :; }; cd src; touch a
    basename() { echo ../docs/d; }; touch "src/$(basename a)"
    chpwd() { touch a; }; cd src; chpwd; cd ..
    again() { again; }; again
    pytest() { touch src/a; }
""")
def test_a_function_hides_nothing(project, command):
    assert not active(project, intent={"commands": []}).check(shell(command))


def test_a_function_that_a_trap_calls_is_judged_as_at_the_end(project):
    engine = active(project)
    assert engine.check(shell('tidy() { rm "$f"; }; f=src/a; tidy_up=1'))
    assert not engine.check(shell('tidy() { rm "$f"; }; f=docs/d; trap tidy EXIT'))


def test_a_function_that_only_reads_needs_no_intent(project):
    engine = locked(project, policy=Policy(toolsets=READ_ONLY_SHELL, unreadable=["docs/d"]))
    show = 'show() { echo "== $1"; cat "$@"; }; show '
    assert engine.check(shell(show + "src/a"))
    assert engine.check(shell(show + "docs/d")).code == "unreadable"
    assert engine.check(shell(show + "*/*")).code == "unreadable"


@pytest.mark.parametrize(
    ("rest", "passes"),
    [
        ('echo x > "$tmp/settings.toml"; rm -rf "$tmp"', True),
        ('mkdir -p "$tmp/new/deep"', True),
        ('rm -rf "$tmp/"', False),
        ('rm -rf "$tmp"/*', False),
        ('rm -rf "$tmp/usr/lib"', False),
        ('touch "$tmp/new/../usr/x"', False),
        ('cd "$tmp"; rm -rf docs', False),
    ],
)
def test_a_temporary_folder_may_not_have_been_made(project, tmp_path, monkeypatch, rest, passes):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    engine = active(project, policy=Policy(scratch=[str(scratch)]))
    assert bool(engine.check(shell(f"make && tmp=$(mktemp -d); {rest}"))) == passes
    assert not engine.check(shell(f"tmp=docs; make && tmp=$(mktemp -d); {rest}"))
    assert not engine.check(shell(f"false && tmp=$(mktemp -d); {rest}"))


@pytest.mark.parametrize("start", ["ls | xargs -I{} sh -c ", "find . -exec sh -c "])
def test_a_script_that_is_filled_in_is_opaque_and_still_read(project, start):
    def check(engine, script):
        return engine.check(shell(start + script + " \\;" * start.startswith("find")))

    reads = """'echo "== $(basename {})"; cat {}'"""
    assert check(active(project), reads)
    assert not check(active(project, intent={"commands": []}), reads)
    for script in ("'rm {}'", "\"rm 'src/{}'\"", "'cat {}; touch docs/d'", "'git {}'"):
        assert not check(active(project), script), script


def test_variables_outlast_the_activation_of_a_virtual_environment(project):
    assert active(project).check(shell('f=src/a; source .venv/bin/activate && pytest > "$f"'))
