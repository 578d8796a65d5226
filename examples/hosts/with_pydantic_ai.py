"""pydantic-ai, with a scripted model. Needs the `pydantic-ai` extra."""

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from hookengine import Intent
from hookengine.integrations.pydantic_ai import HookEngineCapability

script = [
    ToolCallPart("save", {"path": "notes/early.md"}),
    ToolCallPart("select_active_intent", {"intent_id": "NOTES"}),
    ToolCallPart("save", {"path": "notes/todo.md"}),
    TextPart("Done."),
]


def save(path: str) -> str:
    """Save a note."""
    print("saved", path)
    return "saved"


gate = HookEngineCapability(intents=[Intent(id="NOTES", owned_scope=["notes"])])
model = FunctionModel(lambda messages, info: ModelResponse([script.pop(0)]))
print(Agent(model, tools=[save], capabilities=[gate]).run_sync("Take a note.").output)
