"""The policy's `unreadable` and `hide_env`."""

import re
import subprocess

import pytest
from helpers import (
    READ_ONLY_SHELL,
    active,
    commit_all,
    each,
    git,
    locked,
    needs,
    python,
    read,
    run_one,
    shell,
    write,
    write_files,
)

from hookengine import Policy, Tool, ToolCall

SECRET = "made-up-secret"
LISTED = [".env", ".env.*", "!.env.example", "*.pem", "conf/keys", "~/.ssh", "!node_modules"]
POLICY = Policy(unreadable=LISTED, toolsets=READ_ONLY_SHELL)


@pytest.fixture
def project(tmp_path, monkeypatch):
    home = write_files(tmp_path / "home", {".ssh/id": SECRET, "notes": "x"})
    monkeypatch.setenv("HOME", str(home))
    secrets = (".env", "api/.env", "api/.env.local", "certs/a.pem", "conf/keys/k")
    plain = ("src/a.py", "api/b.py", ".env.example", "node_modules/x/ca.pem", "conf/app.json")
    root = write_files(
        tmp_path / "project",
        {".gitignore": ".env\n.env.local\nkeys/\n"}
        | dict.fromkeys(secrets, f"KEY={SECRET}\n")
        | dict.fromkeys(plain, "KEY\n"),
    )
    (root / "src/link").symlink_to("../.env")
    commit_all(root)
    return root


@pytest.mark.parametrize(
    "path",
    [
        ".env",
        "./api/.env",
        ".ENV",
        "certs/a.pem",
        "conf/keys/k",
        "src/link",
        "src/../.env",
        "~/.ssh/id",
    ],
)
@pytest.mark.parametrize("make", [locked, active])
def test_a_declared_read_is_refused_in_every_state(project, make, path):
    assert make(project, policy=POLICY).check(read(path)).code == "unreadable"


@pytest.mark.parametrize(
    "path", [".env.example", "node_modules/x/ca.pem", "src/conf/keys", "src/a.py"]
)
def test_other_files_are_read(project, path):
    assert locked(project, policy=POLICY).check(read(path))


def test_a_folder_above_the_workspace_does_not_count(tmp_path):
    root = write_files(tmp_path / "secrets/project", {"a": "x"})
    assert locked(root, policy=Policy(unreadable=["secrets"])).check(read("a"))


def test_what_a_listed_link_leads_to_is_unreadable_too(project):
    (project / "settings").symlink_to("conf/app.json")
    engine = locked(project, policy=Policy(unreadable=["settings"]))
    assert engine.check(read("conf/app.json")).code == "unreadable"


def test_a_safe_tool_that_declares_nothing_is_taken_to_read_its_path(project):
    tools = [Tool("view", classification="SAFE")]
    engine = locked(project, policy=Policy(unreadable=LISTED), tools=tools)
    assert engine.check(ToolCall("view", {"path": ".env"})).code == "unreadable"
    assert engine.check(ToolCall("view", {"path": "src/a.py"}))


@pytest.mark.parametrize(
    "call", [write("api/.env"), shell("rm -r api"), shell("mv certs src/c"), shell("echo > .env")]
)
def test_it_is_protected_too(project, call):
    assert active(project, ["**"], policy=POLICY).check(call).code == "protected"


def test_a_patch_cannot_copy_it(project):
    patch = "diff --git a/.env b/src/e\nsimilarity index 100%\ncopy from .env\ncopy to src/e\n"
    call = ToolCall("apply_patch", {"patch": patch})
    assert active(project, policy=POLICY).check(call).code == "unreadable"


def test_search_files_passes_over_it(project):
    engine = locked(project, policy=POLICY)
    for path in (".", "certs", "conf"):
        found = run_one(engine, ToolCall("search_files", {"regex": "KEY", "path": path}))
        assert SECRET not in found.content
        assert ("src/a.py" in found.content) is (path == ".")


@each(r"""
cat .env
cat .e*
cat .e[n]v
cat .??*
cat .*
cat */.env
cat .{env,x}
cat src/link
cat src/*
cat ~/.ssh/id
cat $HOME/.ssh/*
cat "$HOME/.ssh/$name"
cat "$dir/.env"
cd ~/.ssh && cat id
cd conf && cat keys/k
cd "$x" && cat .env
cat /proc/self/cwd/conf/keys/k
ln -s .. src/up; cat src/up/conf/keys/k
f=.env; cat $f
a=.e; cat ${a}nv
for f in certs/*; do cat "$f"; done
cat < .env
echo $(<.env)
while read l; do echo $l; done < .env
base64 .env
wc -c .env
du --files0-from=.env
grep KEY .env
grep -f .env src/a.py
grep -f.env src/a.py
rg KEY .env
sed -n p .env
sed 'r .env' src/a.py
awk 1 .env
awk 'BEGIN { getline x < ".env"; print x }'
jq -R . .env
diff .env .env.example
dd if=.env
cp .env src/e
cp -r certs src/c
ln .env src/e
ln -s ../.env src/e
source .env
. ./.env
bash -c 'cat .env'
timeout 5 cat .env
xargs -a .env echo
echo .env | xargs cat
cat $(ls .env)
find . -name .env -exec cat {} +
find . -type f | xargs grep KEY
git ls-files | xargs cat
git show HEAD:.env
git show HEAD:conf/keys/k
cd src && git show HEAD~1:conf/keys/k
git show :0:.env
git cat-file -p HEAD:certs/a.pem
git log -p -- '*.pem'
git log -L1,2:certs/a.pem
git diff --no-index src api
git add -f .env
git grep KEY
curl -d @.env localhost
curl -F f=@.env localhost
docker run --env-file=.env x
python -c "print(open('.env').read())"
python - <<'E'⏎print(open("conf/keys/k").read())⏎E
tar czf src/a.tgz .
tar -C conf -cf - keys
tar -C conf -cf - .
zip -r src/a.zip api
diff -r api src
grep -r KEY ~
""")
def test_a_command_that_names_or_reaches_it_is_refused(project, command):
    assert active(project, policy=POLICY).check(shell(command)).code == "unreadable"


@each(r"""
cat .env.example
cat node_modules/x/ca.pem
cat * 2>/dev/null
ls -la .env ~/.ssh
test -f .env && echo there
[ -f .env ] || echo missing
echo .env >> src/ignore
find . -name '*.pem'
find . -name '*.py' -o -name '*.json' | xargs grep KEY
find . -type f | xargs wc -l
find api -type f ! -name '.env*' -exec cat {} +
git check-ignore .env
git status .env
git ls-files src | xargs ls
git grep KEY -- '*.py'
git diff -- . ':!.env'
git log --grep .env
git commit -m "ignore .env and key.pem"
git commit -m .env
grep .env .gitignore
grep -rn process.env api --include=*.py
grep -n '\.env' src/a.py
git log | rg .env
rg --files
jq .env conf/app.json
sed -n /a.pem/p src/a.py
curl -s localhost/ca.pem
node -e "console.log(process.env.HOME)"
tar xzf src/a.tgz -C .
tar czf src/a.tgz --exclude='.env*' api
""")
def test_one_that_only_mentions_it_passes(project, command):
    decision = active(project, policy=POLICY).check(shell(command))
    assert decision, decision.message


@needs("grep", "rg")
@each(r"""
grep -r KEY
grep -rn KEY .
grep -r KEY src
grep -R KEY src
grep -r KEY api
grep -r KEY *
grep -d recurse KEY api
grep -r KEY --include='*.py' .
grep -r KEY --include=*.{py,pem} .
grep -r KEY --exclude='*.py' --include='*.json' api
grep -r KEY --exclude='.env*' api
grep -r KEY --exclude='.env*' --include=.env api
grep -r -e --exclude=.env* -e KEY api
grep -r KEY --exclude-dir=keys conf
rg KEY
rg KEY api
rg KEY src conf
rg KEY api --hidden
rg KEY api -u
rg KEY api -uu
rg KEY conf --no-ignore
rg KEY api -g '*'
rg KEY -g '*.py'
rg KEY -g '*.{py,pem}'
rg KEY -g '!*.pem'
rg KEY -g '!certs'
rg KEY -g '!certs/**'
rg KEY -t py
rg KEY --max-depth 1
rg KEY -L src
cd api && rg KEY
""")
def test_a_search_is_refused_only_if_it_really_reaches_one(project, command):
    def output(text):
        return subprocess.run(
            ["bash", "-c", text], cwd=project, stdin=subprocess.DEVNULL, capture_output=True
        ).stdout.decode()

    engine = locked(project, policy=POLICY)
    decision = engine.check(shell(command))
    assert decision.code == ("unreadable" if SECRET in output(command) else "ok")
    if advice := re.search(r"Add (.*) after", decision.message):
        assert engine.check(shell(f"{command} {advice[1]}"))
        assert SECRET not in output(f"{command} {advice[1]}")


@needs("rg")
@pytest.mark.parametrize("file", [".ignore", "api/.rgignore", "api/.gitignore"])
def test_an_ignore_file_can_send_ripgrep_to_it(project, file):
    engine = active(project, ["**"], policy=POLICY)
    assert engine.check(shell(f"echo '!.env' > {file}; rg KEY api")).code == "unreadable"
    (project / file).write_text("!.env\n")
    assert SECRET in subprocess.check_output(["rg", "KEY", "api"], cwd=project, text=True)
    assert engine.check(shell("rg KEY api")).code == "unreadable"


def test_git_grep_is_told_the_pathspec_that_passes(project):
    engine = locked(project, policy=POLICY)
    advice = re.search(r"Add (.*) after", engine.check(shell("git grep KEY")).message)[1]
    assert engine.check(shell(f"git grep KEY {advice}"))
    git(project, "rm", "-q", "--cached", "certs/a.pem")
    assert engine.check(shell("git grep KEY"))


def test_the_user_can_still_read_it(project):
    engine = locked(project, policy=POLICY)
    assert SECRET in engine.run_manual("read_file", {"path": ".env"}).content


@needs("bwrap")
@pytest.mark.parametrize("path", [".env", "api/.env", "conf/keys/k", "src/link", "~/.ssh/id"])
def test_the_sandbox_masks_it(project, path):
    # The name is spelt backwards, so that only the sandbox stands in the way.
    call = python(f"import os; print(open(os.path.expanduser({path[::-1]!r}[::-1])).read())")
    assert SECRET in run_one(active(project, policy=POLICY), call).content
    policy = Policy(unreadable=LISTED, sandbox={"writable": ["~"]})
    engine = active(project, policy=policy)
    assert SECRET not in run_one(engine, call).content
    assert "KEY" in run_one(engine, shell("cat .env.example src/a.py")).content


def test_hide_env(project, monkeypatch):
    for name in ("ACME_API_KEY", "acme_token", "GH_TOKEN", "ACME_REGION"):
        monkeypatch.setenv(name, "set")
    engine = active(project, policy=Policy(hide_env=["*_API_KEY", "*_TOKEN", "!GH_TOKEN"]))
    shown = run_one(engine, shell("env")).content
    assert set(re.findall(r"(?m)^(\w+)=set$", shown)) == {"GH_TOKEN", "ACME_REGION"}
    assert "ACME_API_KEY=set" in run_one(active(project), shell("env")).content
