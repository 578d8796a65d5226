"""This module applies the rules on where a value came from."""

from __future__ import annotations

from collections.abc import Iterator

from hookengine.core.config.rules import USER, ArgumentRule
from hookengine.core.effects import Effects
from hookengine.core.grants import Grant
from hookengine.core.provenance.origins import Origins, UnknownValue, unknown_in
from hookengine.core.text import listing, quoted
from hookengine.core.tools.entries import Entry
from hookengine.core.values import NotAnObject, values_at


def unknown_values(
    entry: Entry, effects: Effects, name: str, rule: ArgumentRule, origins: Origins | None
) -> list[UnknownValue]:
    values = values_at(effects.arguments, name, entry.properties)
    return unknown_in(
        origins, rule, entry.name, name, [each for each in values if each is not NotAnObject]
    )


def describe_unknown(name: str, rule: ArgumentRule, unknown: list[UnknownValue]) -> Iterator[str]:
    for is_link, sources in ((False, rule.from_), (True, rule.links_from)):
        if values := [quoted(each.value) for each in unknown if each.is_link is is_link]:
            named = ["the user's own words" if each == USER else each for each in sources or ()]
            yield (
                f"The argument {name!r} has {'a link' if is_link else 'a value'} from an unknown "
                f"source: {listing(values)}. It may come from: {listing(named)}."
            )


def approvals_in(grant: Grant, entry: Entry, effects: Effects, origins: Origins) -> list[str]:
    """Return a digest of each unknown value in a call that has passed.

    The user must have approved each of them.
    """
    return [
        origins.approval(entry.name, name, each.value)
        for _, rules in grant.rules_for(entry)
        for name, rule in rules.items()
        for each in (
            unknown_values(entry, effects, name, rule, origins) if rule.has_sources else ()
        )
    ]
