"""Run a command under bubblewrap: no network, and only the scope's folders writable."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys

from hookengine.core.errors import ToolError
from hookengine.core.grants import Grant
from hookengine.workspace.disk import Workspace
from hookengine.workspace.scratch import Scratch
from hookengine.workspace.tools.context import CallContext
from hookengine.workspace.tools.mounts import mounts
from hookengine.workspace.tools.outer_mounts import masks, scratch_mounts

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


def sandbox_prefix(disk: Workspace, grant: Grant, call: CallContext) -> list[str]:
    if problem := sandbox_problem():
        raise ToolError(f"The sandbox is required, but {problem}.")
    argv = [shutil.which("bwrap") or "bwrap", *_ISOLATION]
    for folder in filter(os.path.isdir, _EMPTIED):
        argv += ["--tmpfs", os.path.realpath(folder)]
    scratch = disk.scratch(grant.catalog.policy.scratch)
    is_open = not call.safe and grant.narrowing is None
    for path in _hidden_programs():
        argv += ["--ro-bind", path, path]
    argv += [*scratch_mounts(scratch, grant, writable=is_open), "--ro-bind", disk.root, disk.root]
    inside = []
    for added in grant.catalog.policy.sandbox.writable:
        path = disk.absolute(os.path.expanduser(added))
        name = disk.locate(path, follow=False)
        # A command may have put a link here, to have its target mounted next time.
        if name is None or disk.locate(name) == name:
            if not os.path.exists(path):
                os.makedirs(path)
            argv += ["--bind", path, path] * (name is None)
            inside += [] if name is None else [name]
    for path, writable in mounts(
        disk, grant, read_only=call.safe, added=inside, renamed=call.renamed, opaque=call.opaque
    ):
        argv += ["--bind" if writable else "--ro-bind", *[disk.absolute(path)] * 2]
    argv += masks(disk, grant)
    return [*argv, "--setenv", "TMPDIR", _temporary(scratch, is_open), "--chdir", disk.root, "--"]


def _temporary(scratch: Scratch, is_open: bool) -> str:
    own = os.environ.get("TMPDIR", "")
    if own and os.path.realpath(own) in scratch.folders:
        return own
    return "/dev/shm" if not is_open and os.path.realpath("/tmp") in scratch.folders else "/tmp"


def _hidden_programs() -> set[str]:
    """Interpreters and tools that live in a folder which the sandbox empties."""
    folders = [each.removesuffix("/bin") for each in os.get_exec_path()]
    hidden = tuple(f"{folder}/" for folder in _EMPTIED)
    return {
        each for each in (*folders, sys.prefix) if each.startswith(hidden) and os.path.isdir(each)
    }
