"""Compile a schema's everyday keywords into a pydantic validator.

It never refuses what the schema allows. For a schema that it `covers`, it allows nothing more.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from pydantic_core import SchemaValidator
from pydantic_core import core_schema as cs

from hookengine.core.regexes import schema_pattern
from hookengine.core.text import listing
from hookengine.core.tools.schema.standard import DEFINITIONS, Schema, parts_of
from hookengine.core.values import is_one_of

_BOUNDS = {"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"}
_WITH_A_TYPE = {
    *_BOUNDS,
    *"minLength maxLength pattern items minItems maxItems properties required".split(),
    "additionalProperties",
}
_ANYWHERE = {"enum", "const", "default"}
_ALL_TYPES = ("object", "array", "string", "number", "boolean", "null")
_MOST_REFERENCES = 5


def compile_quickly(schema: Schema) -> Callable[[Any], Any]:
    return SchemaValidator(_convert(schema, schema, ())).validate_python


def covers(schema: Schema) -> bool:
    def is_covered(part: Schema) -> bool:
        keys = set(part) - _ANYWHERE
        choices = [*part.get("enum", ()), part.get("const")]
        return (
            (keys <= {"type", *_WITH_A_TYPE} if "type" in keys else keys <= {"anyOf"})
            and not {"enum", "const"} <= set(part)
            and not any(isinstance(each, list | dict) for each in choices)
            and all(abs(part[key]) <= 2**53 for key in _BOUNDS if key in part)
        )

    return all(map(is_covered, parts_of(schema)))


def _convert(schema: Any, root: Schema, refs: tuple[str, ...]) -> cs.CoreSchema:
    if not isinstance(schema, dict):
        return (
            cs.any_schema()
            if schema
            else _tested(cs.any_schema(), lambda _: False, "is not allowed")
        )
    if "$ref" in schema and "type" not in schema:
        if schema["$ref"] in refs or len(refs) > _MOST_REFERENCES:
            return cs.any_schema()
        target = root[DEFINITIONS][schema["$ref"].rpartition("/")[2]]
        return _convert(target, root, (*refs, schema["$ref"]))
    declared = schema.get("type") or (_ALL_TYPES if "properties" in schema else ())
    options = [
        _typed(name, schema, root, refs)
        for name in ([declared] if isinstance(declared, str) else declared)
    ] or [
        _convert(option, root, refs) for option in schema.get("anyOf") or schema.get("oneOf") or ()
    ]
    converted = cs.union_schema([*options]) if options else cs.any_schema()
    choices = [schema["const"]] if "const" in schema else schema.get("enum")
    if choices is None:
        return converted
    message = f"must be one of {listing(map(repr, choices))}"
    return _tested(converted, lambda value: is_one_of(value, choices), message)


def _typed(name: str, schema: Schema, root: Schema, refs: tuple[str, ...]) -> cs.CoreSchema:
    if name == "object":
        return _object(schema, root, refs)
    if name == "array":
        return cs.list_schema(
            _convert(True if "prefixItems" in schema else schema.get("items", True), root, refs),
            min_length=schema.get("minItems"),
            max_length=schema.get("maxItems"),
            strict=True,
        )
    if name == "string":
        return _string(schema)
    if name in ("integer", "number"):
        return _number(name, schema)
    return cs.bool_schema(strict=True) if name == "boolean" else cs.none_schema()


def _string(schema: Schema) -> cs.CoreSchema:
    text = cs.str_schema(
        strict=True, min_length=schema.get("minLength"), max_length=schema.get("maxLength")
    )
    fits = schema_pattern(schema["pattern"]) if "pattern" in schema else None
    return text if fits is None else _tested(text, fits, f"must match {schema['pattern']}")


def _number(name: str, schema: Schema) -> cs.CoreSchema:
    # Floats hold no larger whole number exactly.
    bounds = {
        to: schema[key] for key, to in _BOUNDS.items() if abs(schema.get(key, 2**54)) <= 2**53
    }
    in_range = SchemaValidator(cs.float_schema(strict=True, allow_inf_nan=False, **bounds))

    def validate(value: Any) -> Any:
        in_range.validate_python(value)
        if name == "number":
            return value
        if value != int(value):
            raise ValueError("must be a whole number")
        return int(value)

    return cs.no_info_plain_validator_function(validate)


def _object(schema: Schema, root: Schema, refs: tuple[str, ...]) -> cs.CoreSchema:
    required = schema.get("required", ())
    others = True if "patternProperties" in schema else schema.get("additionalProperties", True)
    fields = {}
    for name, spec in (dict.fromkeys(required, others) | schema.get("properties", {})).items():
        converted = _convert(spec, root, refs)
        if name not in required and isinstance(spec, Mapping) and "default" in spec:
            converted = cs.with_default_schema(converted, default=spec["default"])
        fields[name] = cs.typed_dict_field(converted, required=name in required)
    if others is False:
        return cs.typed_dict_schema(fields, extra_behavior="forbid")
    return cs.typed_dict_schema(
        fields, extra_behavior="allow", extras_schema=_convert(others, root, refs)
    )


def _tested(inner: cs.CoreSchema, test: Callable[[Any], bool], message: str) -> cs.CoreSchema:
    def validate(value: Any) -> Any:
        if not test(value):
            raise ValueError(message)
        return value

    return cs.no_info_after_validator_function(validate, inner)
