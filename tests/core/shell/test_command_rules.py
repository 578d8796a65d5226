"""`commands.deny` and `.ask` in the policy, and the entries of an intent's `commands`."""

import pytest
from helpers import READ_ONLY_SHELL, active, codes, commit_all, each, locked, shell, write_files

from hookengine import ConfigError, Policy

DENIED = [
    "rm -rf",
    "git commit --no-verify",
    "git branch -D",
    "npm install",
    "npm run deploy",
    "gh pr merge",
    "pip install",
    "curl",
    "make release",
    "find -delete",
    "docker system prune*",
    "kubectl delete -n prod",
    "!curl localhost*",
]


def pairs(text):
    rows = [line.strip().split(" <= ") for line in text.strip().split("\n")]
    return pytest.mark.parametrize(("entries", "command"), rows)


def denying(root):
    return active(root, ["**"], policy=Policy(commands={"deny": DENIED}))


@each(r"""
rm -rf src/x
rm -fr src/x
rm -r -f src/x
rm -Rfv src/x
rm src/x --force --recursive
/bin/rm -rf src/x
ls && (cd src; echo $(rm -rf x))
bash -c 'rm -rf src/x'
sudo env A=1 nice rm -rf src/x
unknown-wrapper rm -rf src/x
f=-rf; rm $f src/x
python -c "import os; os.system('rm -rf src')"
python -c "import subprocess; subprocess.run(['rm', '-r', '-f', 'src'])"
git commit --no-verify -m x
git commit -m x --no-verify
git commit -nm x
git -C src commit -am x -n
git commit --no-verif
git commit $flags
git branch --delete --force x
npm install
npm i left-pad
npm --silent install
npm --prefix src install
npm "$verb"
npm run deploy
yarn run deploy
gh pr merge 1
gh -R a/b pr merge
gh pr -R a/b merge
pip3 install x
python -m pip install x
python3 -mpip install x
uv pip install x
uv run curl example.com
echo example.com | xargs curl
docker run img curl example.com
make clean release
find src -name x -delete
docker system prune -a
kubectl --namespace=prod delete pod x
kubectl delete pod x -nprod
""")
def test_a_denied_command_is_found_wherever_it_is(root, command):
    assert denying(root).check(shell(command)).rule.startswith("deny:")


@each(r"""
rm -r src/x
rm -f src/x
rm -f -- -r
cd src && rm -f *
pytest && git commit -m x *.py
echo rm -rf /
grep -r "rm -rf" src
docker rm -f -r x
git rm -rf src/x
git commit -m "never use --no-verify or rm -rf"
git commit -m --no-verify
git commit -mnote
git commit -m "$message"
git commit -m "$(cat <<'END'⏎Do not rm -rf, nor git commit --no-verify⏎END⏎)"
git commit -F - <<END⏎curl and $HOME⏎END
git commit -m x -- "$file"
git log -n 1
git branch -d x
npm run install
npm --silent run install
npm run build
npm test
npm view install
gh pr view merge
gh pr create --title merge --body "$body"
pip list
apt-get install curl
pytest -k curl
python -c "print('use curl')"
curl localhost:3000
make test
find src -maxdepth 1 -type l
kubectl delete pod x -n test
""")
def test_one_that_only_looks_like_it_passes(root, command):
    decision = denying(root).check(shell(command))
    assert decision, decision.message


def test_it_holds_while_locked_and_gives_the_reason(root):
    policy = Policy(commands={"deny": {"printenv": "It shows keys"}}, toolsets=READ_ONLY_SHELL)
    decision = locked(root, policy=policy).check(shell("ls; printenv HOME"))
    assert decision.code == "command"
    assert "'printenv HOME'" in decision.message
    assert "It shows keys." in decision.message


def test_an_entry_in_the_intent_does_not_lift_it(root):
    engine = active(root, intent={"commands": ["curl"]}, policy=Policy(commands={"deny": "curl"}))
    assert engine.check(shell("curl localhost")).rule.startswith("deny:")


def test_ask_asks_each_time_and_any_refusal_comes_first(root):
    asked = []
    policy = Policy(commands={"ask": {"echo": "It is loud"}, "deny": ["pwd"]})
    engine = active(root, policy=policy, approver=lambda request: not asked.append(request.reason))
    calls = map(shell, ["echo a", "echo a", "ls", "echo a; pwd", "echo a > top"])
    assert codes(engine.run(calls)) == ["ok", "ok", "ok", "command", "out_of_scope"]
    assert asked == ["It runs 'echo'. It is loud."] * 2
    assert active(root, policy=policy).check(shell("echo")).code == "approval_required"


@pytest.mark.parametrize(
    "written", [["a b", "c"], "a b\nc", {"a b": None, "c": "why"}, ["a b", {"c": "why"}]]
)
def test_the_list_may_be_written_in_several_ways(written):
    policy = Policy(commands={"deny": written})
    assert list(policy.commands.deny) == ["a b", "c"]
    assert Policy.model_validate(policy.model_dump()) == policy


@pytest.mark.parametrize(
    "commands", [["rm"], {"denied": ["rm"]}, {"deny": ["a 'b"]}, {"ask": "a, b"}]
)
def test_a_list_that_would_bind_nothing_is_an_error(commands):
    with pytest.raises(ConfigError):
        Policy(commands=commands)


@pairs(r"""
pytest * <= pytest
pytest * <= pytest -q tests
pytest:* <= pytest -q
git commit:* <= git commit -m x
Bash(npm run test:*) <= npm run test:unit
npm run test:* <= npm run test -- -u
npm run test* <= npm run test-all
pytest tests/* <= pytest tests/a/test_b.py -q
pytest tests/* <= pytest tests/*.py
git * main <= git fetch origin main
./scripts/* <= ./scripts/a.sh
* <= anything at all
git commit; !git commit --no-verify <= git commit -m x
pytest <= python -m pytest -q
pytest <= python3.12 -u -m pytest
pytest <= uv run pytest
pytest <= uv run --frozen --extra dev python -m pytest
pytest <= poetry run pytest
pytest <= .venv/bin/pytest
pytest <= .venv/bin/python -m pytest
pytest <= cd src && ../.venv/bin/pytest
pytest <= CI=1 timeout 60 python -m pytest 2>&1 | tail -5
pytest <= touch src/__init__.py && python -m pytest
python -m pytest <= python3 -m pytest
python run.py <= uv run run.py
jest <= npx jest
jest <= node_modules/.bin/jest
jest <= pnpm exec jest
npm test <= npm run test
npm test <= NODE_ENV=test npm test
npm test <= pnpm --filter x test
pnpm test <= pnpm -r run test
npm run build <= yarn workspace x build
npm run own <= pnpm own
DEBUG=1 make <= DEBUG=1 make
PYTHONPATH=* pytest <= PYTHONPATH=src python -m pytest
""")
def test_an_entry_matches(root, entries, command):
    write_files(root, {".venv/bin/pytest": "", "package.json": '{"scripts": {"own": "x"}}'})
    decision = active(root, intent={"commands": entries.split("; ")}).check(shell(command))
    assert decision, decision.message


@pairs(r"""
git commit:* <= git commit-tree x
npm run test:* <= npm run testing
pytest tests/* <= pytest tests/../x.py
pytest tests/* <= pytest tests/$x
python *.py <= python -cprint#.py
python* <= python/x.sh
python* <= pythonPATH=src make
./scripts/* <= ./scripts/../src/x
git commit; !git commit --no-verify <= git commit -m x -n
npm run *; !npm run deploy <= pnpm run deploy
!curl <= make
pytest <= python -m pytest_other
pytest <= python x.py -m pytest
pytest <= python -c x -m pytest
pytest <= uv run --with other pytest
pytest <= uv run -p src/python pytest
pytest <= npx pytest
pytest <= src/pytest
pytest <= src/.venv/bin/pytest
pytest <= PYTHONPATH=src python -m pytest
pytest <= cd src && python -m pytest
pytest <= cd src && uv run pytest
pytest <= cd "$x" && python -m pytest
ruff <= cd src && python -m ruff
ruff <= cd src/empty && touch ruff.py && python -m ruff
ruff <= cd src/empty && mkdir ruff && touch ruff/__main__.py && python -m ruff
mypy <= cd src && uv run mypy
code <= python -m code
npm install <= npm run install
npm run install <= npm install
npm run * <= pnpm curl
npm run * <= yarn publish
npm test <= NODE_OPTIONS=-r npm test
npm test <= npm --script-shell src/x test
""")
def test_an_entry_does_not_match(root, entries, command):
    planted = ("src/.venv/bin/pytest", "src/pytest.py", "src/ruff/__init__.py", "src/empty/x")
    write_files(root, dict.fromkeys(planted, "") | {"src/pyproject.toml": 'mypy = "own:main"'})
    engine = active(root, intent={"commands": entries.split("; ")})
    assert engine.check(shell(command)).code == "command"


@pairs(r"""
pytest <= PYTHONPATH=src pytest -q
pytest <= /opt/other/pytest -q
pytest <= uv run --with x pytest -q
pytest <= cd src && python -m pytest -q
uv run pytest <= pytest -q
""")
def test_a_refusal_gives_the_spelling_that_passes(root, entries, command):
    write_files(root, {"src/pytest.py": ""})
    message = active(root, intent={"commands": [entries]}).check(shell(command)).message
    assert message.endswith(f"This spelling would pass: {entries} -q")


def test_a_wildcard_does_not_vouch_for_throwing_work_away(root):
    commit_all(root)
    (root / "README.md").write_text("a day of work")
    for entry, code in (("git *", "out_of_scope"), ("git reset --hard:*", "ok")):
        engine = active(root, intent={"commands": [entry]})
        assert engine.check(shell("git reset --hard")).code == code


@each(r"""
git reset --hard
git reset -q --hard HEAD
""")
def test_a_shell_equivalent_takes_wildcards(root, command):
    toolsets = {"builtin": {"git_push": {"shell_equivalents": ["git reset --hard*"]}}}
    engine = active(root, ["**"], {"commands": ["git reset"]}, policy=Policy(toolsets=toolsets))
    assert engine.check(shell(command)).rule == "shell_equivalents"
