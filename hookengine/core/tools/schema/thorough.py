"""This module checks all of JSON Schema with `jsonschema`, less what a model could stall."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match

from hookengine.core.regexes import schema_pattern
from hookengine.core.text import digest, quoted, shorten
from hookengine.core.tools.schema.standard import Schema
from hookengine.core.values import canonical

Errors = Iterator[ValidationError]


def compile_thoroughly(schema: Schema) -> Callable[[Any], None]:
    validator = _Validator(schema)

    def check(value: Any) -> None:
        if (error := best_match(validator.iter_errors(value))) is not None:
            place = ".".join(map(str, error.absolute_path)) or "arguments"
            raise ValueError(f"{place}: {shorten(error.message, 150)}")

    return check


def _fits(pattern: str, text: str) -> bool:
    search = schema_pattern(pattern)
    return search is None or search(text)


def _pattern(validator: Any, pattern: str, value: Any, schema: Schema) -> Errors:
    if isinstance(value, str) and not _fits(pattern, value):
        yield ValidationError(f"must match {pattern}")


def _pattern_properties(validator: Any, patterns: Schema, value: Any, schema: Schema) -> Errors:
    for name in value if isinstance(value, dict) else ():
        for pattern in patterns:
            if _fits(pattern, name):
                yield from validator.descend(value[name], patterns[pattern], path=name)


def _other_properties(validator: Any, others: Any, value: Any, schema: Schema) -> Errors:
    for name in value if isinstance(value, dict) else ():
        is_listed = name in schema.get("properties", ())
        if is_listed or any(_fits(each, name) for each in schema.get("patternProperties", ())):
            continue
        if others is False:
            yield ValidationError(f"{quoted(name)} is not allowed")
        else:
            yield from validator.descend(value[name], others, path=name)


def _unique_items(validator: Any, _: bool, value: Any, schema: Schema) -> Errors:
    if isinstance(value, list) and len({digest(canonical(each)) for each in value}) < len(value):
        yield ValidationError("must not hold an item twice")


def _multiple_of(validator: Any, step: float, value: Any, schema: Schema) -> Errors:
    # As decimals, since 19.99 is no multiple of 0.01 in binary.
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"must be a multiple of {step}")


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _other_properties,
        "uniqueItems": _unique_items,
        "multipleOf": _multiple_of,
    },
)
