"""Stands in for Claude Code: it sends the documented events to real hook processes."""

import json
import os
import shlex

from helpers import cli

from hosts import Played

os.environ.pop("CLAUDE_PROJECT_DIR", None)


def send(project, name, **fields):
    event = {"session_id": "s", "cwd": str(project), "hook_event_name": name, **fields}
    done = cli(project, "hook", "claude-code", stdin=json.dumps(event))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout).get("hookSpecificOutput", {})


def play(project, script, approve=None, turns=1):
    played = Played()
    for calls in ([], *script):
        if not calls:
            send(project, "UserPromptSubmit", prompt="go")
        for call in calls:
            use = {
                "tool_name": f"mcp__{call.name}",
                "tool_input": call.arguments,
                "tool_use_id": call.id,
            }
            if is_handshake := call.name.endswith("_intent"):
                given = call.arguments.get("intent_id") or json.dumps(call.arguments)
                command = shlex.join(["hookengine", call.name.partition("_")[0], given])
                use |= {"tool_name": "Bash", "tool_input": {"command": command}}
            before = send(project, "PreToolUse", **use)
            verdict = before.get("permissionDecision")
            played.asked += verdict == "ask"
            if verdict == "deny" or (verdict == "ask" and not approve):
                played.results[call.id] = before["permissionDecisionReason"]
                continue
            played.ran += [] if is_handshake else [[call.name, call.arguments]]
            after = send(project, "PostToolUse", **use, tool_response={})
            played.results[call.id] = (
                before.get("additionalContext") or after.get("additionalContext") or "ran"
            )
    return played
