"""Starts Python processes by forking one that has done the importing.

Importing is most of what a short process spends. A forked one is still a process of its own, with
the streams, working folder and environment that it was started with. It has no controlling
terminal, and dies a moment after its kill. A test that depends on those, or on what gets imported,
uses `sys.executable`.
"""

import atexit
import os
import socket
import subprocess
import sys
import tempfile
import uuid
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent
_TEMPORARY = tempfile.gettempdir()
_RUN = os.environ.get("PYTEST_XDIST_TESTRUNUID") or uuid.uuid4().hex
_FRAMEWORKS = (
    "openai.resources.chat openai.resources.responses agents pydantic_ai langchain.agents fastapi"
).split()


@cache
def forked_python(*libraries):
    """Return the words that stand for `python`, with hookengine and these libraries imported.

    `-c`, `-m`, `-P -m` or a script may follow them.
    """
    # Elsewhere, system libraries do not survive a fork.
    if sys.platform != "linux":
        return (sys.executable,)
    # The workers of one run share a server. The first to make the link starts it.
    link = Path(_TEMPORARY, f"forking-{_RUN}-{zlib.crc32(repr(libraries).encode())}")
    folder = tempfile.TemporaryDirectory(dir=_TEMPORARY)
    atexit.register(folder.cleanup)
    address = f"{folder.name}/socket"
    with (
        socket.create_server(address, family=socket.AF_UNIX) as listener,
        suppress(FileExistsError),
    ):
        link.symlink_to(address)
        atexit.register(link.unlink)
        server = subprocess.Popen(
            [sys.executable, "-P", _HERE / "server.py", str(listener.fileno()), *libraries],
            cwd=folder.name,
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
        )
        atexit.register(server.communicate)
    return (sys.executable, "-IS", str(_HERE / "client.py"), str(link))


def python_with_frameworks():
    return forked_python(*_FRAMEWORKS)
