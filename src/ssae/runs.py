"""The records of a run's folder that other stages read."""

import json
import math
from pathlib import Path
from typing import Any

from ssae.console import log
from ssae.files import file_digest

RUN = "run.json"
MODEL = "model"
CODES = "codes"
MARKS = "marks"
DISCOVERIES = "discoveries"
METRICS = "metrics.jsonl"

_FIGURES = {
    "train": {"update", "nll", "l0", "l1", "sparsity_weight"},
    "validation": {"update", "nll", "l0", "l1"},
}
"""What the training curves need of each kind of line."""


def noted_inputs(notes: dict[str, Any], record: Path) -> str | None:
    """The inputs that an earlier release noted in run.json for this record of probes or votes.

    It noted the record's checksum with them. A record with another one is the user's own.
    """
    inputs, checksum = notes.get(record.parent.name, (None, None))
    return inputs if inputs and checksum == file_digest(record) else None


def _parsed(line: bytes) -> dict[str, Any] | None:
    """A line of the log, or None if it is damaged."""
    try:
        record = json.loads(line)
        is_whole = all(math.isfinite(record[name]) for name in _FIGURES[record["split"]])
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        return None
    return record if is_whole else None


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    """The lines of a training folder's log; none if it has no log. Damaged lines are named and left out."""
    path = folder / METRICS
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []  # The last may be under way.
    records = list(map(_parsed, lines))
    damaged = [number for number, record in enumerate(records, 1) if record is None]
    if damaged:
        log.warning("%s is damaged, first at line %d. Lines left out: %d.", path, damaged[0], len(damaged))
    return list(filter(None, records))
