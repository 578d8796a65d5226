"""What a call changed on disk: for the ledger, the file baselines, and the scope report."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hookengine.core.decide import protecting_rule
from hookengine.core.effects import Effects
from hookengine.core.footprint import Landing, Shape, Write
from hookengine.core.globs import compile_scope
from hookengine.core.grants import Grant
from hookengine.engine import others
from hookengine.engine.baselines import Baselines, lines_of, shown_in
from hookengine.engine.session import Session
from hookengine.workspace import trust
from hookengine.workspace.layout import INTENTS, POLICY
from hookengine.workspace.reading import text_with_hash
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
    # For an opaque command: the marker's name. For any: the digest of the policy and intents.
    token: str | None = None
    config: str | None = None
    # Files whose whole content the model will know afterwards, because it supplies it.
    replaced: list[str] = field(default_factory=list)
    # Whether the output has to show what was read. A host's own reader is believed.
    checks_output: bool = False
    started: float = 0.0


class Shown(NamedTuple):
    path: str
    sha256: str
    lines: frozenset[str]
    shown: frozenset[str]


class Aftermath(NamedTuple):
    after: Survey
    changes: list[Change]
    outside_scope: tuple[str, ...]
    config_changed: bool
    shown: list[Shown]
    # Set when the workspace could not be compared.
    incomplete: bool = False


def read_survey(data: dict[str, Any]) -> Survey:
    return {path: seen and Seen(*seen) for path, seen in data.items()}


def start_watch(
    session: Session,
    grant: Grant | None,
    effects: Effects,
    landings: Sequence[tuple[Write, Landing]],
    *,
    is_builtin: bool,
) -> Watch:
    """`grant` is None for the user's own call."""
    disk, shell = session.disk, effects.shell
    opaque = shell is not None and shell.may_change_anything
    written = [(write, path) for write, (path, shape) in landings if path and shape is Shape.FILE]
    paths = [path for _, path in written]
    if opaque:
        paths += [
            *watched_files(disk.root),
            *list(session.conversation.baselines.own),
            *_guarded(session),
        ]
    elif shell is not None:
        paths += [INTENTS, POLICY]
    read = survey(disk.root, filter(None, map(disk.locate, effects.reads)), {})
    watch = Watch(
        intent_id=grant.intent.id if grant and grant.intent else None,
        scopes=[list(scope.patterns) for _, scope in grant.scopes] if grant else [],
        started=time.time(),
        before=survey(disk.root, paths, session.root.last_survey),
        read={path: seen.sha256 for path, seen in read.items() if seen},
        is_command=shell is not None,
        token=os.urandom(8).hex() if opaque else None,
        config=trust.config_digest(disk.path) if grant and shell else None,
        replaced=[
            path
            for write, path in written
            if not (write.keeps or write.edits)
            and not (shell and opaque and write not in shell.outputs)
        ],
        checks_output=is_builtin or shell is not None,
    )
    _keep_marker(session, watch.token, watch.config)
    return watch


def finish_watch(session: Session, watch: Watch, output: str) -> Aftermath:
    """Only looks, so it can run outside the lock."""
    disk = session.disk
    config_changed = watch.config is not None and trust.config_digest(disk.path) != watch.config
    try:
        after, found = _compare(session, watch)
    except Exception:  # A command can leave anything behind, and its result must not be lost.
        logger.exception("The workspace could not be compared after a call")
        return Aftermath({}, [], (), config_changed, [], incomplete=True)
    outside = _outside_scope(session, watch, found) if watch.config is not None else ()
    return Aftermath(after, found, outside, config_changed, _shown(session, watch, after, output))


def apply_watch(session: Session, watch: Watch, aftermath: Aftermath, *, failed: bool) -> None:
    """Called inside `changing()`, for a model's call."""
    baselines = session.conversation.baselines
    if not failed or watch.is_command:
        for path, sha256 in watch.read.items():
            if not watch.checks_output or baselines.knows(path, sha256, whole=True):
                baselines.note(path, sha256, whole=True)
    written = _note_writes(baselines, watch, aftermath, failed=failed)
    if baselines.parent is not None:
        baselines.parent.note_others_work(written)
    for each in aftermath.shown:
        baselines.note_output(*each)
    if aftermath.config_changed:
        session.setup = session.setup._replace(trusted=False)
        locking: Session | None = session
        while locking is not None:
            locking.lock()
            locking = locking.parent
        _keep_marker(session, watch.token or os.urandom(8).hex(), trust.CHANGED)
    elif watch.config is not None:
        _drop_marker(session, watch.token)


def abandon_watch(session: Session, watch: Watch) -> None:
    """No result will come. The marker stays only if the files are no longer as it noted."""
    if watch.config is not None and trust.config_digest(session.disk.path) == watch.config:
        _drop_marker(session, watch.token)


def _compare(session: Session, watch: Watch) -> tuple[Survey, list[Change]]:
    disk = session.disk
    if watch.token is None:
        after = survey(disk.root, watch.before, watch.before)
        return after, changes(watch.before, after)
    listed = {*watch.before, *watched_files(disk.root), *_guarded(session)}
    after = session.root.last_survey = survey(disk.root, listed, watch.before)
    found, grant = changes(watch.before, after), session.grant()
    # No call has a right to a protected file, so no record can account for a change to one.
    doubtful = [each for each in found if not protecting_rule(grant, each.path, disk)]
    theirs = (
        others.made_by_others(disk, doubtful, watch.started)
        if doubtful and watch.started
        else set()
    )
    return after, [each for each in found if each not in theirs]


def _outside_scope(session: Session, watch: Watch, found: list[Change]) -> tuple[str, ...]:
    scopes = [compile_scope(tuple(patterns)) for patterns in watch.scopes]
    grant = session.grant()
    return tuple(
        path
        for path, _, _ in found
        if path.startswith("../")
        or protecting_rule(grant, path, session.disk)
        or not all(scope.contains(path) for scope in scopes)
    )


def _shown(session: Session, watch: Watch, after: Survey, output: str) -> list[Shown]:
    """How much of each file that was read stands in the output, where that could matter."""
    baselines, found = session.conversation.baselines, []
    for path, sha256 in watch.read.items() if watch.checks_output else ():
        is_known = baselines.knows(path, sha256, whole=True) and after.get(
            path
        ) == watch.before.get(path)
        if not is_known and (present := text_with_hash(session.disk.absolute(path))):
            text, sha256 = present
            found.append(Shown(path, sha256, lines_of(text), shown_in(output, text)))
    return found


def _note_writes(
    baselines: Baselines, watch: Watch, aftermath: Aftermath, *, failed: bool
) -> list[str]:
    """Move the baselines past the call's own changes, and return the files that it wrote."""
    changed = {change.path for change in aftermath.changes}
    opaque, replaced, written = watch.token is not None, set(watch.replaced), []
    for path in changed if watch.is_command or failed else aftermath.after:
        before, after = (
            each and each.sha256 for each in (watch.before.get(path), aftermath.after[path])
        )
        # A file that someone else had changed before the command is still unseen.
        was_current = (
            not watch.is_command or before is None or baselines.knows(path, before, whole=False)
        )
        if was_current and (path in baselines or not opaque):
            # During an opaque command, it may as well have been the user who changed it.
            knew_all = not opaque and (before is None or baselines.knows(path, before, whole=True))
            baselines.note(path, after, whole=knew_all or path in replaced)
            written += [path] * (after is not None and path in changed)
    return written


def _guarded(session: Session) -> list[str]:
    return [path for path in session.disk.guarded if not path.endswith(".")]


def _keep_marker(session: Session, token: str | None, files: str | None) -> None:
    if token is not None and files is not None and session.keeps_files:
        try:
            trust.mark(session.disk.path, token, files, session.setup.policy_source or b"")
        except OSError as error:
            logger.error("A change to the policy or intents would not survive a restart: %s", error)


def _drop_marker(session: Session, token: str | None) -> None:
    if token is not None and session.keeps_files:
        try:
            trust.unmark(session.disk.path, token)
        except OSError as error:
            logger.error("A command's marker cannot be removed: %s", error)
