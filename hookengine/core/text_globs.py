"""This module matches an argument's text (an address, a URL or a path) by globs or host names."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from urllib.parse import unquote, urlsplit

from hookengine.core.globs import fold

_SEPARATORS = ",;<>@"
_HOST_NAME = re.compile(r"[a-z0-9_.:-]+")
_URL = re.compile(r"(?:([A-Za-z*?][A-Za-z0-9+.*?-]*:|)//)?([^/?#\\]*)(.*)", re.DOTALL)
_URL_GLOB = re.compile(r"(?:([A-Za-z*?][A-Za-z0-9+.*?-]*:|)//)?([^/#]*)(.*)", re.DOTALL)
_DOMAIN = re.compile(r"[\w*?.-]*[\w-]\.[A-Za-z]{2,}(?::[\d*]+)?")
# Browsers and libraries split URLs with these characters in different places.
_DOUBTFUL = re.compile(r"[\\\s\x00-\x1f]")


def fits_globs(text: str, patterns: list[str]) -> bool:
    return _fits_list(text, patterns, _fits_glob, _is_excluded)


def fits_hosts(url: str, patterns: list[str]) -> bool:
    host = _host_of(url)
    return host is not None and _fits_list(
        host, [each.lower() for each in patterns], fnmatchcase, fnmatchcase
    )


def _fits_list(
    text: str,
    patterns: list[str],
    fits: Callable[[str, str], bool],
    is_excluded: Callable[[str, str], bool],
) -> bool:
    """Match a text against a list. A list that only excludes allows everything else."""
    including = [each for each in patterns if not each.startswith("!")]
    excluding = [each[1:] for each in patterns if each.startswith("!")]
    included = any(fits(text, each) for each in including) or bool(excluding and not including)
    return included and not any(is_excluded(text, each) for each in excluding)


def _matches(text: str, pattern: str) -> bool:
    return fnmatchcase(text, pattern.replace("[", "[[]"))


def _fits_glob(text: str, pattern: str) -> bool:
    if not (_matches(text, pattern) and _keeps_its_host(text, pattern)):
        return False
    if "@" in pattern:
        # Else "x@evil.test, y@example.com" would pass as one address at example.com.
        extra = any(text.count(mark) > pattern.count(mark) for mark in _SEPARATORS)
        return not extra and len(text.split()) <= len(pattern.split())
    return "/" not in pattern or ".." not in re.split(r"[/\\]", text)


def _keeps_its_host(text: str, pattern: str) -> bool:
    """Say whether the scheme and the host each match their own part of a URL's glob."""
    scheme, host, rest = _parts(_URL, text)
    wanted_scheme, wanted_host, wanted_rest = _parts(_URL_GLOB, pattern)
    if "=" in wanted_host:  # Here `?` starts a query, and is no wildcard.
        wanted_host = wanted_host.partition("?")[0]
    if wanted_scheme is None:
        names_a_host = _DOMAIN.fullmatch(wanted_host) and (wanted_rest or scheme is not None)
        if not names_a_host:
            return True
    elif scheme is None or not _matches(scheme, wanted_scheme):
        return False
    hidden_host = "@" in host and "@" not in wanted_host
    if hidden_host or _DOUBTFUL.search(host) or rest.startswith("\\"):
        return False
    return _matches(host, wanted_host)


def _parts(form: re.Pattern[str], text: str) -> tuple[str | None, str, str]:
    found = form.fullmatch(text)
    return (found[1], found[2], found[3]) if found else (None, text, "")


def _is_excluded(text: str, pattern: str) -> bool:
    """Match an exclusion broadly, as in a scope. Erring that way can only refuse."""
    pattern = fold(pattern).strip().removeprefix("./").rstrip("/")
    wanted = {pattern, f"{pattern}/*", pattern.removeprefix("**/"), re.sub(r"/\*+$", "", pattern)}
    wanted |= {f"*/{each}" for each in wanted}
    return any(_matches(form, each) for form in set(_spellings(fold(text))) for each in wanted)


def _spellings(text: str) -> Iterator[str]:
    yield text
    yield from filter(None, re.split(r"[\s,;<>\"]+", text))
    scheme, _, rest = _parts(_URL, text.strip())
    if scheme is not None and (host := _host_of(text.strip())):
        path = posixpath.normpath("/" + unquote(re.split(r"[?#]", rest)[0]).lstrip("/"))
        yield f"{scheme}//{host}{path}"
    yield posixpath.normpath(text.strip().replace("\\", "/"))


def _host_of(url: str) -> str | None:
    if _DOUBTFUL.search(url):
        return None
    try:
        has_scheme = re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", url)
        parts = urlsplit(url if has_scheme else f"//{url}")
        parts.port  # noqa: B018 - raises on a port that is not a number
    except ValueError:
        return None
    host = (parts.hostname or "").removesuffix(".")
    is_plain = parts.scheme != "file" and "@" not in parts.netloc and _HOST_NAME.fullmatch(host)
    return host if is_plain else None
