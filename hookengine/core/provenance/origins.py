"""What a conversation knows of where values came from. It holds digests, and never any text."""

from __future__ import annotations

import hashlib
import json
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from hookengine.core.config.rules import USER, ArgumentRule
from hookengine.core.provenance.links import folded, links_in
from hookengine.core.provenance.numbers import as_amount
from hookengine.core.provenance.results import as_data, as_one_text, texts_in, values_in
from hookengine.core.provenance.words import may_be_written, phrases, traces
from hookengine.core.text import jsonable
from hookengine.core.values import canonical, plain

# Each kind has a cap of its own, so that a long listing cannot push the user's words out.
MOST_OF_THE_USERS = 10_000
MOST_FROM_RESULTS = 5_000
MOST_WRITTEN = 10_000
_BYTES, _LETTERS = 6, 8


class Miss(NamedTuple):
    """A value, or a link, that none of the sources vouches for."""

    value: str
    is_link: bool


class _Number(str):
    """The text of a value that is a number."""

    __slots__ = ()


class Origins:
    def __init__(
        self, key: str, user: str = "", results: str = "", written: str | None = ""
    ) -> None:
        """The arguments are those of `as_data`."""
        self._key = key
        self._user, self._results = _split(user), _split(results)
        # None once it has overflowed.
        self._written = None if written is None else _split(written)

    def as_data(self) -> dict[str, Any]:
        written = None if self._written is None else "".join(self._written)
        pools = {"user": "".join(self._user), "results": "".join(self._results), "written": written}
        return {"key": self._key, **pools}

    def hear_user(self, prompt: str, but: Callable[[str], bool]) -> None:
        said = (each for phrase in phrases(prompt) if not but(phrase) for each in _meant(phrase))
        found = _first((self._mark(USER, each) for each in said), MOST_OF_THE_USERS)
        # Single words go in last, so that they are dropped last.
        _add(self._user, reversed(found), MOST_OF_THE_USERS)

    def hear_model(self, written: object) -> None:
        """Whatever the model hands to a tool may come back in a result."""
        for trace in traces(texts_in(written, with_keys=True)):
            if self._written is None:
                return
            self._written[self._mark("", trace)] = None
            if len(self._written) > MOST_WRITTEN:
                self._written = None

    def hear_result(self, output: object, sources: Mapping[str, str | None]) -> None:
        """`sources` gives the field of each source that names this tool."""
        data = as_data(output) if self._written is not None else []
        marks = (
            self._mark(source, folded(value))
            for source, field in sources.items()
            for value in dict.fromkeys(values_in(data, field))
            if not self._may_be_the_models(value)
        )
        _add(self._results, _first(marks, MOST_FROM_RESULTS), MOST_FROM_RESULTS)

    def approval(self, tool: str, argument: str, value: str) -> str:
        """For `hear_approved`, once the call has run."""
        return self._mark(f"\0{tool}\0{argument}", folded(value))

    def hear_approved(self, approvals: Iterable[str]) -> None:
        _add(self._user, approvals, MOST_OF_THE_USERS)

    def vouches(self, value: str, sources: Iterable[str]) -> bool:
        # An earlier release noted a phone number or an IBAN as it was written.
        spellings = {folded(value), value, *([f"\0{value}"] if isinstance(value, _Number) else ())}
        return any(
            self._mark(source, each) in (self._user if source == USER else self._results)
            for source in sources
            for each in spellings
            if isinstance(value, _Number) or not each.startswith("\0")
        )

    def was_approved(self, tool: str, argument: str, value: str) -> bool:
        # An earlier release noted a phone number or an IBAN as it was written.
        marks = self.approval(tool, argument, value), self._mark(f"\0{tool}\0{argument}", value)
        return any(each in self._user for each in marks)

    def _may_be_the_models(self, value: str) -> bool:
        written = self._written
        return written is None or may_be_written(
            value, lambda each: self._mark("", each) in written
        )

    def _mark(self, source: str, text: str) -> str:
        # Keyed, so that nobody can search for a value whose short digest is that of a known one.
        given = f"{source}\0{text}".encode(errors="surrogatepass")
        short = hashlib.blake2b(given, key=self._key.encode(), digest_size=_BYTES)
        return urlsafe_b64encode(short.digest()).decode()


def misses(
    origins: Origins | None, rule: ArgumentRule, tool: str, argument: str, value: object
) -> list[Miss]:
    wanted = [
        (Miss(each, False), rule.from_) for each in _items(value) if each or not rule.optional
    ]
    if rule.links_from is not None:
        links = (link for text in texts_in(value, with_keys=True) for link in links_in(text))
        wanted += [(Miss(each, True), rule.links_from) for each in links]

    def is_known(text: str, sources: list[str]) -> bool:
        takes_approvals = USER in sources or rule.otherwise != "refuse"
        return origins is not None and (
            origins.vouches(text, sources)
            or (takes_approvals and origins.was_approved(tool, argument, text))
        )

    unknown = (each for each, by in wanted if by is not None and not is_known(each.value, by))
    return list(dict.fromkeys(unknown))


def _items(value: object) -> Iterator[str]:
    """An object is one value, which only an approval can vouch for."""
    if isinstance(value, list | tuple | set | frozenset):
        for each in value:
            yield from _items(each)
    elif value is not None:
        text = as_one_text(value)
        if text is None:
            yield json.dumps(canonical(value), sort_keys=True, default=jsonable)
        else:
            yield text if isinstance(plain(value), str) else _Number(text)


def _meant(phrase: str) -> Iterator[str]:
    """The values that it vouches for. After a NUL stands one that must be a number."""
    yield folded(phrase)
    if (amount := as_amount(phrase)) is not None:
        yield from amount.texts
        if amount.number not in amount.texts:
            yield f"\0{amount.number}"


def _split(joined: str) -> dict[str, None]:
    return dict.fromkeys(joined[at : at + _LETTERS] for at in range(0, len(joined), _LETTERS))


def _first(marks: Iterable[str], most: int) -> list[str]:
    found: dict[str, None] = {}
    for mark in marks:
        found[mark] = None
        if len(found) == most:
            break
    return list(found)


def _add(pool: dict[str, None], marks: Iterable[str], most: int) -> None:
    """The oldest make room."""
    for mark in marks:
        pool.pop(mark, None)
        pool[mark] = None
    for mark in list(islice(pool, max(len(pool) - most, 0))):
        del pool[mark]
