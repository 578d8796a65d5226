"""What find changes, and which names one command hands to another."""

import os
import random
import shlex
import subprocess

import pytest
from helpers import READ_ONLY_SHELL, active, commit_all, each, locked, needs, shell, write_files

from hookengine import Policy
from hookengine.core.shell.find_expression import Expression
from hookengine.core.shell.syntax import Word
from hookengine.workspace.listing import typed_below

FILES = "src/a.py src/a.orig src/d/b.orig src/d/cache/c docs/d.md docs/e.bak vault/key.pem .env"


@pytest.fixture
def project(tmp_path):
    write_files(tmp_path, dict.fromkeys(FILES.split(), "x\n"))
    (tmp_path / "docs/link.rej").symlink_to("../src/a.py")
    return tmp_path


@each(r"""
    find . -name '*.orig' -delete
    find . -type f \( -name '*.orig' -o -name '*.py' \) -print -delete
    find . -name cache -type d -prune -exec rm -rf {} +
    find src -name '*.py' -exec sed -i s/x/y/ {} \;
    find src -name '*.new' -exec sed -i '' s/x/y/ {} +
    find . -path ./docs -prune -o -name '*.[bo]*' -path './src/*' -exec rm {} +
""")
def test_find_may_change_what_it_matches_within_the_scope(project, command):
    assert active(project, intent={"commands": []}).check(shell(command))
    assert not locked(project, policy=Policy(toolsets=READ_ONLY_SHELL)).check(shell(command))


@each(r"""
    find . -name '*.bak' -delete
    find . -name '*.rej' -delete
    find . -delete -name '*.orig'
    find . -name '*.orig' -o -delete
    find . -name '*.orig' , -delete
    find . -name "$name" -delete
    find . -name '*.orig' $more -delete
    find . -path ./docs -prune -o -name '*.bak' -delete
    find . -mtime +9 -name docs -prune -o -name '*.bak' -exec rm {} +
    find -L . -name '*.orig' -delete
    find . -name '*.orig' -execdir rm {} \;
    find . -name '*.orig' -exec rm {} docs/d.md \;
    find . -name '*.orig' -exec rm {}/../../docs/d.md \;
    find docs -name '*.new' -delete
    ln -s ../docs src/l; find src/l/ -name '*.bak' -delete
""")
def test_find_changes_nothing_outside_the_scope(project, command):
    assert active(project).check(shell(command)).code == "out_of_scope"


def test_find_spares_protected_files_under_the_widest_scope(project):
    commit_all(project)
    engine = active(project, ["**"])
    assert engine.check(shell("find . -name '*.orig' -delete; find . -name '*.pyc' -delete"))
    assert engine.check(shell("find . -name HEAD -delete")).code == "protected"


@pytest.mark.programs
@needs("find")
def test_the_gate_expects_every_path_that_find_prints(project):
    pieces = "-name '*.orig'|-name d|-iname 'A*'|-path './src/*'|-type d|-type f|-type l|-empty"
    pieces = [*pieces.split("|"), *"-o -o ! ( ) , -a -prune -print -print".split()]
    starts = ["", "", "-maxdepth 2", "-mindepth 2", "-depth"]
    generator, compared = random.Random(0), 0
    for _ in range(700):
        chosen = generator.choices(pieces, k=generator.randint(1, 6))
        args = shlex.split(" ".join((".", generator.choice(starts), *chosen)))
        done = subprocess.run(["find", *args], cwd=project, capture_output=True, text=True)
        expression = Expression(list(map(Word, args)))
        expected = {
            os.path.join(".", path).rstrip("/")
            for path, kind in typed_below(str(project), lambda p, e=expression: e.enters(".", p))
            if expression.reaches(".", path, kind)
        }
        printed = set(done.stdout.split())
        assert printed <= expected, args
        compared += bool(printed) and printed == expected
    assert compared > 100


@pytest.fixture
def guarded(project):
    return active(project, policy=Policy(unreadable=[".env", "*.pem"]))


@each(r"""
    find . -name vault -exec grep -r x {} +
    find . -type d -name 'v*' | xargs grep -rn x
    find . -maxdepth 0 | xargs -I{} grep -R x {}
    find vault -type d -print0 | xargs -0 rg x
    find . -name vault -exec diff -r {} src \;
    find . -name "$name" | xargs cat
    ls | xargs grep -r x
    ls -d */ | xargs grep -r x
    ls -A | xargs cat
    echo vault | xargs grep -r x
    xargs grep -r x <<< vault
    pwd | xargs grep -r x
    find . -name '*.py' | xargs dirname | xargs grep -r x
    find . -name vault | xargs -I{} find {} -type f -exec cat {} +
    find . -name vault | while read -r folder; do cat "$folder"/*; done
    cat "${SETTINGS:-.env}"
    cat "${KEYS-vault}/key.pem"
    file=${SETTINGS:-.env}; cat "$file"
    jq -n --rawfile text .env '$text'
    jq --arg a b . .env
""")
def test_a_name_that_is_handed_on_leads_to_no_unreadable_file(guarded, command):
    assert guarded.check(shell(command)).code == "unreadable"


@each(r"""
    find . -name '*.py' | xargs grep -rn x
    find . -type d -name src -exec grep -r x {} +
    find . -name vault -exec grep -r --include='*.py' x {} +
    find . -name vault -prune -o -type f ! -name .env -print | xargs cat
    find . -name vault; git ls-files src | xargs grep -r x
    find . -type d | while read -r folder; do cat "$folder"/*.py; done
    cd src && cat "$(pwd)/$name"
    ls -la .env; cat "$(which ls)"
    jq --arg name value .env src/a.py
    cat "${SETTINGS:-src/a.py}"
""")
def test_a_name_that_leads_elsewhere_passes(guarded, command):
    assert guarded.check(shell(command))
