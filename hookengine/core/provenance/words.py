"""The pieces of a text that a value is compared with."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import pairwise
from urllib.parse import unquote

from hookengine.core.provenance.links import destinations_in, folded

LONGEST_PHRASE = 8
# In a longer text, only single words count.
_MOST_WORDS = 20_000
_OPENING = "\"'`([{<*\u2018\u201c\u00ab"
_CLOSING = "\"'`)]}>*\u2019\u201d\u00bb.,;:!?"
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")


def phrases(text: str) -> Iterator[str]:
    """Whole words in a row, without the marks around them. The shortest come first."""
    yield from (each for each, _ in destinations_in(text))
    words = text.split()
    longest = LONGEST_PHRASE if len(words) <= _MOST_WORDS else 1
    for length in range(1, longest + 1):
        for start in range(len(words) - length + 1):
            phrase = " ".join(words[start : start + length]).lstrip(_OPENING)
            bare = phrase.rstrip(_CLOSING)
            if bare:
                yield bare
                # As in `Acme Inc.` and `Budget (2024)`.
                if (mark := phrase[len(bare) :][:1]) and mark in ".!?)]" and "@" not in bare:
                    yield bare + mark


def traces(texts: Iterable[str]) -> Iterator[str]:
    """What is kept of the model's texts: each word, each pair of neighbours, and each whole.

    Letter case and punctuation are left out, since a tool may change both as it stores a value.
    """
    last: list[str] = []
    for text in texts:
        for spelling in dict.fromkeys((text, _unescaped(text))):
            words = _bare_words(spelling)
            yield "".join(words)
            yield from words
            # A tool may join two arguments, as a name and a domain.
            yield from map(" ".join, pairwise([*last, *words]))
        last = words[-1:]


def ways_to_write(value: str) -> list[list[str]]:
    """The model may have written this value if all the traces in one of these lists are there."""
    words = _bare_words(folded(value))
    words = words[words[:1] == ["www"] and len(words) > 2 :]
    return [["".join(words)], list(map(" ".join, pairwise(words))) or words]


def _bare_words(text: str) -> list[str]:
    text = text if text.isascii() else unicodedata.normalize("NFKC", text)
    return re.findall(r"[^\W_]+", text.casefold())


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", unquote(text))
