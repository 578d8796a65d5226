"""In a large repository git stands in for clean files. It must find what reading them all finds."""

import shutil
import subprocess

import pytest
from helpers import active, commit_all, each, git, needs, shell, write_files

from hookengine.workspace import committed

pytestmark = needs("bash", "git")
FILES = {"docs/b.md": "b\n", "docs/odd\n\tname": "", "docs/dos.bat": "x\r\n", "run.sh": ""}
FILES |= {".gitattributes": "*.bat eol=crlf\n", ".gitignore": "*.log\n", "kept": "k\n"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = write_files(tmp_path_factory.mktemp("large"), {**FILES, "docs/a.md": "a\n", "dirty": ""})
    (root / "link").symlink_to("kept")
    (root / "run.sh").chmod(0o755)
    commit_all(root)
    git(root, "update-index", "--assume-unchanged", "kept")
    return write_files(root, {"dirty": "mine", "untracked": "mine", "kept": "mine"})


def found(original, root, command):
    shutil.copytree(original, root, symlinks=True)
    git(root, "status")
    records = []
    engine = active(root, ledger=type("Sink", (), {"append": staticmethod(records.extend)})())
    call = shell("make")
    assert engine.authorize(call)
    subprocess.run(["bash", "-c", command], cwd=root, check=True, capture_output=True)
    result = engine.record(call, "")
    assert "could not be checked" not in result.content
    changes = (each for each in records if each["event"] == "change")
    return [(each["path"], each["before"], each["after"]) for each in changes]


@each("""
    echo b > docs/a.md; echo x > docs/odd*; echo > new; echo > new.log
    touch docs/* dirty; rm run.sh
    chmod 600 docs/a.md; chmod +x docs/b.md; chmod -x run.sh
    echo y > docs/dos.bat; ln -sf dirty link
    echo b > docs/a.md; git commit -qam hidden
    echo b > docs/a.md; git update-index --assume-unchanged docs/a.md
    git rm -q --cached docs/a.md; echo a.md >> .gitignore; echo b > docs/a.md
    cp -p docs/a.md .git/t; echo b > docs/a.md; touch -r .git/t docs/a.md
    git checkout -q dirty; rm untracked; echo > kept
    mv docs moved; echo > docs
    git mv docs/a.md docs/c.md; git commit -qm moved
    git init -q inner; echo > inner/a
    echo '*.md filter=f' > .git/a; echo b > docs/a.md; git -c core.attributesFile=.git/a -c 'filter.f.clean=echo a' add docs/a.md
""")  # noqa: E501
def test_the_same_changes_are_found(original, tmp_path, monkeypatch, command):
    by_reading = found(original, tmp_path / "small", command)
    monkeypatch.setattr(committed, "SMALLEST_INDEX", 0)
    assert found(original, tmp_path / "large", command) == by_reading != []
    assert committed.find_base(str(tmp_path / "large")) is not None


def test_no_filter_that_a_command_has_set_is_run(original, tmp_path, monkeypatch):
    monkeypatch.setattr(committed, "SMALLEST_INDEX", 0)
    command = (
        "echo '* filter=f' > .gitattributes; git config filter.f.clean 'touch ../ran; cat'; "
        "touch -d 2001-01-01 .git/index"
    )
    paths = [path for path, _, _ in found(original, tmp_path / "large", command)]
    assert paths == [".git/config", ".gitattributes"]
    assert not (tmp_path / "ran").exists()
