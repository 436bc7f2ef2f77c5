import json

import pytest
from moves.labelled import labelled_rows


@pytest.fixture
def labelled(tmp_path):
    """Writes rows, or so many of `labelled_rows`, and returns the file."""

    def write(rows, seed=0):
        path = tmp_path / f"labelled-{seed}.jsonl"
        rows = labelled_rows(rows, seed) if isinstance(rows, int) else rows
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write
