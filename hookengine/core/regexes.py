"""These regular expressions take linear time, whatever text a model sends."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

from pydantic_core import SchemaError, SchemaValidator, core_schema

from hookengine.core.text import encodable

Search = Callable[[str], bool]

_PIECE = re.compile(r"\\[pP]\{[^}]*\}|\\.|\[\^?(?:\\.|[^\]\\])*\]", re.DOTALL)
_IN_CLASS = re.compile(r"\\.|[\[&~]|(?<=\\[wdsWDS])-|-(?=\\[wdsWDS])", re.DOTALL)


def linear_regex(pattern: str) -> Search:
    """Return a search that runs on the Rust engine which pydantic ships.

    Raises ValueError for a bad pattern, a look-around or a back-reference.
    """
    try:
        search = SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError as error:
        raise ValueError(str(error).strip().splitlines()[-1].removeprefix("error: ")) from None
    return lambda text: search(encodable(text))


@lru_cache(maxsize=1024)
def schema_pattern(pattern: str) -> Search | None:
    """Compile a schema's JavaScript pattern, or return None if the Rust engine cannot run it."""
    try:
        return linear_regex(_PIECE.sub(_for_rust, pattern))
    except ValueError:
        return None


def _for_rust(piece: re.Match[str]) -> str:
    """Escape what Rust reads differently.

    To it, `\\<` is the start of a word, and `[`, `&&` and `~~` are operators in a class.
    """
    text = piece[0]
    if text == "[^]":
        return r"[\s\S]"
    if text.startswith("["):
        return f"[{_IN_CLASS.sub(_for_rust_in_class, text[1:])}"
    return text[1] if text in (r"\<", r"\>") else text


def _for_rust_in_class(piece: re.Match[str]) -> str:
    return piece[0] if piece[0][-1].isalnum() else rf"\x{{{ord(piece[0][-1]):x}}}"
