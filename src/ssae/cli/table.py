"""`ssae table`."""

from pathlib import Path
from typing import Annotated

import ssae
from ssae.cli.command import OUT_FILE, Settings, Switch, ThinkingCommand, WithMarks
from ssae.cli.printing import show_json, show_text
from ssae.console import log


class TableCommand(ThinkingCommand, WithMarks):
    """Write a row for each trace: its fields, lengths, shares of moves and marks, and its first answer."""

    example = "traces.jsonl -o table.csv"
    everyday = "data model out where thinking_only marks json"

    out: Annotated[Path | None, OUT_FILE] = None
    """A CSV or Parquet file. Without it, the table is printed as CSV."""
    thinking_only: Switch = False
    """Leave the steps of the write-up out of the lengths and the shares."""


def main(command: TableCommand, settings: Settings) -> None:
    from ssae.store.spreadsheets import as_csv

    frame = ssae.table(**settings)
    if command.out:
        log.info("Wrote %s traces in %d columns to %s.", f"{len(frame):,}", frame.shape[1], command.out)
    if command.json:
        for row in frame.to_dict("records"):
            show_json(row)
    elif not command.out:
        show_text(as_csv(frame, "\n").removesuffix("\n"))
