import pydantic_ai as ai
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from hookengine.integrations.pydantic_ai import HookEngineCapability
from hosts import Played

ai.models.ALLOW_MODEL_REQUESTS = False


def scripted(script, played):
    def respond(messages, info):
        played.offered.append({each.name for each in (*info.function_tools, *info.output_tools)})
        played.prompts.append(info.instructions)
        played.native = [each.kind for each in info.model_request_parameters.native_tools]
        done = sum(isinstance(each, ModelResponse) for each in messages)
        calls = script[done] if done < len(script) else []
        parts = [ToolCallPart(call.name, call.arguments, call.id) for call in calls]
        return ModelResponse(parts or [TextPart("done")])

    return FunctionModel(respond)


def collect(result, played):
    for part in (part for message in result.all_messages() for part in message.parts):
        if part.part_kind == "tool-return":
            played.results[part.tool_call_id] = str(part.content)


def play(project, script, approve=None, turns=1, **keywords):
    played = Played()

    def agent():
        return ai.Agent(
            scripted(script, played),
            tools=played.functions(),
            output_type=[str, ai.DeferredToolRequests],
            capabilities=[HookEngineCapability(project, **keywords)],
        )

    history = None
    for _ in range(turns):
        result = agent().run_sync("go", message_history=history)
        history = ModelMessagesTypeAdapter.validate_json(result.all_messages_json())
        while isinstance(result.output, ai.DeferredToolRequests):
            played.asked += len(result.output.approvals)
            answers = ai.DeferredToolResults(
                approvals={each.tool_call_id: approve for each in result.output.approvals}
            )
            result = agent().run_sync(message_history=history, deferred_tool_results=answers)
            history = ModelMessagesTypeAdapter.validate_json(result.all_messages_json())
    collect(result, played)
    return played
