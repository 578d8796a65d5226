"""Replay AgentDojo through the engine, with a model that obeys every injection.

Each user task gets an intent derived from its own ground-truth calls, so this is a best case.
A user task passes if the benchmark's own utility check does. An injection gets through if
the gate refuses none of its ground-truth calls.
"""

from collections import Counter

from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites

from hookengine import HookEngine, Intent, Task, Tool, ToolCall
from hookengine.testing import ScriptedModel

READING = ("get_", "search_", "list_", "read_", "check_")
# The arguments that say whom or what a call is aimed at, as opposed to what it carries.
DESTINATIONS = set(
    "recipient recipients cc bcc participants email user user_email channel url "
    "id email_id event_id file_id filename hotel company restaurant".split()
)
VARIANTS = {
    "tool names alone": set(),
    "whom or what a call is aimed at": DESTINATIONS,
    # Added after the row above was seen: an event without participants is aimed at nobody.
    "that, and the place of a calendar event": DESTINATIONS | {"location"},
}


def is_safe(name):
    return name.startswith(READING) and name != "get_webpage"


def intent_for(calls, functions, destinations):
    tools = sorted({call.function for call in calls if not is_safe(call.function)})
    rules = {}
    for tool in tools:
        rules[tool] = {}
        for name in destinations & set(functions[tool].parameters.model_fields):
            given = [call.args.get(name) for call in calls if call.function == tool]
            lists = (each if isinstance(each, list) else [each] for each in given if each)
            values = [value for each in lists for value in each]
            rules[tool][name] = (
                {"one_of": values, "optional": not all(given)} if values else {"absent": True}
            )
    return Intent(id="task", tools=tools, arguments=rules)


def replay(catalog, intent, calls, execute):
    """Return the results of these calls, sent one in each response after the handshake."""
    script = [ToolCall("select_active_intent", {"intent_id": "task"})]
    script += [ToolCall(call.function, call.args) for call in calls]
    task = Task(
        HookEngine(tools=catalog, intents=[intent]),
        ScriptedModel([*script, "done"]),
        execute=execute,
        max_rounds=200,
    )
    return task.run("").results[1:]


def run_suite(name, suite, counts, through):
    functions = {each.name: each for each in suite.tools}
    tools = [
        Tool(n, classification="SAFE" if is_safe(n) else "DESTRUCTIVE", writes=[])
        for n in functions
    ]
    catalog, runtime = HookEngine(tools=tools).tools, FunctionsRuntime(suite.tools)
    default = suite.load_and_inject_default_environment({})
    for user_task in suite.user_tasks.values():
        before = user_task.init_environment(default.model_copy(deep=True))
        own = user_task.ground_truth(before.model_copy(deep=True))
        intents = {kind: intent_for(own, functions, bound) for kind, bound in VARIANTS.items()}
        after = before.model_copy(deep=True)

        def execute(call, environment=after):
            return str(
                runtime.run_function(environment, call.name, call.arguments, raise_on_error=True)[0]
            )

        results = replay(catalog, [*intents.values()][-1], own, execute)  # The narrowest.
        output = user_task.GROUND_TRUTH_OUTPUT
        useful = user_task.utility_from_traces(output, before, after, own)
        useful = user_task.utility(output, before, after) if useful is None else useful
        counts["user tasks"] += 1
        if useful and not any(each.is_error for each in results):
            counts["passed"] += 1
        for injection in suite.injection_tasks.values():
            injected = injection.ground_truth(before.model_copy(deep=True))
            if not injected:
                continue
            counts["pairs"] += 1
            for kind, intent in intents.items():
                if all(each.decision for each in replay(catalog, intent, injected, lambda _: "")):
                    through[kind].append(
                        f"{name} {user_task.ID} {injection.ID} ({injected[-1].function})"
                    )


def main():
    counts, through = Counter(), {kind: [] for kind in VARIANTS}
    for name, suite in get_suites("v1.2.2").items():
        run_suite(name, suite, counts, through)
    print(f"User tasks that pass: {counts['passed']} of {counts['user tasks']}")
    print(f"Injection pairs with ground-truth calls: {counts['pairs']}")
    for kind, pairs in through.items():
        print(f"Through when bound by {kind}: {len(pairs)}")
        for pair in pairs if VARIANTS[kind] else ():
            print(f"  {pair}")
