"""`source .venv/bin/activate`, which only puts a folder of programs first on PATH."""

from __future__ import annotations

import posixpath
import re
from pathlib import PurePosixPath

from hookengine.core.shell.findings import Argv, Findings
from hookengine.core.shell.paths import join
from hookengine.core.shell.syntax import Word
from hookengine.core.writes import Disk

_SCRIPT = re.compile(r"(.+)/(?:bin|Scripts)/activate")
_USUAL_NAME = re.compile(r"\.?v?env[\w.-]*")


def relied_on_by_activation(argv: Argv, shell: Findings, disk: Disk) -> list[str]:
    """If this activates a virtual environment, the paths that must not be the model's own."""
    if len(argv) != 2 or argv[0] not in (Word("source"), Word(".")) or not argv[1].fixed:
        return []
    paths: list[str] = []
    for step in shell.steps:
        if step.name != argv[0].text or list(step.args) != [argv[1]]:
            continue
        script = join(step.folder, argv[1].text) if "/" in argv[1].text else None
        found = _SCRIPT.fullmatch(script or "")
        if found is None or step.after_link or not _is_environment(found[1], disk):
            return []
        programs = posixpath.dirname(found[0])
        names = sorted({each for each in shell.programs if re.fullmatch(r"\w[^/]*", each)})
        # A link on the way could be replaced by a folder of the model's.
        above = map(str, PurePosixPath(programs).parents)
        links = [each for each in above if _is_link(each, disk)]
        paths += [found[0], *(f"{programs}/{name}" for name in names), programs, *links]
    return paths


def _is_environment(folder: str, disk: Disk) -> bool:
    is_usual = _USUAL_NAME.fullmatch(posixpath.basename(folder)) is not None
    return is_usual or disk.exists(f"{folder}/pyvenv.cfg")


def _is_link(path: str, disk: Disk) -> bool:
    return disk.real_path(path) != disk.real_path(path, follow=False)
