"""Finding links in a text, and the one spelling of a destination."""

from __future__ import annotations

import re
from collections.abc import Iterator

_ENDINGS = frozenset(
    "com org net edu gov mil int info biz name pro mobi app dev page site online website space "
    "store shop tech cloud link click live life world today news blog club top xyz icu vip win "
    "fun email host network services digital support agency company group media social work "
    "chat tools team zone wiki help run lol buzz cfd sbs bond cyou onion test example local "
    "internal".split()
)
# Any two letters may be a country's, but these far more often end a file's name.
_OF_FILES = frozenset("py md sh js ts rs rb go cs hs kt db gz xz so mk".split())
_DOMAIN = r"(?:[\w-]{1,63}\.){1,20}[\w-]{1,63}"
_ADDRESS = rf"\w[\w.!$%&'\u2019*+=^{{|}}~-]{{0,63}}@{_DOMAIN}"
_MORE = r":\d|[/?#]\w"
# How a link or an address starts.
_START = re.compile(
    r"(?<![a-z0-9])(?:[a-z][a-z0-9+-]{0,20}:[/\\]{2}|(?:https?|mailto|data|javascript|tel|sms):\S)"
    r"|(?<![\w/])//(?=[\w-]+\.)"
    rf"|(?<![\w.+-])(?P<address>(?>{_ADDRESS}))(?!{_MORE}|@)"
    rf"|(?<![\w-])(?P<host>{_DOMAIN})(?P<more>{_MORE})?",
    re.IGNORECASE,
)
_URL = re.compile(r"(?i)(https?://)?([a-z0-9.-]+(?::\d+)?)((?:[/?#].*)?)")
_AFTER_A_LINK = ".,;:!?)]}'\"`*\u2019\u201d"


def links_in(text: str) -> Iterator[str]:
    """Each link runs to the end of its word, so that nothing can be hidden behind a known one."""
    return (each for each, is_link in destinations_in(text) if is_link)


def destinations_in(text: str) -> Iterator[tuple[str, bool]]:
    """Mail addresses and links, each with whether it is a link."""
    for word in re.split(r"[\s<>]+|\]\(", text):
        for found in _START.finditer(word) if "." in word or ":" in word else ():
            if found["address"]:
                yield found["address"], False
            elif not found["host"] or _is_a_host(found["host"], has_more=bool(found["more"])):
                yield word[found.start() :].rstrip(_AFTER_A_LINK), True
                break


def folded(value: str) -> str:
    """Only what cannot change where a call lands is folded."""
    if value.isascii() and re.fullmatch(_ADDRESS, value):
        return value.lower()
    found = _URL.fullmatch(value)
    if found is None or not found[2].isascii():
        return value
    scheme, host, rest = found[1], found[2].lower(), found[3]
    is_a_host = _is_a_host(host.partition(":")[0], has_more=False)
    if not (scheme or is_a_host):
        return value
    rest = rest if "?" in rest or "#" in rest else rest.removesuffix("/")
    # Else the word `notes.md` would vouch for the site https://notes.md.
    return host + rest if is_a_host else f"//{host}{rest}"


def _is_a_host(name: str, *, has_more: bool) -> bool:
    """For a name without a scheme. `has_more` if a port or a path follows it."""
    *start, ending = name.lower().split(".")
    if not start:
        return False
    if ending.isdecimal():
        return len(start) == 3 and all(map(str.isdecimal, start))
    is_a_country = len(ending) == 2 and ending.isalpha() and ending not in _OF_FILES
    is_an_ending = is_a_country or ending in _ENDINGS or ending.startswith("xn--")
    has_a_path = has_more and len(ending) > 1 and ending.isalpha()
    return is_an_ending or start[0] == "www" or has_a_path
