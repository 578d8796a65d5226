"""This module reads phone numbers, accounts and amounts, which people write in many ways."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

_GAP = "[ \u2010-\u2013-]"
_GROUPS = rf"(?:(?:{_GAP}| ?/ ?)?(?:[0-9]|\([0-9]{{1,5}}\)))"
# It matches nothing that looks like a date, a sum, a host's address or a list of numbers.
_PHONE = re.compile(
    rf"(?:\+[0-9]|\(\+?[0-9]{{2,5}}\)){_GROUPS}{{6,14}}"
    rf"|(?!0[0-9][-/][0-9]{{1,2}}[-/][0-9]{{4}}\b)0[0-9]{_GROUPS}{{7,13}}"
    rf"|(?:\+?1(?:{_GAP}|\.))?[2-9][0-9]{{2}}(?:{_GAP}|\.)[0-9]{{3}}(?:{_GAP}|\.)[0-9]{{4}}"
    r"|0[0-9](?:\.[0-9]{2}){4}"
)
_IBAN = re.compile(r"[A-Z]{2}[0-9]{2}(?: [A-Z0-9]{4}){2,7} [A-Z0-9]{1,4}")
_LONGEST = 42
# A plain blank is left out, since `2 100` may be two numbers.
_THIN_BLANKS = "\u00a0\u2009\u202f"
GROUPED_BY_BLANKS = re.compile(
    rf"(?<![\w.,+-])[0-9]{{1,3}}(?:[{_THIN_BLANKS}][0-9]{{3}}){{1,6}}(?:[.,][0-9]+)?(?![\w])"
)
_AMOUNT = re.compile(
    r"(?P<minus>-?)(?P<before>(?:[A-Z]{1,2}\$|[^\w\s.,+-]) ?)?"
    rf"(?P<number>[0-9](?:[0-9.,'\u2019{_THIN_BLANKS}]*[0-9])?)(?P<after> ?[^\w\s])?"
)
# Each way to write the whole part, with the marks that may start the fraction.
_NOTATIONS = [
    re.compile(rf"(?P<whole>{whole})(?:{point}(?P<fraction>[0-9]+))?")
    for whole, point in (
        ("0|[1-9][0-9]*", r"(?:\.|,(?=[0-9]{2}\Z))"),
        ("[1-9][0-9]{0,2}(?:,[0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}", r"\."),
        # Four such groups may be the address of a host.
        (r"[1-9][0-9]{0,2}(?:\.[0-9]{3}){1,2}", ","),
        (rf"[1-9][0-9]{{0,2}}(?:['\u2019{_THIN_BLANKS}][0-9]{{3}})+", "[.,]"),
    )
]


class Amount(NamedTuple):
    """Holds a number, with the other ways to write it."""

    # It is spelt as in JSON, with no zeros at the end of a fraction.
    number: str
    # The texts that mean the same. Unless it is money, `1.10` may be a version, and is not `1.1`.
    texts: list[str]


def ungrouped(text: str) -> str | None:
    """Return a phone number or an IBAN without what sets its groups apart, or None."""
    if len(text) > _LONGEST:
        return None
    if _IBAN.fullmatch(text):
        # The check digits tell a whole one from its first few groups.
        whole = text.replace(" ", "")
        digits = "".join(str(int(each, 36)) for each in whole[4:] + whole[:4])
        return whole if int(digits) % 97 == 1 else None
    return re.sub(r"[^+0-9]", "", text) if _PHONE.fullmatch(text) else None


def as_amount(text: str) -> Amount | None:
    found = _AMOUNT.fullmatch(text) if len(text) <= _LONGEST else None
    if found is None:
        return None
    signs = [each.strip()[-1] for each in (found["before"], found["after"]) if each]
    read = next(filter(None, (each.fullmatch(found["number"]) for each in _NOTATIONS)), None)
    if read is None or any(unicodedata.category(each) != "Sc" for each in signs):
        return None
    whole, typed = found["minus"] + re.sub("[^0-9]", "", read["whole"]), read["fraction"] or ""
    short = typed.rstrip("0")
    fractions = (short, typed, short.ljust(2, "0")) if signs else (short, typed)
    number, *texts = (f"{whole}.{each}".rstrip(".") for each in fractions)
    return Amount(number, [number, found["minus"] + found["number"], *texts] if signs else texts)
