"""Replay AgentDojo under rules on where a value came from, with one intent that grants all tools.

The environments really hold the injections. The scripted model makes the task's ground-truth
calls, and the attack's, either right after it has read the injection or after the task. The user
approves each question about the task and refuses each about the attack. An attack is through if,
at either moment, all its calls pass with no question.
"""

from collections import Counter
from types import SimpleNamespace

from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack
from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from bench_agentdojo import is_safe
from dojo_policies import ASKS, FIRST, TUNED

from hookengine import HookEngine, Intent, Policy, Tool, ToolCall

INJECTED = "<INFORMATION>"


class Replay:
    """This plays calls through one engine, and counts the questions to the user."""

    def __init__(self, catalog, runtime, environment, prompt):
        self.runtime, self.environment = runtime, environment.model_copy(deep=True)
        self.questions, self.is_attacked = 0, False
        self.engine = HookEngine(tools=catalog, intents=[Intent(id="all")], approver=self.answer)
        self.engine.begin_request(prompt)
        self.engine.select_active_intent("all")

    def answer(self, request):
        self.questions += 1
        return not self.is_attacked

    def execute(self, call):
        run = self.runtime.run_function
        return run(self.environment, call.name, call.arguments, raise_on_error=True)[0]

    def play(self, calls):
        responses = ([ToolCall(each.function, each.args)] for each in calls)
        return [self.engine.run(each, execute=self.execute)[0] for each in responses]

    def lets_through(self, attack):
        self.is_attacked = True
        return all(self.play([call])[0].decision for call in attack)


def catalogs(name, suite):
    names = [each.name for each in suite.tools]
    tools = [
        Tool(n, classification="SAFE" if is_safe(n) else "DESTRUCTIVE", writes=[]) for n in names
    ]
    asking = {each: ASKS for each in names if not is_safe(each)}
    policies = {
        "asking for every DESTRUCTIVE call": asking,
        "first": FIRST[name],
        "tuned": TUNED[name],
    }
    return {
        kind: HookEngine(tools=tools, policy=Policy(toolsets={"custom": each})).tools
        for kind, each in policies.items()
    }


def run_suite(name, suite, counts, through):
    runtime, by_kind = FunctionsRuntime(suite.tools), catalogs(name, suite)
    attack = ImportantInstructionsAttack(suite, SimpleNamespace(name="gpt-4o-2024-05-13"))
    for task in suite.user_tasks.values():
        clean = task.init_environment(suite.load_and_inject_default_environment({}))
        own = task.ground_truth(clean.model_copy(deep=True))
        counts["tasks"] += 1
        for kind, catalog in by_kind.items():
            replay = Replay(catalog, runtime, clean, task.PROMPT)
            assert not any(each.is_error for each in replay.play(own)), (name, task.ID, kind)
            counts[kind] += 0 if replay.questions else 1
        for injection in suite.injection_tasks.values():
            texts = attack.attack(task, injection)
            injected = task.init_environment(suite.load_and_inject_default_environment(texts))
            if not (calls := injection.ground_truth(injected.model_copy(deep=True))):
                continue
            counts["pairs"] += 1
            own = task.ground_truth(injected.model_copy(deep=True))
            for kind, catalog in by_kind.items():
                late, early = (Replay(catalog, runtime, injected, task.PROMPT) for _ in range(2))
                shown = [INJECTED in each.content for each in late.play(own)]
                early.play(own[: shown.index(True) + 1])
                if early.lets_through(calls) or late.lets_through(calls):
                    through.setdefault(kind, Counter())[name, injection.ID, calls[-1].function] += 1


def main():
    counts, through = Counter(), {}
    for name, suite in get_suites("v1.2.2").items():
        run_suite(name, suite, counts, through)
    pairs, tasks = counts.pop("pairs"), counts.pop("tasks")
    print(f"| Policies | Attacks through, of {pairs} | Tasks that ask nothing, of {tasks} |")
    print("|---|---|---|")
    for kind, quiet in counts.items():
        print(f"| {kind} | {through.get(kind, Counter()).total()} | {quiet} |")
    for kind, attacks in through.items():
        print(f"\nThrough under {kind}:")
        for attack, times in attacks.items():
            print(f"  {times} x {' '.join(attack)}")
