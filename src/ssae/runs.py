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


def run_around(folder: Path, name: str) -> Path | None:
    """The run of which `folder` is the part called `name`, if it is."""
    return folder.parent if folder.name == name and (folder.parent / RUN).exists() else None


def beside(model_folder: Path, name: str) -> Path:
    """Where an analysis of a model is kept: in its run's folder, or else in the model's."""
    return (run_around(model_folder, MODEL) or model_folder) / name


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    """The lines of a training folder's log; none if it has no log."""
    path = folder / METRICS
    lines = path.read_text(encoding="utf-8").splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]
