"""Exactly what the analysis finds in a command, where a verdict alone would hide a slip.

Each row is a command, then `=>` and its findings. `C:`, `E:` and `F:` are writes of a file's
content, of a name, and of a folder. `+` keeps the content, `~` edits it, and `<` names a source.
"""

import pytest
from helpers import commit_all, write_files

from hookengine import Policy
from hookengine.core.command_patterns import command_pattern
from hookengine.core.shell.allow_rules import names
from hookengine.core.shell.analysis import analyze
from hookengine.core.shell.deny_rules import may_run
from hookengine.workspace.disk import Workspace

FILES = {
    "src/a": "",
    "src/b": "",
    "docs/g": "",
    "top": "",
    "edit": "--- a/src/a\n+++ b/src/a\n@@ -1 +1 @@\n-a\n+b\n",
    "make": "--- /dev/null\n+++ b/docs/n\n@@ -0,0 +1 @@\n+b\n",
    "drop": "--- src/a\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n",
    "flat": "--- top\n+++ top\n@@ -1 +1 @@\n-a\n+b\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+b\n",
    "move": "diff --git a/top b/docs/t\nrename from top\nrename to docs/t\n",
    "copy": "diff --git a/top b/docs/t\ncopy from top\ncopy to docs/t\n",
    "made": "diff --git a/src/a b/src/a\nindex 1..2\n--- a/src/a\n+++ b/src/a\n@@\n-a\n+b\n",
}
PROGRAMS = {
    "tool": "opaque",
    "tool show": {"effect": "read_only", "except_options": ["-w", "--write"]},
    "fmt2": "writes_operands",
}
BEGIN = "*** Begin Patch⏎"
END = "⏎*** End Patch"

ROWS = rf"""
echo > a; echo >> b; echo 2> c; echo >| d => C:a C:b+ C:c C:d
cd src; echo > a* => C:src/a
cat 0< top; cat < <(ls); ls >&-; ls 2>&1; ls >&2 =>
cat 3< <(ls) => opaque
cat < /dev/udp/x/1 => opaque
cat < "$f" => opaque
cat < /dev"$f" => opaque
cat < src/"$f" =>
cat <&3 => opaque
cat <&1 => opaque
ls >&3 => opaque
ls >&"$n" => unknown
cat top - -n "$x" && cd src && head a && sed p b => read:top read:src/a read:src/b
{{ cd src; }} && touch a => C:src/a+
{{ ! cd src; }} && touch a => C:a+ C:src/a+
! (cd src) && touch a => C:a+
if true; then cd src; fi; touch a => C:a+ C:src/a+
if touch a; then :; elif touch b; then touch c; fi => C:a+ C:b+ C:c+
until false; do touch a; done => C:a+
for f in $(touch a); do :; done => C:a+
[[ ( a ) && -n $(touch a) ]] => C:a+
[[ -R a ]] => opaque inline
cat <<E; [[ a &&⏎ b ]]⏎E => unparsed
[[ a ]\⏎] && b ]] => unparsed
((a)) => opaque inline
cd -- src && touch a => C:src/a+
cd src/.. && touch a => C:a+
cd src; cd /nowhere && touch a => C:/nowhere/a+
cd none/../src && touch a => C:src/a+ C:none/../src/a+
cd none; touch a => C:a+ C:none/a+
cd; touch a => unknown
cd -; touch a => unknown
cd -P && touch a => unknown
cd src docs; touch a => unknown
cd src"$x" && touch a => unknown
pushd src; popd x && touch a => unknown
eval touch "{{a,b}}"; eval -- cd src && touch c => C:a+ C:b+ C:src/c+
eval "$x" && touch a => C:a+ opaque
sh -c ls; eval 'touch {{a,b}}' => C:a+ C:b+
dash -c ls; pushd src && touch a => C:src/a+
sh -c 'pushd src && touch a' => C:src/a+ C:a+ opaque
dash -c 'cat <<E⏎$(touch {{a,b}})⏎E' => C:{{a,b}}+
touch "a\"\$\\\b" "c\⏎d" e$ $'f\\g' => C:a"$\\b+ C:cd+ C:e$+ C:f\g+
touch $'\x41' => C:A+
echo `echo \`touch a\`` => unparsed
echo $[a] => unparsed
echo $((a[0])) => unparsed
rg x src/"$@" => opaque
rg x src/"$1" =>
cat <<E $(ls⏎)⏎E => unparsed
echo $(ls); cat <<E⏎Ex⏎E =>
cat <<-E⏎<tab>a⏎<tab>E⏎touch a => C:a+
cat <<E⏎<tab>E⏎touch a⏎E =>
cat <<-E⏎a\⏎E => unparsed
cat <<E⏎a\\⏎E⏎touch a => C:a+
cat <<E⏎a\\\⏎E⏎touch a⏎E =>
touch x{{1..3}}y {{a,{{b,c}}}}d {{}} => C:x1y+ C:x2y+ C:x3y+ C:ad+ C:bd+ C:cd+ C:{{}}+
touch {{a}}{{b,c}} => unparsed
touch {{a..c}} => unparsed
touch {{{{a,b}} => unparsed
touch {{{{a,b}}}} => unparsed
rm src/* => E:src/a E:src/b
cd src && rm [*] => unknown
cd "$d" && rm /nowhere/x* => E:/nowhere/x*
cd "$d" && rm * => unknown
rm src/a\*? => E:src/a*?
cp top src/* => unknown
cp top do* => E:docs/top<top
touch x; cp top do* => C:x+ unknown
cp top new; cp top docs/; cp -T top docs => E:new<top E:docs/top<top E:docs<top
cp top src/a new; cp -t n top => E:new/top<top E:new/a<src/a E:n/top<top
cp -r src/ docs; cp -r src/.. docs => E:docs/src<src/ E:docs/.<src/..
cp top =>
cp src/"$a" => unknown
cp src/"$a" docs => unknown
cp top /dev/null =>
rm /dev/null => E:/dev/null
mkdir -p n/m; cp top n => F:n/m+ E:n/top<top E:n<top
rm -r src; cp top src => E:src E:src/top<top E:src<top
ls | cp top docs => E:docs/top<top
rmdir docs | cp top docs => E:docs E:docs/top<top E:docs<top
mv top new => E:new<top E:top+
install -m 644 top new; install -d a/b => E:new<top F:a/b+
ln top new => E:new E:top+
ln -s ../top => E:./top
ln -sn top docs => C:docs E:docs/top
ln -s top new; echo > a => E:new C:a unknown
echo > a | ln -s top new => C:a E:new/top E:new unknown
mkdir -p ./../x; mkdir a/../b => F:./../x+ F:a/../b+
mkdir --frob a => unknown
tee a; tee -a b => C:a C:b+
tee --frob => unknown
truncate -s 0 a; rmdir b; unlink c => C:a E:b E:c
chmod -R -w a; chown me b; chmod -w -- -x => E:a+ E:b+ E:-x+
chown src/* top => E:src/a+ E:src/b+ E:top+
dd if="$x" of=a => C:a
dd if=$x => unknown
dd o"$x" => unknown
sort -o a; uniq top b; xxd top c => C:a C:b C:c
sort -o a $x => unknown opaque
sort --out=a $x => unknown opaque
sort -ko $x => opaque
sort $x -- -o => opaque
uniq src/* => C:src/a C:src/b
uniq src/[a] => opaque
uniq --frob => opaque
xxd src/[a] => opaque
xxd -c src/* => opaque
xxd -c 8 src/"$f" =>
perl -pi -e x a; perl -i script b; perl -i -E x c => E:a~ E:b~ E:c~ opaque inline
perl -i -Mx a => unknown opaque inline
sed -i.b p a => E:a~ E:a.b
sed -i'x/*' p a => E:a~ E:ax/* unknown
sed -n -i '' p => E:p~
sed -i -f script a => E:a~ opaque
sed --in-place $x => unknown opaque
sed -I x => unknown opaque
sed -ei $x => opaque
sed top -e p => read:top
sed -n 'W  a' => C:a
sed -n 'r w a⏎#w b⏎2q5;\,w c,p;/[/]w d/p;s/a\/w e/[/' =>
sed -n 'sXaXbX;X' => opaque inline
sed -n 's[a[b[' => opaque inline
sed -n 's/a' => opaque inline
awk '{{ print > "a" }}' => C:a opaque inline
awk -i inplace p => unknown opaque
awk '{{ getline x < "f" }}' => opaque inline
awk '{{ getline; n = a < b }}' =>
awk 1 /inet/tcp/0/x/1 => opaque inline
awk "$p"x => opaque
awk x"$p" => opaque inline
awk '{{ n = a / 2; print "|" / b }}' =>
awk '{{ n = a[1] /2; print "a|b" }}' =>
awk '{{ print /"/; system("x"); x = /"/ }}' => opaque inline
awk '{{ n = a /2; system("x"); n = b/ 2 }}' => opaque inline
awk 'BEGIN {{ print 1 #⏎; }} $1 > 2' => opaque inline
find -H -P -E src docs -delete => E:src E:docs
find -delete => E:.
find -L src -delete => unknown
find src -follow -delete => unknown
find . -fprint a -fprintf b %p => C:a C:b
find . -fprintf b $x => C:b opaque
find . -fls => unknown
find . -name $x => opaque
find . -name "$x" ! -name src/* =>
find . -name [a]* -o -name [t]* => opaque
find . -name => opaque
find . -print"$x" => opaque
find . -frob => opaque
find . -exec echo + \; -fprint a => C:a
find . -exec echo {{}} + -fprint a => C:a
find . -exec echo {{}} x -fprint a \; =>
find . -exec uniq {{}} + => unknown
find . -exec uniq {{}} \; =>
find . -exec rm {{}} \; => unknown
find . -exec touch a \; => C:a+
find . -execdir touch a \; => unknown
command -v rm; command -V rm =>
command -p rm a => E:a
command -x rm a => opaque inline
env - A=1 B=2 rm a => E:a variable
env -u "$x" bash -c ls => opaque variable
env -u X bash -c ls => variable
env -C src -C docs rm a => opaque inline
env TZ=a =>
xargs -I% rm src/%a%; xargs => unknown
xargs -i rm {{}} => unknown
xargs -I% rm a; xargs -i% rm b => E:a E:b
xargs -I% -n1 sort => opaque
xargs -I% -L1 sort => opaque
xargs -I% --max-args=1 sort => opaque
xargs -I% --max-lines sort => opaque
xargs -I "$x" rm a => opaque inline
timeout $t rm a => opaque inline
timeout 1$t rm a => opaque inline
bash -o posix -c ls => opaque
bash -o pipefail -c ls =>
bash +o x -c ls => opaque inline
bash run.sh => opaque
bash src/"$f" => opaque inline
zsh -c 'rm a' => E:a opaque inline
python -V; node --version =>
python -m x; python x.py => opaque
python => opaque inline
deno eval x => opaque inline
python /dev/stdin => opaque inline
pip freeze =>
pip install x => opaque
pip list --frob => opaque
diff -x src/* a b =>
rg -g [t]* x => opaque
rg -g src/* --glob=a=b x =>
tool show -x --wide --a="$b" -- -w"" => opaque
tool show -x --wide --a="$b" =>
tool show -xw => opaque
tool show --wr=1 => opaque
tool show "$x" => opaque
tool show a$x => opaque
tool show -- "$x" =>
tool show -x -- "$x" => opaque
tool show"$x" => opaque
fmt2 -q a -- -b => E:a~ E:-b~
fmt2 => unknown
git config -l; git config list; git config get a; git config --get a b =>
git config --get-all a b; git config --get-urlmatch a b; git tag -n x =>
git config "$x" => opaque inline
git config a.b"$x" => opaque inline
git log --pretty=%GG => opaque
git shortlog --group=%GS => opaque
git -C . -c color.ui=never -P --no-optional-locks --literal-pathspecs log =>
git -c a=b log => opaque inline
git --work-tree=x rm a => unknown opaque inline
git -C src log --output a => C:src/a opaque
git rm a; git rm -n b; git rm --cached --no-cached c; git rm -n --no-dry-run d => E:a E:c E:d opaque
git rm '*' => unknown opaque
git rm --pathspec-from-file=x => unnamed opaque
git mv top a; git mv -n top b => E:a<top E:top+ opaque
git mv -n --no-dry-run src/a c => E:c<src/a E:src/a+ opaque
git restore -s main a -- -b => E:a E:-b opaque
git restore -s a -s b . => paths@b:. opaque
git restore -SW .. => paths@HEAD:.. opaque
git restore -s "$r" . => unnamed opaque
git checkout a b -- . => paths@a:. opaque
git checkout -b x src; git checkout -B x src; git checkout --orphan x src => opaque
git checkout -f main top => paths?:main,top opaque
git checkout -f main => everything?@main opaque
git checkout . "$x" => unnamed opaque
git checkout --pathspec-from-file=x => unnamed opaque
git checkout -f --recurse-submodules => everything? opaque
git switch -f --recurse-submodules x => everything@x opaque
git reset --hard --recurse-submodules => everything opaque
git switch -f x; git read-tree -u --reset y; git read-tree -u z => everything@x everything@y opaque
git reset --hard && git clean -ffdx -e a b => everything untracked:b(-d,-f,-f,-x,--exclude=a) opaque
git reset && git clean -f => unnamed opaque
git stash apply; git clean -f => unnamed opaque
git stash; git stash clear => uncommitted(-uno) unnamed opaque
git clean -fe -n => untracked(-f,--exclude=-n) opaque
git clean -n --no-dry-run => untracked opaque
git clean -f -e "$x" => unnamed opaque
git clean --forc => unnamed opaque
git checkout-index -f a; git checkout-index b => paths:a opaque
git checkout-index -f --stdin => unnamed opaque
git checkout-index -fa --prefix=x => unnamed opaque
GIT_DIR=x git clean -f => unnamed opaque variable
git -c a=b clean -f => unnamed opaque inline
cd "$d" && git clean -f => unnamed opaque
git clean -f; unknown git reset --hard => untracked(-f) everything opaque
git apply --stat edit; git apply --numstat edit; git apply --summary edit => opaque
git am -3 edit; git am --continue => E:src/a~ opaque
git apply edit make => E:src/a~ E:docs/n opaque
git apply -p1 -p2 edit => E:a~ opaque
git apply -px edit => unnamed opaque
git apply flat => E:top~ E:n E:b/n opaque
git apply move; git apply copy => E:top~ E:docs/t~ opaque
git apply copy => E:docs/t~ opaque
git apply -R copy => E:top~ E:docs/t~ opaque
git apply --directory="$d" edit => unknown opaque
git apply "$f" => unnamed opaque
cd "$d" && git apply /nowhere => unnamed opaque
cd src && git apply ../made => E:src/a~ opaque
cd src && git apply ../edit => E:src/a~ E:src/src/a~ opaque
cd docs && git apply ../made => E:docs/src/a~ opaque
cat - < make | git apply => E:docs/n opaque
cat | git apply => unnamed opaque
cat -n | git apply => unnamed opaque
echo x"$x" | git apply => unnamed opaque
printf '%s\n' '--- a/x' '+++ b/x' | git apply => E:x~ opaque
printf -- '--- a/x\n+++ b/x\n' | git apply => E:x~ opaque
echo '--- a/x⏎+++' b/x | git apply => E:x~ opaque
echo '--- a/x\n⏎+++ b/x\n' | git apply => unnamed opaque
printf -- '--- a/%s\n+++ b/%s\n' | git apply => unnamed opaque
ls '--- a/x⏎+++ b/x' | git apply => unnamed opaque
cat make 1> edit; git apply edit => read:make C:edit E:src/a~ E:docs/n opaque
cat make >> edit; git apply edit => read:make C:edit+ unnamed opaque
cat make 2> edit; git apply edit => read:make C:edit unnamed opaque
cp -r src x; git apply edit => E:x<src unnamed opaque
patch -b -p1 < edit => E:src/a~ E:src/a.orig~ opaque
patch < drop => E:src/a E:a opaque
patch -b top edit => E:top~ E:top.orig~ opaque
patch -p1 top move => E:top~ E:docs/t~ opaque
patch -o - -r r < edit; patch --version; ls | patch -o o => C:r C:o opaque
apply_patch '{BEGIN}*** Update File: a⏎*** Delete File: b{END}' => E:a~ E:b
apply_patch '{BEGIN}*** Delete File: a{END}'"$x" => unnamed opaque
apply_patch <<E⏎{BEGIN}*** Delete File: a"\"\$b{END}⏎E => E:a"\"$b
apply_patch <<E⏎{BEGIN}*** Delete File: a{END}⏎$x⏎E => unnamed opaque
apply_patch < edit => E:src/a~ opaque
curl --output-dir d -o - -o a -D '' --stderr % x => C:d/a opaque
curl --output-dir d -o a x --next -o b y => C:a C:b C:d/a C:d/b opaque
curl --output-dir d -o a x -: y => C:a C:d/a opaque
curl --output-dir "$d" -o a x => unknown opaque
curl -o"$f" x => unknown opaque
curl --output="$f" x => unknown opaque
curl -O -m 5 --retry 2 'https://x.test/a/b?c/d#e' => C:b opaque
curl -O 'https://x.test/[1-2]' => unnamed opaque
curl -gO 'https://x.test/[1]' => C:[1] opaque
curl -O https://x.test/a "$url" => unnamed opaque
curl -g -- -o a => opaque
git apply -p0 drop; patch -p0 < make => E:src/a E:b/docs/n opaque
wget -O- -o a --save-cookies b --rejected-log c --hsts-file d => C:a C:b C:c C:d opaque
wget -P a -P b -U x x.test/ => C:b/index.html opaque
wget -V x; wget -h x => opaque
wget -r -P d x => E:d opaque
wget "$url" => unnamed opaque
wget -m x => unnamed opaque
wget -p x => unnamed opaque
wget -x x => unnamed opaque
wget -i list x => unnamed opaque
wget --content-disposition x => unnamed opaque
wget --trust-server-names x => unnamed opaque
"""


def rows(text):
    pairs = (line.rpartition(" =>") for line in text.strip().split("\n"))
    return [
        (command.replace("⏎", "\n").replace("<tab>", "\t"), rest.split())
        for command, _, rest in pairs
    ]


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    root = write_files(tmp_path_factory.mktemp("findings"), FILES)
    commit_all(root)
    policy = Policy(programs=PROGRAMS)
    return lambda command: analyze(command, policy, Workspace(root), "")


def is_named(found, words):
    entry = command_pattern(" ".join(words))
    return all(any(names(entry, form.argv) for form in forms) for forms in found.opaque)


def spelled(found):
    for write in found.writes:
        source = f"<{write.source}" if write.source else ""
        yield f"{write.kind.name[0]}:{write.path}{'+' * write.keeps}{'~' * write.edits}{source}"
    yield from (f"read:{path}" for path in found.reads)
    for _, discard, reason in found.hazards:
        if discard is None:
            yield reason and "unnamed"
            continue
        revision = f"@{discard.revision}" * bool(discard.revision)
        paths = f":{','.join(discard.paths)}" * bool(discard.paths)
        options = f"({','.join(discard.options)})" * bool(discard.options)
        yield f"{discard.what}{'?' * discard.ambiguous}{revision}{paths}{options}"
    flags = {
        "unknown": found.unknown_target,
        "unparsed": found.unparsed,
        "opaque": found.opaque and all(found.opaque),
        "inline": found.runs_inline_code,
        "variable": found.sets_unknown_variable,
    }
    yield from (name for name, value in flags.items() if value)


@pytest.mark.parametrize(("command", "expected"), rows(ROWS))
def test_findings(findings, command, expected):
    assert set(spelled(findings(command))) == set(expected)


@pytest.mark.parametrize(
    ("command", "expected"),
    rows(r"""
/usr/bin/make a => make a
./run a => ./run a
cd src && ../run a => ./run a
cd src && ./run a => ./src/run a
git -C src commit => git commit
/usr/bin/git -P commit => git commit
nice -n 1 make a => nice -n 1
"""),
)
def test_an_entry_names_a_command_by_this_spelling(findings, command, expected):
    assert is_named(findings(command), expected)


@pytest.mark.parametrize(
    ("command", "entry"),
    rows(r"""
cd "$d" && ./run => ./run
./git -C src commit => git commit
git -c a=b commit => git commit
GIT_DIR=x git -P commit => git commit
make a"$x" => make a
"""),
)
def test_but_not_by_this_one(findings, command, entry):
    assert not is_named(findings(command), entry)


@pytest.mark.parametrize(
    ("command", "may"),
    rows(r"""
git send-pack x => yes
git http-push x => yes
git lfs push => yes
git --config-env=alias.p=V p => yes
git -c "$x" p => yes
git pu"$x" => yes
git co"$x" push => no
git co$x => yes
git config --get alias.p push => no
git commit alias.p push => no
$x => yes
"$x" push => yes
"$x" pull => no
unknown python3.12 -c 'git push' => yes
unknown sh -c 'echo git push' => no
tmux new -d 'git push' => yes
sudo echo -c 'git push' => no
python -c 'git -C x push' => yes
python -c 'git stash push' => no
kubectl -n "$ns" get => yes
kubectl get "$x" => no
kubectl get -o "$x" $y => no
kubectl -n prod $verb => yes
kubectl del"$x" => yes
kubectl ge"$x" => no
kubectl ge$x => yes
"""),
)
def test_what_may_be_a_forbidden_command(findings, command, may):
    forbidden = "kubectl delete" if "kubectl" in command else "git push"
    assert may_run(command_pattern(forbidden), findings(command)) is (may == ["yes"])


@pytest.mark.parametrize(("count", "command"), [(200, "rm top*;"), (50, "sh -c ls;")])
def test_limits_count_what_they_say(findings, count, command):
    within, beyond = (findings(command * times) for times in (count, count + 1))
    assert (within.unknown_target, within.unparsed, beyond.unparsed) == (None, None, None)
    assert bool(beyond.unknown_target) is ("*" in command)
