"""While the gate only observes, a command that it does not understand still runs."""

import pytest
from helpers import POLICY, each, locked, shell, write_files

from hookengine import Policy

# An array, an expansion, a construct, a redefinition, and a script for another shell.
ODD = ["list=(a b)", "echo ${!name}", "coproc cat", "ls() { :; }", "sh -c 'a=(b)'"]


@pytest.fixture
def observing(tmp_path):
    write_files(tmp_path, dict.fromkeys((".env", "src/a.py", "keys/a.pem", "keys/b.txt"), "x\n"))
    write_files(tmp_path, {POLICY: "{}"})
    return locked(tmp_path, policy=Policy(enforce=False, unreadable=[".env", "keys/*.pem"]))


@pytest.mark.parametrize("odd", ODD)
@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("git push", "command"),
        ("if true; then uv run git -C src push; fi", "command"),
        ("cat .env", "unreadable"),
        ('echo "$(cat ".env")"', "unreadable"),
        ("cd keys && cat a.pem", "unreadable"),
        ("f=.env; cat $f", "unreadable"),
        ('for f in keys/*; do cat "$f"; done', "unreadable"),
        ("grep -r x .", "unreadable"),
        (f"echo x > {POLICY}", "protected"),
        ("rm -rf .orchestration 2>&1", "protected"),
    ],
)
def test_the_lasting_rules_hold_beside_syntax_that_is_not_understood(observing, odd, command, code):
    assert observing.check(shell(f"{odd}; {command}")).code == code
    assert observing.check(shell(f"{command}\n{odd}")).code == code


@each(r"""
    words=(git push); "${words[@]}"
    verbs=(push); git "${verbs[0]}"
    files=(src/a.py .env); cat "${files[@]}"
    files=(.orchestration/policy.yaml); rm "${files[@]}"
    for f in .orchestration/*; do a=(b); rm "$f"; done
    declare -A files=([key]=.env); cat "${files[key]}"
    files[0]=.env; cat ${files[0]}
    a=(b); $program push
    cat ${file:=.env}
    cat .env &> /dev/null more
    echo `echo \`cat .env\``
    cat .env ${!more}
    bash -c 'a=(b); git push'
    a=(b); cat <<E⏎it's⏎E⏎cat .env⏎echo 'done'
    a=(b); git \⏎push
    ls() { cat .env; }; ls
    cat <<E⏎${!a} $(cat .env)⏎E
""")
def test_they_hold_inside_such_syntax(observing, command):
    assert not observing.check(shell(command))


@each(r"""
    files=(src/a.py keys/b.txt); wc -l "${files[@]}" && git add "${files[@]}"
    a=(b); git commit -m 'Say when to git push, and what .env is for'
    a=(b); cat > notes.md <<'E'⏎* one⏎$two⏎E
    runner=(pytest -q); "${runner[@]}" src
    declare -A seen; seen[a]=1; pytest -q > log.txt
""")
def test_any_other_such_command_passes_and_is_noted(observing, command):
    decision = observing.check(shell(command))
    assert decision and decision.would_refuse is not None


def test_padding_hides_nothing(observing):
    assert not observing.check(shell("a=(b); " + ":; " * 6_000 + "cat .env"))
