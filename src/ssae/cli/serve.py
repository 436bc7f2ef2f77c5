"""`ssae serve`."""

from contextlib import suppress

import ssae
from ssae.cli.command import ExplorerCommand, Settings, WithMarks
from ssae.explorer.explorer_config import ServeConfig


class ServeCommand(ExplorerCommand, WithMarks):
    """Explore a run live: paste a trace, steer a step, find similar ones, and teach a mark."""

    example = "runs/mine"
    everyday = "folder port by marks device"

    showing: ServeConfig = ServeConfig()


def main(command: ServeCommand, settings: Settings) -> None:
    with suppress(KeyboardInterrupt):
        ssae.serve(**settings)
