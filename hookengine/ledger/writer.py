"""This appends records to a ledger. Any number of threads and processes may share one file."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from hookengine.ledger.chain import VERSION, actual_hash, claimed_hash, lines_backwards, seal
from hookengine.workspace.atomic import open_to_append
from hookengine.workspace.layout import LEDGER, file_stem


def append(
    root: Path, conversation_id: str, events: Sequence[Mapping[str, Any]], *, fsync: bool
) -> None:
    """Append the events as records. Return once the system has every byte, or raise OSError."""
    folder = f"{root}/{LEDGER}"
    with open_to_append(f"{folder}/{file_stem(conversation_id)}.jsonl") as file:
        size = file.seek(0, os.SEEK_END)
        previous, fragments, ends_cleanly = _read_end(file, size)
        lines = [] if ends_cleanly else [b"\n"]
        for record in stamped(conversation_id, events):
            if fragments:
                record["torn"], fragments = hashlib.sha256(fragments).hexdigest(), b""
            record["prev"] = previous
            line, previous = seal(record)
            lines.append(line)
        # A disk that is nearly full takes only a part, and reports the error on the next write.
        unwritten = b"".join(lines)
        while unwritten:
            unwritten = unwritten[file.write(unwritten) :]
        if fsync:
            os.fsync(file.fileno())
            if size == 0 and os.name == "posix":
                _sync_folder(folder)


def stamped(conversation_id: str, events: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    at = datetime.now(UTC).isoformat(timespec="milliseconds")
    return [{"v": VERSION, "at": at, "conversation": conversation_id, **each} for each in events]


def _read_end(file: BinaryIO, size: int) -> tuple[str, bytes, bool]:
    """Return the last record's hash, the fragments after it, and if a newline ends the file."""
    lines = lines_backwards(file, size)
    unfinished = next(lines)
    if unfinished and claimed_hash(unfinished) == actual_hash(unfinished):
        return actual_hash(unfinished), b"", False
    fragments = unfinished + b"\n" if unfinished else b""
    for line in lines:
        if (found := claimed_hash(line)) is not None:
            return found, fragments, not unfinished
        # Damage in a file that ends cleanly is not from a crash, so `torn` does not excuse it.
        fragments = line + b"\n" + fragments if unfinished else b""
    return "", fragments, not unfinished


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
