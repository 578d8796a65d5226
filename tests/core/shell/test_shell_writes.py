"""Patches, downloads and git's discarding, typed into the shell. Nothing here is executed."""

import pytest
from helpers import POLICY, active, commit_all, each, git, shell, write_files

from hookengine import Policy


def diff(name):
    return f"--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-a\n+b\n"


def envelope(name):
    return f"*** Begin Patch\n*** Add File: {name}\n+x\n*** End Patch\n"


@pytest.mark.parametrize(
    "form",
    [
        "apply_patch <<'E'\n{envelope}E",
        "applypatch <<E\n{envelope}E",
        "apply_patch '{envelope}'",
        "bash -lc \"apply_patch <<'E'\n{envelope}E\n\"",
        "cat <<'E' | apply_patch\n{envelope}E",
        "git apply <<'E'\n{diff}E",
        "git apply -R --3way - <<< '{diff}'",
        "git apply given.diff",
        "git apply --stat --apply given.diff | tail",
        "cat given.diff | timeout 9 git apply",
        "echo '{diff}' | git apply",
        "printf '%s' '{diff}' | git apply",
        "printf -- '{diff}' | git apply",
        "cat > src/p <<'E'\n{diff}E\ngit apply src/p",
        "git apply --directory={folder} <<'E'\n{bare}E",
        "git -C {folder} apply <<'E'\n{bare}E",
        "cd {folder} && git apply ../given.diff",
        "patch -p1 < given.diff",
        "patch -bp 1 -i given.diff",
        "patch -d {folder} <<'E'\n{bare}E",
        "patch -d {folder} -p2 < given.diff",
        "patch {name} given.diff",
        "unknown | patch {name}",
        "patch -o {name} a given.diff",
        "patch -r {name} src/a.py given.diff",
        "curl -sSLo {name} https://x.test",
        'curl "$url" -H a:b --output {name}',
        "curl -o{name} x.test",
        "curl --data -- -o {name} x.test",
        "curl --data -H -o {name} x.test",
        "curl --dump-h {name} x.test",
        "curl -c {name} x.test",
        "curl --trace {name} x.test",
        "curl -w '%output{{{name}}}' x.test",
        "curl --output-dir {folder} -O https://x.test/a?b=/c",
        "cd {folder} && curl -O --url https://x.test/a",
        "wget -qO {name} x.test",
        "wget --output-doc={name} x.test",
        "wget -O- -a {name} x.test",
        "wget -P {folder} https://x.test/a",
        "wget -r -P {folder} x.test",
        "cd {folder} && wget x.test",
    ],
)
@pytest.mark.parametrize(("name", "code"), [("src/a.py", "ok"), ("docs/guide.md", "out_of_scope")])
def test_a_write_that_the_text_shows_is_held_to_the_scope(root, form, name, code):
    commit_all(write_files(root, {"given.diff": diff(name)}))
    folder, _, bare = name.partition("/")
    parts = {"diff": diff(name), "bare": diff(bare), "envelope": envelope(name)}
    assert active(root).check(shell(form.format(name=name, folder=folder, **parts))).code == code


@each("""
git apply --check bad.diff; git apply --cached bad.diff; patch --dry-run -p1 < bad.diff
curl -s "$url" -H "$header" --cookie a=b -o /dev/null -D - | jq .
curl -o - -w '%{http_code}' -X POST -d @a x.test
wget -qO- "$url"; wget --spider x.test; wget --version
""")
def test_forms_that_write_no_file_pass(root, command):
    write_files(root, {"bad.diff": diff("README.md")})
    assert active(root).check(shell(command))


@pytest.mark.parametrize(
    ("command", "entry"),
    [
        ("git diff | git apply -R", "git apply"),
        ("git apply missing.diff", "git apply"),
        ("git apply README.md", "git apply"),
        ("git apply --some-new-option src/ok.diff", "git apply"),
        ("sed -i s/a/b/ src/ok.diff; git apply src/ok.diff", "git apply"),
        ("cat src/ok.diff > src/ok.diff; git apply src/ok.diff", "git apply"),
        ("git apply src/ok.diff | touch src/ok.diff", "git apply"),
        ("cat src/ok.diff >&2 | git apply", "git apply"),
        ("echo -e 'a\\n' | git apply", "git apply"),
        ("patch -p $n < src/ok.diff", "patch"),
        ("patch -p1 3<<< x", "patch"),
        (f"apply_patch <<E\n{envelope('src/$name')}E", "apply_patch"),
        ("curl -OJ https://x.test/a", "curl"),
        ('curl -O "$url"', "curl"),
        ("curl -o 'src/#1' 'x.test/{a,b}'", "curl"),
        ("wget -i list", "wget"),
        ('git clean -f "$dir"', "git clean"),
        ("git add -A && git reset --hard", "git reset --hard"),
        ("git stash -u && git stash drop", "git stash drop"),
        ("git stash pop; git checkout .", "git checkout ."),
        ("touch src/.gitignore; git clean -f", "git clean"),
        ("git --work-tree=.. clean -f", "git --work-tree=.. clean"),
        ("git restore --pathspec-from-file=list", "git restore --pathspec-from-file=*"),
    ],
)
def test_what_cannot_be_known_needs_the_intent_to_name_the_command(root, command, entry):
    commit_all(write_files(root, {"src/ok.diff": diff("src/a.py")}))
    assert "Cannot tell" in active(root).check(shell(command)).message
    named = [entry, "git add", "git stash", "git clean"]
    assert active(root, intent={"commands": named}).check(shell(command)).message == ""


def test_apply_patch_needs_no_entry_but_the_others_do(root):
    engine = active(root, intent={"commands": []})
    assert engine.check(shell(f"apply_patch '{envelope('src/b')}'"))
    for command in (
        f"git apply <<< '{diff('src/a.py')}'",
        "patch src/a.py",
        "curl -o src/a x",
        "wget -O src/a x",
    ):
        assert engine.check(shell(command)).code == "command"


DISCARDING = {
    "tracked": """
        git reset --hard | git reset -q --har HEAD | git reset --hard "$rev" | git reset --merge
        | git -C src reset --hard | git checkout . | git checkout -- . | git checkout HEAD .
        | git checkout docs | git checkout -f | git checkout -qf main | git checkout '*.md'
        | git checkout main -- :/ | git restore . | git restore -SW . | git -C docs restore .
        | git switch --discard-changes main | git checkout-index -fa | git read-tree -u --reset HEAD
        | unknown git reset --hard | git-reset --hard | cd src && git checkout ..
    """,
    "untracked": "git clean -f | git clean -qfd | git clean -f docs | git -C docs clean --force",
    "ignored": "git clean -fdx | git clean -fX",
}
LOSES = {"tracked": "docs/guide.md", "untracked": "docs/new.md", "ignored": ".env"}


@pytest.mark.parametrize(
    ("kind", "command"),
    [(kind, each.strip()) for kind, commands in DISCARDING.items() for each in commands.split("|")],
)
def test_git_may_discard_only_inside_the_scope(root, kind, command):
    commit_all(write_files(root, {".gitignore": ".env\n"}))
    write_files(root, {"src/a.py": "mine", "src/new": "mine"})
    engine = active(root)
    assert engine.check(shell(command)).message == ""
    write_files(root, {LOSES[kind]: "a day of work"})
    refusal = engine.check(shell(command))
    assert (refusal.code, LOSES[kind] in refusal.message) == ("out_of_scope", True)


@each("""
git checkout main; git checkout -b topic; git checkout "$branch"; git switch main
git add -A && git checkout main
git checkout src; git checkout -f src/a.py; git checkout -- 'src/*'; cd src && git checkout -- .
git clean -n; git clean -fd src; git -C src clean -fdx; git clean -f -e docs
git reset; git reset --soft HEAD; git restore --staged .; git rm --cached README.md
git stash && pytest && git stash pop
git stash drop
""")
def test_git_commands_that_lose_nothing_outside_pass(root, command):
    commit_all(root)
    write_files(root, dict.fromkeys(["docs/guide.md", "docs/new.md", "src/a.py", "src/b"], "work"))
    assert active(root).check(shell(command)).message == ""


def test_git_is_asked_about_what_the_command_would_really_replace(root):
    commit_all(root)
    git(root, "checkout", "-qb", "docs")
    write_files(root, {"notes": "theirs", "README.md": "theirs"})
    git(root, "add", "-A")
    git(root, "commit", "-qm", "more")
    git(root, "checkout", "-q", "main")
    engine = active(root)
    assert engine.check(shell("git reset --hard docs"))
    assert "README.md" in engine.check(shell("git checkout docs -- .")).message
    write_files(root, {"notes": "untracked"})
    assert "notes" in engine.check(shell("git reset --hard docs")).message
    write_files(root, {"docs/guide.md": "staged"})
    git(root, "add", "docs")
    assert engine.check(shell("git checkout docs; git checkout ."))
    assert not engine.check(shell("git checkout HEAD ."))


def test_the_policy_and_the_rest_of_a_monorepo_are_not_discarded(root):
    commit_all(root)
    write_files(root, {POLICY: "", "README.md": "work"})
    assert active(root, ["**"]).check(shell("git clean -fd")).code == "protected"
    assert active(root / "src", ["**"]).check(shell("git reset --hard")).code == "out_of_scope"


def test_an_entry_lifts_only_its_own_intents_bounds(root):
    commit_all(root)
    write_files(root, {"README.md": "work"})
    reset = shell("git reset --hard")
    assert not active(root, intent={"commands": ["git"]}).check(reset)
    policy = Policy(modes={"narrow": {"write_scope": ["src"]}})
    engine = active(root, intent={"commands": ["git reset --hard"]}, policy=policy)
    assert engine.check(reset)
    assert engine.delegate(owned_scope=["src"]).check(reset).rule == "delegation"
    engine.set_mode("narrow")
    assert engine.check(reset).rule == "mode:narrow"
