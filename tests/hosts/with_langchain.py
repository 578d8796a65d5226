import asyncio
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from hookengine.integrations.langchain import HookEngineMiddleware
from hosts import Played

THREAD = {"configurable": {"thread_id": "t"}}


class Scripted(BaseChatModel):
    script: Any
    played: Any

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        self.played.offered.append(
            {each["type"] if isinstance(each, dict) else each.name for each in tools}
        )
        return self

    def _generate(self, messages, *_, **__):
        self.played.prompts.append(messages[0].content)
        done = sum(isinstance(each, AIMessage) for each in messages)
        calls = self.script[done] if done < len(self.script) else []
        asked = [{"name": call.name, "args": call.arguments, "id": call.id} for call in calls]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("done", tool_calls=asked))])


def build(project, script, played, saver, more_tools=(), **keywords):
    return create_agent(
        Scripted(script=script, played=played),
        [*played.functions(), *more_tools],
        middleware=[HookEngineMiddleware(project, **keywords)],
        checkpointer=saver,
    )


def play(project, script, approve=None, turns=1, asynchronous=False, **keywords):
    played, saver = Played(), InMemorySaver()

    def invoke(given):
        agent = build(project, script, played, saver, **keywords)
        return (
            asyncio.run(agent.ainvoke(given, THREAD))
            if asynchronous
            else agent.invoke(given, THREAD)
        )

    for _ in range(turns):
        state = invoke({"messages": ["go"]})
        while "__interrupt__" in state:
            played.asked += 1
            state = invoke(Command(resume=approve))
    played.results = {
        each.tool_call_id: each.content
        for each in state["messages"]
        if isinstance(each, ToolMessage)
    }
    return played
