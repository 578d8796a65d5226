"""Stands in for a forked process: it hands its streams over, waits, and ends as that one did."""

import _socket
import marshal
import os
import sys

_, address, *arguments = sys.argv
# When this process ends the pipe closes, and that kills the forked one.
lifeline, _ = os.pipe()
connection = _socket.socket(_socket.AF_UNIX)
connection.connect(address)
streams = b"".join(each.to_bytes(4, sys.byteorder) for each in (0, 1, 2, lifeline))
connection.sendmsg([b"!"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
connection.sendall(marshal.dumps((arguments, os.getcwd(), dict(os.environb))))
connection.shutdown(_socket.SHUT_WR)
code = int(connection.recv(16))
if code < 0:
    os.kill(os.getpid(), -code)
os._exit(code)
