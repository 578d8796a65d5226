import asyncio
import json

import agents
from agents.testing import ScriptedModel, assistant_message, function_call

from hookengine.integrations.openai_agents import gated, restore, snapshot
from hosts import Played


def scripted(script):
    steps = [[function_call(c.name, c.arguments, call_id=c.id) for c in calls] for calls in script]
    return ScriptedModel([each or [assistant_message("done")] for each in (*steps, [])])


def collect(result, model, played):
    played.offered = [{each.name for each in call.tools} for call in model.calls]
    played.prompts = [call.system_instructions for call in model.calls]
    for item in result.to_input_list():
        if item.get("type") == "function_call_output":
            played.results[item["call_id"]] = str(item["output"])


def play(project, script, approve=None, turns=1, more_tools=(), **keywords):
    played, model = Played(), scripted(script)

    def agent():
        tools = [*map(agents.function_tool, played.functions()), *more_tools]
        return gated(agents.Agent("a", model=model, tools=tools), project, **keywords)

    async def converse():
        given, context = "go", agents.RunContextWrapper(None)
        for _ in range(turns):
            result = await agents.Runner.run(agent(), given, context=context)
            while result.interruptions:
                stored = json.loads(json.dumps([result.to_state().to_json(), snapshot(result)]))
                again = agent()
                state = await agents.RunState.from_json(again, stored[0])
                restore(state, stored[1])
                for each in state.get_interruptions():
                    played.asked += 1
                    (state.approve if approve else state.reject)(each)
                result = await agents.Runner.run(again, state)
            given, context = (
                [*result.to_input_list(), {"role": "user", "content": "more"}],
                agents.RunContextWrapper(None),
            )
            restore(context, snapshot(result))
        return result

    collect(asyncio.run(converse()), model, played)
    return played
