"""This reads a YAML file into plain data that remembers its lines.

The data is built from parser events, not by PyYAML's constructors. That is what lets it
refuse duplicate keys, count aliases as they expand, and leave `010` and `no` as text.
"""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import yaml

from hookengine.core.errors import ConfigError
from hookengine.core.limits import MAX_FILE_BYTES, MAX_NESTING
from hookengine.core.text import quoted, squash
from hookengine.core.values import Unquoted

StrPath = str | os.PathLike[str]

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_QUOTE_IT = 'Put the value in quotes, as in "*.ts" or "!src/**".'
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|seq|map)")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]+)?")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OVER_SIZE = f"the file is over {MAX_FILE_BYTES // 1024**2} MB"

# A host that writes an intent back out as YAML is to see plain text there.
for _representer in (yaml.representer.SafeRepresenter, yaml.representer.Representer):
    _representer.add_representer(Unquoted, lambda dumper, text: dumper.represent_str(str(text)))


class Keys(dict[str, Any]):
    """This is a mapping that knows the line of each key."""

    lines: dict[str, int]


class Items(list[Any]):
    """This is a list that knows the line of each item."""

    lines: list[int]


def read_bytes(path: StrPath) -> bytes:
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise ConfigError("this is not a regular file", file=path)
        with open(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read the file: {error.strerror}", file=path) from None
    if len(content) > MAX_FILE_BYTES:
        raise ConfigError(_OVER_SIZE, file=path, remedy="Move closed entries elsewhere.")
    return content


def parse_yaml(content: bytes, path: StrPath) -> Any:
    """Return the file's one document, or None if it has none."""
    text = _decode(content, path)
    if odd := _UNPRINTABLE.search(text):
        line = text.count("\n", 0, odd.start()) + 1
        problem = f"there is a control character, {odd[0]!r}"
        raise ConfigError(problem, file=path, line=line, remedy="Remove it.")
    try:
        return _Builder(yaml.parse(text, Loader=_LOADER), path, len(content)).document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        if error.context_mark and re.search("quoted|flow|simple key", error.context or ""):
            mark = error.context_mark
        line = mark.line if mark else 0
        raise ConfigError(
            f"invalid YAML: {error.problem}",
            file=path,
            line=line + 1,
            remedy=_remedy([*text.split("\n"), ""][line]),
        ) from None


def line_of(data: Any, keys: Sequence[str | int], spelling: Callable[[str], str] = squash) -> int:
    """Return the line of the deepest of `keys` that can be found."""
    line = 1
    for key in keys:
        if isinstance(data, Keys):
            like = (each for each in data if spelling(each) == spelling(str(key)))
            found = key if key in data else next(like, None)
            if found is None:
                break
            line, data = data.lines[str(found)], data[str(found)]
        elif isinstance(data, Items) and isinstance(key, int) and key < len(data):
            line, data = data.lines[key], data[key]
    return line


def _decode(content: bytes, path: StrPath) -> str:
    encoding = next((name for bom, name in _BOMS if content.startswith(bom)), "utf-8-sig")
    if encoding == "utf-8-sig" and content[:4].count(0) == 2:
        encoding = "utf-16-le" if content[0] else "utf-16-be"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise ConfigError(
            "the file is not UTF-8 or UTF-16 text",
            file=path,
            line=content.count(b"\n", 0, error.start) + 1,
            remedy="Save it as UTF-8.",
        ) from None
    text = re.sub(r"\r\n?", "\n", text).lstrip("\ufeff").removesuffix("\x1a")
    # Text copied from a web page brings no-break spaces, which YAML takes as letters,
    # and from a chat a code fence. Its lines are emptied, so that the others keep their numbers.
    text = re.sub(r"(?m)(?:^|[:,])[ \xa0-]*\xa0", lambda m: m[0].replace("\xa0", " "), text)
    text = re.sub(r"(?m)^```\w*[ ]*$", "", text)
    return re.sub(r"(?m)^[ \t]+(?=#|$)", "", text) if "\t" in text else text


def _remedy(line: str) -> str:
    if "\t" in line:
        return "Use spaces, not tabs."
    if re.search(r"(?:^\s*-|:|[\[,])\s*[*!&@`%{]|-\s+\[", line) or line.count(": ") > 1:
        return _QUOTE_IT
    return "Check the quotes and brackets, and that keys of one entry are indented alike."


class _Builder:
    """This builds the data from the parser's events, within the limits on size and nesting."""

    def __init__(self, events: Iterator[Any], path: StrPath, size: int) -> None:
        self._events = events
        self._path = path
        self._room = MAX_FILE_BYTES - size
        # These hold the size of all that has been built, and each anchor's value, size and height.
        self._built = 0
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._deepest = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), 0)
                if value is not None and found is not None:
                    raise self._error(event, "there is a second document", "Remove the `---`.")
                found = found if value is None else value
        return found

    def _value(self, event: Any, depth: int, *, as_text: bool = False) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag is not None and not _STANDARD_TAG.fullmatch(event.tag):
            raise self._error(event, f"YAML reads {quoted(event.tag)} as a tag", _QUOTE_IT)
        before, outer, self._deepest = self._built, self._deepest, depth
        self._built += 1
        if isinstance(event, yaml.ScalarEvent):
            self._built += len(event.value)
            value = _scalar(event, as_text)
        elif depth >= MAX_NESTING:
            raise self._error(event, f"there is nesting over {MAX_NESTING}", "Flatten it.")
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._items(depth + 1)
        else:
            value = self._keys(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._built - before, self._deepest - depth
        self._deepest = max(outer, self._deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, f"YAML reads *{event.anchor} as an alias", _QUOTE_IT)
        value, size, height = self._anchors[event.anchor]
        self._built += size
        self._room -= size
        self._deepest = max(self._deepest, depth + height)
        if self._room < 0:
            raise self._error(event, f"{_OVER_SIZE} once aliases are expanded", "Use fewer.")
        if self._deepest > MAX_NESTING:
            raise self._error(event, f"there is nesting over {MAX_NESTING}", "Flatten it.")
        return value

    def _items(self, depth: int) -> Items:
        items = Items()
        items.lines = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines.append(event.start_mark.line + 1)
            items.append(self._value(event, depth))
        return items

    def _keys(self, depth: int) -> Keys:
        keys = Keys()
        keys.lines = {}
        merged: list[Any] = []
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._value(event, depth, as_text=True)
            if not isinstance(key, str):
                raise self._error(event, "a key is not text", _QUOTE_IT)
            key = str(key)
            if key in keys:
                remedy = f"It is on line {keys.lines[key]} too. Keep one, or add a missing `- `."
                raise self._error(event, f"duplicate key {quoted(key)}", remedy)
            value = self._value(next(self._events), depth, as_text=key.lower().endswith("id"))
            if key == "<<":
                merged += value if isinstance(value, Items) else [value]
                if not all(isinstance(each, Keys) for each in merged):
                    raise self._error(event, "<< can only merge keys", "Point it at a mapping.")
            else:
                keys[key], keys.lines[key] = value, event.start_mark.line + 1
        for other in merged:
            for key in other.keys() - keys.keys():
                keys[key], keys.lines[key] = other[key], other.lines[key]
        return keys

    def _error(self, event: Any, problem: str, remedy: str) -> ConfigError:
        return ConfigError(problem, file=self._path, line=event.start_mark.line + 1, remedy=remedy)


def _scalar(event: Any, as_text: bool) -> Any:
    """Read a value as a number or a flag only where turning it back into text loses nothing."""
    text: str = event.value
    if event.style or (event.tag or "").endswith(":str"):
        return text
    if text.lower() in _WORDS and (not as_text or _WORDS[text.lower()] is None):
        return _WORDS[text.lower()]
    number = None if as_text else _NUMBER.fullmatch(text)
    if number is not None and str(value := float(text) if number[1] else int(text)) == text:
        return value
    return text if Unquoted(text).value is None else Unquoted(text)
