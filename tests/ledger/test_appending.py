"""A writer finds the end of the chain, whatever happened to the file since its last write."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from hookengine.ledger.reader import read_records, verify
from hookengine.ledger.writer import append
from hookengine.workspace.atomic import open_to_append

FILE = ".orchestration/ledger/c.jsonl"


def test_a_record_of_any_length_is_followed(tmp_path):
    sizes = [*range(800, 900), 9_000, 100_000, 0]
    for size in sizes:
        append(tmp_path, "c", [{"event": "x" * size}], fsync=False)
    verdict = verify(tmp_path / FILE)
    assert (verdict.records, verdict.torn, verdict.bad_line) == (len(sizes), 0, None)


@pytest.mark.skipif(os.name == "nt", reason="An open file cannot be removed there")
def test_a_writer_that_waits_does_not_append_to_a_removed_file(tmp_path, monkeypatch):
    is_waiting, is_removed = Event(), Event()

    def sleep(_):
        is_waiting.set()
        is_removed.wait(20)

    monkeypatch.setattr("time.sleep", sleep)
    with ThreadPoolExecutor(1) as pool:
        with open_to_append(str(tmp_path / FILE)):
            writing = pool.submit(append, tmp_path, "c", [{"event": "kept"}], fsync=False)
            assert is_waiting.wait(20)
            shutil.rmtree((tmp_path / FILE).parent)
        is_removed.set()
        writing.result()
    assert [each["event"] for each in read_records([tmp_path / FILE])] == ["kept"]
