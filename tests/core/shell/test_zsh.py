"""Commands that zsh may run."""

import json
import subprocess
import sys

import pytest
from helpers import INTENTS, active, each, locked, shell, write_files

from hookengine import Policy, Tool, ToolCall

TOOLS = [Tool("sh", command="command", safe_when="read_only_command")]
FILES = dict.fromkeys(("src/a.py", "src/d/b.py", "src/d/no/c.py", "src/d/e/key.pem", "docs/d"), "")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/zsh")
    return write_files(tmp_path, FILES)


def sh(command):
    return ToolCall("sh", {"command": command})


@each(r"""
    echo $x['$(touch n)']
    z='path[$(touch n)]'; echo "${e:-$PATH[z]}"
    z='path[$(touch n)]'; cat <<E⏎$PATH[z]⏎E
    z='path[$(touch n)]'; echo $PATH\⏎[z]
    z='path[$(touch n)]'; echo $é[z] $10[z]
    z='path[$(touch n)]'; echo $#PATH[z]
    z='path[$(touch n)]'; echo $PATH:F:z:h
    x='*(e:touch n:)'; echo $~x
    printf %d 'path[$(touch n)]'
    printf '%s %*s' a 'path[$(touch n)]' b
    printf '%s %d' $(cat list) 1
    exit 'path[$(touch n)]'
    test -t 'path[$(touch n)]'
    z='path[$(touch n)]'; [[ -t z ]]
    z='path[$(touch n)]'; [ "$(cat flag)" z ]
    read -n 'path[$(touch n)]'
    COLUMNS='path[$(touch n)]' ls
    export LINES='path[$(touch n)]'
    ((i=1)); i='path[$(touch n)]'
    NULLCMD=sh; echo touch n | >/dev/null
    [[ a =~ a ]]; MEND='path[$(touch n)]'
    [[ -f =(touch n) ]]
""")
def test_what_only_zsh_would_run_does_not_pass_while_locked(project, command):
    assert not locked(project, tools=TOOLS).check(sh(command))


@each(r"""
    sed -i s/x/y/ src/**/*.py
    rm src/***/c.py
    f=src/a.py; echo y > "$f:t"
    f=src/a.py; rm -r $f:h:h
    cd src; echo y >! ../docs/d
    cd src; x=../docs/d; rm $=x
    cd src; touch =ls
    cd src; f==ls; touch "$f"
    cd src; r=.../; rm -r .{"$r"}
    cd src; true | cd ..; touch a
    cd src; cd .. && true & touch a
    command cd src; touch a
    touch src/a 12>/dev/null
    cd src; noglob rm ../docs/d
    cd src; chdir ..; touch a
""")
def test_what_zsh_would_write_elsewhere_is_refused(project, monkeypatch, command):
    engine = active(project, ["src/**", "!src/d/no"], tools=TOOLS)
    assert not engine.check(sh(command))
    monkeypatch.setenv("SHELL", "/bin/bash")
    assert engine.check(sh(command))


@each(r"""
    for f in src/*.py; do echo "== $f:"; wc -l "$f"; done
    printf '%5d %s\n' "$(wc -l < src/a.py)" "$name"
    [ "$a" == "$b" ] && [ -n "$a" -a -t 1 ] || exit 1
    echo "$host:8080 ${x}[1] $# ${f%.py}"; echo =====
    find . -name '*.py' -exec grep -l x {} + 2>&1 | head
    COLUMNS=200 ls src/**/*.py
    i=0; while read -r line; do i=$((i + 1)); done < src/a.py
""")
def test_what_both_shells_read_alike_passes_while_locked(project, command):
    assert locked(project, tools=TOOLS).check(sh(command))


def test_a_recursive_glob_passes_if_all_that_it_matches_is_in_scope(project):
    assert active(project, tools=TOOLS).check(sh("sed -i s/x/y/ src/**/*.py"))


@pytest.mark.parametrize("glob", ["src/**/*.pem", "src/***/*.pem", "{}/**/*.pem"])
def test_a_recursive_glob_reaches_no_unreadable_file(project, glob):
    engine = locked(project, tools=TOOLS, policy=Policy(unreadable=["key.pem"]))
    assert engine.check(sh(f"cat {glob.format(project)}")).code == "unreadable"


def test_the_refusal_gives_a_spelling_that_passes(project):
    engine = active(project, tools=TOOLS)
    assert "write ${rev}" in engine.check(sh("rev=main; git show $rev:src/a.py")).message
    assert engine.check(sh("rev=main; git show ${rev}:src/a.py"))


def test_the_built_in_tool_runs_bash_whatever_the_users_shell(project):
    engine = active(project)
    assert engine.check(shell('f=src/a.py; touch "$f:t"'))
    assert not engine.check(shell("zsh -c 'f=src/a.py; touch \"$f:t\"'"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX system")
@pytest.mark.parametrize(
    ("agent", "variables", "passes"),
    [
        ("claude-code", {"SHELL": "/bin/bash"}, True),
        ("claude-code", {"SHELL": "/bin/zsh"}, False),
        ("claude-code", {"SHELL": "/usr/bin/fish"}, False),
        ("claude-code", {"SHELL": "/bin/bash", "CLAUDE_CODE_SHELL": "/bin/zsh"}, False),
        ("codex", {"SHELL": "/bin/zsh"}, False),
        ("gemini-cli", {"SHELL": "/bin/zsh"}, True),
    ],
)
def test_a_coding_agents_command_is_read_as_its_shell_would(
    project, monkeypatch, agent, variables, passes
):
    write_files(project, {INTENTS: "active_intents: [{id: A}]"})
    for name, value in {**variables, "HOOKENGINE_RESIDENT": "0"}.items():
        monkeypatch.setenv(name, value)
    is_gemini = agent == "gemini-cli"
    event = {
        "session_id": "s",
        "cwd": str(project),
        "hook_event_name": "BeforeTool" if is_gemini else "PreToolUse",
        "tool_name": "run_shell_command" if is_gemini else "Bash",
        "tool_input": {"command": "echo $x[1]"},
    }
    done = subprocess.run(
        [sys.executable, "-P", "-m", "hookengine", "hook", agent],
        cwd=project,
        input=json.dumps(event),
        capture_output=True,
        text=True,
        check=True,
    )
    assert ("deny" not in done.stdout) == passes
