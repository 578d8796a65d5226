"""Git's read-only subcommands, where they take what follows `--` for options."""

import shlex
import subprocess

import pytest
from helpers import READ_ONLY_SHELL, active, commit_all, each, git, locked, shell, write_files

from hookengine import Policy
from hookengine.core.shell import git_reading

SUBCOMMANDS = [
    *git_reading.READERS,
    *git_reading.ALWAYS_READERS,
    *(f"{name} -l" for name in git_reading.LISTINGS),
    *(f"{name} {verb}" for name, verbs in git_reading.WITH_VERBS.items() for verb in verbs),
    *("reflog", "config", "symbolic-ref"),
]


@pytest.fixture
def reader(root):
    commit_all(root)
    write_files(root, {"src/a.py": "put away"})
    git(root, "stash")
    return locked(root, policy=Policy(toolsets=READ_ONLY_SHELL))


def test_nothing_that_passes_while_locked_takes_an_option_after_the_dashes(root, reader):
    endings = ("-- --output=made", "-- README.md --output=made", "HEAD -- -- -p --output=made")
    commands = [f"git {name} {ending}" for name in SUBCOMMANDS for ending in endings]
    passed = [each for each in commands if reader.check(shell(each))]
    assert "git log -- --output=made" in passed
    for command in passed:
        subprocess.run(shlex.split(command), cwd=root, capture_output=True, input=b"")
        assert not (root / "made").exists(), command


@each("""
git stash list -- -p --output=docs/made
git blame -- README.md --output=docs/made
git annotate -- README.md --output=docs/made
""")
def test_the_file_that_such_an_option_writes_is_held_to_the_scope(root, reader, command):
    assert reader.check(shell(command)).code == "handshake_required"
    assert active(root).check(shell(command)).code == "out_of_scope"
    subprocess.run(shlex.split(command), cwd=root, capture_output=True)
    assert (root / "docs/made").exists()


def test_a_variable_after_the_dashes_passes_only_as_a_path(reader):
    assert reader.check(shell('git blame -- "$file"; git stash list -- src; git diff -- $files'))
    assert not reader.check(shell("git blame -- $files"))
    assert not reader.check(shell('git stash list -- "$file"'))
