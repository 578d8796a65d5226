"""`hookengine hook claude-code`: one event in, one answer out."""

from __future__ import annotations

import json
import logging
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hookengine.core.calls import ToolCall
from hookengine.core.config.traits import HANDSHAKE, PROPOSAL, WIDENING
from hookengine.core.errors import ConfigError
from hookengine.engine.facade import HookEngine
from hookengine.hosting import Host
from hookengine.integrations._adapter import Outcome, as_question, is_engines_own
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
            state = {**state, "agents": {}, "new_turn": True}
            store.save(state)
        main = _main_agent(root, event, store, state)
        hook = _Hook(_agent_of(event, main, state["agents"]), event, store)
        answer = hook.answer()
        if (changed := _state_after(state, event, main, hook.host)) != state:
            store.save(changed)
    return _output(event["hook_event_name"], answer)


def _root(event: Json) -> Path:
    """The project's folder comes first: the model can change the working one."""
    try:
        return find_root(os.environ.get("CLAUDE_PROJECT_DIR") or event.get("cwd") or ".")
    except ConfigError:
        return find_root(event.get("cwd") or ".")


def _main_agent(root: Path, event: Json, store: Store, state: Json) -> Host:
    names = [event["tool_name"]] if "tool_name" in event else []
    engine = HookEngine.from_workspace(
        root, tools=tools.toolsets(names), conversation_id=event["session_id"]
    )
    host = Host(engine)
    # The hook is never told which MCP tools exist, so those in the policy are taken to.
    section = engine.policy.toolsets.get(tools.TOOLSET, {})
    if from_servers := [name for name in section if name.startswith("mcp__") and "*" not in name]:
        host.set_tools(tools.toolsets([*names, *from_servers]))
    host.protect(tools.HOST_FILES)
    if state["main"] is not None:
        host.restore(state["main"])
    if state["new_turn"]:
        for unfinished in store.take_calls():
            host.take_over(unfinished)
        engine.begin_request()
    return host


def _agent_of(event: Json, main: Host, agents: Json) -> Host:
    """A sub-agent works under its parent's intent. Under a locked parent it selects for itself."""
    if not event.get("agent_id"):
        return main
    name = str(event["agent_id"])
    is_delegated = main.engine.active_intent is not None
    agent = Host(main.engine.delegate() if is_delegated else main.sibling(name))
    saved = agents.get(name)
    was_delegated = saved is not None and bool(saved["delegations"])
    same_intent = saved is not None and saved["intent"] == main.engine.snapshot()["intent"]
    if saved is not None and is_delegated == was_delegated and (same_intent or not is_delegated):
        agent.restore(saved)
    return agent


def _state_after(state: Json, event: Json, main: Host, agent: Host) -> Json:
    for each in (main, agent):
        each.end_response()  # A hook cannot see where a response ends.
    own = {} if agent is main else {str(event["agent_id"]): agent.engine.snapshot()}
    return {
        **state,
        "main": main.engine.snapshot(),
        "agents": state["agents"] | own,
        "new_turn": False,
    }


class _Hook:
    def __init__(self, host: Host, event: Json, store: Store) -> None:
        self.host, self._engine, self._event, self._store = host, host.engine, event, store

    def answer(self) -> Json:
        name = self._event["hook_event_name"]
        if name in (PROMPT, START):
            return _context(
                f"{self._engine.instructions()}\n{_how(self._engine)}\n\n{self._engine.status()}"
            )
        call = tools.as_call(self._event)
        return self._before(call) if name == BEFORE else self._after(call)

    def _before(self, call: ToolCall) -> Json:
        engine, asking = self._engine, {}
        request = self.host.question(call)
        if request is not None and self._event.get("permission_mode") != "bypassPermissions":
            asking = _permission("ask", as_question(request))
            if is_engines_own(engine, call.name):
                return asking
            self.host.leave_to_host(request.id)
        decision = engine.authorize(call)
        if not decision:
            is_locked = decision.code == "handshake_required"
            how = f" {_how(engine)}" if is_locked or WIDENING in decision.message else ""
            status = f"\n{engine.status()}" if is_locked else ""
            return _permission("deny", decision.message + how + status)
        if decision.reply is None and (running := self.host.hand_over(call)) is not None:
            self._store.put_call(running)
        # No objection is no decision at all: "allow" would skip the user's own prompts.
        return {**asking, **_context(decision.reply or "")}

    def _after(self, call: ToolCall) -> Json:
        engine, failed = self._engine, self._event["hook_event_name"] != AFTER[0]
        if is_engines_own(engine, call.name):
            # The command ran, so the user said yes to the prompt that `_before` asked for.
            was_asked = {each.id for each in engine.pending_approvals}
            request = None if failed else self.host.question(call)
            if request is None or request.id not in was_asked:
                return {}
            engine.resolve_approval(request.id, True)
            decision = engine.authorize(call)
            return _context(decision.reply or decision.message)
        if (running := self._store.take_call(str(call.id), call.name)) is not None:
            self.host.take_over(running)
        output = tools.output_of(self._event)
        text, added = Outcome.of(output, engine.record(call, output, is_error=failed).content)
        if added is not None:
            return _context(added.strip())
        # The host takes no other output for a call that failed.
        return {} if failed else {"updatedToolOutput": tools.with_output(self._event, text)}


def _how(engine: HookEngine) -> str:
    how = f"Here, {HANDSHAKE} is this Bash command, sent alone: {tools.own_command('select')} <id>"
    if not engine.policy.proposals.enabled:
        return how
    lists = '"owned_scope": ["src/x/**"], "commands": ["pytest"]'
    return (
        f'{how}\n{PROPOSAL} is: {tools.own_command("propose")} \'{{"goal": "...", {lists}}}\''
        f'\n{WIDENING} is: {tools.own_command("widen")} \'{{"reason": "...", {lists}}}\''
    )


def _permission(decision: str, reason: str) -> Json:
    return {"permissionDecision": decision, "permissionDecisionReason": reason[:_MOST_CONTEXT]}


def _context(text: str) -> Json:
    return {"additionalContext": text[:_MOST_CONTEXT]} if text else {}


def _output(event_name: str, fields: Mapping[str, Any]) -> Json:
    return {"hookSpecificOutput": {"hookEventName": event_name, **fields}} if fields else {}
