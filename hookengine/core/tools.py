"""Tools, the `@tool` decorator, and toolsets."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, Unpack, get_type_hints, overload

from pydantic import ConfigDict, Field, PydanticUserError, create_model

from hookengine.core.errors import ConfigError, HookEngineError
from hookengine.core.schema.validation import Validate, compile_schema, convert
from hookengine.core.settings import each_value, section
from hookengine.core.states import ToolClassification
from hookengine.core.text import quoted
from hookengine.core.traits import Traits
from hookengine.core.wire import Wire, read_definitions


@dataclass(frozen=True)
class ToolContext:
    """Given to a handler parameter of this type, which is left out of the schema."""

    workspace: Path
    conversation_id: str
    context: Any = None


# `Toolset.call_tool(name, arguments)` is overridden by hosts, so the context travels beside it.
current_context: ContextVar[ToolContext] = ContextVar("hookengine_tool_context")


class TraitKeys(TypedDict, total=False):
    classification: ToolClassification | str | None
    group: str | None
    manual: bool | None
    category: str | None
    writes: Sequence[str] | None
    reads: Sequence[str] | None
    command: str | None
    patch: str | None
    safe_when: Mapping[str, Any] | Literal["read_only_command", False] | None
    arguments: Mapping[str, Mapping[str, Any]] | None
    approval: bool | None
    shell_equivalents: Sequence[str] | None


class Tool:
    """A definition for the model, an optional handler, and traits for the gate.

    `parameters` is a JSON Schema; without it any object is accepted. Each trait can be read
    back as an attribute, which is None where the tool does not set it.
    """

    _home = "custom"
    _wire: Wire | None = None

    def __init__(
        self,
        name: str,
        description: str = "",
        parameters: Mapping[str, Any] | None = None,
        handler: Callable[..., Any] | None = None,
        **traits: Unpack[TraitKeys],
    ) -> None:
        if not isinstance(name, str) or not name:
            raise ConfigError(f"a tool's name must be some text, not {quoted(name)}")
        self.name = name
        self.description = description
        self.handler = handler
        try:
            self.parameters: dict[str, Any] | None = json.loads(
                json.dumps(None if parameters is None else dict(parameters))
            )
            self._traits = section(Traits)({k: v for k, v in traits.items() if v is not None})
        except (TypeError, ValueError) as error:
            raise ConfigError(f"tool {name!r}: parameters must be a JSON Schema: {error}") from None
        except ConfigError as error:
            raise ConfigError(f"tool {name!r}: {error.problem}", remedy=error.remedy) from None

    def __getattr__(self, name: str) -> Any:
        if name in Traits.model_fields:
            return getattr(self._traits, name)
        raise AttributeError(name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the handler directly, past the gate, as a unit test of it would."""
        if self.handler is None:
            raise HookEngineError(f"Tool {self.name!r} has no handler.")
        return self.handler(*args, **kwargs)

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    def _validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return self._validate_as_sent(arguments)
        except ValueError:
            converted = convert(arguments, self.parameters or {})
            if converted == arguments:
                raise
        return self._validate_as_sent(converted)

    @cached_property
    def _validate_as_sent(self) -> Validate:
        return dict if self.parameters is None else compile_schema(self.parameters)

    @cached_property
    def _context_parameters(self) -> list[str]:
        return _context_parameters(self.handler) if self.handler else []


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, **traits: Unpack[TraitKeys]
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **traits: Unpack[TraitKeys],
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a `Tool` of a typed function, sync or async. Its docstring is the description."""

    def decorate(handler: Callable[..., Any]) -> Tool:
        parameters, validate = _read_signature(handler)
        text = (inspect.getdoc(handler) or "") if description is None else description
        made = Tool(name or handler.__name__, text, parameters, handler, **traits)
        made._validate_as_sent = validate
        return made

    if function is not None and not callable(function):
        raise ConfigError("@tool takes keywords only", remedy=f"Write @tool(name={function!r}).")
    return decorate if function is None else decorate(function)


class Toolset:
    """A named group of tools. `config` has the form of its section in the policy."""

    def __init__(
        self,
        name: str,
        tools: Iterable[Tool | Mapping[str, Any]] = (),
        *,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name
        self.config = dict(config or {})
        self._overrides = each_value(section(Traits))(config)
        self._tools = [each for item in tools for each in as_tools(item)]

    def get_tools(self) -> list[Tool]:
        return list(self._tools)

    def get_manual_only_tools(self) -> set[str]:
        """The names that only the user may call. Subclasses override this."""
        marked = {each.name: each.manual for each in self.get_tools()}
        for name, traits in self._overrides.items():
            if traits.manual is not None and name in marked:
                marked[name] = traits.manual
        return {name for name, manual in marked.items() if manual}

    def call_tool(self, name: str, arguments: Mapping[str, Any]) -> Any:
        """Run a tool on arguments that the engine has validated. May return an awaitable."""
        found = next((each for each in self.get_tools() if each.name == name), None)
        if found is None:
            raise HookEngineError(f"Toolset {self.name!r} has no tool {name!r}.")
        context = current_context.get(None) or ToolContext(Path.cwd(), "")
        return found(**{**arguments, **dict.fromkeys(found._context_parameters, context)})

    def __iter__(self) -> Iterator[Tool]:
        return iter(self.get_tools())

    def __repr__(self) -> str:
        return f"Toolset({self.name!r})"


def as_tools(item: object) -> list[Tool]:
    """A tool as it is, or the tools that a provider's dict defines."""
    if isinstance(item, Tool):
        return [item]
    if not isinstance(item, Mapping):
        raise ConfigError(
            f"{quoted(item)} is not a tool",
            remedy="Pass a Tool, a Toolset, a provider's dict, or a function marked with @tool.",
        )
    tools = []
    for name, description, parameters, wire in read_definitions(item):
        tools.append(Tool(name, description, parameters, command=wire.command_argument))
        tools[-1]._wire = wire
    return tools


def _context_parameters(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [each.name for each in parameters if _is_context(each.annotation)]


def _is_context(annotation: object) -> bool:
    if isinstance(annotation, type):
        return issubclass(annotation, ToolContext)
    # Under `from __future__ import annotations` it is text, which may not be resolvable.
    return re.search(r"\bToolContext\b", str(annotation)) is not None


def _read_signature(function: Callable[..., Any]) -> tuple[dict[str, Any], Validate]:
    skipped = _context_parameters(function)
    fields: dict[str, Any] = {}
    names: dict[str, str] = {}
    config = ConfigDict(extra="forbid", allow_inf_nan=False)
    try:
        hints = get_type_hints(function, include_extras=True)
        for each in inspect.signature(function).parameters.values():
            if each.kind is each.VAR_KEYWORD:
                config["extra"] = "allow"
            elif each.kind in (each.VAR_POSITIONAL, each.POSITIONAL_ONLY):
                raise TypeError(f"{each.name!r} cannot be passed by keyword")
            elif each.name not in skipped:
                # Numbered fields, so that an argument may be called `schema`, `json` or `_id`.
                field = f"field {len(fields)}"
                names[field] = each.name
                hint = Annotated[hints.get(each.name, Any), Field(alias=each.name)]  # type: ignore[valid-type]
                default = ... if each.default is each.empty else each.default
                fields[field] = (hint, default)
        model = create_model(function.__name__, __config__=config, **fields)
        schema = model.model_json_schema()
    except (NameError, TypeError, PydanticUserError) as error:
        raise ConfigError(f"cannot make a tool of {function.__name__}: {error}") from None
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        valid = model.model_validate(arguments)
        named = {names[field]: value for field, value in valid.__dict__.items()}
        return {**(valid.model_extra or {}), **named}

    return schema, validate
