"""This module has `hookengine log` and `hookengine blame`, which read the ledger as a stream."""

from __future__ import annotations

import json
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import click

from hookengine.cli import options
from hookengine.cli.screen import NOT_ENFORCING, Screen, print_json
from hookengine.core.config.intents import is_open
from hookengine.core.errors import HookEngineError
from hookengine.core.text import listing, printable, shorten
from hookengine.engine.facade import HookEngine
from hookengine.ledger.reader import Record, ledger_files, read_records, verify, would_refuse
from hookengine.workspace.disk import Workspace
from hookengine.workspace.layout import LEDGER
from hookengine.workspace.worktrees import checkout_at, find_home

_EVENTS = (
    "transition phase mode decision result change approval proposal widening manual opt_in reload "
    "restore verify"
)
_FRAME = ("v", "at", "conversation", "event", "prev", "hash", "torn", "call")
_STYLES = {"allowed": "green", "refused": "red", "would refuse": "yellow"}


@click.command()
@click.option(
    "--conversation", metavar="ID", help="Only this conversation. The id's start will do."
)
@click.option("--intent", metavar="ID", help="Only this intent.")
@click.option("--tool", help="Only this tool.")
@click.option("--event", type=click.Choice(_EVENTS.split()), help="Only this kind of record.")
@click.option("--refused", is_flag=True, help="Only calls that were refused, or would have been.")
@click.option("--since", type=click.DateTime(), help="Only from this time on, in UTC.")
@click.option("-n", "--last", type=click.IntRange(min=0), help="Only the last so many.")
@click.option("--verify", "verifying", is_flag=True, help="Check the hash chains instead.")
@click.option("--summary", is_flag=True, help="Count the decisions, and list the unused rules.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
def log(
    conversation: str | None,
    refused: bool,
    since: datetime | None,
    last: int | None,
    verifying: bool,
    summary: bool,
    as_json: bool,
    **fields: str | None,
) -> None:
    """Print the ledger, oldest first."""
    root = find_home()
    files = ledger_files(root, conversation)
    if conversation is not None and not files:
        raise HookEngineError(f"There is no ledger of conversation {conversation!r}.")
    if verifying:
        intact = [_verify(Path(file), root, as_json) for file in files]
        if not files and not as_json:
            click.echo("There is no ledger yet.")
        raise click.exceptions.Exit(0 if all(intact) else 1)
    wanted: dict[str, object] = {key: value for key, value in fields.items() if value is not None}
    start = since.replace(tzinfo=UTC).isoformat(timespec="milliseconds") if since else ""
    records: Iterable[Record] = (
        record
        for record in read_records(files, _report_damage)
        if record["at"] >= start
        and all(record.get(key) == wanted[key] for key in wanted)
        and (not refused or record.get("allowed") is False or "would_refuse" in record)
    )
    records = records if last is None else deque(records, last)
    if summary:
        _print_summary(records, as_json=as_json)
        return
    for record in records:
        print(json.dumps(record) if as_json else _line(record, _describe(record)))


@click.command()
@click.argument("path")
@options.as_json
def blame(path: str, as_json: bool) -> None:
    """Show which intent changed a file or a folder."""
    root = find_home()
    name = Workspace(checkout_at(root, path)).locate(os.path.abspath(path))
    if name is None:
        raise click.UsageError(f"{path!r} is outside the workspace.")
    found = False
    for record in read_records(ledger_files(root), _report_damage, containing=name):
        if record.get("event") == "change" and f"{record['path']}/".startswith(name and f"{name}/"):
            found = True
            who = f"{record['intent'] or 'the user'} with {record['tool']}"
            print(json.dumps(record) if as_json else _line(record, f"{who}: {_change(record)}"))
    if not found:
        raise HookEngineError(f"The ledger records no change to {name or '.'}.")


def _report_damage(file: Path, line: int, problem: str) -> None:
    click.echo(printable(f"{LEDGER}/{file.name}: line {line} is damaged: {problem}"), err=True)


def _verify(file: Path, root: Path, as_json: bool) -> bool:
    verdict, name = verify(file), file.relative_to(root).as_posix()
    intact = verdict.bad_line is None
    if as_json:
        print(json.dumps({"file": name, "intact": intact, **verdict._asdict()}))
    elif intact:
        torn = f", {verdict.torn} cut short by a crash" if verdict.torn else ""
        print(printable(f"{name}: intact\n  {verdict.records} records{torn}; last hash:"))
        print(printable(f"  {verdict.last_hash}"))
    else:
        print(printable(f"{name}: altered at line {verdict.bad_line}: {verdict.problem}"))
    return intact


def _line(record: Record, summary: str) -> str:
    when, conversation = record["at"][:19].replace("T", " "), str(record.get("conversation"))[:8]
    return printable(f"{when} {conversation} {summary}").replace("\n", "\\n")


def _describe(record: Record) -> str:
    event = record.get("event")
    if event == "transition":
        why = " ".join(filter(None, (record["trigger"], record["intent"])))
        return f"{record['source']} -> {record['target']} ({why})"
    if event in ("decision", "manual", "verify"):
        verdict = "allowed" if record["allowed"] else f"refused ({record['code']})"
        arguments = " ".join(f"{key}={value}" for key, value in record["arguments"].items())
        if record.get("enforced") is False and record["allowed"]:
            refusal = would_refuse(record)
            would = f"; would refuse ({refusal[0]}) [{refusal[1]}]" if refusal else ""
            verdict = f"allowed (not enforcing{would})"
        return f"{verdict} {record['tool']} {shorten(arguments, 120)} [{record['rule']}]"
    if event == "result":
        return f"{'failed' if record['is_error'] else 'finished'} {record['tool']}"
    if event == "change":
        return f"changed {_change(record)}"
    details = (f"{key}={value}" for key, value in record.items() if key not in _FRAME and value)
    return " ".join((str(event), *details))


def _change(record: Record) -> str:
    before, after = ((record[key] or "absent")[:8] for key in ("before", "after"))
    parts = (
        f"{record['path']} {before} -> {after}",
        "" if record["in_scope"] else "OUTSIDE SCOPE",
        f"in the worktree {os.path.basename(str(record['worktree']))}"
        if "worktree" in record
        else "",
        "(while it ran in the background)" if "background" in record else "",
    )
    return " ".join(filter(None, parts))


class _Row(NamedTuple):
    """The summary counts decisions by these fields, which are also keys of its JSON."""

    tool: str
    outcome: str
    code: str
    rule: str


def _print_summary(records: Iterable[Record], *, as_json: bool) -> None:
    counts: Counter[_Row] = Counter()
    unenforced = 0
    for record in (each for each in records if each.get("event") == "decision"):
        if record.get("enforced") is False:
            unenforced += 1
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
        return print_json(
            {"decisions": decisions, "not_enforced": unenforced, "never_fired": unused}
        )
    screen = Screen()
    if not engine.policy.enforce:
        screen.say(NOT_ENFORCING, "yellow")
    note = f", {unenforced} while not enforcing" if unenforced else ""
    screen.say(f"{counts.total()} decisions{note}", "bold")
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
    """Yield the rules in the present files that can refuse a call, as decisions name them."""
    policy, catalog = engine.policy, engine.tools
    if policy.unreadable:
        yield "policy:unreadable"
    if policy.protected:
        yield "policy:protected"
    yield from (f"deny:{each.text}" for each in catalog.denied_commands if not each.excludes)
    for section in policy.toolsets.values():
        for name, traits in section.items():
            if traits.arguments and "*" not in name:
                yield f"tool:{name}"
    yield from (f"tool:{name}" for name, entry in catalog.entries.items() if entry.rule_sets)
    yield from (f"mode:{name}" for name in policy.modes)
    yield from (f"phase:{each.name}" for phases in policy.workflows.values() for each in phases)
    for intent in filter(is_open, engine.intents):
        yield f"intent:{intent.id}"
        if intent.budget is not None:
            yield f"budget:{intent.id}"
