"""This defines the format of a ledger's lines, version 1.

Each line is a JSON object whose last key, `hash`, is the SHA-256 of the bytes before
`,"hash"`. Among those is `prev`, the hash of the record before it. After a crash in
mid-write, the next record also has `torn`: the SHA-256 of the fragments it follows.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from typing import Any, BinaryIO

VERSION = 1
# Most records fit in the first block, and a writer needs only the last record.
_FIRST_BLOCK, _BLOCK = 1024, 8192
_HASH_KEY = b',"hash":"'
_ENDING = len(_HASH_KEY) + 64 + len(b'"}')
_as_json = json.JSONEncoder(separators=(",", ":")).encode


def seal(record: dict[str, Any]) -> tuple[bytes, str]:
    """Return the record's line, and the hash that the line ends with."""
    body = _as_json(record).encode()[:-1]
    own_hash = hashlib.sha256(body).hexdigest()
    return body + _HASH_KEY + own_hash.encode() + b'"}\n', own_hash


def claimed_hash(line: bytes) -> str | None:
    """Return the hash that a whole line ends with, or None for a fragment."""
    ending = line.removesuffix(b"\n")[-_ENDING:]
    whole = len(ending) == _ENDING and ending.startswith(_HASH_KEY) and ending.endswith(b'"}')
    return ending[len(_HASH_KEY) : -2].decode(errors="replace") if whole else None


def actual_hash(line: bytes) -> str:
    return hashlib.sha256(line.removesuffix(b"\n")[:-_ENDING]).hexdigest()


def lines_backwards(file: BinaryIO, position: int) -> Iterator[bytes]:
    """Give the lines from the last to the first, starting with what follows the last newline."""
    pending, wanted = b"", _FIRST_BLOCK
    while position > 0:
        step = min(position, wanted)
        position -= step
        file.seek(position)
        pending, *lines = (_read_exactly(file, step) + pending).split(b"\n")
        yield from reversed(lines)
        wanted = max(_BLOCK, len(pending))
    yield pending


def _read_exactly(file: BinaryIO, size: int) -> bytes:
    """Read this many bytes, or up to the end. A file without a buffer may give fewer at a time."""
    content = file.read(size)
    while len(content) < size and (more := file.read(size - len(content))):
        content += more
    return content
