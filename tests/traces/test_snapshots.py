"""Every pass sees the same rows, whatever the file is and whatever happens to it."""

import gzip
import io
import json
import os
import threading

import pyarrow as pa
import pytest
from pyarrow import parquet

from ssae.errors import SSAEError
from ssae.traces import TraceReader, read_traces
from ssae.traces.files import snapshots

ROWS = [{"question": f"Q{number}?", "response": f"It is {number}."} for number in range(300)]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(snapshots, "_BLOCK", 1024)
    monkeypatch.setattr(snapshots, "_pipes", {})


def as_parquet():
    sink = io.BytesIO()
    parquet.write_table(pa.Table.from_pylist(ROWS), sink)
    return sink.getvalue()


@pytest.mark.parametrize(
    "content", [LINES, gzip.compress(LINES), as_parquet()], ids=["text", "gzip", "parquet"]
)
def test_standard_input_is_read_whole_by_every_reader(content, read, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert len(read_traces("-", limit=1)) == 1
    assert read_traces("-") == read_traces(["-"]) == read(*ROWS)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Windows has no named pipes in folders")
def test_a_named_pipe_is_opened_once(tmp_path, read):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[LINES], daemon=True).start()
    reader = TraceReader(pipe).checked()
    assert list(reader) == list(reader) == read_traces(pipe) == read(*ROWS)


@pytest.mark.parametrize("copied_size", [0, 10**6])
def test_a_growing_log_is_read_as_it_was_at_the_start(copied_size, jsonl, monkeypatch, caplog):
    monkeypatch.setattr(snapshots, "MAX_COPIED_SIZE", copied_size)
    path = jsonl(*ROWS)
    reader = TraceReader(path.parent).checked()
    with path.open("ab") as log:
        log.write(LINES)
    jsonl(*ROWS, name="next.jsonl")
    assert len(list(reader)) == len(list(TraceReader(reader, answers=False))) == len(ROWS)
    assert caplog.text.count("changed while they were being read") == 1
    assert len(read_traces(path)) == 2 * len(ROWS)


def test_a_log_keeps_its_ids_as_it_grows(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_bytes(LINES[:1000])
    before = read_traces(path)
    path.write_bytes(LINES)
    assert 0 < len(before) < len(ROWS) and read_traces(path)[: len(before)] == before


def test_a_small_file_may_be_rewritten_between_passes(jsonl):
    reader = TraceReader(jsonl(*ROWS))
    first = list(reader)
    jsonl(*reversed(ROWS))
    assert list(reader) == first


@pytest.mark.parametrize("rows", [ROWS[::-1], ROWS[:100]], ids=["reordered", "shortened"])
def test_a_large_file_that_is_rewritten_is_refused(rows, jsonl, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_COPIED_SIZE", 0)
    reader = TraceReader(jsonl(*ROWS))
    list(reader)
    jsonl(*rows)
    with pytest.raises(SSAEError, match=r"data\.jsonl: The file was rewritten"):
        list(reader)
