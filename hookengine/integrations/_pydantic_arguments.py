"""This module works out the arguments that a pydantic-ai tool will really get.

Other capabilities may have changed them since the model sent the call.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import pydantic_ai as ai
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.output import OutputContext

from hookengine.core.calls import ToolCall, signature
from hookengine.core.text import jsonable
from hookengine.core.values import canonical, fields_of, plain

Context = ai.RunContext[Any]


class _Validation(NamedTuple):
    """This holds a call's arguments before and after validation."""

    given: Mapping[str, Any]
    # These are the validated arguments, with defaults. It is None until validation has succeeded.
    validated: Mapping[str, Any] | None = None


class WatchesValidation(AbstractCapability[Any]):
    """This capability tells other capabilities' changes to a call from those of validation.

    Validation may fill in a default, for example.

    It must be the innermost capability, whose hooks are the nearest to the validation.
    """

    _validations: dict[tuple[str, str], _Validation]

    async def before_tool_validate(
        self, ctx: Context, *, call: ToolCallPart, tool_def: ai.ToolDefinition, args: Any
    ) -> Any:
        self._note_given(call, args)
        return args

    async def after_tool_validate(
        self, ctx: Context, *, call: ToolCallPart, tool_def: ai.ToolDefinition, args: Any
    ) -> Any:
        self._note_validated(call, _by_name(args, tool_def))
        return args

    async def on_tool_validate_error(
        self, ctx: Context, *, call: ToolCallPart, error: Exception, **_: Any
    ) -> Any:
        self._validations.pop(_key(call), None)  # Another capability may make arguments up.
        raise error

    async def before_output_validate(
        self, ctx: Context, *, output_context: OutputContext, output: Any
    ) -> Any:
        if output_context.has_function and output_context.tool_call:
            self._note_given(output_context.tool_call, output)
        return output

    async def after_output_validate(
        self, ctx: Context, *, output_context: OutputContext, output: Any
    ) -> Any:
        if output_context.has_function and output_context.tool_call:
            self._note_validated(output_context.tool_call, _output_by_name(output, output_context))
        return output

    async def on_output_validate_error(
        self, ctx: Context, *, output_context: OutputContext, error: Exception, **_: Any
    ) -> Any:
        if output_context.tool_call:
            self._validations.pop(_key(output_context.tool_call), None)
        raise error

    def _as_run(
        self, call: ToolCallPart, tool_def: ai.ToolDefinition, args: Mapping[str, Any]
    ) -> ToolCall:
        return self._with_changes(call, _by_name(args, tool_def))

    def _output_as_run(self, about: OutputContext, output: object) -> ToolCall:
        if about.tool_call is not None:
            return self._with_changes(about.tool_call, _output_by_name(output, about))
        data = jsonable(output)
        return ToolCall(output_name(about), data if isinstance(data, dict) else {"text": data})

    def _with_changes(self, call: ToolCallPart, final: Mapping[str, Any]) -> ToolCall:
        given, validated = self._validations.get(_key(call), _Validation({}))
        if (sent := as_sent(call)).problem and validated is None:
            return sent
        if validated is None:
            given, validated = {}, {}
        arguments = {
            name: each for name, each in given.items() if name in final or name not in validated
        }
        for name, value in final.items():
            is_data = isinstance(value, str | int | float | list | dict | os.PathLike)
            if (
                name not in validated
                or canonical(value) != validated[name]
                or (name in given and is_data)
            ):
                arguments[name] = plain(value)
        return ToolCall(call.tool_name, arguments, call.tool_call_id)

    def _note_given(self, call: ToolCallPart, given: Any) -> None:
        read = ToolCall(call.tool_name, given)
        self._validations.pop(_key(call), None)
        if read.problem is None:
            self._validations[_key(call)] = _Validation(read.arguments)

    def _note_validated(self, call: ToolCallPart, validated: Mapping[str, Any]) -> None:
        if (begun := self._validations.get(_key(call))) is not None:
            self._validations[_key(call)] = begun._replace(validated=canonical(validated))


def as_sent(call: ToolCallPart) -> ToolCall:
    return ToolCall(call.tool_name, call.args, call.tool_call_id)


def output_name(about: OutputContext) -> str:
    return about.function_name or "output_function"


def _key(call: ToolCallPart) -> tuple[str, str]:
    return call.tool_call_id, signature(as_sent(call))


def _by_name(args: Mapping[str, Any], tool_def: ai.ToolDefinition) -> Mapping[str, Any]:
    """Return the arguments by name.

    If a function's one parameter is a model, its fields are the tool's arguments.
    """
    declared = tool_def.parameters_json_schema.get("properties")
    if len(args) != 1 or not declared or next(iter(args)) in declared:
        return args
    return _fields(next(iter(args.values()))) or args


def _output_by_name(output: object, about: OutputContext) -> Mapping[str, Any]:
    """Return an output function's arguments by name.

    Hooks are given the bare value if the function has one parameter.
    """
    schema = about.tool_def.parameters_json_schema if about.tool_def else {}
    names, fields = list(schema.get("properties", ())), _fields(output)
    if len(names) == 1 and (fields is None or names[0] not in fields):
        return {names[0]: output}
    return fields or {}


def _fields(value: object) -> Mapping[str, Any] | None:
    """Return the value's fields, each under the one name that the model is told."""
    fields, declared = fields_of(value), getattr(type(value), "model_fields", {})
    aliases = {name: each.validation_alias for name, each in declared.items()}
    unused = {name for name, alias in aliases.items() if isinstance(alias, str) and alias != name}
    return fields and {name: each for name, each in fields.items() if name not in unused}
