"""Replace a file in one step, and lock one between processes."""

from __future__ import annotations

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def stage(path: Path, content: bytes, mode: int | None = None, *, at: Path | None = None) -> Path:
    """Write `content` beside `path`, with that file's mode and owner, ready to replace it."""
    staged = at or path.with_name(f".hookengine-{os.urandom(6).hex()}.tmp")
    present = path.stat() if path.exists() else None
    if mode is None and present is not None:
        mode = stat.S_IMODE(present.st_mode)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    try:
        with open(os.open(staged, flags, 0o666 if mode is None else 0o600), "wb") as file:
            file.write(content)
        if present is not None and hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(staged, present.st_uid, present.st_gid)
        if mode is not None:
            staged.chmod(mode)
    except BaseException:
        staged.unlink(missing_ok=True)
        raise
    return staged


def write_atomically(path: Path, content: bytes, mode: int | None = None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = stage(path, content, mode)
    try:
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


@contextmanager
def locked(
    path: Path, *, never_replaced: bool = False, must_exist: bool = False, timeout: float = 20.0
) -> Iterator[None]:
    """Hold the lock that goes with `path`. The system frees it if the process dies.

    On POSIX, a file that is `never_replaced` can be its own lock.
    """
    if not must_exist:
        path.parent.mkdir(parents=True, exist_ok=True)
    lock_path = path.with_name(f".{path.name}.lock")
    if sys.platform == "win32":
        from filelock import FileLock

        with FileLock(lock_path, timeout=timeout):
            yield
        return
    # Importing filelock loads asyncio, which would add a third to the time of a hook process.
    import fcntl

    lock_path = path if never_replaced else lock_path
    with open(lock_path, "r+b" if must_exist else "ab") as file:
        pause, waited = 0.0005, 0.0
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if waited >= timeout:
                    raise TimeoutError(f"{lock_path} has been locked for {timeout:g} s") from None
                time.sleep(pause)
                pause, waited = min(pause * 2, 0.01), waited + pause
        yield
