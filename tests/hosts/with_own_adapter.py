import json
from dataclasses import asdict

from own_adapter import Gate
from tiny_framework import Agent, State

from hosts import Played


def play(project, script, approve=None, turns=1, **keywords):
    played, state, responses = Played(), State(), iter([*script, []])

    def model(request):
        played.offered.append(set(request.tools))
        played.prompts.append(request.system)
        calls = next(responses)
        return [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in calls] or "done"

    def anew():
        agent = Agent(model, played.functions(), Gate(project, **keywords))
        return agent, State(**json.loads(json.dumps(asdict(state))))

    for _ in range(turns):
        agent, state = anew()
        agent.run("go", state)
        while state.questions:
            played.asked += len(state.questions)
            agent, state = anew()
            agent.resume(dict.fromkeys(state.questions, approve), state)
    played.results = {each["call"]: each["result"] for each in state.history if "call" in each}
    return played
