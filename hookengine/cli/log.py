"""`hookengine log` and `hookengine blame`. Both stream."""

from __future__ import annotations

import json
import os
from collections import deque
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import click

from hookengine.cli import options
from hookengine.cli.summary import print_summary
from hookengine.core.errors import HookEngineError
from hookengine.core.text import printable, shorten
from hookengine.ledger.reader import Record, ledger_files, read_records, verify, would_refuse
from hookengine.workspace.disk import Workspace
from hookengine.workspace.layout import LEDGER
from hookengine.workspace.worktrees import checkout_at, find_home

_EVENTS = (
    "transition phase mode decision result change approval proposal widening manual opt_in reload "
    "restore verify"
)
_FRAME = ("v", "at", "conversation", "event", "prev", "hash", "torn", "call")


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
        for record in read_records(files, _name_damage)
        if record["at"] >= start
        and all(record.get(key) == wanted[key] for key in wanted)
        and (not refused or record.get("allowed") is False or "would_refuse" in record)
    )
    records = records if last is None else deque(records, last)
    if summary:
        print_summary(records, as_json=as_json)
        return
    for record in records:
        print(json.dumps(record) if as_json else _line(record, _summary(record)))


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
    for record in read_records(ledger_files(root), _name_damage, containing=name):
        if record.get("event") == "change" and f"{record['path']}/".startswith(name and f"{name}/"):
            found = True
            who = f"{record['intent'] or 'the user'} with {record['tool']}"
            print(json.dumps(record) if as_json else _line(record, f"{who}: {_change(record)}"))
    if not found:
        raise HookEngineError(f"The ledger records no change to {name or '.'}.")


def _name_damage(file: Path, line: int, problem: str) -> None:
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


def _summary(record: Record) -> str:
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
        "OUTSIDE SCOPE" * (not record["in_scope"]),
        f"in the worktree {os.path.basename(str(record['worktree']))}"
        if "worktree" in record
        else "",
        "(while it ran in the background)" * ("background" in record),
    )
    return " ".join(filter(None, parts))
