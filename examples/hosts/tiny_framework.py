"""A made-up agent framework, for `own_adapter.py` to gate. It knows nothing of hookengine.

An agent has a model, functions as its tools, and one middleware. All that a conversation needs is
in its `state`, which is JSON data, so a run that pauses can go on in another process.
"""

from dataclasses import dataclass, field


@dataclass
class Request:
    system: str
    # Each tool's description, by its name.
    tools: dict[str, str]
    history: list[dict]


@dataclass
class State:
    history: list[dict] = field(default_factory=list)
    # What the user must answer before the last response's calls run: a question by its id.
    questions: dict[str, str] = field(default_factory=dict)
    # The middleware's own.
    notes: dict = field(default_factory=dict)


class Agent:
    """`model(request)` gives a final text, or a list of calls: {"id", "name", "arguments"}."""

    def __init__(self, model, functions, middleware):
        self.model = model
        self.functions = {each.__name__: each for each in functions}
        self.middleware = middleware

    def run(self, prompt, state):
        """The model's final text, or None if `state.questions` wait for `resume`."""
        state.history.append({"user": prompt})
        return self._loop(self.middleware.start(self.functions, state.notes, prompt=prompt), state)

    def resume(self, answers, state):
        hooks = self.middleware.start(self.functions, state.notes, answers=answers)
        state.questions = {}
        self._run_calls(hooks, state)
        return self._loop(hooks, state)

    def _loop(self, hooks, state):
        tools = {name: each.__doc__ for name, each in self.functions.items()}
        try:
            while True:
                said = self.model(hooks.before_model(Request("", tools, state.history)))
                state.history.append({"model": said})
                if isinstance(said, str):
                    return said
                state.questions = hooks.questions(said)
                if state.questions:
                    return None
                self._run_calls(hooks, state)
        finally:
            state.notes = hooks.save()

    def _run_calls(self, hooks, state):
        for call in state.history[-1]["model"]:
            result = hooks.around_call(call, self._call)
            state.history.append({"call": call["id"], "result": result})

    def _call(self, call):
        return self.functions[call["name"]](**call["arguments"])
