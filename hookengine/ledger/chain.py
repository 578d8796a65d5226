"""The line format, version 1.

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
_BLOCK = 8192
_HASH_KEY = b',"hash":"'
_ENDING = len(_HASH_KEY) + 64 + len(b'"}')


def seal(record: dict[str, Any]) -> bytes:
    body = json.dumps(record, separators=(",", ":")).encode()[:-1]
    return body + _HASH_KEY + hashlib.sha256(body).hexdigest().encode() + b'"}\n'


def claimed_hash(line: bytes) -> str | None:
    """The hash that a whole line ends with; None for a fragment."""
    ending = line.removesuffix(b"\n")[-_ENDING:]
    whole = len(ending) == _ENDING and ending.startswith(_HASH_KEY) and ending.endswith(b'"}')
    return ending[len(_HASH_KEY) : -2].decode(errors="replace") if whole else None


def actual_hash(line: bytes) -> str:
    return hashlib.sha256(line.removesuffix(b"\n")[:-_ENDING]).hexdigest()


def lines_backwards(file: BinaryIO, position: int) -> Iterator[bytes]:
    """Lines from the last to the first, starting with what follows the last newline."""
    pending = b""
    while position > 0:
        step = min(position, max(_BLOCK, len(pending)))
        position -= step
        file.seek(position)
        pending, *lines = (file.read(step) + pending).split(b"\n")
        yield from reversed(lines)
    yield pending
