"""Read and verify ledgers, a line at a time."""

from __future__ import annotations

import hashlib
import heapq
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hookengine.core.errors import ConfigError
from hookengine.ledger.chain import VERSION, actual_hash, claimed_hash
from hookengine.workspace.layout import LEDGER, file_stem

Record = dict[str, Any]

_BATCH_BYTES = 16_384


class Verdict(NamedTuple):
    records: int
    # Lines that a crash cut short.
    torn: int
    last_hash: str
    bad_line: int | None = None
    problem: str | None = None


def ledger_files(root: Path, conversation_id: str | None = None) -> list[Path]:
    """All of them, or that of this conversation, or else those whose id starts like this."""
    stem = "" if conversation_id is None else file_stem(conversation_id)
    exact = root / LEDGER / f"{stem}.jsonl"
    return [exact] if exact.exists() else sorted((root / LEDGER).glob(f"{stem}*.jsonl"))


def read_records(paths: Sequence[Path], containing: str = "") -> Iterator[Record]:
    """The records of all these files in order of time. Damaged lines are passed over."""
    needle = json.dumps(containing)[1:-1].encode()
    return heapq.merge(*(_records(path, needle) for path in paths), key=lambda each: each["at"])


def verify(path: Path) -> Verdict:
    records = torn = 0
    previous = ""
    fragments = hashlib.sha256()
    first_fragment: int | None = None
    line = b""
    number = 0

    def broken(at: int, problem: str) -> Verdict:
        return Verdict(records, torn, previous, at, problem)

    for number, line in enumerate(_lines(path), 1):
        record = _parse(line, path, check_version=False)
        if record is None:
            fragments.update(line)
            first_fragment = first_fragment or number
            continue
        if first_fragment and record.get("torn") != fragments.hexdigest():
            return broken(first_fragment, "it is not a record")
        if claimed_hash(line) != actual_hash(line):
            return broken(number, "its content does not match its hash")
        if record.get("prev") != previous:
            return broken(number, "it does not follow the record before it")
        _check_version(record, path)
        if first_fragment:
            torn += number - first_fragment
            fragments, first_fragment = hashlib.sha256(), None
        records, previous = records + 1, record["hash"]
    if first_fragment and line.endswith(b"\n"):
        return broken(first_fragment, "it is not a record")
    return Verdict(records, torn + (number + 1 - first_fragment if first_fragment else 0), previous)


def _records(path: Path, needle: bytes) -> Iterator[Record]:
    for line in _lines(path):
        if needle in line and (record := _parse(line, path)) is not None:
            yield record


def _lines(path: Path) -> Iterator[bytes]:
    """Reopens the file for each batch, so that thousands can be merged at once."""
    position = 0
    while True:
        with path.open("rb") as file:
            file.seek(position)
            batch = file.readlines(_BATCH_BYTES)
            position = file.tell()
        yield from batch
        if not batch or not batch[-1].endswith(b"\n"):
            return


def _parse(line: bytes, path: Path, *, check_version: bool = True) -> Record | None:
    try:
        record = json.loads(line) if claimed_hash(line) else None
    except (ValueError, RecursionError):
        return None
    if not isinstance(record, dict) or not isinstance(record.get("at"), str):
        return None
    if check_version:
        _check_version(record, path)
    return record


def _check_version(record: Record, path: Path) -> None:
    if record.get("v") != VERSION:
        problem = f"a record has format version {record.get('v')!r}"
        raise ConfigError(problem, file=path, remedy="Upgrade hookengine.")
