"""`ssae encode`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import ssae
from ssae.cli.command import OUT_FOLDER, ModelCommand, Settings
from ssae.cli.printing import show


class Encode(ModelCommand):
    """Write each step's code to a Parquet store."""

    example = "traces.jsonl -m math-small -o codes"
    everyday = "data model out limit device"

    out: Annotated[Path, OUT_FOLDER]
    """The store's folder. Run the same command again to resume."""


def main(command: Encode, settings: Settings) -> None:
    store = ssae.encode(**settings)
    show(asdict(store.info) | {"store": str(command.out)}, command.json)
