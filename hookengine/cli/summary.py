"""`hookengine log --summary`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hookengine.cli import options
from hookengine.cli.screen import NOT_ENFORCING, Screen, print_json
from hookengine.core.config.intents import is_open
from hookengine.core.text import listing
from hookengine.engine.facade import HookEngine
from hookengine.ledger.reader import Record, would_refuse

_STYLES = {"allowed": "green", "refused": "red", "would refuse": "yellow"}


class _Row(NamedTuple):
    tool: str
    outcome: str
    code: str
    rule: str


def print_summary(records: Iterable[Record], *, as_json: bool) -> None:
    counts: Counter[_Row] = Counter()
    observed = 0
    for record in (each for each in records if each.get("event") == "decision"):
        observed += record.get("enforced") is False
        if refusal := would_refuse(record):
            counts[_Row(record["tool"], "would refuse", *refusal)] += 1
        else:
            outcome = "allowed" if record["allowed"] else "refused"
            counts[_Row(record["tool"], outcome, record["code"], record["rule"])] += 1
    engine = options.preview_engine()
    fired = {row.rule for row in counts if row.outcome != "allowed"}
    unused = [rule for rule in dict.fromkeys(_rules(engine)) if rule not in fired]
    rows = sorted(counts.items(), key=lambda item: (item[0].tool, -item[1], item[0]))
    if as_json:
        decisions = [{**row._asdict(), "count": count} for row, count in rows]
        return print_json({"decisions": decisions, "not_enforced": observed, "never_fired": unused})
    screen = Screen()
    if not engine.policy.enforce:
        screen.say(NOT_ENFORCING, "yellow")
    screen.say(
        f"{counts.total()} decisions" + f", {observed} while not enforcing" * bool(observed), "bold"
    )
    cells = (
        [
            (row.tool, ""),
            (str(count), ""),
            (row.outcome, _STYLES[row.outcome]),
            (row.code, ""),
            (row.rule, "dim"),
        ]
        for row, count in rows
    )
    if rows:
        screen.table(("tool", "calls", "outcome", "code", "rule"), cells)
    return screen.say(f"Rules that never fired: {listing(unused, len(unused))}")


def _rules(engine: HookEngine) -> Iterator[str]:
    """Those in the present files that can refuse a call, as decisions name them."""
    policy, catalog = engine.policy, engine.tools
    yield from ["policy:unreadable"] * bool(policy.unreadable)
    yield from ["policy:protected"] * bool(policy.protected)
    yield from (f"deny:{each.text}" for each in catalog.denied_commands if not each.excludes)
    for section in policy.toolsets.values():
        for name, traits in section.items():
            yield from [f"tool:{name}"] * bool(traits.arguments and "*" not in name)
    yield from (f"tool:{name}" for name, entry in catalog.entries.items() if entry.rule_sets)
    yield from (f"mode:{name}" for name in policy.modes)
    yield from (f"phase:{each.name}" for phases in policy.workflows.values() for each in phases)
    for intent in filter(is_open, engine.intents):
        yield f"intent:{intent.id}"
        yield from [f"budget:{intent.id}"] * (intent.budget is not None)
