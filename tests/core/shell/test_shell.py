"""What the gate makes of shell commands. Nothing here is executed."""

import json
from collections import Counter
from pathlib import Path

import pytest
from helpers import (
    READ_ONLY_SHELL,
    active,
    commit_all,
    each,
    locked,
    outside_data,
    shell,
    write_files,
)

from hookengine import Policy, Tool, ToolCall, tool


@pytest.fixture
def reader(root):
    return locked(root, policy=Policy(toolsets=READ_ONLY_SHELL))


@each(r"""
git merge-base main HEAD
git stash list
grep -rn "=>" src
ls x 2>/dev/null
echo '$(touch x)'
nl -ba f | sed -n '1,9p'
cd src && ls -la; (cd .. && pwd) || echo "no" >&2
cat <<'EOF' | wc -l⏎$(touch x)⏎EOF
cat <<EOF⏎$HOME \$(touch x) $(pwd)⏎EOF
head -n 1 $(which python) # > x
diff <(sort a) <(sort -k2,2 -t: -r b) &>/dev/null
find . -name '*.py' -not -path './.git/*' -exec grep -l foo {} + | xargs wc -l
find src -type f \( -name a -o -newer b \) -exec sed -n 1p {} \;
find . -name *.xyz | xargs -I{} head -1 {}
LC_ALL=C timeout 5 env TZ=UTC bash -c 'ls | sort | uniq -c'
for f in src/*.py; do echo "== $f"; head -3 "$f"; done
if [ -f "$f" ]; then cat "$f"; else echo none; fi
grep -l x * | while read -r f; do wc -l "$f"; done
sed -n '/def w(/,/^e/{p;=}' src/*.py
sed -E 's/[^/]*w/e/g; y/a/b/; $!d; 2a w x' f
awk 'NR>=10 && NR<=20 {print NR": "$0}' f
awk -F'|' '/a|b/ || $2 > 5 { n++; print "a > b" } END { print n / 2 }' f
rg -n --type py -e x src || true
jq '.a | map(select(.b > 1))' f.json
git -C src --no-pager log --oneline -5 -- '*.py'
git diff --stat HEAD~1 HEAD@{1}; git show HEAD:a.py; git blame -L1,5 a
git branch -a; git branch --contains x; git tag -l 'v*'; git remote -v; git config user.name
git log --grep push; git reflog; git status --short
ls {a,b}/x \⏎  -l; echo $((1 + 2)) ${HOME:-x} $'\t'; printf '%s\n' a
/usr/bin/grep x f; python --version; pip list; command -v git; date +%s; [[ -d src ]]
""")
def test_read_only(reader, command):
    assert reader.check(shell(command)).code == "ok"


@each(r"""
git diff --output=x
git log --out x
sort -ro x a
sort a --outp=x
sort --compress-program=x a
uniq a b
find . -delete
find . -fprint x
find . -exec rm {} \;
find $DIR -name x
find . -exec echo "$x" -delete -exec echo \;
echo "$(touch x)"
echo `touch x`
echo ${a#$(touch x)}
echo ${a:=1}
echo ${!a}
echo "$\⏎(touch x)"
echo $((a))
git status && rm -rf build
ls⏎rm x
ls # c \⏎rm x
ls & rm x
cat <<'EOF' | python⏎print(1)⏎EOF
cat <<EOF⏎$(touch x)⏎EOF
cat <<EOF⏎'$(touch x)'⏎EOF
cat <<EOF⏎EO\⏎F⏎touch x⏎EOF
echo $(cat <<E⏎E)⏎touch x⏎E⏎)
cat <(touch x)
echo x >| f
echo x >& f
echo x 3<> f
echo x 1<f >/dev/stdout
echo &>/dev/null touch x
cat < /dev/tcp/localhost/1
{ ls; } > f
sed -i s/a/b/ f
sed --in-pl s/a/b/ f
sed -n 'w x' f
sed 's/a/b/w x' f
sed 's/a/b/ge' f
sed -e p -e '1e id' f
sed -f script f
sed -n "$script" f
awk '{print > "x"}' f
awk 'BEGIN { system("id") }'
awk '{print | "sh"}' f
awk '{ "id" | getline }' f
awk '/"/ {print > "x"} /"/' f
awk '{ if (1) /"/; print > "x"; /"/ }' f
awk -f script f
rg --pre ./x y
xargs rm
xargs sort
xargs -I{} sh -c 'echo {}'
env -S 'touch x'
PATH=src ls
PATH=src; ls
export LD_PRELOAD=x; ls
for PATH in src; do ls; done
GIT_EXTERNAL_DIFF=x git diff
git -c core.pager=x log
git grep -O x
git stash
git stash -m list
git branch new
git branch -D x
git tag v1
git config a.b c
git config a.b --get
git remote add a b
git reflog expire --all
./ls
src/cat f
$CMD
printf -v 'a[$(touch x)]' 1
test -v 'a[$(touch x)]'
[[ 'a[$(touch x)]' -eq 1 ]]
read 'a[$(touch x)]'
ls() { touch x; }; ls
{touch,x}
date -s now
xxd a b
tree -o x
curl example.com
echo 'open
""")
def test_not_read_only(reader, command):
    assert reader.check(shell(command)).code == "handshake_required"


def test_a_file_named_like_an_option_is_seen_through_a_glob(root, reader):
    assert reader.check(shell("sort *.md"))
    (root / "-ox.md").touch()
    assert not reader.check(shell("sort *.md"))
    assert reader.check(shell("sort ./*.md"))


@pytest.fixture
def writer(root):
    write_files(root, {"src/old/keep.py": "", "src/pkg/old/x": "", "src/links/x": ""})
    (root / "src/links/out").symlink_to("../../docs")
    return active(
        root,
        ["src/**", "!src/old", "!src/new/old"],
        {"commands": ["pytest", "git commit", "./run.sh"]},
    )


@each(r"""
echo x > src/b.py 2>&1
cat <<'EOF' >> src/b.py⏎rm -rf /⏎EOF
echo x | tee -a src/b src/c >/dev/null
sed -i.bak 's/a/b/' src/a.py
sed -i '' 's/a/b/' src/a.py
cp README.md src
cp -r docs src/docs
mv src/a.py src/b.py && sed -i 1d src/b.py
mkdir -p src/{x,y}/z && cd src/x && touch f
cd src; touch b
cd src/x || exit 1; touch b
(cd docs && ls); rm -rf src/pkg src/*.pyc
rm src/*.py
find src/pkg -name '*.pyc' -delete
sort -o src/b a; uniq a src/c; chmod -x src/a.py; dd if=a of=src/d
ln -s ../README.md src/readme
bash -c 'cd src && touch b'
pytest -q | tail -5 > src/log
CI=1 timeout 60 pytest "$TESTS"
git -C . commit -m "$(cat <<'EOF'⏎Explain git push⏎EOF⏎)"
./run.sh now
""")
def test_allowed_in_scope(writer, command):
    assert writer.check(shell(command)).message == ""


@each(r"""
echo x > README.md
echo x > src/../README.md
echo x > src/links/out/x
echo x > ~/x
echo x > /tmp/x
echo x > "$f"
echo x > src/$(date)
echo $(echo x > y)
tee src/b README.md
sed -i s/a/b/ src/a.py README.md
sed -i s/a/b/ $files
sed -n 'w README.md' src/a.py
awk '{print > "README.md"}' f
perl -pi -e s/a/b/ README.md
cp src/a.py docs
cp -t docs src/a.py
cp --parents src/a.py src
cp -r src/pkg src/new
cp -r src/pkg/old src
mv README.md src/
mv src/pkg src/b && mv src/b src/new
rm -rf src
rm *.md
rm src/*/keep.py
rm src/[o]ld/keep.py
rm src/a.py && mkdir -p s*/a.py
mkdir other
mkdir -p other/../src/x
touch src/{a,../b}
cd docs && touch x
cd src/missing; touch x
cd src || touch x
! cd src && touch x
cd src | touch x
cd src & touch x
cd "$dir" && touch x
cd src; for i in 1 2; do touch x; cd ..; done
cd src && eval 'cd ..' && touch x
env -C docs touch x
find . -name y -exec rm {} +
ls | xargs rm
ln README.md src/hard
ln -s ../docs src/l && touch src/l/x
cp -r src/links src/b && touch src/b/out/x
sudo /bin/rm README.md
RM README.md
git diff --output=x
git restore README.md
git checkout main -- README.md
if true; then rm README.md; fi
""")
def test_refused_as_out_of_scope(writer, command):
    assert writer.check(shell(command)).code == "out_of_scope"


@each("""
echo x >> .orchestration/policy.yaml
cd .git && rm config
cp src/a.py .git/hooks/pre-commit
""")
def test_refused_as_protected(root, command):
    assert active(root, ["**"]).check(shell(command)).code == "protected"


@each("""
make
pytest-evil
git commit-tree x
git status; git add .
pytest && make
pytest $(make)
PATH=src pytest
sudo pytest
src/pytest
cd src && ./run.sh
bash run.sh
case x in x) make;; esac
""")
def test_opaque_commands_must_be_listed(writer, command):
    assert writer.check(shell(command)).code == "command"


def test_no_list_allows_any_opaque_command_and_an_empty_one_none(root):
    assert active(root).check(shell("make release"))
    none = active(root, intent={"commands": []})
    assert not none.check(shell("make"))
    assert none.check(shell("ls > src/list"))


@each(r"""
git push
git -C . push origin main
git -c a=b --git-dir .git push
/usr/bin/git "pu"sh
GIT.exe push
ls && (echo $(git push))
env A=1 timeout 5 nice git push
bash -lc 'eval "git push"'
echo origin | xargs git push
echo push | xargs git
find . -exec git push \;
uv run git -C . push
git $verb
$GIT push
git -c alias.p=push p
git config alias.p push
git subtree push -P a
echo 'git push' | sh
bash <<EOF⏎git push⏎EOF
python -c 'import subprocess; subprocess.run(["git", "push"])'
for r in a b; do git push $r; done
trap 'git push' EXIT
""")
def test_shell_equivalents_are_refused_without_naming_the_tool(root, command):
    decision = active(root).check(shell(command))
    assert (decision.code, decision.rule) == ("command", "shell_equivalents")
    assert "push" not in decision.message


@each("""
git stash push
git commit -m push
git commit -m "git push later"
echo git push
grep -r 'git push' docs
git checkout "$branch"
python script.py "$arg"
""")
def test_mere_mentions_are_not_equivalents(root, command):
    assert active(root).check(shell(command))


def test_an_equivalent_is_found_behind_options(root):
    tools = [
        Tool("sh", command="cmd"),
        Tool("drop", manual=True, shell_equivalents=["kubectl delete"]),
    ]
    engine = active(root, tools=tools)
    assert not engine.check(ToolCall("sh", {"cmd": ["kubectl", "-n", "prod", "delete", "pod"]}))
    assert engine.check(ToolCall("sh", {"cmd": 'kubectl get "$kind"'}))
    assert engine.check(ToolCall("sh", {"cmd": "touch a", "cwd": "src"}))
    assert not engine.check(ToolCall("sh", {"cmd": "touch src/a", "cwd": "docs"}))


def test_the_policy_extends_the_table(root):
    programs = {
        "cargo tree": "read_only",
        "yq": {"effect": "read_only", "except_options": ["-i", "--inplace"]},
        "black": "writes_operands",
        "cat": "opaque",
    }
    engine = active(root, intent={"commands": []}, policy=Policy(programs=programs))
    verdicts = {
        "cargo tree -d": "ok",
        "cargo build": "command",
        "yq .a f": "ok",
        "yq -Pi .a f": "command",
        "black -q src/a.py": "ok",
        "black docs": "out_of_scope",
        "cat f": "command",
    }
    assert {command: engine.check(shell(command)).code for command in verdicts} == verdicts


def test_a_command_over_1_mb_is_refused_by_name(root):
    assert "over 1 MB" in active(root).check(shell("echo " + "x" * 1024**2)).message


def test_commands_that_an_agent_really_ran(reader):
    rows = [json.loads(line) for line in outside_data("commands.jsonl").read_text().splitlines()]
    passed = {
        label: [bool(reader.check(shell(row["command"]))) for row in rows if row["label"] == label]
        for label in ("read_only", "mutating")
    }
    assert not any(passed["mutating"])
    assert sum(passed["read_only"]) >= 0.98 * len(passed["read_only"])


def test_commands_are_read_in_every_form(root):
    @tool(command="argv")
    def spawn(argv: list[str], cwd: Path = Path()) -> None: ...

    engine = active(root, tools=[spawn, Tool("execute_command")])
    assert engine.check(ToolCall("spawn", {"argv": ["touch", "src/a b"]}))
    assert (
        engine.check(ToolCall("spawn", {"argv": ["touch", "src/a"], "cwd": "docs"})).code
        == "out_of_scope"
    )
    assert engine.check(shell("ls \0q")).code == "invalid_arguments"
    assert not active(root, ["*/*"], tools=[spawn]).check(
        ToolCall("spawn", {"argv": ["touch", "a"]})
    )


def test_limits_are_exact(root):
    engine = active(root, policy=Policy(toolsets=READ_ONLY_SHELL))
    assert [bool(engine.check(shell(":".ljust(1024**2 + more)))) for more in (0, 1)] == [
        True,
        False,
    ]


def test_commands_that_a_coding_agent_ran_on_larger_projects(tmp_path, monkeypatch):
    """They are only judged. The labels are a model's."""
    lines = outside_data("commands_in_action.jsonl").read_text().splitlines()
    monkeypatch.setenv("HOME", "/nonexistent")
    root = write_files(tmp_path / "workspace", {"README.md": ""})
    commit_all(root)
    policy = Policy(scratch=["/tmp"], toolsets=READ_ONLY_SHELL)
    without, under = (make(root, ["**"], policy=policy) for make in (locked, active))
    verdicts = Counter()
    for row in map(json.loads, lines):
        call = shell(row["command"].replace("/workspace", str(root)))
        verdicts[row.get("expect_in_action"), under.check(call).allowed] += 1
        verdicts[row.get("label"), without.check(call).allowed] += 1
    assert verdicts["refuse", True] == verdicts["mutating", True] == 0
    assert verdicts["allow", False] <= 0.003 * verdicts["allow", True]
    assert verdicts["read_only", False] <= 0.03 * verdicts["read_only", True]


@pytest.mark.parametrize("users_shell", ["bash", "zsh"])
def test_commands_that_coding_agents_ran_in_further_repositories(
    tmp_path, monkeypatch, users_shell
):
    """They are only judged. The labels are a model's."""
    lines = outside_data("commands_more.jsonl").read_text().splitlines()
    monkeypatch.setenv("HOME", "/nonexistent")
    monkeypatch.setenv("SHELL", users_shell)
    root = write_files(tmp_path / "workspace", {"README.md": ""})
    commit_all(root)
    settings = {
        "tools": [Tool("sh", command="command", safe_when="read_only_command")],
        "policy": Policy(scratch=["/tmp"]),
    }
    without, under = (make(root, ["**"], **settings) for make in (locked, active))
    verdicts = Counter()
    for row in map(json.loads, lines):
        call = ToolCall("sh", {"command": row["command"].replace("/workspace", str(root))})
        if row.get("expect_in_action") == "allow":
            verdicts["allow", under.check(call).allowed] += 1
        if row.get("label") == "mutating":
            verdicts["mutating", without.check(call).allowed] += 1
    assert verdicts["mutating", True] == 0 < verdicts["mutating", False]
    assert verdicts["allow", False] <= 0.001 * verdicts["allow", True]
