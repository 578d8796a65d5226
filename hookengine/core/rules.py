"""Rules on the values of a call's arguments."""

from __future__ import annotations

import fnmatch
import math
import os
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import SchemaError, SchemaValidator, core_schema

from hookengine.core.errors import ConfigError, SettingError
from hookengine.core.settings import Number, Settings, as_list, each_value, section
from hookengine.core.text import encodable, jsonable, listing, quoted

_SEPARATORS = ",;<>@"
_HOST_NAME = re.compile(r"[a-z0-9_.:-]+")


class ArgumentRule(Settings):
    """What one argument must be. Every test that is set has to pass."""

    one_of: list[Any] | None = None
    glob: list[str] | None = None
    regex: str | None = None
    host: list[str] | None = None
    min: Number | None = None
    max: Number | None = None
    absent: bool = False
    optional: bool = False

    @classmethod
    def _prepare(cls, keys: dict[str, Any]) -> dict[str, Any]:
        keys = super()._prepare(keys)
        for name in ("regex", "min", "max"):
            if name in keys and keys[name] is None:
                raise SettingError(f"{name!r} has no value", name, remedy="Set it or remove it.")
        return keys

    @classmethod
    def _readers(cls) -> Mapping[str, Callable[[Any], Any]]:
        return {"one_of": as_values, "glob": as_list, "host": as_list, "regex": _read_regex}

    def objection(self, value: object) -> str | None:
        """What the value must be instead, or None when it passes."""
        if self.absent:
            return None if value is None or value == [] else "must be left out"
        if value is None:
            return None if self.optional else "is required"
        if not isinstance(value, list | tuple | set | frozenset):
            return self._objection_to_one(value)
        if not value and not self.optional:
            # Many tools read an empty list as "all" or "the default".
            return "must not be empty"
        return next(filter(None, map(self._objection_to_one, value)), None)

    def describe(self) -> str:
        tests = self.model_dump(exclude_defaults=True)
        return ", ".join(f"{name}: {value}" for name, value in tests.items()) or "present"

    def _objection_to_one(self, value: object) -> str | None:
        value = _plain(value)
        if self.one_of is not None and not is_one_of(value, self.one_of):
            return f"must be one of {listing(map(repr, self.one_of))}"
        text = value if isinstance(value, str) else None
        if self.glob is not None and not any(_fits_glob(text, each) for each in self.glob):
            return f"must match {listing(self.glob)}"
        if self.regex is not None and (text is None or not _fits_regex(self.regex)(text)):
            return f"must match the regular expression {self.regex}"
        if self.host is not None and not any(_on_host(text, each) for each in self.host):
            return f"must be a URL on {listing(self.host)}"
        if self.min is not None and not _as_number(value) >= self.min:
            return f"must be a number of at least {self.min:.15g}"
        if self.max is not None and not _as_number(value) <= self.max:
            return f"must be a number of at most {self.max:.15g}"
        return None


read_rules = each_value(section(ArgumentRule))


def as_values(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    return [] if value is None else [value]


def is_one_of(value: object, choices: list[Any]) -> bool:
    value = _plain(value)
    # In Python True == 1, but a flag is not a number.
    return any(
        value == choice and isinstance(value, bool) == isinstance(choice, bool)
        for choice in map(_plain, choices)
    )


def linear_regex(pattern: str) -> Callable[[str], bool]:
    """A search that takes linear time, on the Rust engine that pydantic ships.

    Raises ValueError for a bad pattern, a look-around or a back-reference.
    """
    try:
        search = SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError as error:
        raise ValueError(str(error).strip().splitlines()[-1].removeprefix("error: ")) from None
    return lambda text: search(encodable(text))


def _plain(value: object) -> object:
    """A validated value as the model would have written it."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Decimal):
        return float(value)
    return value if value is None or isinstance(value, str | int | float) else jsonable(value)


def _as_number(value: object) -> float:
    """NaN, which fails every comparison, for whatever is not a finite number."""
    if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) == math.inf:
        return math.nan
    return value


def _read_regex(value: Any) -> str:
    pattern = str(value)
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ConfigError(
            f"the regex {quoted(pattern)} is not valid: {error}", remedy="Use Python's syntax."
        ) from None
    return pattern


@lru_cache(maxsize=1024)
def _fits_regex(pattern: str) -> Callable[[str], object]:
    try:
        return linear_regex(rf"\A(?:{pattern})\z")
    except ValueError:
        return re.compile(pattern).fullmatch


def _fits_glob(text: str | None, pattern: str) -> bool:
    if text is None or not fnmatch.fnmatchcase(text, pattern.replace("[", "[[]")):
        return False
    if "@" in pattern:
        # Else "x@evil.test, y@example.com" would pass as one address at example.com.
        extra = any(text.count(mark) > pattern.count(mark) for mark in _SEPARATORS)
        return not extra and len(text.split()) <= len(pattern.split())
    return "/" not in pattern or ".." not in re.split(r"[/\\]", text)


def _on_host(url: str | None, pattern: str) -> bool:
    # Browsers and libraries split URLs with these characters in different places.
    if url is None or re.search(r"[\\\s\x00-\x1f]", url):
        return False
    try:
        has_scheme = re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", url)
        parts = urlsplit(url if has_scheme else f"//{url}")
        parts.port  # noqa: B018 - raises on a port that is not a number
    except ValueError:
        return False
    host = (parts.hostname or "").removesuffix(".")
    if parts.scheme == "file" or "@" in parts.netloc or not _HOST_NAME.fullmatch(host):
        return False
    return fnmatch.fnmatchcase(host, pattern.lower())
