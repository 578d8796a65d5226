"""The calls that are running in this process, of any engine. One of them may start an agent.

Between `authorize` and `record` a thread may just as well serve another user, and some hosts never
record. So only the code around a tool can say that a prompt is inside it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol
from weakref import WeakValueDictionary, ref

from hookengine.core.calls import ToolCall

_MOST_NEAR = 100


class _Passed(Protocol):
    call: ToolCall


_in_a_tool: ContextVar[bool] = ContextVar("hookengine_in_a_tool", default=False)
_begun_here: ContextVar[tuple[ref[_Passed], ...]] = ContextVar("hookengine_begun", default=())
# Weak, so that the calls of an engine that is dropped go with it.
_running: WeakValueDictionary[int, _Passed] = WeakValueDictionary()


@contextmanager
def in_a_tool() -> Iterator[None]:
    token = _in_a_tool.set(True)
    try:
        yield
    finally:
        _in_a_tool.reset(token)


def is_in_a_tool() -> bool:
    return _in_a_tool.get()


def begin(ticket: _Passed) -> None:
    _running[id(ticket)] = ticket
    earlier = [each for each in _begun_here.get() if id(each()) in _running]
    _begun_here.set((*earlier[-_MOST_NEAR:], ref(ticket)))


def end(ticket: _Passed) -> None:
    _running.pop(id(ticket), None)


def arguments() -> tuple[list[object], list[object]]:
    """Those of the calls that this thread or task has begun, and those of all others."""
    here = {id(each()) for each in _begun_here.get()}
    # Unlike `values`, this is a copy, which other threads cannot change.
    tickets = [ticket for each in _running.valuerefs() if (ticket := each()) is not None]
    return (
        [each.call.arguments for each in tickets if id(each) in here],
        [each.call.arguments for each in tickets if id(each) not in here],
    )
