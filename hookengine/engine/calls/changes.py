"""What a call changed on disk: for the ledger, the file baselines, and the scope report."""

from __future__ import annotations

import json
import logging
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from hookengine.core.decide_paths import protecting_rule
from hookengine.core.effects import Executor
from hookengine.core.globs import compile_scope
from hookengine.core.grants import Grant
from hookengine.engine.calls import others
from hookengine.engine.calls.resolving import ResolvedCall
from hookengine.engine.state import configuring, responses
from hookengine.engine.state.baselines import Baselines, lines_of, shown_in
from hookengine.engine.state.session import Session
from hookengine.workspace import trust
from hookengine.workspace.file_states import (
    CLOCK_TICK,
    Change,
    FileStates,
    changes,
    compared_files,
    last_touched,
    read_states,
    states_of,
    store_states,
    stored_states,
)
from hookengine.workspace.layout import INTENTS, POLICY
from hookengine.workspace.tools.reading import text_with_hash

logger = logging.getLogger("hookengine")


@dataclass
class Comparison:
    """How things stood before a call. Plain data, so that another process can finish it."""

    scopes: list[list[str]]
    before: FileStates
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
    # When the call really began, if that was later, as it is after a host's own prompt.
    began: float = 0.0
    # It goes on beside the conversation, and so beside the user's own work.
    in_background: bool = False
    # Files that someone else is known to have changed.
    spared: list[str] = field(default_factory=list)
    # A `committed.Base`, for the files that `before` lacks.
    base: list[str] | None = None
    # `before` was too large to carry along, or has been damaged.
    is_partial: bool = False
    # It was begun in another process, so the one that finishes it may not live long either.
    has_travelled: bool = False

    def precedes(self, moment: float) -> bool:
        """Whether a change at this moment came after the first look, but before the call."""
        return self.started - CLOCK_TICK <= moment < self.began

    def at_most(self, files: int) -> Comparison:
        return (
            self
            if len(self.before) <= files
            else replace(self, before={}, replaced=[], is_partial=True)
        )

    def as_data(self) -> dict[str, Any]:
        data = {key: value for key, value in vars(self).items() if key != "has_travelled"}
        copy: dict[str, Any] = json.loads(json.dumps(data))
        return copy

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Comparison:
        try:
            known = {each.name: data[each.name] for each in fields(cls) if each.name in data}
            return replace(cls(**known), before=read_states(data["before"]), has_travelled=True)
        except (KeyError, TypeError, AttributeError):
            return cls([], {}, {}, False, is_partial=True)


class Shown(NamedTuple):
    path: str
    sha256: str
    lines: frozenset[str]
    shown: frozenset[str]


class Changes(NamedTuple):
    after: FileStates
    files: list[Change]
    outside_scope: tuple[str, ...]
    config_changed: bool
    shown: list[Shown]
    # Set when the workspace could not be compared.
    incomplete: bool = False


def begin(session: Session, resolved: ResolvedCall, grant: Grant | None) -> Comparison:
    """`grant` is None for the user's own call."""
    disk, effects, shell = session.disk, resolved.effects, resolved.effects.shell
    opaque, written = effects.is_opaque, effects.written_files
    paths = [path for _, path in written]
    paths += [INTENTS, POLICY] if shell is not None else []
    started = time.time()
    before, base = _survey(session, paths, whole=opaque)
    read = states_of(disk.root, filter(None, map(disk.locate, effects.reads)), {})
    comparison = Comparison(
        scopes=[list(scope.patterns) for _, scope in grant.scopes] if grant else [],
        started=started,
        before=before,
        base=base,
        read={path: seen.sha256 for path, seen in read.items() if seen},
        is_command=shell is not None,
        token=os.urandom(8).hex() if opaque else None,
        config=trust.config_digest(disk.home) if grant and shell else None,
        replaced=[
            path
            for write, path in written
            if not (write.keeps or write.edits)
            and not (shell and opaque and write not in shell.outputs)
        ],
        checks_output=shell is not None
        or (resolved.entry.is_builtin and resolved.executor is Executor.HANDLER),
    )
    _keep_marker(session, comparison.token, comparison.config)
    return comparison


def begin_again(session: Session, earlier: Comparison) -> Comparison:
    """For a command that goes on in the background."""
    started, is_opaque = time.time(), earlier.token is not None
    before, base = _survey(session, [] if is_opaque else list(earlier.before), whole=is_opaque)
    comparison = Comparison(
        earlier.scopes,
        before,
        {},
        is_command=True,
        token=os.urandom(8).hex() if is_opaque else None,
        config=trust.config_digest(session.disk.home),
        started=started,
        in_background=True,
        base=base,
    )
    _keep_marker(session, comparison.token, comparison.config)
    return comparison


def finish(session: Session, comparison: Comparison, output: str) -> Changes:
    """Only looks, so it can run outside the lock."""
    config_changed = _has_changed_config(session, comparison)
    if comparison.is_partial:
        return Changes({}, [], (), config_changed, [], incomplete=True)
    try:
        after, found = _compare(session, comparison)
    except Exception:  # A command can leave anything behind, and its result must not be lost.
        logger.exception("The workspace could not be compared after a call")
        return Changes({}, [], (), config_changed, [], incomplete=True)
    outside = _outside_scope(session, comparison, found) if comparison.config is not None else ()
    return Changes(
        after, found, outside, config_changed, _shown(session, comparison, after, output)
    )


def take_note(session: Session, comparison: Comparison, found: Changes, *, failed: bool) -> None:
    """Called inside `changing()`, for a model's call."""
    baselines = session.baselines
    if not failed or comparison.is_command:
        for path, sha256 in comparison.read.items():
            if not comparison.checks_output or baselines.knows(path, sha256, whole=True):
                baselines.note(path, sha256, whole=True)
    written = _note_writes(baselines, comparison, found, failed=failed)
    if baselines.parent is not None:
        baselines.parent.note_others_work(written)
    for each in found.shown:
        baselines.note_output(*each)
    if found.config_changed:
        configuring.distrust(session)
        _keep_marker(session, comparison.token or os.urandom(8).hex(), trust.CHANGED)
    elif comparison.config is not None:
        _drop_marker(session, comparison.token)


def abandon(session: Session, comparison: Comparison) -> None:
    """No result will come. The marker stays only if the files are no longer as it noted."""
    if comparison.config is not None and not _has_changed_config(session, comparison):
        _drop_marker(session, comparison.token)


def _has_changed_config(session: Session, comparison: Comparison) -> bool:
    home = session.disk.home
    if comparison.config is None or trust.config_digest(home) == comparison.config:
        return False
    # Where the marker is gone, the user has reloaded while the command was running.
    return not comparison.in_background or trust.is_marked(home, comparison.token or "")


def _survey(
    session: Session, paths: list[str], *, whole: bool
) -> tuple[FileStates, list[str] | None]:
    disk = session.disk
    if not whole:
        return states_of(disk.root, paths, session.family.file_states), None
    # Imported late: most calls are no opaque commands.
    from hookengine.workspace.committed import find_base

    base, listed = find_base(disk.root) or (None, None)
    paths = [*paths, *session.baselines.own, *_watched(session, listed)]
    return states_of(disk.root, paths, _known_states(session)), list(base) if base else None


def _watched(session: Session, listed: list[str] | None) -> list[str]:
    disk = session.disk
    inner = filter(None, map(disk.locate, disk.other_checkouts))
    # A worktree is compared when a command runs in it.
    worktrees = tuple(f"{each}/" for each in inner)
    guarded = (path for path in disk.guarded if not path.endswith("."))
    if listed is not None:
        listed = [each for each in listed if not each.startswith(worktrees)]
    files = (*compared_files(disk.root, listed), *guarded)
    return [each for each in files if not each.startswith(worktrees)]


def _known_states(session: Session) -> FileStates:
    family = session.family
    return family.file_states or (
        stored_states(session.disk.home) if family.sources.keeps_files else {}
    )


def _compare(session: Session, comparison: Comparison) -> tuple[FileStates, list[Change]]:
    disk, before = session.disk, comparison.before
    if comparison.token is None:
        after = states_of(disk.root, before, before)
    elif comparison.base is None:
        after = states_of(disk.root, {*before, *_watched(session, None)}, before)
    else:
        from hookengine.workspace.committed import Base, committed_states, maybe_changed

        base = Base(*comparison.base)
        listed = maybe_changed(disk.root, base, comparison.started)
        after = states_of(disk.root, {*before, *_watched(session, listed)}, before)
        before.update(committed_states(disk.root, base, after.keys() - before.keys()))
    found = [each for each in changes(before, after) if each.path not in comparison.spared]
    grant = session.grant()
    if comparison.began:
        found = [
            each
            for each in found
            if not comparison.precedes(last_touched(disk.absolute(each.path)))
        ]
    if comparison.token is not None:
        responses.remember_files(session, after)
        if comparison.has_travelled and session.family.sources.keeps_files:
            store_states(disk.home, after)
    elif not comparison.in_background:
        return after, found
    # No call has a right to a protected file, so no record can account for a change to one.
    doubtful = [each for each in found if not protecting_rule(grant, each.path, disk)]
    theirs = (
        others.made_by_others(disk, doubtful, comparison.started)
        if doubtful and comparison.started
        else set()
    )
    return after, [each for each in found if each not in theirs]


def _outside_scope(
    session: Session, comparison: Comparison, found: list[Change]
) -> tuple[str, ...]:
    scopes = [compile_scope(tuple(patterns)) for patterns in comparison.scopes]
    grant = session.grant()
    return tuple(
        path
        for path, _, _ in found
        if path.startswith("../")
        or protecting_rule(grant, path, session.disk)
        or not all(scope.contains(path) for scope in scopes)
    )


def _shown(session: Session, comparison: Comparison, after: FileStates, output: str) -> list[Shown]:
    """How much of each file that was read stands in the output, where that could matter."""
    baselines, found = session.baselines, []
    for path, sha256 in comparison.read.items() if comparison.checks_output else ():
        is_known = baselines.knows(path, sha256, whole=True) and after.get(
            path
        ) == comparison.before.get(path)
        if not is_known and (present := text_with_hash(session.disk.absolute(path))):
            text, sha256 = present
            found.append(Shown(path, sha256, lines_of(text), shown_in(output, text)))
    return found


def _note_writes(
    baselines: Baselines, comparison: Comparison, found: Changes, *, failed: bool
) -> list[str]:
    """Move the baselines past the call's own changes, and return the files that it wrote."""
    changed = {change.path for change in found.files}
    opaque, replaced, written = comparison.token is not None, set(comparison.replaced), []
    for path in changed if comparison.is_command or failed else found.after:
        before, after = (
            each and each.sha256 for each in (comparison.before.get(path), found.after[path])
        )
        # A file that someone else had changed before the command is still unseen.
        was_current = (
            not comparison.is_command
            or before is None
            or baselines.knows(path, before, whole=False)
        )
        if was_current and (path in baselines or not opaque):
            # During an opaque command, it may as well have been the user who changed it.
            knew_all = not opaque and (before is None or baselines.knows(path, before, whole=True))
            baselines.note(path, after, whole=knew_all or path in replaced)
            written += [path] * (after is not None and path in changed)
    return written


def _keep_marker(session: Session, token: str | None, files: str | None) -> None:
    if token is not None and files is not None and session.family.sources.keeps_files:
        try:
            trust.mark(session.disk.home, token, files, session.setup.policy_source or b"")
        except OSError as error:
            logger.error("A change to the policy or intents would not survive a restart: %s", error)


def _drop_marker(session: Session, token: str | None) -> None:
    if token is not None and session.family.sources.keeps_files:
        try:
            trust.unmark(session.disk.home, token)
        except OSError as error:
            logger.error("A command's marker cannot be removed: %s", error)
