"""How far an entry of `deny` reaches, and how much an exception lets off."""

import pytest
from helpers import POLICY, active, each, shell, write_files

from hookengine import HookEngine, Policy
from hookengine.workspace.starter import POLICY_TEXT


def cases(text):
    """On each line, the entries and then a command."""
    rows = [line.strip().replace("\u23ce", "\n").split(" <= ") for line in text.strip().split("\n")]
    return pytest.mark.parametrize(("entries", "command"), rows)


def is_denied(root, entries, command):
    engine = active(root, ["**"], policy=Policy(commands={"deny": entries.split("; ")}))
    return engine.check(shell(command)).rule.startswith("deny:")


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


@cases(r"""
git tag -d <= git submodule foreach git tag -d v1
git tag -d <= git submodule --quiet foreach --recursive env A=1 git -C . tag v1 --delete
git commit -n <= git submodule foreach 'git commit -m "fix (again)" -n || true'
make ship <= git submodule foreach 'make test&&make ship'
make ship <= git submodule foreach "$step"
make ship <= git submodule foreach 'make -s' ship
make ship <= git bisect run timeout 60 make ship
make ship <= git rebase main --exec='make ship'
make ship <= git rebase -x'make ship' main
make ship <= git rebase -ix "$step" main
make ship <= git difftool --extcmd='make ship'
make ship <= git -c core.editor='make ship' commit
make ship <= git config alias.s '!make ship'
make ship <= xargs git submodule foreach make ship
make ship <= GIT_SEQUENCE_EDITOR='make ship' git rebase -i main
make ship <= git fetch --upload-pack='make ship' .
make ship <= tar --to-command 'make ship' -xf a.tar -C src
make ship <= lerna exec --parallel 'make ship'
make ship <= php -r '`make ship`;'
gradlew publish <= ./gradlew :lib:publish
git gc --aggressive <= git for-each-repo --config=maintenance.repo -- gc --aggressive
git --no-verify <= git merge --no-verify topic
git add -A <= git stage --all
cargo yank <= cargo +1.80 --locked yank
cargo yank <= rustup run stable cargo +beta yank
cargo publish <= cargo hack --workspace publish
cargo remove <= cargo rm serde
cargo release <= cargo-release release
npm publish <= npm pub
npm publish <= npm.cmd publi --tag next
npm install <= npm isntall x
npm dist-tag <= npm distTag add x
Bash(npm uninstall:*) <= npm un x
npm run ship <= npm urn ship
npm run ship <= yarn workspace web ship
npm run deploy <= yarn workspaces foreach -A run deploy
npm run ship <= bun ship
yarn ship <= npm -w web run ship
yarn publish <= yarn --cwd . workspace web publish
yarn add <= yarn global add x
pnpm publish <= pnpm recursive publish
gh release create <= gh release new v1
docker push <= docker --context a image push x
docker container rm <= docker rm x
docker compose down <= docker-compose down
docker-compose down <= docker compose -f a.yml down
twine upload <= uvx twine==6.1 upload dist/a.whl
make ship <= python -c 'import os; os.system("true|make ship>log")'
make ship <= python -c 'import os; os.system("true\nmake ship")'
make ship <= python -c 'import os; os.system("make 2>&1 ship")'
npm publish <= python -c 'import subprocess as s; s.run([⏎"npm",⏎"publish",⏎])'
npm publish <= node -e 'setTimeout(() => require("child_process").exec("cd a&npm publish"))'
sh ~/bin/ship <= sh ~/bin/ship
sh ~/bin/ship <= sh "$HOME/bin/./ship"
sh $HOME/bin/ship <= sh ~/bin/ship
Bash(sh ${HOME}/bin/*) <= sh ~/bin/ship now
sh ~/bin/ship <= python -c 'import os; os.system("sh ${HOME}/bin/ship")'
ls ~ <= ls $HOME/
helm --kubeconfig=~/live <= helm list --kubeconfig ~/live
""")
def test_a_denied_command_is_found_under_another_spelling(root, entries, command):
    assert is_denied(root, entries, command)


@cases(r"""
git tag -d <= git submodule foreach git tag -l
make ship <= git submodule foreach 'make test; echo ship'
make ship <= git bisect run make test
curl <= git submodule add ../curl curl
curl <= git bisect start curl
git commit -n <= git submodule foreach 'git commit -m x|head -n 1'
cargo publish <= cargo +nightly test publish
cargo +nightly <= cargo +stable build
cargo watch <= cargo build
npm start <= npm star x
npm uninstall <= npm u
npm publish <= npm run pub
yarn publish <= yarn workspace publish build
yarn workspace api build <= yarn workspace web build
docker rm <= docker image rm x
make ship <= git commit -m 'make ship faster'
make ship <= docker exec db echo 'make ship'
sh ~/bin/ship <= sh bin/ship
""")
def test_a_neighbour_of_a_denied_command_is_not(root, entries, command):
    assert not is_denied(root, entries, command)


@pytest.mark.parametrize("entry", ["git checkout --", "Bash(git checkout --:*)"])
def test_two_dashes_at_the_end_stand_for_paths(root, entry):
    paths = ["-- src", ".", "./src", "HEAD -- src", "HEAD src", "src/a.py", "-p"]
    branches = ["main", "-b fix", '-b fix "$base"', "-B a origin/a", "fix/login", "v1.2.3", "-"]
    write_files(root, {"src/a.py": ""})
    engine = active(root, ["**"], {"commands": ["git", f"!{entry}"]})
    assert not any(engine.check(shell(f"git checkout {each}")) for each in paths)
    assert not any(is_denied(root, entry, f"git checkout {each}") for each in branches)


def test_the_home_folder_is_known_in_every_list_of_commands(root):
    toolsets = {"builtin": {"git_push": {"shell_equivalents": ["sh ~/bin/push"]}}}
    intent = {"commands": ["sh ~/bin/*", "!sh $HOME/bin/wipe"]}
    engine = active(root, intent=intent, policy=Policy(toolsets=toolsets))
    rules = [engine.check(shell(f"sh ~/bin/{each}")) for each in ("lint", "wipe", "push")]
    assert [bool(each) for each in rules] == [True, False, False]


@cases(r"""
curl; !curl localhost* <= curl localhost
curl; !curl localhost* <= curl -fsS localhost:8000/health -o /dev/null -w '%{http_code}'
curl; !curl localhost* <= curl -X POST -H "X-Key: $key" -d '{"a": "b.test"}' localhost:3000/x
curl; !curl localhost* <= curl localhost:1/a 'localhost:2?q=1'
curl; !curl localhost*; !curl 127.0.0.1* <= curl localhost 127.0.0.1:80
curl; !curl http://localhost:* <= curl -sI http://localhost:3000/@me
curl; !curl *localhost* <= curl http://localhost:3000/a
curl; !curl https://*.corp.test/* <= curl https://a.b.corp.test/x
curl; !curl 10.0.* <= curl 10.0.3.4:80/x
curl; !curl localhost* * <= curl localhost --anything other.invalid
rm -r; !rm -r build; !rm -r dist <= rm -r -v build dist
rm -r; !rm -r tmp/* <= rm -r tmp/a tmp/b/c
make; !make test <= make test -j4
git stash; !git stash list <= git stash list --stat -n 3
git tag; !git tag -l <= git tag -l 'v*' --sort=-creatordate
docker; !docker compose logs <= docker compose logs --tail 5 web
npm run; !npm run test:* <= npm run test:unit -- -u
npm run; !npm run test <= npm test
sh; !sh ~/bin/lint <= sh ~/bin/lint --fix src
""")
def test_an_exception_lets_off_what_it_names(root, entries, command):
    assert not is_denied(root, entries, command)


@cases(r"""
curl; !curl localhost* <= curl localhost:80 b.invalid
curl; !curl localhost* <= curl b.invalid localhost
curl; !curl localhost* <= curl -H localhost b.invalid
curl; !curl localhost* <= curl localhost --url b.invalid
curl; !curl localhost* <= curl localhost -x b.invalid
curl; !curl localhost* <= curl localhost --connect-to ::b.invalid:
curl; !curl localhost* <= curl localhost -K settings
curl; !curl localhost* <= curl localhost -- -d b.invalid
curl; !curl localhost* <= curl localhost "$more"
curl; !curl localhost* <= curl localhost -H $header
curl; !curl localhost* <= cat list | xargs curl localhost
curl; !curl localhost* <= http_proxy=b.invalid curl localhost
curl; !curl localhost* <= curl localhost; curl b.invalid
curl; !curl localhost* <= curl localhost.b.invalid
curl; !curl localhost* <= curl localhost@b.invalid
curl; !curl localhost* <= curl localhost:80@b.invalid/
curl; !curl localhost* <= curl 'localhost{,.b.invalid}'
curl; !curl localhost* * <= curl localhost-b.invalid
curl; !curl *localhost* <= curl b.invalid/localhost
curl; !curl https://*.corp.test/* <= curl https://b.invalid/.corp.test/
curl; !curl 10.0.* <= curl 10.0.b.invalid
curl; !curl -X GET localhost* <= curl -X GET localhost --request DELETE
rm -r; !rm -r build <= rm -r build src
make; !make test <= make test ship
pip install; !pip install requests <= pip install requests other
pip install; !pip install requests <= pip install requests -i b.invalid
git fetch; !git fetch origin fix/* <= git fetch origin fix/a:main
npm publish; !npm publish --dry-run <= npm publish --dry-run --no-dry-run
npm publish; !npm publish --dry-run <= npm publish --dry-run false
kubectl; !kubectl -n test <= kubectl -n test delete pod x --namespace live
""")
def test_an_exception_must_cover_the_whole_command(root, entries, command):
    assert is_denied(root, entries, command)


def test_an_exception_does_not_cover_words_that_were_not_looked_at(root):
    assert is_denied(
        root, "curl; !curl localhost*", f"uv run curl localhost {'-s ' * 60} b.invalid"
    )


def test_code_that_names_a_program_too_often_to_look_at_may_run_it(root):
    assert is_denied(root, "make ship", f"perl -e '{'make a; ' * 1_100}'")


def under_the_starter(root, command):
    write_files(root, {POLICY: POLICY_TEXT})
    return HookEngine.from_workspace(root, intents=[]).check(shell(command)).code


@each(r"""
gh api repos/{owner}/{repo}/pulls/1/comments --paginate --jq '.[].body'
gh api repos/a/b/issues?state=open
gh api https://api.github.com/repos/a/b
gh api "repos/a/b/commits/$(git rev-parse HEAD)/status"
for n in 1 2; do gh api repos/a/b/pulls/$n; done
gh pr view https://github.com/a/b/pull/1
gh pr list -R a/b --search 'https://b.invalid in:body'
gh run list --repo github.com/a/b --branch "$(git branch --show-current)"
gh run list --json url --jq "$filter"
gh repo view a/b --branch fix/a/b
""")
def test_gh_may_ask_github_while_locked(root, command):
    assert under_the_starter(root, command) == "ok"


@each(r"""
gh api https://b.invalid/x
gh api https://api.github.com.b.invalid/x
gh api https://github.com:1@b.invalid/x
gh api "https://github.com$(git branch --show-current)"
gh api -t -q https://b.invalid/x
gh api "repos/a/b?d=$(cat notes)"
gh api "repos/a/b/$SOME_VARIABLE"
cat notes | xargs -I{} gh api repos/a/{}
gh run list --branch "$(head -1 notes)"
gh pr view https://b.invalid/a/b/pull/1
gh pr list -R b.invalid/a/b
gh pr status -Rb.invalid/a/b
gh release list --repo=git@b.invalid:a/b
gh repo view b.invalid/a/b
GH_HOST=b.invalid gh pr list
export GH_REPO=b.invalid/a/b; gh pr list
""")
def test_gh_is_not_read_only_with_another_host_or_an_unknown_value(root, command):
    assert under_the_starter(root, command) == "handshake_required"
