"""`apply_patch`."""

import random
from pathlib import Path

import pytest
from helpers import active, commit_all, git, run_one, write_files

from hookengine import ToolCall

EDIT = "--- a/src/a.py\n+++ b/src/a.py\n@@ -1 +1 @@\n-a = 1\n+a = 2\n"


def patch(text):
    return ToolCall("apply_patch", {"patch": text})


def envelope(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def tree(root):
    files = (each for each in root.rglob("*") if ".git" not in each.parts)
    return {each: each.is_file() and (each.read_bytes(), each.stat().st_mode) for each in files}


def test_diffs_that_git_makes_apply_as_git_would(root):
    generator = random.Random(0)

    def text():
        lines = generator.choices(["a", "b", "", "-- x", "++ y", "  c"], k=generator.randint(0, 12))
        return "\n".join(lines) + generator.choice(["\n", "\n", ""])

    names = ["src/a.py", "src/with space", "src/caf\u00e9", "src/moved"]
    write_files(root, {name: text() for name in names})
    commit_all(root)
    for _ in range(25):
        for name in names:
            if generator.random() < 0.2:
                (root / name).unlink(missing_ok=True)
            else:
                write_files(root, {name: text(), "src/keep": ""})
                (root / name).chmod(generator.choice([0o644, 0o755]))
        git(root, "add", "-A")
        wanted, diff = (
            tree(root),
            git(root, "diff", "--cached", "-M", f"-U{generator.choice([0, 3])}"),
        )
        git(root, "reset", "-q", "--hard")
        result = run_one(active(root), patch(diff))
        assert tree(root) == wanted, (result.content, diff)
        git(root, "add", "-A")
        git(root, "commit", "-qm", "next")


def test_the_envelope_format(root):
    write_files(root, {"src/f": "def a():\r\n  x\r\ndef b():\r\n  x\r\n", "src/gone": ""})
    text = envelope(
        *("*** Update File: src/f", "*** Move to: src/sub/g", "@@ def b():", "-  x", "+  y"),
        *("*** Add File: src/new", "+one", "+two"),
        "*** Delete File: src/gone",
    )
    assert not run_one(active(root), patch(text)).is_error
    assert (root / "src/sub/g").read_bytes() == b"def a():\r\n  x\r\ndef b():\r\n  y\r\n"
    assert (root / "src/new").read_text() == "one\ntwo\n"
    assert sorted(each.name for each in (root / "src").iterdir()) == ["a.py", "new", "sub"]


def test_wrong_line_counts_and_a_code_fence_are_forgiven(root):
    assert not run_one(
        active(root), patch(f"```diff\n{EDIT.replace('-1 +1', '-7,3 +7,9')}```")
    ).is_error
    assert (root / "src/a.py").read_text() == "a = 2\n"


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (EDIT + "--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-hello\n+bye\n", "out_of_scope"),
        (EDIT.replace("b/src/a.py", "b/a.py"), "out_of_scope"),
        (
            "diff --git a/README.md b/src/r\nrename from README.md\nrename to src/r\n",
            "out_of_scope",
        ),
        (envelope("*** Update File: src/a.py", "*** Move to: a.py"), "out_of_scope"),
        (envelope("*** Add File: src/x", "+x", "  *** Delete File: README.md"), "out_of_scope"),
        (envelope("*** Add File: src/../.git/hooks/x", "+x"), "protected"),
        ("diff --git a/src/a.py b/src/b\nrename from src/a.py\nrename to b\n", "invalid_arguments"),
        ("diff --git a/src/l b/src/l\nnew file mode 120000\n", "invalid_arguments"),
        (f"Index: README.md\n{EDIT}", "invalid_arguments"),
        ("*** Begin Patch\n*** Delete File: src/a.py", "invalid_arguments"),
        ("just words", "invalid_arguments"),
        (EDIT + "--- a/src/none\n+++ b/src/none\n@@ -1 +1 @@\n-a\n+b\n", "ok"),
        (
            envelope("*** Add File: src/x/y", "+x", "*** Update File: src/a.py", "-no such line"),
            "ok",
        ),
        (envelope("*** Add File: src/x/y", "+x", "*** Add File: src/a.py/z", "+x"), "ok"),
        (envelope("*** Add File: src/a.py", "+x"), "ok"),
    ],
)
def test_a_patch_lands_whole_or_not_at_all(root, text, code):
    before = tree(root)
    result = run_one(active(root), patch(text))
    assert (result.decision.code, result.is_error) == (code, True)
    assert tree(root) == before


def test_a_failure_while_files_are_swapped_in_is_undone(root, monkeypatch):
    replace = Path.replace

    def failing(source, target):
        if target.name == "second":
            raise OSError("no room")
        return replace(source, target)

    before = tree(root)
    monkeypatch.setattr(Path, "replace", failing)
    assert run_one(
        active(root), patch(f"{EDIT}--- /dev/null\n+++ b/src/second\n@@ -0,0 +1 @@\n+x\n")
    ).is_error
    assert tree(root) == before
