"""The OpenAI Agents SDK, with a scripted model. Needs the `openai-agents` extra."""

from agents import Agent, RunConfig, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from hookengine import Intent
from hookengine.integrations.openai_agents import gated


@function_tool
def save(path: str) -> str:
    """Save a note."""
    print("saved", path)
    return "saved"


model = ScriptedModel(
    [
        [function_call("save", {"path": "notes/early.md"}, call_id="1")],
        [function_call("select_active_intent", {"intent_id": "NOTES"}, call_id="2")],
        [function_call("save", {"path": "notes/todo.md"}, call_id="3")],
        [assistant_message("Done.")],
    ]
)
agent = gated(
    Agent("Notes", model=model, tools=[save]), intents=[Intent(id="NOTES", owned_scope=["notes"])]
)
print(
    Runner.run_sync(agent, "Take a note.", run_config=RunConfig(tracing_disabled=True)).final_output
)
