"""`ssae serve`."""

from contextlib import suppress

import ssae
from ssae.cli.command import ExplorerCommand, Settings
from ssae.explorer.explorer_config import ServeConfig


class ServeCommand(ExplorerCommand):
    """Explore a run live: paste a trace, move a feature's slider, and find similar steps."""

    example = "runs/mine"
    everyday = "folder port by device"

    showing: ServeConfig = ServeConfig()


def main(command: ServeCommand, settings: Settings) -> None:
    with suppress(KeyboardInterrupt):
        ssae.serve(**settings)
