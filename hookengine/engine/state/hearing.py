"""Noting where values come from: the user's prompts, the model's calls, and the tools' results."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from hookengine.core.config.rules import tool_and_field
from hookengine.core.effects import Effects
from hookengine.core.grants import Grant
from hookengine.core.tools.entries import Entry
from hookengine.engine.state import running
from hookengine.engine.state.session import Session

if TYPE_CHECKING:
    from hookengine.core.provenance.origins import Origins

logger = logging.getLogger("hookengine")


def prompt(session: Session, text: str) -> None:
    """A model has written the prompt of a sub-agent, and of any agent that runs inside a tool."""
    if not isinstance(text, str):
        return
    is_started = session.conversation.delegations or session.agent is not None
    with session.changing():
        if (origins := _origins(session)) is None:
            return
        if is_started or running.is_in_a_tool():
            origins.remember_model_text(text)
        else:
            origins.remember_prompt(text, but=_borrowed(text))


def _borrowed(text: str) -> Callable[[str], bool]:
    """Where a host runs a tool itself, only its arguments show that a prompt comes from there."""
    from hookengine.core.provenance.results import texts_in
    from hookengine.core.provenance.words import TextFromCalls

    near, far = running.arguments()
    return TextFromCalls(text, texts_in(near), texts_in(far)).has


def call(session: Session, grant: Grant, entry: Entry, effects: Effects, sent: object) -> list[str]:
    """Of a model's call that has passed. Returns what the user vouches for, once it has run."""
    origins = None if entry.is_engines_alone else _origins(session)
    if origins is None:
        return []
    from hookengine.core.decide_sources import approvals_in

    origins.remember_model_text(sent)
    return approvals_in(grant, entry, effects, origins) if grant.is_enforced else []


def result(session: Session, tool: str, output: object, approved: Sequence[str]) -> None:
    """Of a call that has succeeded."""
    if (origins := _origins(session)) is None:
        return
    origins.remember_approvals(approved)
    tools = session.setup.catalog.entries
    named = {each: tool_and_field(each, tools) for each in session.family.value_sources or ()}
    fields = {source: found[1] for source, found in named.items() if found and found[0] == tool}
    try:
        if fields:
            origins.remember_result(output, fields)
    except Exception:  # A host's object can fail in any way, and its result must not be lost.
        logger.exception("The result of %s could not be read, so it vouches for nothing", tool)


def _origins(session: Session) -> Origins | None:
    accounts = session.accounts
    if accounts.origins is None and session.family.value_sources is not None:
        from hookengine.core.provenance.origins import Origins

        accounts.origins = Origins(os.urandom(16).hex())
    return accounts.origins
