"""A conversation as JSON data, format version 1, and back."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from hookengine.core.calls import ToolCall
from hookengine.core.errors import ConfigError
from hookengine.core.intents import Intent, fingerprint
from hookengine.core.phases import Phase, read_workflow
from hookengine.core.policy import find_mode, find_workflow
from hookengine.core.schema.validation import Validate, compile_schema, describe_error
from hookengine.core.settings import as_globs
from hookengine.core.states import ExecutionState
from hookengine.core.text import digest, jsonable
from hookengine.engine.approvals import ApprovalRequest, Approvals
from hookengine.engine.baselines import Baselines
from hookengine.engine.clock import Clock
from hookengine.engine.conversation import Conversation, Delegation, Spent, Stance
from hookengine.engine.machine import ACTION, REASONING
from hookengine.engine.selection import refusal_to_select
from hookengine.engine.session import Session
from hookengine.engine.setup import Setup

VERSION = 1


def take_snapshot(session: Session) -> dict[str, Any]:
    with session.changing() as conversation:
        body = _write(conversation, session.setup.trusted)
        if (present := digest(body)) != conversation.revision_digest:
            conversation.revision += 1
            conversation.revision_digest = present
        return {"version": VERSION, "revision": conversation.revision, **body}


def restore_snapshot(
    session: Session, snapshot: object, check: Callable[[Setup, tuple[Phase, ...]], None]
) -> None:
    try:
        data = _validated(snapshot)
        restored = _read(session, data)
        check(session.setup, restored.workflow)
    except ConfigError:
        with session.changing():
            session.lock()
        raise
    with session.changing():
        if not data["trusted"]:
            session.setup = session.setup._replace(trusted=False)
        session.conversation, session.activation, session.opening = restored, None, None
        session.regrant()
    if data["intent"] is not None:
        _resume_intent(session, restored, data["intent"])
    with session.changing():
        if restored.opening is not None:
            session.opening = session.build(restored.opening)


def _resume_intent(session: Session, restored: Conversation, saved: Mapping[str, str]) -> None:
    """The one way back into ACTION without a handshake: the intent must pass its checks again."""
    setup = session.setup
    intent = setup.intents.get(saved["id"])
    refusal = refusal_to_select(session, saved["id"])
    unchanged = intent is not None and fingerprint(intent) == saved["fingerprint"]
    if refusal is None and unchanged:
        refusal = session.hooks.veto("check_intent", engine=session.engine(), intent=intent)
    with session.changing() as conversation:
        undisturbed = conversation is restored and session.setup is setup
        if unchanged and refusal is None and undisturbed and conversation.state is REASONING:
            conversation.state, conversation.intent = ACTION, intent
            session.activation = object()
        else:
            if refusal is not None and refusal.code == "budget":
                conversation.exhausted = saved["id"]
            session.note({"event": "restore", "intent": saved["id"], "kept": False})
        session.regrant()


def _write(conversation: Conversation, trusted: bool) -> dict[str, Any]:
    intent, approvals = conversation.intent, conversation.approvals
    phases = [phase.model_dump(exclude_defaults=True) for phase in conversation.workflow]
    body = {
        "conversation_id": conversation.id,
        "state": conversation.state.value,
        "intent": intent and {"id": intent.id, "fingerprint": fingerprint(intent)},
        "mode": conversation.mode,
        "workflow": conversation.workflow_name or phases or None,
        "phase": conversation.stance.phase,
        "succeeded": sorted(conversation.succeeded),
        "intent_ids": None if conversation.intent_ids is None else sorted(conversation.intent_ids),
        "spent": {name: each._asdict() for name, each in conversation.spent.items()},
        "exhausted": conversation.exhausted,
        "pending": {key: _write_request(each) for key, each in approvals.pending.items()},
        "granted": sorted(approvals.granted),
        "rejected": sorted(approvals.rejected),
        "baselines": conversation.baselines.own,
        "delegations": [each._asdict() for each in conversation.delegations],
        "opening": conversation.opening and conversation.opening._asdict(),
        "refusals": dict(zip(("call", "count"), conversation.refusals, strict=True)),
        "prepared": conversation.prepared,
        "trusted": trusted,
    }
    if conversation.clock.noted:
        body["clock"] = {"noted": conversation.clock.noted, "lost": conversation.clock.lost}
    copy: dict[str, Any] = json.loads(json.dumps(body, default=jsonable))
    return copy


def _write_request(request: ApprovalRequest) -> dict[str, Any]:
    call = request.call
    return {
        "id": request.id,
        "intent_id": request.intent and request.intent.id,
        "call": call and {"name": call.name, "arguments": call.arguments, "id": str(call.id)},
    }


def _read(session: Session, data: dict[str, Any]) -> Conversation:
    own, policy = session.conversation, session.setup.catalog.policy
    # A snapshot in ACTION comes back locked first; `_resume_intent` decides on the rest.
    state = REASONING if data["intent"] else ExecutionState(data["state"])
    restored = Conversation(
        id=data["conversation_id"],
        mode=data["mode"],
        state=state,
        succeeded=set(data["succeeded"]),
        intent_ids=None if data["intent_ids"] is None else frozenset(data["intent_ids"]),
        spent={name: Spent(**each) for name, each in data["spent"].items()},
        exhausted=data["exhausted"],
        approvals=_read_approvals(data, session.setup.intents),
        clock=Clock(**data.get("clock", {})),
        baselines=Baselines(data["baselines"], own.baselines.parent),
        delegations=tuple(Delegation(**each) for each in data["delegations"]),
        opening=data["opening"] and Stance(**data["opening"]),
        refusals=(data["refusals"]["call"], data["refusals"]["count"]),
        prepared=data["prepared"],
        revision=data["revision"],
        revision_digest=digest({k: v for k, v in data.items() if k not in ("version", "revision")}),
    )
    for stance in filter(None, (restored.stance, restored.opening)):
        find_mode(policy, stance.mode)
    for delegation in restored.delegations:
        as_globs(delegation.owned_scope)
    if session.parent is None:
        _read_workflow(session, data, restored)
        return restored
    # A live sub-agent keeps its own bounds, and what it shares with its parent.
    restored.delegations = (
        *own.delegations,
        *(each for each in restored.delegations if each not in own.delegations),
    )
    restored.id, restored.spent = own.id, own.spent
    restored.approvals, restored.clock = own.approvals, own.clock
    return restored


def _read_workflow(session: Session, data: dict[str, Any], restored: Conversation) -> None:
    own, saved = session.conversation, data["workflow"]
    if isinstance(saved, str) and not (own.workflow and own.workflow_name is None):
        restored.workflow_name = saved
        restored.workflow = find_workflow(session.setup.catalog.policy, saved)
    elif saved is None or own.workflow:
        restored.workflow, restored.workflow_name = own.workflow, own.workflow_name
    else:
        restored.workflow = read_workflow(saved)
    restored.phase = restored.find_phase(data["phase"])
    if data["phase"] is None and restored.workflow:
        restored.phase = restored.workflow[0]
    elif restored.phase is None and data["phase"] is not None:
        raise ConfigError(f"the snapshot is in phase {data['phase']!r}, which no longer exists")


def _read_approvals(data: dict[str, Any], intents: Mapping[str, Intent]) -> Approvals:
    approvals = Approvals(granted=set(data["granted"]), rejected=set(data["rejected"]))
    for key, each in data["pending"].items():
        intent = intents.get(each["intent_id"])
        if each["call"] is not None:
            approvals.pending[key] = ApprovalRequest(call=ToolCall(**each["call"]), id=each["id"])
        elif intent is not None and fingerprint(intent) == key:
            approvals.pending[key] = ApprovalRequest(intent=intent, id=each["id"])
    return approvals


def _validated(snapshot: object) -> dict[str, Any]:
    if not isinstance(snapshot, Mapping):
        raise ConfigError("the snapshot is damaged: it is not a JSON object")
    version = snapshot.get("version")
    if type(version) is int and version > VERSION:
        raise ConfigError(
            f"the snapshot has the newer version {version}", remedy="Upgrade hookengine."
        )
    try:
        data = _validator()(dict(snapshot))
    except ValueError as error:
        raise ConfigError(f"the snapshot is damaged: {describe_error(error)}") from None
    in_action = data["state"] == ACTION
    if in_action != bool(data["intent"]) or (
        in_action and data["intent"]["id"] not in data["spent"]
    ):
        raise ConfigError("the snapshot is damaged: its state and its intent disagree")
    return data


@cache
def _validator() -> Validate:
    def record(**keys: Any) -> dict[str, Any]:
        shape = {
            "properties": keys,
            "required": [key for key in keys if key != "clock"],
            "additionalProperties": False,
        }
        return {"type": "object", **shape}

    def optional(schema: dict[str, Any]) -> dict[str, Any]:
        return {**schema, "nullable": True}

    def mapping(values: dict[str, Any]) -> dict[str, Any]:
        return {"type": "object", "additionalProperties": values}

    text, flag, count = {"type": "string"}, {"type": "boolean"}, {"type": "integer", "minimum": 0}
    texts = {"type": "array", "items": text}
    call = record(name=text, arguments={"type": "object"}, id=text)
    delegation = record(intent_id=text, owned_scope=optional(texts), tools=optional(texts))
    return compile_schema(
        record(
            version={"const": VERSION},
            revision=count,
            conversation_id={**text, "minLength": 1},
            state={"enum": [state.value for state in ExecutionState]},
            intent=optional(record(id=text, fingerprint=text)),
            mode=text,
            workflow={"type": ["string", "array", "null"]},
            phase=optional(text),
            succeeded=texts,
            intent_ids=optional(texts),
            spent=mapping(record(calls=count, since={"type": "number"})),
            exhausted=optional(text),
            pending=mapping(record(id=text, intent_id=optional(text), call=optional(call))),
            granted=texts,
            rejected=texts,
            baselines=mapping(text),
            delegations={"type": "array", "items": delegation},
            opening=optional(record(intent_id=optional(text), mode=text, phase=optional(text))),
            refusals=record(call=text, count=count),
            prepared=flag,
            trusted=flag,
            clock=record(noted={"type": "number"}, lost={"type": "number"}),
        )
    )
