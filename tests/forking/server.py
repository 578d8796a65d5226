"""Imports hookengine and the given libraries, and forks for each client until its input closes."""

import atexit
import fcntl
import gc
import importlib
import marshal
import os
import pkgutil
import runpy
import select
import signal
import socket
import sys
import tempfile
import threading
import traceback
import types
from contextlib import suppress


def preload(libraries):
    gc.disable()
    for package in ("core", "workspace", "ledger", "engine", "cli"):
        found = importlib.import_module(f"hookengine.{package}")
        for module in pkgutil.walk_packages(found.__path__, f"{found.__name__}."):
            importlib.import_module(module.name)
    for name in libraries:
        # If an extra is missing, the forked process finds that out for itself.
        with suppress(ImportError):
            importlib.import_module(name)
    # Much is built at its first use.
    from hookengine import HookEngine, ToolCall

    HookEngine().check(ToolCall("execute_command", {"command": "true"}))
    gc.freeze()
    gc.enable()


def serve(listener):
    """Return the connection to a client in each forked process, and None in this one."""
    clients = {}

    def report_exits(*_):
        for child in list(clients):
            has_ended, status = os.waitpid(child, os.WNOHANG)
            if has_ended:
                with clients.pop(child) as client, suppress(BrokenPipeError):
                    client.sendall(b"%d" % os.waitstatus_to_exitcode(status))

    exits, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while sys.stdin not in (ready := select.select([listener, exits, sys.stdin], [], [])[0]):
        if exits in ready:
            exits.recv(4096)
            report_exits()
        if listener in ready:
            connection, _ = listener.accept()
            if (child := os.fork()) == 0:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for each in (listener, exits, wake, *clients.values()):
                    each.close()
                return connection
            clients[child] = connection
    return None


def take_over(connection):
    """Adopt the client's streams, folder and environment, and return its arguments."""
    _, (*streams, lifeline), _, _ = socket.recv_fds(connection, 1, 4)
    os.set_inheritable(lifeline, False)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(streams[number], number)
        os.close(streams[number])
        old = getattr(sys, name)
        buffering = 1 if name == "stderr" else -1
        new = os.fdopen(number, old.mode, buffering, old.encoding, old.errors, closefd=False)
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
    with connection, connection.makefile("rb") as request:
        arguments, folder, environment = marshal.loads(request.read())
    os.chdir(folder)
    os.environb.clear()
    os.environb.update(environment)
    tempfile.tempdir = None
    return arguments


def run(arguments):
    match arguments:
        case ["-P", "-m", module, *rest]:
            sys.argv = [module, *rest]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case ["-m", *_]:
            sys.path.insert(0, os.getcwd())
            run(["-P", *arguments])
        case ["-c", code, *rest]:
            sys.argv = ["-c", *rest]
            sys.path.insert(0, "")
            sys.modules["__main__"] = main = types.ModuleType("__main__")
            exec(code, vars(main))
        case [script, *_]:
            sys.argv = arguments
            sys.path.insert(0, os.path.dirname(os.path.abspath(script)))
            runpy.run_path(script, run_name="__main__")


def exit_code(arguments):
    try:
        run(arguments)
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return request.code or 0
        print(request.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def main():
    preload(sys.argv[2:])
    connection = serve(socket.socket(fileno=int(sys.argv[1])))
    code = 0 if connection is None else exit_code(take_over(connection))
    # This is how Python ends, but for freeing every module, which is slow.
    threading._shutdown()  # noqa: SLF001
    atexit._run_exitfuncs()  # noqa: SLF001
    for stream in (sys.stdout, sys.stderr):
        with suppress(ValueError):
            stream.flush()
    os._exit(code)


if __name__ == "__main__":
    main()
