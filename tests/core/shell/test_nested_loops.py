"""Only the outermost loop is walked again, so the inner ones must still be followed to the end."""

import pytest
from helpers import active, commit_all, each, shell, write_files

from hookengine import Policy


def nested(head, body, depth):
    for level in range(depth):
        body = f"{head.format(level)} {body}; done"
    return body


@pytest.mark.parametrize(
    "head",
    [
        "n{0}=0; while true; do n{0}=$((n{0} + 1));",
        "for v{0} in a b c; do",
        'for v{0} in a b; do echo "$v{0}";',
    ],
)
def test_deep_loops_stay_within_the_work_that_one_command_may_take(root, head):
    assert active(root, intent={"commands": []}).check(shell(nested(head, "touch src/a", 30)))


@each(r"""
    while :; do f=src/a; while :; do touch "$f"; f=docs/a; done; done
    while :; do f=src/a g=src/a; while :; do touch "$f"; f=$g; g=docs/a; done; done
    while :; do cd "$PWD/src"; while :; do while :; do touch a; cd ..; done; done; done
    for i in 1 2; do f=src/a; for j in 1 2; do eval 'touch "$f"; f=docs/a'; done; done
    put() { for j in 1 2; do touch "$f"; f=$1; done; }; for i in src docs; do f=src/a; put $i; done
""")
def test_what_an_inner_loop_changes_counts_in_its_next_pass(root, command):
    assert active(root).check(shell(command)).code == "out_of_scope"


def test_a_list_that_is_too_deep_to_go_through_hides_no_unreadable_file(root):
    engine = active(write_files(root, {".env": ""}), policy=Policy(unreadable=[".env"]))
    inner = 'for f in README.md .env; do cat "$f"; done'
    command = nested('for v{0} in a b; do echo "$v{0}";', inner, 6)
    assert engine.check(shell(command)).code == "unreadable"


@each(r"""
    for i in 1 2; do git reset --hard; git add -A; done
    for i in 1 2; do for j in 1; do git reset --hard; done; git add -A; done
    while :; do git reset --hard; git add -A; done
    for i in 1 2; do mv src/copy src/moved; cp -r docs src/copy; done
""")
def test_a_later_pass_sees_what_an_earlier_one_has_staged_or_copied(root, command):
    commit_all(root)
    write_files(root, {"notes.md": "a day of work"})
    assert active(root).check(shell(command)).code == "out_of_scope"
