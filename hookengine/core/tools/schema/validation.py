"""This module makes a schema's validator, and forgives the usual slips of models."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from pydantic_core import ValidationError

from hookengine.core.text import describe, listed, shorten
from hookengine.core.tools.schema.quick import compile_quickly, covers
from hookengine.core.tools.schema.standard import as_number, branches, follow_ref, standard

Validate = Callable[[dict[str, Any]], dict[str, Any]]

_FLAGS = {"true": True, "false": False}
_MOST_BRANCHES = 200


def compile_schema(given: Mapping[str, Any]) -> Validate:
    schema = standard(given)
    quick: Validate = compile_quickly(schema)
    if covers(schema):
        return quick
    from hookengine.core.tools.schema.thorough import compile_thoroughly

    check = compile_thoroughly(schema)

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        filled = quick(arguments)
        check(arguments)
        return filled

    return validate


def convert(arguments: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Put numbers and flags in place of their text, and drop a null for what is merely optional."""
    schema = standard(given)
    converted: dict[str, Any] = _convert(arguments, [schema], schema)
    return converted


def describe_error(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return shorten(describe(error) or type(error).__name__)
    problems = (
        f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}"
        for each in error.errors(include_url=False)[:5]
    )
    return shorten("; ".join(problems), 600)


def _convert(value: Any, schemas: list[Any], root: Mapping[str, Any]) -> Any:
    parts = _flatten(schemas, root)
    if isinstance(value, str):
        types = _types(parts)
        if types and "string" not in types:
            if types & {"integer", "number"} and (number := as_number(value.strip())) is not None:
                return number
            return _FLAGS.get(value.lower(), value) if "boolean" in types else value
    if isinstance(value, list):
        return [_convert(each, _for_item(parts, at), root) for at, each in enumerate(value)]
    if not isinstance(value, dict):
        return value
    converted = {}
    for name, each in value.items():
        specs = [
            part.get("properties", {}).get(name, part.get("additionalProperties")) for part in parts
        ]
        types = _types(_flatten(specs, root)) if each is None else set()
        is_required = any(name in part.get("required", ()) for part in parts)
        if not types or "null" in types or is_required:
            converted[name] = _convert(each, specs, root)
    return converted


def _for_item(parts: list[Mapping[str, Any]], at: int) -> list[Any]:
    return [(part.get("prefixItems", [])[at : at + 1] or [part.get("items")])[0] for part in parts]


def _flatten(schemas: list[Any], root: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Return these schemas, with all that they refer to or offer as choices."""
    parts = [each for each in schemas if isinstance(each, Mapping)]
    for part in parts:
        if len(parts) < _MOST_BRANCHES:
            targets = [follow_ref({"$ref": part["$ref"]}, root)] if "$ref" in part else []
            parts += [each for each in (*targets, *branches(part)) if isinstance(each, Mapping)]
    return parts


def _types(parts: list[Mapping[str, Any]]) -> set[str]:
    names = {str: "string", bool: "boolean", int: "number", float: "number", type(None): "null"}
    choices = [each for part in parts for each in part.get("enum", ())]
    choices += [part["const"] for part in parts if "const" in part]
    declared = {name for part in parts for name in listed(part.get("type", ()))}
    return declared or {names.get(type(each), "object") for each in choices}
