"""This measures large projects, with many files or many intents."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from bench_speed import HEADER, report

from hookengine import HookEngine, Intent, ToolCall

LOAD = "import hookengine; hookengine.load_intents('.orchestration/active_intents.yaml')"


def milliseconds(work):
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def run(root, *words):
    return subprocess.run(words, cwd=root, check=True, capture_output=True, text=True).stdout


def opaque_command(root, rounds=15):
    for number in range(50_000):
        file = root / f"src/p{number // 2000}/m{number // 50}/f{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"x = {number}\n" * 50)
    # Git reads the files that are no older than its index, which would flatter the ratio.
    time.sleep(2)
    git = ("git", "-c", "user.name=b", "-c", "user.email=b@example.com", "-c", "gc.auto=0")
    for step in (("init",), ("add", "-A"), ("commit", "-qm", "all")):
        run(root, *git, *step)
    call = ToolCall("execute_command", {"command": "make"})

    def new_engine():
        engine = HookEngine(workspace=root, intents=[Intent(id="I", owned_scope=["docs/**"])])
        engine.select_active_intent("I")
        return engine

    def gate(engine, command=lambda: None):
        assert engine.authorize(call)
        command()
        return engine.record(call, "").outside_scope

    used, samples = new_engine(), []
    for _ in range(rounds):
        fresh = new_engine()
        cases = (lambda: run(root, "git", "status"), partial(gate, fresh), lambda: gate(used))
        samples.append(list(map(milliseconds, cases)))
    status, first, later = map(statistics.median, zip(*samples, strict=True))
    stray = "src/p3/m120/f6000.py"
    assert gate(used, lambda: (root / stray).write_text("changed")) == (stray,)
    report("An opaque command among 50,000 files, an engine's first", first, status, 4, "ms")
    report("The same, later", later, status, 4, "ms")


def many_intents(root, rounds=5):
    for number in range(0, 5_000, 2):
        (root / f"src/m{number}").mkdir(parents=True)
        (root / f"src/m{number}/a.py").touch()
    lines = (
        f"- id: INT-{number}\n  name: Work {number}\n  commands: [pytest, make m{number}]\n"
        f"  owned_scope: {json.dumps([f'src/m{number}/**', f'tests/m{number}/*.py'])}\n"
        for number in range(5_000)
    )
    (root / ".orchestration").mkdir()
    (root / ".orchestration/active_intents.yaml").write_text("".join(lines))
    check = partial(run, root, sys.executable, "-m", "hookengine", "check")
    assert "With INT-4999" in check()
    cases = (check, partial(run, root, sys.executable, "-c", LOAD))
    samples = [list(map(milliseconds, cases)) for _ in range(rounds)]
    ours, loading = map(statistics.median, zip(*samples, strict=True))
    report("`hookengine check` on 5,000 intents", ours, loading, 3, "ms")


def main():
    print(HEADER)
    for part in (opaque_command, many_intents):
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder))
