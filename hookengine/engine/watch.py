"""What a call changed on disk: for the ledger, the file baselines, and the scope report."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hookengine.core.decide import protecting_rule
from hookengine.core.effects import Effects
from hookengine.core.globs import compile_scope
from hookengine.core.grants import Grant
from hookengine.engine.session import Session
from hookengine.workspace import trust
from hookengine.workspace.survey import Change, Seen, Survey, changes, survey, watched_files

logger = logging.getLogger("hookengine")


@dataclass
class Watch:
    """Plain data, so that a hook process can hand it to the one that sees the result."""

    intent_id: str | None
    scopes: list[list[str]]
    before: Survey
    read: dict[str, str]
    is_command: bool
    # For an opaque command: the marker's name, and the digest of the policy and intents.
    token: str | None = None
    config: str | None = None


@dataclass
class Aftermath:
    after: Survey
    changes: list[Change]
    outside_scope: tuple[str, ...]
    config_changed: bool


def read_survey(data: dict[str, Any]) -> Survey:
    return {path: seen and Seen(*seen) for path, seen in data.items()}


def start_watch(
    session: Session, grant: Grant | None, effects: Effects, written: Iterable[str]
) -> Watch:
    """`grant` is None for the user's own call."""
    disk = session.disk
    opaque = effects.shell is not None and bool(effects.shell.opaque or effects.shell.unreadable)
    paths = list(written)
    if opaque:
        paths += [
            *watched_files(disk.root),
            *list(session.conversation.baselines),
            *_guarded(session),
        ]
    read = survey(disk.root, filter(None, map(disk.locate, effects.reads)), {})
    watch = Watch(
        intent_id=grant.intent.id if grant and grant.intent else None,
        scopes=[list(scope.patterns) for _, scope in grant.scopes] if grant else [],
        before=survey(disk.root, paths, session.root.last_survey),
        read={path: seen.sha256 for path, seen in read.items() if seen},
        is_command=effects.shell is not None,
    )
    if opaque:
        watch.token = os.urandom(8).hex()
        watch.config = trust.config_digest(disk.path) if grant else None
        _keep_marker(session, watch, watch.config)
    return watch


def finish_watch(session: Session, watch: Watch) -> Aftermath:
    """Only looks, so it can run outside the lock."""
    disk = session.disk
    if watch.token is None:
        after = survey(disk.root, watch.before, watch.before)
        return Aftermath(after, changes(watch.before, after), (), False)
    listed = {*watch.before, *watched_files(disk.root), *_guarded(session)}
    after = session.root.last_survey = survey(disk.root, listed, watch.before)
    found = changes(watch.before, after)
    if watch.config is None:
        return Aftermath(after, found, (), False)
    scopes = [compile_scope(tuple(patterns)) for patterns in watch.scopes]
    grant = session.grant()
    outside = tuple(
        path
        for path, _, _ in found
        if protecting_rule(grant, path, disk) or not all(scope.contains(path) for scope in scopes)
    )
    return Aftermath(after, found, outside, trust.config_digest(disk.path) != watch.config)


def apply_watch(session: Session, watch: Watch, aftermath: Aftermath, *, failed: bool) -> None:
    """Called inside `changing()`, for a model's call."""
    baselines = session.conversation.baselines
    changed = {change.path: change for change in aftermath.changes}
    if not failed or watch.is_command:
        baselines.update(watch.read)
    for path, seen in aftermath.after.items():
        if watch.is_command:
            # A file that someone else had changed before the command is still unseen.
            was_current = path in changed and baselines.get(path) in (changed[path].before, None)
            known = was_current and (path in baselines or watch.token is None)
        else:
            known = path in changed or not failed
        if known and seen is not None:
            baselines[path] = seen.sha256
        elif known:
            baselines.pop(path, None)
    if aftermath.config_changed:
        session.setup = session.setup._replace(trusted=False)
        locking: Session | None = session
        while locking is not None:
            locking.lock()
            locking = locking.parent
    _keep_marker(session, watch, trust.CHANGED if aftermath.config_changed else None)


def abandon_watch(session: Session, watch: Watch) -> None:
    """No result will come. The marker stays only if the files are no longer as it noted."""
    if watch.config is not None and trust.config_digest(session.disk.path) == watch.config:
        _keep_marker(session, watch, None)


def _guarded(session: Session) -> list[str]:
    return [path for path in session.disk.guarded if not path.endswith(".")]


def _keep_marker(session: Session, watch: Watch, files: str | None) -> None:
    if watch.token is None or watch.config is None or not session.keeps_files:
        return
    try:
        if files is None:
            trust.unmark(session.disk.path, watch.token)
        else:
            trust.mark(session.disk.path, watch.token, files, session.setup.policy_source or b"")
    except OSError as error:
        logger.error("A change to the policy or intents would not survive a restart: %s", error)
