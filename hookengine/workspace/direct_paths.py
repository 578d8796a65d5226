"""Ask Linux in one step whether a path has a link in it, which beats an `lstat` for each folder."""

from __future__ import annotations

import errno
import os
import struct
import sys
from collections.abc import Callable
from functools import cache

# Python has no `openat2`. Its number is the same on these.
_MACHINES = ("x86_64", "aarch64", "riscv64", "ppc64le", "s390x")
_OPENAT2, _AT_FDCWD, _RESOLVE_NO_SYMLINKS = 437, -100, 4
_NO_FOLDER = (errno.ENOENT, errno.ENOTDIR)


def is_direct_file(path: str) -> bool:
    """True only if this absolute path is its own real path, and is no folder. It may be missing."""
    is_plain = "//" not in path and "/./" not in path and "/../" not in path
    return is_plain and not path.endswith(("/", "/.", "/..")) and _test()(path)


@cache
def _test() -> Callable[[str], bool]:
    # Android ends a process that makes a system call which it does not know.
    if sys.platform != "linux" or hasattr(sys, "getandroidapilevel"):
        return lambda path: False
    try:
        import ctypes

        syscall, last_error = ctypes.CDLL(None, use_errno=True).syscall, ctypes.get_errno
    except (ImportError, OSError, AttributeError):
        return lambda path: False
    how = struct.pack("3Q", os.O_PATH | os.O_DIRECTORY | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)
    number, here, size = map(ctypes.c_long, (_OPENAT2, _AT_FDCWD, len(how)))

    def test(path: str) -> bool:
        # It stops at the first link, so a missing name was reached without one.
        descriptor = syscall(number, here, os.fsencode(path), how, size)
        if descriptor < 0:
            return last_error() in _NO_FOLDER
        os.close(descriptor)
        return False

    # A filter on system calls may answer anything, so it is tried on a known link first.
    works = os.uname().machine in _MACHINES and os.path.islink("/proc/self")
    return test if works and not test("/proc/self/none") else lambda path: False
