"""`hookengine hook claude-code`: one event in, one answer out."""

from __future__ import annotations

import json
import logging
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hookengine.core.calls import Decision, ToolCall
from hookengine.core.errors import ConfigError
from hookengine.core.traits import HANDSHAKE
from hookengine.engine.approvals import ApprovalRequest
from hookengine.engine.facade import HookEngine
from hookengine.engine.gate import note_approval
from hookengine.engine.results import record
from hookengine.engine.tickets import Ticket
from hookengine.engine.watch import abandon_watch
from hookengine.integrations._adapter import describe, restore
from hookengine.integrations.claude_code import tools
from hookengine.integrations.claude_code.store import Store
from hookengine.workspace.atomic import locked
from hookengine.workspace.layout import find_root

Json = dict[str, Any]

BEFORE, PROMPT, START = "PreToolUse", "UserPromptSubmit", "SessionStart"
AFTER = ("PostToolUse", "PostToolUseFailure")
_BLOCK = 2
_MOST_CONTEXT = 10_000


def main() -> int:
    # What is on standard error reaches the model when a call is blocked.
    logging.disable(logging.CRITICAL)
    event: Json = {}
    try:
        event = dict(json.loads(sys.stdin.buffer.read()))
        known = event["hook_event_name"] in (BEFORE, PROMPT, START, *AFTER)
        answer = _answer(event) if known else {}
    except Exception as error:  # Whatever went wrong, the gate must not fall open.
        problem = f"hookengine failed, so tools that change things are blocked: {error}"
        name = event.get("hook_event_name", BEFORE)
        if name == BEFORE and str(event.get("tool_name")) not in tools.SAFE:
            print(json.dumps(_output(BEFORE, _permission("deny", problem))))
            print(problem, file=sys.stderr)
            return _BLOCK
        answer = {} if name == BEFORE else {"systemMessage": problem}
    print(json.dumps(answer))
    return 0


def _answer(event: Json) -> Json:
    root = _root(event)
    store = Store(root, event["session_id"])
    with locked(store.path):
        state = store.load()
        if event["hook_event_name"] == PROMPT:
            # Noted first, so that the old intent ends even if the files cannot be read now.
            state = {**state, "agents": {}, "seen": {}, "new_turn": True}
            store.save(state)
        hook = _Hook(root, event, store, state)
        answer = hook.answer()
        if (changed := hook.state()) != state:
            store.save(changed)
    return _output(event["hook_event_name"], answer)


def _root(event: Json) -> Path:
    """The project's folder comes first: the model can change the working one."""
    try:
        return find_root(os.environ.get("CLAUDE_PROJECT_DIR") or event.get("cwd") or ".")
    except ConfigError:
        return find_root(event.get("cwd") or ".")


class _Hook:
    def __init__(self, root: Path, event: Json, store: Store, state: Json) -> None:
        self._root, self._event, self._store, self._state = root, event, store, state
        self._main = self._engine = self._open(state["main"])
        if state["new_turn"]:
            self._main.begin_request()
            for watch in store.take_watches():
                abandon_watch(self._main._session, watch)
        self._agent: str | None = None
        if event.get("agent_id") and self._main.active_intent:
            self._engine = self._main.delegate()
            seen = state.get("seen", {}).get(str(event["agent_id"]), {})
            self._engine._session.conversation.baselines.own.update(seen)
        elif event.get("agent_id"):
            # Under a locked parent it selects for itself, on the session's budgets.
            self._agent, shared = str(event["agent_id"]), self._main.snapshot()
            own = state["agents"].get(self._agent, shared)
            self._engine = self._open(own | _accounts(shared))
            baselines = self._engine._session.conversation.baselines
            baselines.parent = self._main._session.conversation.baselines

    def answer(self) -> Json:
        name = self._event["hook_event_name"]
        if name in (PROMPT, START):
            return _context(f"{self._engine.instructions()}\n{_how()}\n\n{self._engine.status()}")
        call = tools.as_call(self._event)
        return self._before(call) if name == BEFORE else self._after(call)

    def state(self) -> Json:
        for engine in (self._main, self._engine):
            engine._session.close_response()  # A hook cannot see where a response ends.
        main, agents = self._main.snapshot(), self._state["agents"]
        if self._agent is not None:
            agents = {**agents, self._agent: self._engine.snapshot()}
            main |= _accounts(agents[self._agent])
        state = {**self._state, "main": main, "agents": agents, "new_turn": False}
        if self._engine._session.parent is not None:
            own = self._engine._session.conversation.baselines.own
            state["seen"] = {**state.get("seen", {}), str(self._event["agent_id"]): own}
        return state

    def _open(self, snapshot: Json | None) -> HookEngine:
        names = [self._event["tool_name"]] if "tool_name" in self._event else []
        engine = HookEngine.from_workspace(
            self._root, tools=tools.toolsets(names), conversation_id=self._event["session_id"]
        )
        # The hook is never told which MCP tools exist, so those in the policy are taken to.
        section = engine.policy.toolsets.get(tools.TOOLSET, {})
        if from_servers := [name for name in section if name.startswith("mcp__")]:
            engine._turns.set_tools(tools.toolsets([*names, *from_servers]))
        engine._session.disk.guard(tools.HOST_FILES)
        if snapshot is not None:
            restore(engine, snapshot)
        return engine

    def _before(self, call: ToolCall) -> Json:
        engine, asking = self._engine, {}
        request = engine._gate.question(call)
        if request is not None and self._event.get("permission_mode") != "bypassPermissions":
            asking = _permission(
                "ask", f"hookengine asks for approval: {json.dumps(describe(request))}"
            )
            if call.name == HANDSHAKE:
                return asking
            self._leave_to_the_host(request)
        if call.name in tools.SHELLS:
            engine._session.root.last_survey = self._store.load_survey()
        decision = engine.authorize(call)
        if not decision:
            how = f" {_how()}" if decision.code == "handshake_required" else ""
            status = f"\n{engine.status()}" if how else ""
            return _permission("deny", decision.message + how + status)
        ticket = engine._gate.tickets.find(call)
        if ticket is not None and ticket.watch is not None:
            self._store.put_watch(call.id, ticket.watch)
        # No objection is no decision at all: "allow" would skip the user's own prompts.
        return {**asking, **_context(decision.reply or "")}

    def _leave_to_the_host(self, request: ApprovalRequest) -> None:
        """The host's prompt now decides, and the hook is not told the answer in time."""
        session = self._engine._session
        with session.changing() as conversation:
            conversation.approvals.resolve(request.id, True)
            note_approval(session, request, "left_to_host")

    def _after(self, call: ToolCall) -> Json:
        engine, failed = self._engine, self._event["hook_event_name"] != AFTER[0]
        if call.name == HANDSHAKE:
            # The command ran, so the user said yes to the prompt that `_before` asked for.
            for request in engine.pending_approvals:
                if (
                    request.intent
                    and request.intent.id == call.arguments.get("intent_id")
                    and not failed
                ):
                    engine.resolve_approval(request.id, True)
                    decision = engine.authorize(call)
                    return _context(decision.reply or decision.message)
            return {}
        ticket = Ticket(call, Decision(True, "ok", "hook"), watch=self._store.take_watch(call.id))
        output = tools.output_of(self._event)
        note = record(engine._session, ticket, output, is_error=failed).content[len(output) :]
        if ticket.watch is not None and ticket.watch.token is not None:
            self._store.save_survey(engine._session.root.last_survey)
        return _context(note.strip())


def _accounts(snapshot: Json) -> Json:
    return {key: snapshot[key] for key in ("spent", "clock") if key in snapshot}


def _how() -> str:
    return f"Here, {HANDSHAKE} is this Bash command, sent alone: {tools.select_command()} <id>"


def _permission(decision: str, reason: str) -> Json:
    return {"permissionDecision": decision, "permissionDecisionReason": reason[:_MOST_CONTEXT]}


def _context(text: str) -> Json:
    return {"additionalContext": text[:_MOST_CONTEXT]} if text else {}


def _output(event_name: str, fields: Mapping[str, Any]) -> Json:
    return {"hookSpecificOutput": {"hookEventName": event_name, **fields}} if fields else {}
