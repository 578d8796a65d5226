"""One call under examination: the core's decision, then the engine's own checks."""

from __future__ import annotations

from collections.abc import Collection

from hookengine.core.calls import Decision, ToolCall, refuse, with_arguments
from hookengine.core.decide import UNKNOWN_TOOL, objection
from hookengine.core.effects import Effects, Executor
from hookengine.core.entries import Entry
from hookengine.core.footprint import Landing, Shape, Write
from hookengine.core.grants import Grant
from hookengine.core.intents import Intent, fingerprint
from hookengine.core.text import quoted
from hookengine.core.values import steps_of, was_converted
from hookengine.engine.approvals import ApprovalRequest, Approvals, call_key
from hookengine.engine.phasing import refusal_to_leave
from hookengine.engine.selection import refusal_to_select
from hookengine.engine.session import Session
from hookengine.workspace.sandbox import sandbox_problem
from hookengine.workspace.survey import look_at

_SAFE = Decision(True, "ok", "safe")


class Case:
    """`refusal` is None when nothing but plugins and approval is left to ask."""

    effects: Effects | None = None
    # The intent that a handshake asks for.
    selects: Intent | None = None
    hidden_by_plugin = False

    def __init__(
        self,
        session: Session,
        call: ToolCall,
        grant: Grant,
        opening: Grant | None,
        by_host: bool = False,
        executor: Executor = Executor.HANDLER,
    ) -> None:
        self.by_host = by_host
        self.executor = executor
        self.call = call
        self.grant = grant
        self.landings: list[tuple[Write, Landing]] = []
        self.entry = entry = grant.catalog.entries.get(call.name)
        if entry is None:
            self.refusal: Decision | None = UNKNOWN_TOOL
            return
        disk = session.disk
        self.effects = effects = Effects(entry, call, grant.catalog.policy, disk, executor)
        if executor is Executor.HOST and effects.problem is None:
            effects.problem = _conversion_problem(session, grant, entry, call, effects)

        # A phase may keep the handshake from the model, but not from the host.
        exempt = by_host and effects.problem is None
        refusal = None if exempt else objection(grant, entry, effects, disk, self.landings)
        if refusal is None and opening is not None and opening is not grant:
            refusal = self._under_opening(session, opening)
        if refusal is None and (entry.is_builtin or entry.is_handshake or entry.is_completion):
            refusal = self._own_checks(session)
        self.refusal = refusal

    @property
    def validated(self) -> ToolCall:
        assert self.effects is not None
        return with_arguments(self.call, self.effects.arguments)

    @property
    def written(self) -> list[str]:
        return [path for _, (path, shape) in self.landings if path and shape is Shape.FILE]

    def allowed(self) -> Decision:
        assert self.effects is not None
        if self.selects is not None:
            return Decision(True, "ok", f"intent:{self.selects.id}")
        return _SAFE if self.effects.safe else self.grant.permission

    def stale(self, session: Session, being_written: Collection[str]) -> Decision | None:
        baselines = session.conversation.baselines
        for write, (path, _) in self.landings if baselines else ():
            if path and path in baselines and not write.keeps and path not in being_written:
                seen = look_at(session.disk.absolute(path))
                if seen is None or baselines.knows(path, seen.sha256, whole=not write.edits):
                    continue
                message = f"{quoted(path)} has changed since you last saw it. Read it again."
                if baselines.knows(path, seen.sha256, whole=False):
                    message = (
                        f"{quoted(path)} has changed since you last saw all of it. Read all of "
                        "it before you replace it, or edit just a part."
                    )
                return refuse("stale_file", "baseline", message)
        return None

    def veto(self, session: Session) -> Decision | None:
        hooks, engine = session.hooks, session.engine()
        veto = None
        if not self.by_host:
            if plugin := session.hidden_by_plugins(self.grant).get(self.call.name):
                self.hidden_by_plugin = True
                message = f"{self.call.name} is not available now. Use the tools you are shown."
                return refuse("plugin", f"plugin:{plugin}", message)
            if hooks.has("check_tool_call"):
                veto = hooks.veto("check_tool_call", engine=engine, call=self.validated)
        if veto is None and self.selects is not None:
            veto = hooks.veto("check_intent", engine=engine, intent=self.selects)
        if veto is None:
            return None
        return refuse(veto.code, veto.rule, self.grant.catalog.redact(veto.message))

    def approval(self, approvals: Approvals) -> tuple[str, ApprovalRequest] | None:
        """What the user must approve first, with its key."""
        assert self.entry is not None and self.effects is not None
        if self.selects is not None:
            already = self.grant.intent is not None and self.grant.intent.id == self.selects.id
            if self.selects.approval and not already:
                return fingerprint(self.selects), ApprovalRequest(intent=self.selects)
        elif self.entry.approval and (self.entry.safe or not self.effects.safe):
            call = self.validated
            return call_key(call, self.grant.intent, approvals), ApprovalRequest(call=call)
        return None

    def _under_opening(self, session: Session, opening: Grant) -> Decision | None:
        assert self.entry is not None and self.effects is not None
        refusal = objection(opening, self.entry, self.effects, session.disk, self.landings)
        if refusal is None or refusal.code == "manual_only":
            return refusal
        if opening.intent is not self.grant.intent and refusal.code not in ("mode", "phase"):
            message = (
                "This call was sent beside the handshake, before you had read the intent's "
                "constraints. It did not run. Read them, then send it again."
            )
            return refuse("handshake_required", "response", message)
        message = "This call was not allowed when your response began. If it fits, send it again."
        return refuse(refusal.code, refusal.rule, message)

    def _own_checks(self, session: Session) -> Decision | None:
        assert self.entry is not None and self.effects is not None
        if self.entry.is_handshake:
            intent_id = self.effects.arguments["intent_id"]
            self.selects = session.setup.intents.get(intent_id)
            return refusal_to_select(session, intent_id)
        if self.entry.is_completion and (unfinished := refusal_to_leave(session)) is not None:
            return refuse("phase", "requires", unfinished.for_model)
        sandboxed = self.entry.command and self.grant.catalog.policy.sandbox.enabled
        if sandboxed and (problem := sandbox_problem()):
            message = f"Commands must run in the sandbox, but {problem}. Tell the user."
            return refuse("command", "sandbox", message)
        return None


def _conversion_problem(
    session: Session, grant: Grant, entry: Entry, call: ToolCall, effects: Effects
) -> str | None:
    """The host will run what was sent, so no check may have gone by another value."""
    converted = [
        name
        for name, sent in call.arguments.items()
        if was_converted(sent, effects.arguments.get(name))
    ]
    if not converted:
        return None
    checked = {*entry.rules, *entry.writes, *entry.reads, entry.command, entry.patch, entry.base}
    checked |= {
        *entry.folder_arguments,
        *(entry.safe_when if isinstance(entry.safe_when, dict) else ()),
    }
    checked |= {name for each in grant.restrictions for name in each.arguments.get(entry.name, ())}
    checked |= {steps_of(name)[0] for name in checked if name}
    # The user and the guards see every argument.
    sees_all = entry.approval or session.hooks.has("check_tool_call") or "*" in checked
    for name in converted:
        if sees_all or name in checked:
            return f"{name}: send numbers and flags without quotes, and leave out what is null"
    return None
