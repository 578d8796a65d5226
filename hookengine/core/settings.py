"""What every piece of configuration shares: strict keys, and errors that name the place."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from hookengine.core.errors import ConfigError, SettingError
from hookengine.core.globs import compile_scope
from hookengine.core.text import quoted, squash, suggest

T = TypeVar("T")

_BULLET = re.compile(r"^\s*(?:[-*\u2022]|\d+[.)])\s+")
_COMMA_OUTSIDE_BRACES = re.compile(r"[,;](?![^{]*\})")


class Settings(BaseModel):
    """An immutable group of settings. A bad or unknown key raises `ConfigError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def __init__(self, /, **keys: Any) -> None:
        fields = type(self).model_fields
        keys = self._prepare(keys)
        for name, read in self._readers().items():
            if name in keys:
                keys[name] = within(name, read, keys[name])
        try:
            super().__init__(**keys)
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0])
            if first["type"] == "extra_forbidden":
                raise SettingError(
                    f"unknown key {quoted(name)}", name, remedy=suggest(name, fields)
                ) from None
            if first["type"] == "missing":
                raise SettingError(f"{name!r} is missing", remedy=f"Add `{name}:`.") from None
            raise SettingError(
                f"{name!r} cannot be {quoted(first['input'])}",
                *first["loc"],
                remedy=first["msg"].removeprefix("Value error, ") + ".",
            ) from None

    @classmethod
    def _prepare(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """Give each key its proper spelling."""
        proper = {squash(name): name for name in cls.model_fields}
        prepared: dict[str, Any] = {}
        for key, value in keys.items():
            name = proper.get(squash(key), key)
            if name in prepared:
                raise SettingError(f"duplicate key {name!r}", key, remedy="Keep one of them.")
            prepared[name] = value
        return prepared

    @classmethod
    def _readers(cls) -> Mapping[str, Callable[[Any], Any]]:
        """Functions that turn a key's value, as people write it, into the field's type."""
        return {}


S = TypeVar("S", bound=Settings)


def within(key: str | int, read: Callable[[Any], T], value: Any) -> T:
    """Read one value, adding `key` to the place of any error."""
    try:
        return read(value)
    except ConfigError as error:
        keys = error.keys if isinstance(error, SettingError) else ()
        raise SettingError(error.problem, key, *keys, remedy=error.remedy) from None


def section(kind: type[S]) -> Callable[[Any], S]:
    def read(value: Any) -> S:
        return value if isinstance(value, kind) else kind(**as_mapping(value))

    return read


def each_value(read: Callable[[Any], T]) -> Callable[[Any], dict[str, T]]:
    return lambda value: {key: within(key, read, item) for key, item in as_mapping(value).items()}


def as_mapping(value: Any) -> dict[str, Any]:
    if value is None or value == "":
        return {}
    if not isinstance(value, Mapping):
        raise ConfigError(
            f"expected keys and values, found {quoted(value)}", remedy="Write `key: value`."
        )
    return {str(key): item for key, item in value.items()}


def as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping):
        return "; ".join(_labelled(key, item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(as_text, value))
    return "" if value is None else str(value).strip()


def as_prose(value: Any) -> list[str]:
    """Statements for the model, from a list, a block of lines or a mapping."""
    if isinstance(value, Mapping):
        return [_labelled(key, item) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [text for item in value if (text := as_text(item))]
    lines = [line for line in as_text(value).splitlines() if line.strip()]
    bulleted = any(map(_BULLET.match, lines))
    statements: list[str] = []
    for line in lines:
        if bulleted and statements and not _BULLET.match(line):
            statements[-1] += f" {line.strip()}"
        else:
            statements.append(_BULLET.sub("", line).strip())
    return statements


def as_list(value: Any) -> list[str]:
    """Texts from a list, or from one string with an item on each line."""
    if isinstance(value, set | frozenset):
        value = sorted(value)
    if not isinstance(value, list | tuple):
        value = [re.sub(r"^\s*-\s+", "", line) for line in _scalar(value).splitlines()]
    items = (within(index, _scalar, item) for index, item in enumerate(value))
    return [item for item in items if item]


def as_names(value: Any) -> list[str]:
    """Like `as_list`; a name holds no comma, so commas separate too."""
    return [name.strip() for item in as_list(value) for name in item.split(",") if name.strip()]


def as_globs(value: Any) -> list[str]:
    patterns = as_list(value)
    for index, pattern in enumerate(patterns):
        within(index, _check_glob, pattern)
    return patterns


def _check_glob(pattern: str) -> None:
    compile_scope((pattern,))
    if pattern[0] in "\u201c\u201d\u2018\u2019`":
        raise ConfigError(
            f"the glob {quoted(pattern)} is not in plain quotes", remedy='Use " around it.'
        )
    pieces = _COMMA_OUTSIDE_BRACES.split(re.sub(r"\{[^{}]*\}", "", pattern))
    run_together = re.search(r"\s(?:!|-\s+\S*[*/!])|\*\s+\S*[*/]", pattern)
    if run_together or sum(bool(re.search(r"[*/]|\.\w+$", piece)) for piece in pieces) > 1:
        raise ConfigError(
            f"{quoted(pattern)} looks like several globs in one string",
            remedy='Write a list, each item equally indented: ["src/**", "tests/**"].',
        )


def _scalar(value: Any) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise ConfigError(
            f"expected text, found {quoted(value)}",
            remedy="Put the value in quotes if it starts with { or [ or contains a colon.",
        )
    return as_text(value)


def _labelled(key: object, value: object) -> str:
    return f"{key}: {as_text(value)}".rstrip()


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Write a number")
    return value


Count = Annotated[int, BeforeValidator(_not_a_flag)]
Number = Annotated[float, BeforeValidator(_not_a_flag)]
