"""JSON Schemas, and the conversions that forgive a model's slips."""

import pytest
from helpers import active, in_process, plugin, run_one
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from hookengine import Tool, ToolCall, tool
from hookengine.core.tools.schema.validation import compile_schema

numbers, counts = st.sampled_from([0, 1, 2, 1.5]), st.integers(0, 2)
keys = st.sampled_from("ab")
values = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, 2, 1.5, "", "a", "ab", "1"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
    max_leaves=3,
)
types = st.sampled_from("object array string integer number boolean null".split())


def schemas_of(inner):
    several = st.lists(inner, min_size=1, max_size=2)
    keywords = {
        "type": types | st.lists(types, min_size=1, max_size=2, unique=True),
        "enum": st.lists(values, min_size=1, max_size=2),
        "const": values,
        "default": values,
        "pattern": st.just("^a$"),
        "required": st.lists(keys, max_size=2, unique=True),
        "uniqueItems": st.booleans(),
        "multipleOf": st.just(2),
        "properties": st.dictionaries(keys, inner, max_size=2),
        "$ref": st.just("#/$defs/small"),
        **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum"), numbers),
        **dict.fromkeys(("minLength", "maxItems", "minItems", "minProperties"), counts),
        **dict.fromkeys(("items", "additionalProperties", "not", "if", "then", "contains"), inner),
        **dict.fromkeys(("anyOf", "oneOf", "allOf", "prefixItems"), several),
    }
    chosen = st.lists(st.sampled_from([*keywords, *["type"] * 8]), max_size=3)
    return chosen.flatmap(
        lambda names: st.fixed_dictionaries({each: keywords[each] for each in names})
    )


@given(
    schemas_of(st.booleans() | schemas_of(st.booleans())), st.lists(values, min_size=8, max_size=8)
)
@settings(max_examples=300)
def test_validation_agrees_with_the_standard(spec, samples):
    schema = {"properties": {"v": spec}, "$defs": {"small": {"type": "integer", "maximum": 1}}}
    validate = compile_schema(schema)
    for value in samples:
        try:
            passed = validate({"v": value}) is not None
        except ValueError:
            passed = False
        assert passed == Draft202012Validator(schema).is_valid({"v": value}), value


@pytest.mark.parametrize(
    ("spec", "good", "bad"),
    [
        (
            {"type": "INTEGER", "format": "enum", "enum": ["1", "2"], "nullable": True},
            [1, None],
            [3],
        ),
        ({"type": "ARRAY", "min_items": "1", "items": {"type": "TYPE_UNSPECIFIED"}}, [[1]], [[]]),
        ({"any_of": [{"type": "STRING"}], "nullable": True}, ["a", None], [1]),
        ({"type": "string", "pattern": r"^\<[\w-.[]+\>$"}, ["<a-.[>"], ["a", "<!>"]),
        ({"type": "string", "pattern": "^(?!a)"}, ["a"], [1]),
        ({"oneOf": [{"pattern": "^(?!a)"}, {"pattern": "^(?=a)"}]}, ["a"], []),
        ({"allOf": [{"pattern": "^(a+)+$"}]}, ["a"], ["a" * 5000 + "!"]),
        (
            {"patternProperties": {"^(a+)+$": {"type": "array"}}, "additionalProperties": False},
            [{"a": []}],
            [{"a": 1}, {"a" * 5000 + "!": []}],
        ),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, [1], [0]),
        ({"type": "number", "multipleOf": 0.01}, [19.99], [0.001]),
        (
            {"type": "array", "items": [{"type": "string"}], "additionalItems": False},
            [["a"]],
            [[1], ["a", "b"]],
        ),
        ({"type": "any", "required": True, "enum": [], "maxLength": None}, [1], []),
        ({"$ref": "https://schemas.test/never-fetched"}, [1], []),
        ({"type": "object", "dependencies": {"a": ["b"]}}, [{"a": 1, "b": 1}], [{"a": 1}]),
    ],
)
def test_dialects_are_read_and_no_pattern_backtracks(root, spec, good, bad):
    engine = active(
        root, tools=[Tool("t", parameters={"properties": {"v": spec}, "required": ["v"]})]
    )
    assert [each for each in good + bad if engine.check(ToolCall("t", {"v": each}))] == good


def test_jsonschema_is_imported_only_for_a_schema_that_needs_it():
    code = """
import sys
from hookengine import HookEngine, Tool, ToolCall
engine = HookEngine()
engine.check(ToolCall("read_file", {"path": "a", "start_line": "2"}))
engine.restore(engine.snapshot())
print("jsonschema" in sys.modules)
HookEngine(tools=[Tool("t", parameters={"not": {}})]).check(ToolCall("t"))
print("jsonschema" in sys.modules)
"""
    assert in_process(code).split() == ["False", "True"]


SCHEMA = {
    "properties": {
        "n": {"type": "integer", "default": 7},
        "flag": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
        "either": {"type": ["string", "number"]},
        "rows": {"type": "array", "items": {"properties": {"x": {"type": "number"}}}},
    }
}


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ({"n": "3", "flag": "False", "either": "1"}, {"n": 3, "flag": False, "either": "1"}),
        ({"n": None, "flag": None, "rows": None}, {"n": 7, "flag": None}),
        ({"rows": [{"x": "1.5"}, {"x": None}]}, {"n": 7, "rows": [{"x": 1.5}, {}]}),
        ({"n": "9"}, "argument"),
        *(
            ({"n": text}, "invalid_arguments")
            for text in ("1.5", "0x1", "nan", "1e999", "true", "")
        ),
        ({"flag": "1"}, "invalid_arguments"),
    ],
)
def test_rules_and_the_handler_see_the_converted_value(root, sent, received):
    seen = []
    subject = Tool("t", "", SCHEMA, lambda **each: seen.append(each), arguments={"n": {"max": 7}})
    code = run_one(active(root, tools=[subject]), ToolCall("t", sent)).decision.code
    assert (seen[0] if seen else code) == received


def test_a_typed_function_takes_null_for_its_default(root):
    @tool
    def t(width: int = 80) -> int:
        return width

    assert run_one(active(root, tools=[t]), ToolCall("t", {"width": None})).content == "80"


@pytest.mark.parametrize("sent", [{"n": "3"}, {"n": None}])
@pytest.mark.parametrize(
    ("traits", "engine", "code"),
    [
        ({}, {}, "ok"),
        ({"arguments": {"either": {"absent": True}}}, {}, "ok"),
        ({"arguments": {"n": {"max": 7}}}, {}, "invalid_arguments"),
        ({}, {"intent": {"arguments": {"t": {"n": {"max": 7}}}}}, "invalid_arguments"),
        ({"safe_when": {"n": [3, 7]}}, {}, "invalid_arguments"),
        ({"approval": True}, {"approver": lambda request: True}, "invalid_arguments"),
        ({}, {"plugins": [plugin(check_tool_call=lambda: None)]}, "invalid_arguments"),
    ],
)
def test_a_host_that_runs_what_was_sent_gets_no_conversion_that_a_check_used(
    root, sent, traits, engine, code
):
    made = active(root, tools=[Tool("t", "", SCHEMA, **traits)], **engine)
    assert made.authorize(ToolCall("t", sent)).code == code
    assert made.authorize(ToolCall("t", {"n": 3}))
    assert (
        made.run([ToolCall("t", sent)], execute=lambda call: call.arguments["n"])[0].content in "37"
    )
