"""This module notes where values come from, for `from` rules: prompts, calls and results.

A tool may start another agent, whose prompt a model has then written. Between `authorize` and
`record` a thread may just as well serve another user, and some hosts never record. So only the
code around a tool can say for sure that a prompt is inside it.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary, ref

from hookengine.core.config.rules import tool_and_field
from hookengine.engine.output import TextOf
from hookengine.engine.state.open_calls import OpenCall, ResolvedCall
from hookengine.engine.state.session import Session

if TYPE_CHECKING:
    from hookengine.core.provenance.origins import Origins

logger = logging.getLogger("hookengine")

_MOST_NEAR = 100
_in_a_tool: ContextVar[bool] = ContextVar("hookengine_in_a_tool", default=False)
_begun_here: ContextVar[tuple[ref[OpenCall], ...]] = ContextVar("hookengine_begun", default=())
# This holds the running calls of every engine in the process.
# It is weak, so that the calls of an engine that is dropped go with it.
_running: WeakValueDictionary[int, OpenCall] = WeakValueDictionary()


def note_prompt(session: Session, text: str) -> None:
    """Remember the values in a prompt.

    A model has written the prompt of a sub-agent, and of any agent that runs inside a tool.
    """
    if not isinstance(text, str):
        return
    is_started = session.conversation.delegations or session.agent is not None
    with session.lock:
        if (origins := _origins(session)) is None:
            return
        if is_started or _in_a_tool.get():
            origins.remember_model_text(text)
        else:
            origins.remember_prompt(text, but=_borrowed(text))


def _borrowed(text: str) -> Callable[[str], bool]:
    """Return a test for words that a running call supplied.

    Where a host runs a tool itself, only its arguments show that a prompt comes from there.
    """
    from hookengine.core.provenance.results import texts_in
    from hookengine.core.provenance.words import TextFromCalls

    near, far = _running_arguments()
    return TextFromCalls(text, texts_in(near), texts_in(far)).has


def note_call(session: Session, resolved: ResolvedCall, sent: object) -> list[str]:
    """Remember what the model wrote in a call that has passed.

    Return the values that count as approved by the user once the call has run.
    """
    grant, entry = resolved.grant, resolved.entry
    origins = None if entry.is_engines_alone else _origins(session)
    if origins is None:
        return []
    from hookengine.core.decide_sources import approvals_in

    origins.remember_model_text(sent)
    return approvals_in(grant, entry, resolved.effects, origins) if grant.is_enforced else []


def note_result(session: Session, open_call: OpenCall, output: object, text: str) -> None:
    """Remember the values in the result of a call that has succeeded."""
    if (origins := _origins(session)) is None:
        return
    origins.remember_approvals(open_call.approved)
    if isinstance(output, TextOf):
        output = output.data
    if isinstance(output, Iterator):  # It has been used up by now.
        output = text
    tool, tools = open_call.call.name, session.setup.catalog.entries
    named = {each: tool_and_field(each, tools) for each in session.shared.value_sources or ()}
    fields = {source: found[1] for source, found in named.items() if found and found[0] == tool}
    try:
        if fields:
            origins.remember_result(output, fields)
    except Exception:  # A host's object can fail in any way, and its result must not be lost.
        logger.exception("The result of %s could not be read, so it vouches for nothing", tool)


def _origins(session: Session) -> Origins | None:
    accounts = session.accounts
    if accounts.origins is None and session.shared.value_sources is not None:
        from hookengine.core.provenance.origins import Origins

        accounts.track_origins(Origins(os.urandom(16).hex()))
    return accounts.origins


@contextmanager
def in_a_tool() -> Iterator[None]:
    """Mark the code of a tool, so that no prompt inside it counts as the user's words."""
    token = _in_a_tool.set(True)
    try:
        yield
    finally:
        _in_a_tool.reset(token)


def note_running(open_call: OpenCall) -> None:
    _running[id(open_call)] = open_call
    earlier = [each for each in _begun_here.get() if id(each()) in _running]
    _begun_here.set((*earlier[-_MOST_NEAR:], ref(open_call)))


def note_ended(open_call: OpenCall) -> None:
    _running.pop(id(open_call), None)


def _running_arguments() -> tuple[list[object], list[object]]:
    """Return the arguments of the calls that this thread or task began, and of all others."""
    here = {id(each()) for each in _begun_here.get()}
    # Unlike `values`, this is a copy, which other threads cannot change.
    open_calls = [open_call for each in _running.valuerefs() if (open_call := each()) is not None]
    return (
        [each.call.arguments for each in open_calls if id(each) in here],
        [each.call.arguments for each in open_calls if id(each) not in here],
    )
