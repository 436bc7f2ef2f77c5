"""The records of a run's folder that other stages read."""

import json
from pathlib import Path
from typing import Any

from ssae.files import Format

RUN_FORMAT = Format("ssae-run", 1)
RUN = "run.json"
MODEL = "model"
CODES = "codes"
METRICS = "metrics.jsonl"


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    """The lines of a training folder's log; none if it has no log."""
    path = folder / METRICS
    lines = path.read_text(encoding="utf-8").splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]
