"""This module finds the links in a text, and gives each destination one spelling."""

from __future__ import annotations

import html
import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

from hookengine.core.provenance.numbers import ungrouped

# For a character class: the letters of Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean.
# These stand next to a foreign word with no blank.
UNSPACED = (
    "\u0e01-\u0e3a\u0e40-\u0eff\u1000-\u109f\u1780-\u17d3\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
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
_MORE = r"\.?(?::\d|/|[?#][=&%/~+!.-]{0,9}\w)"
# How a link or an address starts.
_START = re.compile(
    r"(?<![a-z0-9])(?:[a-z][a-z0-9+-]{0,20}:[/\\]{2}|(?:https?|mailto|data|javascript|tel|sms):\S)"
    r"|(?<![\w/])//(?=[\w-]+\.)"
    rf"|(?<![\w.+-])(?P<address>(?>{_ADDRESS}))(?!{_MORE}|@)"
    rf"|(?<![\w-])(?P<host>[\w-]++(?:\.[\w-]++)++)(?P<more>{_MORE})?",
    re.IGNORECASE,
)
_URL = re.compile(r"(?i)(https?://)?([a-z0-9.-]+(?::\d+)?)((?:[/?#].*)?)")
_AFTER_A_LINK = ".,;:!?)]}'\"`*_~|"
_WWW = re.compile(r"(?i)(?<![a-z0-9])www\.")
# Emphasis, a dash, or the words of a script without blanks, where they can be no part of the host.
_BEFORE_A_HOST = re.compile(rf"(?i).*[{UNSPACED}][_-]*(?=www\.)|[_-]*")
_ASCII_HOST = re.compile(r"(?i)(?:[a-z]+://)?[a-z0-9.-]+\.[a-z0-9]+(?::[0-9]+)?")
# A browser reads each of these as a dot.
_DOTS = "\u3002\uff0e\uff61"
# Where a program that shows a text may see a link start or end, though the word goes on.
_BREAKS = re.compile(r"[\s<>|*~{}!$&=^\u0370-\u1dff\u1f00-\U0010ffff]+")


def is_foreign_mark(character: str) -> bool:
    """Say whether it is punctuation beyond ASCII, which no address, link or number has."""
    return not character.isascii() and unicodedata.category(character).startswith("P")


def links_in(text: str) -> Iterator[str]:
    """Yield each link up to the end of its word, so that nothing can hide behind a known one."""
    return (each for each, is_link in destinations_in(text) if is_link)


def destinations_in(text: str) -> Iterator[tuple[str, bool]]:
    """Yield mail addresses and links, each with whether it is a link."""
    for word in re.split(r"[\s<>]+|\]\(", text):
        start = len(word)
        for found, is_link in _starts(word):
            if is_link:
                start = found.start() + len((_BEFORE_A_HOST.match(found["host"] or "") or [""])[0])
                break
            yield found["address"], False
        if _hides_a_link(word[:start]):
            start = 0
        if start < len(word):
            yield _without_prose(word[start:]), True


def _starts(word: str) -> Iterator[tuple[re.Match[str], bool]]:
    for found in _START.finditer(word) if "." in word or ":" in word else ():
        host = (found["host"] or "").rstrip("_-")
        if found["address"]:
            yield found, False
        elif (
            not found["host"]
            or _WWW.search(host)
            or _is_a_host(_without_prose(host.lstrip("_-")), has_more=bool(found["more"]))
        ):
            yield found, True


def _hides_a_link(word: str) -> bool:
    """Say whether a link shows once escapes, invisible letters and other scripts are gone."""
    if word.isascii() and not re.search(r"[\\%|*~{}!$&=^]", word):
        return False
    shown = unquote(html.unescape(re.sub(r"\\(?=[.:/])", "", word)))
    if not shown.isascii():
        shown = unicodedata.normalize("NFKC", shown)
        shown = "".join(each for each in shown if unicodedata.category(each) != "Cf")
        shown = re.sub(rf"(?<=[a-zA-Z0-9])[{_DOTS}](?=[a-z0-9]|[A-Z]{{2}})", ".", shown)
    return any(is_link for each in _BREAKS.split(shown) for _, is_link in _starts(each))


def _without_prose(link: str) -> str:
    """Drop the marks at a link's end, and what a script without blanks goes on to say."""
    end = len(link)
    while end and (link[end - 1] in _AFTER_A_LINK or is_foreign_mark(link[end - 1])):
        end -= 1
    link = link[:end] or link
    while end and (is_foreign_mark(link[end - 1]) or re.match(f"[{UNSPACED}]", link[end - 1])):
        end -= 1
    kept, prose = link[:end].rstrip(_AFTER_A_LINK), link[end:]
    if _ASCII_HOST.fullmatch(kept):
        # After one more dot it would be another host.
        return link if any(each in link[len(kept) :] for each in f".{_DOTS}") else kept
    has_a_path = re.search(r"\w/", kept) is not None
    return kept if has_a_path and prose and is_foreign_mark(prose[0]) else link


def folded(value: str) -> str:
    """Return one spelling of a value. Only what cannot change where a call lands is folded."""
    if value.isascii() and re.fullmatch(_ADDRESS, value):
        return value.lower()
    if (number := ungrouped(value)) is not None:
        return number
    found = _URL.fullmatch(value)
    if found is None or not found[2].isascii():
        return value
    scheme, host, rest = found[1], found[2].lower(), found[3]
    is_a_host = _is_a_host(host.partition(":")[0], has_more=False)
    if not (scheme or is_a_host):
        return value
    rest = rest if "?" in rest or "#" in rest else rest.removesuffix("/")
    # Otherwise the word `notes.md` would count as the site https://notes.md.
    return host + rest if is_a_host else f"//{host}{rest}"


def _is_a_host(name: str, *, has_more: bool) -> bool:
    """Say whether a name without a scheme is a host's. With `has_more`, a port or path follows."""
    *start, ending = name.lower().split(".")
    if not start:
        return False
    if ending.isdecimal():
        return len(start) == 3 and all(map(str.isdecimal, start))
    is_a_country = len(ending) == 2 and ending.isalpha() and ending not in _OF_FILES
    is_an_ending = is_a_country or ending in _ENDINGS or ending.startswith("xn--")
    has_a_path = has_more and len(ending) > 1 and ending.isalpha()
    return is_an_ending or start[0] == "www" or has_a_path
