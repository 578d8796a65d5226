"""Stashes, worktrees and submodules, what waives their check, and the gate's own files."""

import shutil

import pytest
from helpers import (
    INTENTS,
    POLICY,
    active,
    cli,
    commit_all,
    each,
    git,
    run_one,
    shell,
    write,
    write_files,
)

from hookengine import HookEngine, Policy
from hookengine.hosting import Host

THEIRS = {"docs/guide.md": "a day of work"}


def code(root, command, *entries, **engine):
    intent = {"commands": ["git", *entries]}
    return active(root, intent=intent, **engine).check(shell(command)).code


def stash(root, files, *options):
    git(write_files(root, files), "stash", *options)


@pytest.fixture
def repository(root):
    commit_all(write_files(root, {".gitignore": "/trees/\n.env\n"}))
    return root


# Stashes.


@each("""
git stash drop 1
git stash drop -q 'stash@{1}'
git stash drop "$which"
git stash clear
git stash drop; git stash drop
git stash pop && git stash drop
while git stash drop; do :; done
git -C src stash drop 1
git update-ref -d refs/stash
git reflog delete stash@{1}
git reflog expire --expire=now --all
""")
def test_only_a_stash_that_lies_in_the_scope_may_be_dropped(repository, command):
    stash(repository, THEIRS)
    stash(repository, {"src/a.py": "mine"})
    assert code(repository, "git stash drop") == "ok"
    assert "docs/guide.md" in active(repository).check(shell(command)).message
    assert active(repository, ["**"]).check(shell(command))


def test_the_untracked_and_the_staged_part_of_a_stash_count(repository):
    stash(repository, {"docs/new.md": "notes"}, "-u")
    git(write_files(repository, THEIRS), "add", "docs")
    stash(repository, {"docs/guide.md": "# Guide\n"})
    assert [code(repository, f"git stash drop {at}") for at in (0, 1)] == ["out_of_scope"] * 2


def test_a_stash_may_go_once_its_work_is_back_or_committed(repository):
    (repository / "README.md").unlink()
    stash(repository, {**THEIRS, "docs/new.md": "notes"}, "-u")
    git(repository, "stash", "apply")
    assert code(repository, "git stash drop") == "ok"
    commit_all(repository)
    write_files(repository, {"docs/guide.md": "later", "docs/new.md": "later"})
    assert code(repository, "git stash drop") == "ok"


def test_a_stash_of_ones_own_may_be_applied_and_dropped_at_once(repository):
    stash(repository, {"src/a.py": "mine"})
    assert code(repository, "git stash apply && git stash drop") == "ok"


# Worktrees.


@pytest.mark.parametrize("work", ["docs/guide.md", "docs/new.md"])
@each("""
git worktree remove -f trees/other
git worktree remove other --force
cd trees && git add -u && git worktree remove --forc ./other/
git worktree remove -f "$tree"
git worktree move trees/other trees/x && git worktree remove -f trees/x
""")
def test_a_worktree_is_removed_by_force_only_without_work_of_others(repository, command, work):
    git(repository, "worktree", "add", "-q", "trees/other")
    assert code(repository, command) == "ok"
    write_files(repository / "trees/other", {work: "a day of work"})
    assert code(repository, command) == "out_of_scope"
    assert active(repository, ["trees/**"]).check(shell(command))
    assert code(repository, "git worktree remove trees/other; git worktree remove -f third") == "ok"


# Submodules.


@pytest.fixture(scope="module")
def with_submodule(tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("sub"), {"lib/f": "1", "top/src/a.py": "1"})
    commit_all(folder / "lib")
    commit_all(folder / "top")
    git(folder / "top", "-c", "protocol.file.allow=always", "submodule", "add", "../lib")
    commit_all(folder / "top")
    return folder / "top"


@pytest.mark.parametrize(
    ("command", "is_set", "file"),
    [
        ("git reset --hard", True, "f"),
        ("git checkout -f", True, "f"),
        ("git checkout .", True, "f"),
        ("git restore .", True, "f"),
        ("git switch -f main", True, "f"),
        ("git -C src read-tree -u --reset HEAD", True, "f"),
        ("git reset --hard --recurse-submodules", False, "f"),
        ("git restore --recurse-submodules .", False, "f"),
        ("git submodule update --init -f", False, "f"),
        ("git submodule --quiet deinit --force lib", False, "new"),
        ("git submodule foreach --recursive git reset --hard", False, "f"),
        ("git submodule foreach 'git status; git -C . checkout -- .'", False, "f"),
        ("git submodule foreach git clean -fd", False, "new"),
    ],
)
def test_work_in_a_submodule_counts_where_git_reaches_it(
    with_submodule, tmp_path, command, is_set, file
):
    top = shutil.copytree(with_submodule, tmp_path / "top")
    git(top, "config", "submodule.recurse", str(is_set))
    assert code(top, command) == "ok"
    work = write_files(top / "lib", {file: "a day of work"}) / file
    assert f"lib/{file}" in active(top).check(shell(command)).message
    assert not run_one(active(top, ["lib/**"]), shell(command)).is_error
    assert not work.exists() or work.read_text() == "1"


def test_work_in_a_submodule_does_not_count_where_git_leaves_it(with_submodule, tmp_path):
    top = write_files(shutil.copytree(with_submodule, tmp_path / "top"), {"lib/f": "work"})
    assert code(top, "git -c submodule.recurse=true reset --hard") == "out_of_scope"
    assert code(top, "git config submodule.recurse true && git reset --hard") == "out_of_scope"
    assert not run_one(active(top), shell("git reset --hard; git submodule update")).is_error
    git(top, "config", "submodule.recurse", "true")
    command = "git reset --hard --no-recurse-submodules && git -C src checkout . && git stash"
    assert not run_one(active(top), shell(command)).is_error
    assert (top / "lib/f").read_text() == "work"


# What waives the check.


@pytest.mark.parametrize(
    ("command", "harmless", "waiving"),
    [
        ("git checkout .", "git checkout", "git checkout ."),
        ("git checkout -- .", "git checkout:*", "git checkout -- *"),
        ("git checkout -- src/a.py .", "git checkout -- src/*", "git checkout --"),
        ("git checkout -f", "git checkout -*", "git checkout -f"),
        ("git checkout -p", "git checkout", "git checkout -p"),
        ("git restore --staged . -W", "git restore --staged .", "git restore --staged . -W"),
        ("git restore .", "git restore", "git restore ."),
        ("git switch -f main", "git switch", "git switch -f"),
        ("git reset --hard", "git reset", "Bash(git reset --hard:*)"),
        ("git reset -q --hard", "git reset -q", "git reset * --hard"),
        ("git clean -n --no-dry-run -f", "git clean -n", "git clean"),
        ("git stash drop", "git stash", "git stash drop"),
        ("git worktree remove -f other", "git worktree remove", "git worktree remove -f"),
    ],
)
def test_only_an_entry_that_spells_out_the_loss_waives(repository, command, harmless, waiving):
    git(repository, "worktree", "add", "-q", "trees/other")
    stash(repository, {"README.md": "put away"})
    write_files(repository, {**THEIRS, "docs/new.md": "", "trees/other/new.md": ""})
    assert code(repository, command, harmless) == "out_of_scope"
    assert code(repository, command, waiving) == "ok"


def test_a_draft_allows_what_ran_and_waives_nothing(project):
    commit_all(write_files(project, {".orchestration/.gitignore": "/ledger/\n/state/\n"}))
    ran = ["git checkout -b x", "git reset", "git stash", "git clean -n", "git apply --check x"]
    engine = HookEngine.from_workspace(project)
    engine.select_active_intent("A")
    engine.run([*map(shell, ran), write("src/b.py")])
    write_files(project, {INTENTS: cli(project, "suggest", "--only", "intents").stdout})
    commit_all(project)
    stash(project, {"README.md": "put away"})
    write_files(project, {**THEIRS, "docs/new.md": ""})
    engine = HookEngine.from_workspace(project)
    engine.select_active_intent("INT-1")
    assert all(engine.check(shell(each)) for each in ran)
    losing = "git checkout .,git reset --hard,git stash drop,git clean -f,git diff | git apply -R"
    assert {engine.check(shell(each)).code for each in losing.split(",")} == {"out_of_scope"}


# The gate's own files.

WAIVERS = ("git clean", "git reset --hard", "git checkout .")


@pytest.mark.parametrize("enforce", [True, False])
@each("""
git stash -u
git stash push -m text --include-untracked
git stash save -a text
git stash -u -- .orchestration
git -C src stash -u
git -c a=b stash -u
git stash push -u -- $paths
git add -A && git stash
cd .orchestration && git add policy.yaml && git stash
git add . && git reset --hard
git clean -fd
git reset && git clean -fd
""")
def test_git_never_takes_a_policy_that_is_not_committed(repository, command, enforce):
    write_files(repository, {POLICY: "{}"})
    assert code(repository, command, *WAIVERS, policy=Policy(enforce=enforce)) == "protected"


@each("""
git stash
git stash -k -- .
git reset --hard
git stash pop; git checkout .
""")
def test_nor_a_change_to_a_hosts_settings(repository, command):
    commit_all(write_files(repository, {".host/settings.json": "{}"}))
    engine = active(repository, intent={"commands": ["git", *WAIVERS]})
    Host(engine).protect([".host"])
    assert engine.check(shell(command))
    write_files(repository, {".host/settings.json": "hooks"})
    assert ".host/settings.json" in engine.check(shell(command)).message


def test_nor_an_unreadable_file(repository):
    write_files(repository, {".env": "secret"})
    policy = Policy(unreadable=[".env"])
    assert code(repository, "git stash -u", policy=policy) == "ok"
    assert code(repository, "git stash -a", policy=policy) == "protected"
    assert code(repository, "git clean -fdx", *WAIVERS, policy=policy) == "protected"


@each("""
git stash
git add src/b.py && git stash
git add -u && git stash
git stash push -u -- src
git clean -fd -- src
""")
def test_a_stash_that_leaves_them_alone_passes(repository, command):
    write_files(repository, {POLICY: "{}", **THEIRS, "src/b.py": "mine"})
    assert not run_one(active(repository), shell(command)).is_error
    assert (repository / POLICY).exists()


def test_a_repository_inside_does_not_stand_in_the_way_of_a_stash(repository):
    git(repository, "worktree", "add", "-q", "other")
    assert code(repository, "git stash -u") == "ok"
