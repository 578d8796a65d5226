"""This asks each peer the same question, in its fastest known encoding.

The policy: `names` may be called in ACTION, and `write` only below five folders.
"""

import json
import re
import warnings

FOLDERS = ["src", "tests", "docs", "scripts", "packages/core"]


def microsoft(names):
    """Join state, tool and path into single fields, since a rule has only one condition."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from agent_os.policies import PolicyDocument, PolicyEvaluator

    below = "|".join(re.escape(f"{folder}/") for folder in FOLDERS)
    conditions = {
        "tools": {"field": "key", "operator": "in", "value": {f"ACTION:{name}" for name in names}},
        "write": {"field": "call", "operator": "matches", "value": f"^ACTION:write:(?:{below})"},
    }
    rules = [
        {"name": name, "condition": each, "action": "allow"} for name, each in conditions.items()
    ]
    evaluator = PolicyEvaluator([PolicyDocument(rules=rules, defaults={"action": "deny"})])

    def decide(tool, path):
        return evaluator.evaluate(
            {"key": f"ACTION:{tool}", "call": f"ACTION:{tool}:{path}"}
        ).allowed

    return decide


def cedar(names):
    import cedarpy

    below = " || ".join(f'context.path like "{folder}/*"' for folder in FOLDERS)
    policies = cedarpy.PolicySet.from_str(
        'permit(principal, action, resource in Group::"open") when { context.state == "ACTION" };'
        f'permit(principal, action, resource == Tool::"write") '
        f'when {{ context.state == "ACTION" && ({below}) }};'
    )
    group = [{"type": "Group", "id": "open"}]
    tools = [{"uid": {"type": "Tool", "id": name}, "attrs": {}, "parents": group} for name in names]
    entities = cedarpy.Entities.from_json_str(json.dumps(tools))
    who = {"principal": {"type": "Agent", "id": "a"}, "action": {"type": "Action", "id": "call"}}

    def decide(tool, path):
        asked = {
            **who,
            "resource": {"type": "Tool", "id": tool},
            "context": {"state": "ACTION", "path": path},
        }
        return cedarpy.is_authorized(asked, policies, entities).allowed

    return decide


def pycasbin(names):
    import casbin
    from casbin.model import FastModel

    model = FastModel([0, 1])
    for section in "rp":
        model.add_def(section, section, "state, tool, path")
    model.add_def("e", "e", "some(where (p.eft == allow))")
    model.add_def("m", "m", "r.tool == p.tool && r.state == p.state && keyMatch(r.path, p.path)")
    enforcer = casbin.FastEnforcer(model, cache_key_order=[0, 1])
    for tool, path in [
        *((name, "*") for name in names),
        *(("write", f"{each}/*") for each in FOLDERS),
    ]:
        enforcer.add_policy("ACTION", tool, path)
    return lambda tool, path: enforcer.enforce("ACTION", tool, path)


def filtered_toolset(names, shown, schema):
    from pydantic_ai import FilteredToolset, FunctionToolset, RunContext, RunUsage, Tool
    from pydantic_ai.models.test import TestModel

    functions = FunctionToolset([Tool.from_schema(dict, name, name, schema) for name in names])
    toolset = FilteredToolset(functions, lambda _, tool: tool.name in shown)
    context = RunContext(deps=None, model=TestModel(), usage=RunUsage())

    def get_tools():
        # It never waits, so it is stepped by hand and no event loop is timed.
        try:
            toolset.get_tools(context).send(None)
        except StopIteration as finished:
            return finished.value
        raise AssertionError("get_tools waited")

    return get_tools
