"""Compile a JSON Schema into a pydantic validator.

Types, `enum`, `const`, bounds, lengths, `pattern`, `required`, `default`, `items`,
`additionalProperties`, `anyOf`, `oneOf` and local `$ref` are enforced. Other keywords
(`allOf`, `not`, `if`, `format`) are sent to the model but not checked.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from pydantic_core import SchemaValidator, ValidationError
from pydantic_core import core_schema as cs

from hookengine.core.rules import is_one_of, linear_regex
from hookengine.core.text import listing, shorten

Validate = Callable[[dict[str, Any]], dict[str, Any]]

_BOUNDS = {"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"}


def compile_schema(schema: Mapping[str, Any]) -> Validate:
    return SchemaValidator(_convert({**schema, "type": "object"}, schema, ())).validate_python


def describe_error(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return shorten(str(error) or type(error).__name__)
    problems = (
        f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}"
        for each in error.errors(include_url=False)[:5]
    )
    return shorten("; ".join(problems), 600)


def follow_ref(schema: Any, root: Mapping[str, Any]) -> Mapping[str, Any]:
    """The schema that a local `$ref` points to, under the keywords that stand beside it."""
    if not isinstance(schema, Mapping):
        return {}
    ref = schema.get("$ref")
    if not isinstance(ref, str) or not ref.startswith("#"):
        return schema
    target: Any = root
    for step in ref.split("/")[1:]:
        target = target.get(step) if isinstance(target, Mapping) else None
    beside = {key: value for key, value in schema.items() if key != "$ref"}
    return {**target, **beside} if isinstance(target, Mapping) else beside


def types_of(schema: Any, root: Mapping[str, Any], depth: int = 0) -> set[str]:
    """The JSON types that a schema admits; empty when it does not say."""
    schema = follow_ref(schema, root)
    found = set(_declared_types(schema))
    if depth < 5:
        for option in schema.get("anyOf") or schema.get("oneOf") or ():
            found |= types_of(option, root, depth + 1)
    if not found and any(isinstance(choice, str) for choice in schema.get("enum", ())):
        found.add("string")
    return found


def _declared_types(schema: Mapping[str, Any]) -> list[str]:
    declared = schema.get("type", [])
    # Gemini writes type names in capitals and has `nullable` in place of a null type.
    names = [name.lower() for name in ([declared] if isinstance(declared, str) else declared)]
    return [*names, "null"] if names and schema.get("nullable") else names


def _convert(schema: Any, root: Mapping[str, Any], refs: tuple[str, ...]) -> cs.CoreSchema:
    if isinstance(schema, Mapping) and "$ref" in schema:
        if schema["$ref"] in refs or len(refs) > 5:
            return cs.any_schema()
        refs = (*refs, schema["$ref"])
    schema = follow_ref(schema, root)
    names = _declared_types(schema) or (["object"] if "properties" in schema else [])
    options = [_typed(name, schema, root, refs) for name in names] or [
        _convert(option, root, refs) for option in schema.get("anyOf") or schema.get("oneOf") or ()
    ]
    converted = cs.union_schema([*options]) if options else cs.any_schema()
    choices = [schema["const"]] if "const" in schema else schema.get("enum")
    if choices is None:
        return converted
    message = f"must be one of {listing(map(repr, choices))}"
    return _tested(converted, lambda value: is_one_of(value, choices), message)


def _typed(
    name: str, schema: Mapping[str, Any], root: Mapping[str, Any], refs: tuple[str, ...]
) -> cs.CoreSchema:
    if name == "object":
        return _object(schema, root, refs)
    if name == "array":
        items = None if "prefixItems" in schema else schema.get("items")
        return cs.list_schema(
            _convert(items, root, refs),
            min_length=schema.get("minItems"),
            max_length=schema.get("maxItems"),
            strict=True,
        )
    if name == "string":
        return _string(schema)
    if name in ("integer", "number"):
        return _number(name, schema)
    if name == "boolean":
        return cs.bool_schema(strict=True)
    return cs.none_schema() if name == "null" else cs.any_schema()


def _string(schema: Mapping[str, Any]) -> cs.CoreSchema:
    text = cs.str_schema(
        strict=True, min_length=schema.get("minLength"), max_length=schema.get("maxLength")
    )
    if "pattern" not in schema:
        return text
    try:
        return _tested(text, linear_regex(schema["pattern"]), f"must match {schema['pattern']}")
    except ValueError:
        # A pattern that needs backtracking could hang on the model's text.
        return text


def _number(name: str, schema: Mapping[str, Any]) -> cs.CoreSchema:
    bounds: dict[str, Any] = {
        bound: schema[key]
        for key, bound in _BOUNDS.items()
        if type(schema.get(key)) in (int, float)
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


def _object(
    schema: Mapping[str, Any], root: Mapping[str, Any], refs: tuple[str, ...]
) -> cs.CoreSchema:
    required = schema.get("required") or ()
    properties = {**dict.fromkeys(required, True), **(schema.get("properties") or {})}
    fields = {}
    for name, spec in properties.items():
        converted = _convert(spec, root, refs)
        if name not in required and isinstance(spec, Mapping) and "default" in spec:
            if spec["default"] is None:
                converted = cs.nullable_schema(converted)
            converted = cs.with_default_schema(converted, default=spec["default"])
        fields[name] = cs.typed_dict_field(converted, required=name in required)
    others = True if "patternProperties" in schema else schema.get("additionalProperties", True)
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
