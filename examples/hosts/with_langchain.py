"""LangChain, with a scripted model. Needs the `langchain` extra."""

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from hookengine import Intent
from hookengine.integrations.langchain import HookEngineMiddleware


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **settings):
        return self


def call(name, **arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": str(arguments)}])


def save(path: str) -> str:
    """Save a note."""
    print("saved", path)
    return "saved"


script = [
    call("save", path="notes/early.md"),
    call("select_active_intent", intent_id="NOTES"),
    call("save", path="notes/todo.md"),
    "Done.",
]
gate = HookEngineMiddleware(intents=[Intent(id="NOTES", owned_scope=["notes"])])
agent = create_agent(Scripted(messages=iter(script)), [save], middleware=[gate])
print(agent.invoke({"messages": ["Take a note."]})["messages"][-1].content)
