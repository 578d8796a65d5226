"""Run a command under bubblewrap: no network, and only the scope's folders writable."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator

from hookengine.core.globs import Scope, in_engine_folder, literal_prefix
from hookengine.core.grants import Grant
from hookengine.workspace.context import ToolError
from hookengine.workspace.disk import Workspace
from hookengine.workspace.layout import FOLDER

# Without --cap-drop, root could mount the file system writable again.
_ISOLATION = (
    "--unshare-all --cap-drop ALL --die-with-parent --new-session --ro-bind / / --dev "
    "/dev --proc /proc".split()
)
# Sockets live here, and a read-only mount does not keep a program from connecting to one.
_EMPTIED = ("/tmp", "/run", "/var/tmp")
_working: set[str] = set()


def sandbox_problem() -> str | None:
    """Why the sandbox cannot be used, or None."""
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        return "bubblewrap (bwrap) is not installed"
    if bwrap not in _working:
        try:
            trial = subprocess.run(
                [bwrap, *_ISOLATION, "/bin/sh", "-c", ":"], capture_output=True, timeout=20
            )
        except (OSError, subprocess.SubprocessError) as error:
            return f"bubblewrap does not start: {error}"
        if trial.returncode:
            return f"bubblewrap does not start: {trial.stderr.decode(errors='replace').strip()}"
        _working.add(bwrap)
    return None


def sandbox_prefix(disk: Workspace, grant: Grant, *, read_only: bool) -> list[str]:
    if problem := sandbox_problem():
        raise ToolError(f"The sandbox is required, but {problem}.")
    argv = [shutil.which("bwrap") or "bwrap", *_ISOLATION]
    for folder in filter(os.path.isdir, _EMPTIED):
        argv += ["--tmpfs", os.path.realpath(folder)]
    for path in (*_hidden_programs(), disk.root):
        argv += ["--ro-bind", path, path]
    scopes = [scope for _, scope in grant.scopes]
    owned = [] if read_only or not scopes else _writable(disk, scopes)
    for added in grant.catalog.policy.sandbox.writable:
        path = disk.absolute(os.path.expanduser(added))
        inside = disk.locate(path, follow=False)
        # A command may have put a link here, to have its target mounted next time.
        if inside is None or _is_real(disk, inside):
            if not os.path.exists(path):
                os.makedirs(path)
            argv += ["--bind", path, path]
    for path in map(disk.absolute, owned):
        argv += ["--bind", path, path]
    for path in _read_only(disk, grant, scopes, owned):
        argv += ["--ro-bind", disk.absolute(path), disk.absolute(path)]
    return [*argv, "--setenv", "TMPDIR", "/tmp", "--chdir", disk.root, "--"]


def _hidden_programs() -> set[str]:
    """Interpreters and tools that live in a folder which the sandbox empties."""
    folders = [each.removesuffix("/bin") for each in os.get_exec_path()]
    hidden = tuple(f"{folder}/" for folder in _EMPTIED)
    return {
        each for each in (*folders, sys.prefix) if each.startswith(hidden) and os.path.isdir(each)
    }


def _writable(disk: Workspace, scopes: list[Scope]) -> list[str]:
    """The paths that lie under the fixed start of some pattern in every scope."""
    starts = [[literal_prefix(each) for each in scope.included.patterns] for scope in scopes]
    writable = set()
    for path, is_whole_pattern in (start for each in starts for start in each):
        shared = all(any(_within(path, other) for other, _ in each) for each in starts)
        if not shared or in_engine_folder(path) or not _is_real(disk, path):
            continue
        if not is_whole_pattern and not os.path.exists(disk.absolute(path)):
            os.makedirs(disk.absolute(path))
        if os.path.exists(disk.absolute(path)):
            writable.add(path)
    return sorted(
        path for path in writable if not any(_within(path, other) for other in writable - {path})
    )


def _read_only(disk: Workspace, grant: Grant, scopes: list[Scope], owned: list[str]) -> list[str]:
    denied = [each for scope in scopes for each in scope.excluded.patterns]
    if not grant.catalog.unprotected.patterns:
        denied += grant.catalog.protected.patterns
    plain = [
        path for path, whole in (literal_prefix(p.removesuffix("/**")) for p in denied) if whole
    ]
    paths = {FOLDER, ".git", *disk.guarded, *plain, *_engine_folders(disk, owned)}
    return sorted(p for p in paths if _is_real(disk, p) and os.path.exists(disk.absolute(p)))


def _engine_folders(disk: Workspace, owned: Iterable[str]) -> Iterator[str]:
    for top in owned:
        for folder, subfolders, files in os.walk(disk.absolute(top)):
            for name in filter(in_engine_folder, subfolders + files):
                yield os.path.relpath(os.path.join(folder, name), disk.root)
            subfolders[:] = [name for name in subfolders if not in_engine_folder(name)]


def _is_real(disk: Workspace, path: str) -> bool:
    return disk.locate(path) == path


def _within(path: str, folder: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")
