"""This compares the ledger commands' peak memory on long and short ledgers, and on many and few."""

import os
import subprocess
import sys
import tempfile
from operator import truediv
from pathlib import Path

from hookengine.ledger.writer import append

CHANGE = {
    "event": "change",
    "tool": "edit_file",
    "intent": "I",
    "path": "src/a.py",
    "in_scope": True,
}
COMMANDS = ["log", "log --verify", "blame src/a.py"]


def peak(root, command):
    arguments = [sys.executable, "-m", "hookengine", *command.split()]
    with subprocess.Popen(arguments, cwd=root, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss


def main():
    # A child's peak starts at its parent's, so this is measured from a fresh, small process.
    subprocess.run([sys.executable, __file__], check=True)


def conversations(folder, numbers):
    """Measure the peaks on conversations that overlap in time, so that all are merged at once."""
    batch = [{**CHANGE, "before": "0" * 64, "after": "1" * 64}] * 5
    for number in [*numbers, *numbers]:
        append(Path(folder), f"{number:032x}", batch, fsync=False)
    return [peak(folder, command) for command in COMMANDS]


def measure():
    with tempfile.TemporaryDirectory() as folder:
        few, many = conversations(folder, range(2_000)), conversations(folder, range(2_000, 20_000))
    for command, ratio in zip(COMMANDS, map(truediv, many, few), strict=True):
        print(f"`{command}`: peak memory on 20,000 conversations is {ratio:.2f} of that on 2,000")
    batch = [{**CHANGE, "before": "0" * 64, "after": "1" * 64}] * 1000
    with tempfile.TemporaryDirectory() as folder:
        append(Path(folder), "c", batch, fsync=False)
        short = [peak(folder, command) for command in COMMANDS]
        for _ in range(999):
            append(Path(folder), "c", batch, fsync=False)
        for command, before in zip(COMMANDS, short, strict=True):
            ratio = peak(folder, command) / before
            print(f"`{command}`: peak memory on 1,000,000 lines is {ratio:.2f} of that on 1,000")


if __name__ == "__main__":
    measure()
