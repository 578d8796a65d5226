"""This module cuts a text into the pieces that a value is compared with."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise
from urllib.parse import unquote

from hookengine.core.provenance.links import UNSPACED, destinations_in, folded, is_foreign_mark
from hookengine.core.provenance.numbers import GROUPED_BY_BLANKS, as_amount

LONGEST_PHRASE = 8
# In a longer text, only single words count.
_MOST_WORDS = 20_000
# No account or phone number has more letters than this.
_LONGEST_REGROUPED = 64
_OPENING = "\"'`([{<*"
_CLOSING = "\"'`)]}>*.,;:!?"
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")
_WORD = re.compile(r"\S+")
# The marks that need no blank beside them: long dashes, dots, and those of the unspaced scripts.
_PARTING = (
    "\u2014\u2026\u3001-\u3003\u3008-\u301f\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f\uff62-\uff64"
)
_PIECE = re.compile(rf"[{UNSPACED}]+|[^\s{UNSPACED}{_PARTING}]+")
_BARE_WORD = re.compile(rf"[{UNSPACED}]+|[^\W_{UNSPACED}]+")


def phrases(text: str) -> Iterator[str]:
    """Yield whole words in a row, without the marks around them. The shortest come first."""
    grouped, text = GROUPED_BY_BLANKS.findall(text), " ".join(text.split())
    words, pieces = ([each.span() for each in by.finditer(text)] for by in (_WORD, _PIECE))
    readings = [words] if pieces == words else [words, pieces]
    for spans in readings:
        spaced = " ".join(text[start:end] for start, end in spans)
        yield from (each for each, _ in destinations_in(spaced))
    yield from grouped
    longest = LONGEST_PHRASE if len(pieces) <= _MOST_WORDS else 1
    for length in range(longest):
        for spans in readings:
            for (start, _), (_, end) in zip(spans, spans[length:], strict=False):
                yield from _without_marks(text[start:end])


def _without_marks(phrase: str) -> Iterator[str]:
    start, end = 0, len(phrase)
    while start < end and _is_a_mark(phrase[start], _OPENING):
        start += 1
    while start < end and _is_a_mark(phrase[end - 1], _CLOSING):
        end -= 1
    if not (bare := phrase[start:end]):
        return
    yield bare
    if emphasised := re.fullmatch(r"_([^_](?:.*[^_])?)_", bare):
        yield emphasised[1]
    if "@" in bare:
        return
    # The nearest mark may belong to it, as in `(555) 010-0100`, `Acme Inc.` and `Budget (2024)`.
    opens = start and any(_is_a_mark(each, ")]\"'") for each in bare)
    closes = end < len(phrase) and _is_a_mark(phrase[end], ".!?)]\"'")
    for first in (start, start - 1) if opens else (start,):
        for last in (end, end + 1) if closes else (end,):
            yield phrase[first:last]


def _is_a_mark(character: str, of_ascii: str) -> bool:
    """Say whether it is punctuation. A dash is not, since it may be a minus."""
    is_foreign = is_foreign_mark(character) and character not in "\u2010\u2011\u2012\u2013\u2030"
    return is_foreign or character in of_ascii


def traces(texts: Iterable[str]) -> Iterator[str]:
    """Yield what is kept of the model's texts: each word, each pair of neighbours, each whole.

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
        amounts = map(as_amount, re.findall(r"(?<![0-9])[0-9]+(?:[.,'][0-9]+)+", text))
        yield from (each.number.replace(".", "") for each in amounts if each)


def may_be_written(value: str, is_a_trace: Callable[[str], bool]) -> bool:
    """Say whether the model's texts have this value, however a tool has regrouped it."""
    for spelling in dict.fromkeys((folded(value), value)):
        words = _bare_words(spelling)
        if words[:1] == ["www"] and len(words) > 2:
            words = words[1:]
        if words and all(map(is_a_trace, list(map(" ".join, pairwise(words))) or words)):
            return True
        if any(_is_a_row(each, is_a_trace) for each in _as_typed(spelling, "".join(words))):
            return True
    return False


def _as_typed(value: str, letters: str) -> Iterator[str]:
    """Yield its letters, also without the country code or the cents that a tool may have added."""
    yield letters
    if re.fullmatch(r"\+[0-9]{8,15}", value):
        yield from (zero + letters[code:] for code in (1, 2, 3) for zero in ("", "0"))
    elif (amount := as_amount(value)) is not None:
        yield amount.number.lstrip("-").replace(".", "")


def _is_a_row(letters: str, is_a_trace: Callable[[str], bool]) -> bool:
    """Say whether the letters can be cut into words that the model wrote one after the other."""

    @cache
    def goes_on(last: str, rest: str) -> bool:
        words = (rest[:length] for length in range(1, len(rest) + 1))
        return not rest or any(
            is_a_trace(f"{last} {each}".lstrip()) and goes_on(each, rest[len(each) :])
            for each in words
        )

    return is_a_trace(letters) or (0 < len(letters) <= _LONGEST_REGROUPED and goes_on("", letters))


def _bare_words(text: str) -> list[str]:
    text = text if text.isascii() else unicodedata.normalize("NFKC", text)
    return _BARE_WORD.findall(text.casefold())


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", unquote(text))


class TextFromCalls:
    """Finds the parts of a prompt that may be taken from the arguments of running calls.

    `near` are the texts of calls that this thread or task has begun. Those of other calls count
    only if the prompt has one whole or is a part of one, so that strangers do not meet by chance.
    """

    def __init__(self, prompt: str, near: Iterable[str], far: Iterable[str]) -> None:
        said = _in_a_row(prompt)
        rows = {
            row
            for texts, is_near in ((near, True), (far, False))
            for text in texts
            for row in (_in_a_row(text), _in_a_row(_unescaped(text)))
            if row.strip() and (is_near or row in said or said in row)
        }
        self._words = {word for row in rows for word in row.split()}
        self._wholes = [row for row in rows if row in said]

    def has(self, phrase: str) -> bool:
        """Say whether a phrase is made of the calls' words, or has one of their texts inside.

        `https://{host}/api` is of the second kind.
        """
        if not self._words:
            return False
        row = _in_a_row(phrase)
        return any(each in row for each in self._wholes) or any(
            self._words.issuperset(_bare_words(each)) for each in (phrase, folded(phrase))
        )


def _in_a_row(text: str) -> str:
    return f" {' '.join(_bare_words(text))} "
