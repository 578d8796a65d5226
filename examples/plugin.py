"""A plugin with a guard, an observer and a manual-only tool.

Put such a module in the workspace root and name it in the policy: `plugins: [plugin]`.
"""

import sys

from hookengine import HookEngine, Intent, ToolCall, Toolset, hookimpl, tool


@tool(manual=True, category="release", shell_equivalents=["make deploy"])
def deploy(version: str) -> str:
    """Deploy a version."""
    return f"deployed {version}"


@hookimpl
def register_toolsets():
    return [Toolset("ops", [deploy])]


@hookimpl
def check_tool_call(call):
    if "breakpoint()" in call.arguments.get("content", ""):
        return "Take the breakpoint out first."
    return None


@hookimpl
def on_transition(transition):
    print(f"{transition.source} -> {transition.target}", file=sys.stderr)


if __name__ == "__main__":
    engine = HookEngine(
        intents=[Intent(id="FIX", owned_scope=["src"])], plugins=[sys.modules[__name__]]
    )
    engine.select_active_intent("FIX")
    print(
        engine.check(
            ToolCall("write_to_file", {"path": "src/a.py", "content": "breakpoint()"})
        ).message
    )
    print("model:", engine.check(ToolCall("deploy", {"version": "1.10"})).message)
    print("user:", engine.run_manual("deploy", {"version": "1.10"}).content)
