"""The sources that the rules `from` and `links_from` name."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping

from hookengine.core.config.rules import USER, ArgumentRule
from hookengine.core.text import nearest

Rules = Mapping[str, ArgumentRule]


def sources_of(rule_sets: Iterable[Rules]) -> frozenset[str] | None:
    """None if there is no such rule."""
    rules = [rule for each in rule_sets for rule in each.values() if rule.has_sources]
    return frozenset(source for rule in rules for source in rule.sources) if rules else None


def tool_and_field(source: str, tools: Collection[str]) -> tuple[str, str | None] | None:
    """A tool's name may have dots too, so the longest that fits is meant."""
    name = source
    while name and name not in tools:
        name = name.rpartition(".")[0]
    return (name, source[len(name) + 1 :] or None) if name and source != USER else None


def idle_sources(
    rules: Rules, tools: Collection[str], *, but: tuple[str, ...] = ()
) -> Iterator[str]:
    """A warning for each that names no tool, unless it starts with `but`."""
    for argument, rule in rules.items():
        for source in dict.fromkeys(rule.sources):
            if source != USER and not source.startswith(but) and not tool_and_field(source, tools):
                near = nearest(source.partition(".")[0], [USER, *tools])
                hint = f" The nearest is {near!r}." if near else ""
                yield f"the source {source!r} of {argument!r} names no tool.{hint}"
