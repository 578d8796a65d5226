"""The sandbox is bubblewrap. This turns a `Confinement` into its arguments."""

from __future__ import annotations

import os
import shutil
import subprocess

from hookengine.workspace.tools.confinement import Access, Confinement

# Without --cap-drop, root could mount the file system writable again.
_ISOLATION = (
    "--unshare-all --cap-drop ALL --die-with-parent --new-session --ro-bind / / --dev "
    "/dev --proc /proc".split()
)
_working: set[str] = set()


def sandbox_problem() -> str | None:
    """Say why the sandbox cannot be used, or return None if it can."""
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


def sandbox_prefix(confinement: Confinement) -> list[str]:
    """Return the words to put before a command, so that bubblewrap holds it to the confinement."""
    argv = [shutil.which("bwrap") or "bwrap", *_ISOLATION]
    if confinement.network:
        argv.append("--share-net")
    for path, access in confinement.paths:
        argv += _mount(path, access)
    argv += ["--setenv", "TMPDIR", confinement.temporary_folder]
    return [*argv, "--chdir", confinement.working_folder, "--"]


def _mount(path: str, access: Access) -> list[str]:
    if access is Access.WRITABLE:
        return ["--bind", path, path]
    if access is Access.READ_ONLY:
        return ["--ro-bind", path, path]
    if access is Access.PRIVATE:
        return ["--tmpfs", path]
    if os.path.isdir(path):
        return ["--tmpfs", path, "--remount-ro", path]
    return ["--ro-bind", os.devnull, path]
