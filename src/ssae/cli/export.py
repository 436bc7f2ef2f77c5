"""`ssae export`."""

from pathlib import Path
from typing import Annotated

from tyro import conf

import ssae
from ssae.cli.command import OUT_FILE, Command, Settings, Switch
from ssae.cli.printing import show


class ExportCommand(Command):
    """Write steering vectors as a control vector for llama.cpp, which adds it to every token."""

    example = "directions --steer verify=1 -o verify.gguf"
    everyday = "directions steer out"

    directions: Annotated[conf.Positional[Path], conf.arg(metavar="DIR")]
    """The folder that `ssae directions --steer-at throughout` wrote."""
    steer: tuple[str, ...]
    """MOVE=STRENGTH for each move. The file holds the sum of their vectors."""
    out: Annotated[Path, OUT_FILE]
    """The GGUF file to write."""
    json: Switch = False
    """Print the result as JSON."""


def main(command: ExportCommand, settings: Settings) -> None:
    show({"file": str(ssae.export(**settings))}, command.json)
