"""Arguments are read as the program and the shell read them. Nothing here is executed."""

import pytest
from helpers import READ_ONLY_SHELL, active, commit_all, each, git, locked, shell, write_files

from hookengine import Policy
from hookengine.core.shell import writers


@pytest.fixture
def reader(root):
    return locked(root, policy=Policy(toolsets=READ_ONLY_SHELL))


@pytest.fixture
def writer(root):
    return active(root, ["src/**", "!src/old"], {"commands": ["pytest"]})


@each(r"""
rg -uuS --glob '!x' --glob="$g" -e "$x" -A3 -- -foo "$dir"
rg -g *.md x | sort
fd -He py -d2 x; fdfind --type f; tree -aL 2 -I 'a|b' --dirsfirst; tree -L2
file -b --mime-type a; base64 -d -w0 a; cksum a; whereis -b git; getconf PAGESIZE; arch
diff -u "$a" "$b"; diff -rq --exclude=x a b
xxd -ps -c 8 -l16 a; xxd -r -p - -; xxd -- a; xxd -s +3 a /dev/stdout
uniq -c a; uniq a -; sort a -k1; sed -n -e p a -e '$='; sed ':a;N;$!ba' a
printf -- '%s %5.2f%%\n' a 1; printf -; printf '---\n'; printf
[[ -f a && ( $x == "]]" || a < b ) ]] && [[ 1 -lt 2 ]]; [[ $x =~ ^(a|b)$ ]] 2>/dev/null
[[ -d src &&⏎ -d docs ]]
test -f *.md; [ -n "$x" ]
sh -c 'ls {a,b} | wc -l'; dash -c 'cd src && ls'
x=1; DIR=src; ls $DIR; read -r a b; for F in a; do git log; done
export LC_ALL=en_US.UTF-8 TZ="$zone"; NO_COLOR=1 PAGER=cat env COLUMNS=200 git log
git log -n 5 -S x --format='%h %s' --author="$me" --stat --oneline -- "$file" -x
git grep -nie -x -A2 -- src; git blame -wL1,2 a; git shortlog -sn; git cat-file -p HEAD
git merge-base HEAD "$b"; git ls-files -o --exclude-standard; git describe --tags; git --version
git stash show -p; git remote get-url a; git submodule; git reflog -5 HEAD; git reflog show x
git symbolic-ref --short HEAD; git branch --merged main; git config --get-regexp a; git tag
npm --version; cargo --version; pytest --version; pip show -f x; date -u -d now +%F
""")
def test_read_only(reader, command):
    assert reader.check(shell(command)).code == "ok"


@each(r"""
rg --some-new-option x
rg --pre=x y
rg -z x
rg -e
rg -e $x
rg "$x"
rg -"$x"
fd -x rm
fd -l
tree -R
tree -Lo 1 x
tree --charset -- -o x
file -C
file -p a
base64 -o x a
base64 a b
base64 -- $files
base64 */*
cksum -h x a
diff -l a b
whereis 'a;touch x'
whereis "$x"
getconf -v x y
arch -arm64 ls
arch -e A=1 ls
xxd -ps a b
xxd -r -ps - b
xxd -cols 8 a b
xxd -- a -b
xxd -c $n a
xxd a $b
xxd -R always a
xxd "$a"
uniq a -c
uniq -- $files
sed 'w x' -e p
sed -l 'w x' p
sed 'b x;a\⏎w x'
sed ':x;s/a⏎w x/b/'
date 0101
date +%s 0101
hostname x
printf -- %n PATH
printf '%5ln' x
printf -vx a
printf "$format"
set -a
export -n x
export "$x"
read -a x
read x -d PATH
test $x
test "$x" "$y"
test -R 'a[1]'
[[ ']]' && ls -eq 'a[$(touch x)]' ]]
[[ \]] && ls -eq 'a[$(touch x)]' ]]
[[ a && 'a[$(touch x)]' -gt 1 ]]
[[ 1 -ne $x ]]
[[ -v 'a[$(touch x)]' ]]
[[ a =~ ( ]] ) ]]
[[ a =~ (b #) ]]; touch x⏎) ]]
[[ a =~ b|]] && ls ]]
[[ $(touch x) ]]
[[ a ]] > x
[[ a
'[[' a ]]
sh -c '[[ a > x ]]'
sh -c "echo \$'\\' ; touch x #'"
sh -c 'a+=b'
sh -c 'UNKNOWN=1 :; git log'
UNKNOWN=1 ls
UNKNOWN=1 bash -c ''
env UNKNOWN=1 timeout 1 npm --version
env -i ls
env -u HOME git log
UNKNOWN=1; export UNKNOWN; ls
UNKNOWN=1 eval ls
LC_ALL=zh_CN.GBK⏎ls
LC_ALL="$x" ls
TERM=../x ls
ALREADY_EXPORTED=1; ls
for ALREADY_EXPORTED in a; do ls; done
read ALREADY_EXPORTED
path=src; ls
git log --some-new-option
git log --grep -- --output=x
git log -S -- --output=x
git log --format=%G?
git log --format="$f"
git for-each-ref --sort=signature
git show --remerge-diff
git status --help
git status "$x"
git cat-file --textconv HEAD:a
git symbolic-ref -- refs/heads/main -x
git symbolic-ref -d HEAD
git remote -v add a b
git remote -- add -a -b
git reflog drop
git reflog "$x"
git stash list --output=x
git submodule --quiet foreach ls
git branch -- -x
git -C "$dir" status
cd "$dir" && git status
git --git-dir=x status
git --paginate
git-log
""")
def test_not_read_only(reader, command, monkeypatch):
    monkeypatch.setenv("ALREADY_EXPORTED", "")
    assert reader.check(shell(command)).code == "handshake_required"


@pytest.mark.parametrize(
    ("program", "file"),
    [("npm", ".npmrc"), ("rustc", "rust-toolchain.toml"), ("pytest", "conftest.py")],
)
def test_a_version_query_is_opaque_beside_a_file_that_it_obeys(root, reader, writer, program, file):
    assert writer.check(shell(f"touch src/{file}; cd src; {program} --version")).allowed is (
        program == "pytest"
    )
    write_files(root, {f"src/{file}": "", "src/deep/x": ""})
    assert reader.check(shell(f"{program} --version"))
    assert not reader.check(shell(f"cd src/deep && {program} --version"))


@each(r"""
UNKNOWN=1 pytest
UNKNOWN=1 timeout 9 env -i OTHER=2 pytest
export UNKNOWN=1; pytest | tail -5; mkdir src/x; printf a; sed -i 1d src/a.py
UNKNOWN=1 bash -c 'pytest | head'
UNKNOWN=1 pytest | sort
chmod src/a.py -w; chmod -R -w,u+x src/a.py; chmod -- -w src/a.py; chown me src/a.py
touch src/b -r README.md
xxd -r -ps README.md src/b
sh -c 'mkdir -p src/{a,b}'
sh -c 'cd src && touch b >/dev/null 2>&1'
cd src; touch b.py; rm *.py
cd src; touch ./-i; sed s/a/b/ ./*
touch src/HEADER; git -C src status
cp -r docs src/docs && git status
""")
def test_allowed(root, writer, command):
    commit_all(root)
    assert writer.check(shell(command)).message == ""


@each(r"""
UNKNOWN=1 git log
UNKNOWN=1 timeout 1 sort a > src/b
export UNKNOWN=1; npm --version
UNKNOWN=1 sh -c 'npm --version'
env -i bash -c ls
env - bash -c ls
env -u PATH timeout 1 sh -c ls
export PATH=src
cd src && chmod ../README.md -w
chmod -w README.md src/a.py
chmod +x -- -w
chmod README.md -644
xxd -ps src/a.py README.md
sh -c 'mkdir -p {src/a,src/b}'
sh -c 'eval "touch {src/a,src/b}"'
sh -c 'echo `touch {src/a,src/b}`'
sh -c 'cd src &>/dev/null; touch b'
sh -c 'time cd src && touch b'
dash -c 'pushd src; touch b'
sh -c 'builtin cd src; touch b'
sh -c 'touch src/a 10>/dev/null'
sh -c 'echo > s*/a.py'
sh -c 'touch src/{a,old}'
cd src; touch ./--in-place; sed s/a/b/ ../README.md *place
cd src; for i in 1 2; do sed s/a/b/ ../README.md *i; touch ./-i; done
cd src; sort ../README.md *x | touch ./-ox
cd src; cat <(sed s/a/b/ ../README.md *i) <(touch ./-i)
cd src; mkdir of=..; touch of=../README.md; dd o*/R*
cd src; mv a.py ./-i; sed s/a/b/ ../README.md ?i
cd src; cp -r ../docs/. d; sed s/a/b/ ../README.md *
cd src; touch rm; env ?m ../README.md
mkdir src/d; touch src/d/old; touch src/o*
echo x > src/HEAD; git -C src status
cp -r docs src/r; cd src/r && git status
arch -arm64 rm README.md
""")
def test_refused(writer, command):
    assert writer.check(shell(command)).code in ("command", "out_of_scope")


@each("""
arch -arch arm64 rm README.md
ionice -c3 rm README.md
taskset -c 0 chrt -b 0 busybox rm README.md
bash <<'E'⏎rm README.md⏎E
echo 'rm README.md' | sh
/usr/lib/git-core/git-rm README.md
git -c a.b=c rm README.md
""")
def test_a_write_is_seen_through_an_opaque_wrapper(root, command):
    assert active(root).check(shell(command)).code == "out_of_scope"


def test_on_bsd_an_option_after_a_path_may_be_a_path(writer, monkeypatch):
    monkeypatch.setattr(writers, "_MAY_BE_BSD", True)
    assert writer.check(shell("touch -r README.md src/b; chmod -w src/b"))
    assert "follows a path" in writer.check(shell("touch src/b -r README.md")).message


@each("""
ionice bash -c 'git push'
unknown --flag sh -c 'g""it pu""sh'
unknown env -S 'git push'
unknown python3.12 -c 'import os; os.system("git push")'
unknown sh -c "git push $remote"
unknown sh -c 'f() { git push; }; f'
echo git push | unknown sh
unknown -c 'git push'
unknown --run='ls; git push'
hyperfine 'git push'
unknown xargs git
/usr/lib/git-core/git-push
unknown git-push
python -c 'import os; os.system("git-push")'
git for-each-repo --config=a push
""")
def test_an_equivalent_is_found_however_it_is_wrapped(root, command):
    assert active(root).check(shell(command)).rule == "shell_equivalents"


def test_an_equivalent_is_found_after_many_arguments(root):
    assert active(root).check(shell(f"unknown {'-v ' * 99} git push")).rule == "shell_equivalents"


@each("""
docker exec box sh -c "cd $dir && rm -rf /build"
gh pr create --body 'git push later'
uv run python script.py 'git push'
npm rm package
""")
def test_what_an_unknown_program_is_given_is_not_taken_for_more(root, command):
    assert active(root).check(shell(command))


class TestRepositories:
    @pytest.fixture(autouse=True)
    def repository(self, root):
        commit_all(root)

    def test_one_found_through_a_dot_git_is_trusted(self, root, reader, tmp_path):
        commit_all(write_files(root / "src/clone", {"f": ""}))
        git(root, "worktree", "add", "src/tree")
        for folder in ("src", "src/clone", "src/tree", ".git", tmp_path):
            assert reader.check(shell(f"git -C {folder} status"))

    @each("""
    git -C src/r status
    git -C src -C r/refs log
    cd src/r && git log
    env -C src/r git log
    git -C src/link log
    """)
    def test_a_bare_layout_is_not(self, root, reader, command):
        write_files(root, {"src/r/HEAD": "ref: refs/heads/m", "src/r/refs/x": ""})
        (root / "src/link").symlink_to("r/refs")
        assert not reader.check(shell(command))

    def test_nor_is_one_whose_own_folder_a_scope_could_cover(self, root, reader):
        git(root, "init", "-q", "--separate-git-dir", "src/meta", "docs")
        assert not reader.check(shell("git -C docs status"))

    @pytest.mark.parametrize(
        ("key", "value", "file"),
        [
            ("include.path", "../src/more", "src/more"),
            ("core.hooksPath", "src", "src/post-index-change"),
        ],
    )
    def test_nor_one_that_obeys_a_file_in_the_workspace(
        self, root, reader, writer, key, value, file
    ):
        git(root, "config", key, value)
        assert reader.check(shell("git status"))
        assert not writer.check(shell(f"touch {file}; git status"))
        write_files(root, {file: ""})
        assert not reader.check(shell("git status"))


@pytest.mark.parametrize(
    ("command", "with_gnu", "with_bsd"),
    [
        ("cp -R template/src/ .", True, False),
        ("cp -R template/src .", True, True),
        ("cp -R template/src/ src", True, True),
        ("cd src; sed -i p 'w ../README.md' a.py", True, False),
        ("sed -i .bak s/a/b/ src/a.py", False, True),
        ("sed -i s/a/b/ src/a.py", True, True),
        ("sed -i '' s/a/b/ src/a.py", True, True),
        ("sed -i -e s/a/b/ src/a.py", True, True),
        ("sed -i .bak s/a/b/ README.md", False, False),
    ],
)
def test_cp_and_sed_are_read_as_the_system_would(root, monkeypatch, command, with_gnu, with_bsd):
    write_files(root, {"template/src/README.md": "", "src/a.py": ""})
    for is_bsd, passes in ((False, with_gnu), (True, with_bsd)):
        monkeypatch.setattr(writers, "_MAY_BE_BSD", is_bsd)
        assert bool(active(root, intent={"commands": []}).check(shell(command))) == passes
