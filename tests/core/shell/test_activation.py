"""A listed command after `source .venv/bin/activate`, and what is said of an unknown program."""

import venv

import pytest
from helpers import READ_ONLY_SHELL, active, each, locked, run_one, shell, write_files

from hookengine import Policy

LISTED = {"commands": ["pytest", "python -c"]}


@pytest.fixture
def installed(root):
    scripts = (f"{folder}/bin/activate" for folder in (".venv", "src/venv", "tools", "py312"))
    return write_files(root, dict.fromkeys((*scripts, "py312/pyvenv.cfg"), ""))


def test_the_listed_program_runs_in_the_environment(root):
    venv.create(root / ".venv", symlinks=True)
    command = "source .venv/bin/activate && python -c 'import sys; print(sys.prefix)'; deactivate"
    result = run_one(active(root, intent=LISTED), shell(command))
    assert (result.is_error, str(root / ".venv") in result.content) == (False, True)


@each("""
. ./.venv/bin/activate; pytest -q | tail
cd src && source ../.venv/bin/activate 2>/dev/null && python -m pytest
bash -c 'source py312/bin/activate && pytest'
""")
def test_it_needs_an_intent_but_no_entry(installed, command):
    assert active(installed, intent=LISTED).check(shell(command))
    assert not locked(installed, policy=Policy(toolsets=READ_ONLY_SHELL)).check(shell(command))


@each("""
source .venv/bin/activate && make
source src/venv/bin/activate && pytest
cd src && source venv/bin/activate && pytest
cd "$folder" && source .venv/bin/activate && pytest
source tools/bin/activate && pytest
cd .venv/bin && source activate && pytest
source "$folder"/bin/activate && pytest
BASH_ENV=src/a source .venv/bin/activate && pytest
deactivate
""")
def test_nothing_else_passes_with_it(installed, command):
    assert active(installed, intent=LISTED).check(shell(command)).code == "command"


@pytest.mark.parametrize("scope", ["**", ".venv/bin/activate", ".venv/bin/pytest", ".venv/bin/*"])
def test_not_where_the_model_may_write_what_then_runs(installed, scope):
    call = shell("source .venv/bin/activate && pytest")
    assert "may write '.venv/bin/" in active(installed, [scope], LISTED).check(call).message
    assert active(installed, [scope, "!.venv"], LISTED).check(call)


def test_not_through_a_link_that_the_model_may_replace(installed):
    (installed / "src/env").symlink_to("../.venv")
    assert not active(installed, intent=LISTED).check(shell(". src/env/bin/activate; pytest"))


@pytest.mark.parametrize("denied", [[], ["npm publish"]])
def test_a_refusal_says_which_part_cannot_be_known(root, denied):
    engine = active(root, policy=Policy(commands={"deny": denied}))
    assert "`eval`" in engine.check(shell('eval "$(direnv export bash)"; make')).message
    assert "cannot be known" in engine.check(shell("$RUNNER test")).message
    assert "push" not in engine.check(shell('eval "$x"; git push')).message
