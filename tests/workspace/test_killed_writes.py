"""What a killed write leaves behind is removed, and a live writer's file is not."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import active, write

from hookengine.workspace.atomic import write_atomically

WRITER = """
import sys
from pathlib import Path
from hookengine import HookEngine, Intent, ToolCall
from hookengine.workspace.atomic import write_atomically

def wait(event, arguments):
    if event == "os.rename":
        print(flush=True)
        input()

engine = HookEngine(intents=[Intent(id="A", owned_scope=["src"])])
engine.select_active_intent("A")
sys.addaudithook(wait)
edit = {"file_path": "src/a.py", "old_string": "a = 1\\n", "new_string": "new"}
if sys.argv[1] == "state":
    write_atomically(Path("src/a.py"), b"new")
elif sys.argv[1] == "edit":
    engine.run([ToolCall("edit_file", edit)])
else:
    engine.run([ToolCall("write_to_file", {"path": "src/a.py", "content": "new"})])
"""


@pytest.mark.parametrize(
    ("kind", "is_killed"),
    [("write", True), ("edit", True), ("write", False), ("state", True), ("state", False)],
)
def test_the_next_run_tidies_up_only_after_the_dead(root, kind, is_killed):
    if kind == "state" and os.name == "nt":
        pytest.skip("There it takes an hour")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, kind], cwd=root, **pipes) as writer:
        writer.stdout.readline()
        assert list(root.rglob(".hookengine-*.tmp"))
        if is_killed:
            writer.kill()
            writer.wait()
        active(root, ["docs"]).run([write("docs/b")])
        if kind == "state":
            write_atomically(root / "src/other", b"")
        writer.communicate(b"\n")
    assert (root / "src/a.py").read_text() == ("a = 1\n" if is_killed else "new")
    assert not list(root.rglob(".hookengine*"))


def test_writers_in_one_folder_do_not_disturb_each_other(tmp_path):
    files = [tmp_path / str(number) for number in range(300)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda file: write_atomically(file, file.name.encode(), 0o640), files))
    assert {each.read_text() for each in tmp_path.iterdir()} == {each.name for each in files}
