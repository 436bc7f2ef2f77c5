import json

import pytest

from ssae.traces import TraceReader, read_traces
from ssae.traces.options import ReadOptions


@pytest.fixture
def jsonl(tmp_path):
    """Writes rows as JSON Lines. A string is written as it is."""

    def write(*rows, name="data.jsonl"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = [row if isinstance(row, str) else json.dumps(row) for row in rows]
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return path

    return write


@pytest.fixture
def read(jsonl):
    """The traces of some rows."""
    return lambda *rows, **options: read_traces(jsonl(*rows), **options)


@pytest.fixture
def warnings_of():
    """What the user is told after reading a file."""

    def told(path, **options):
        reader = TraceReader(path, ReadOptions(**options))
        list(reader)
        return "\n".join(reader.summary.warnings())

    return told
