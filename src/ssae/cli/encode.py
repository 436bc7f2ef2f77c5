"""`ssae encode`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from tyro import conf

import ssae
from ssae.cli.command import OUT_FOLDER, AnalysisCommand, Settings, Switch
from ssae.cli.printing import show


class EncodeCommand(AnalysisCommand):
    """Write each step's code to a Parquet store."""

    example = "traces.jsonl -m math-small -o codes"
    everyday = "data model out codes_only limit device"

    out: Annotated[Path, OUT_FOLDER]
    """The store's folder. Run the same command again to resume, or to add the new traces of a log."""
    codes_only: Switch = False
    """Leave out the log-probabilities, which is faster. Analyses that need them then run the model again."""
    shard: Annotated[str | None, conf.arg(metavar="I/N")] = None
    """Encode only share I, counted from 0, of N shares of the questions. All N jobs write into one folder."""


def main(command: EncodeCommand, settings: Settings) -> None:
    store = ssae.encode(**settings)
    show(asdict(store.info) | {"store": str(command.out)}, command.json)
