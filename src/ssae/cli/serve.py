"""`ssae serve`."""

from contextlib import suppress
from dataclasses import dataclass, field

import ssae
from ssae.cli.command import ExplorerCommand, Settings
from ssae.explorer.config import ServeConfig


@dataclass(frozen=True, kw_only=True)
class Serve(ExplorerCommand):
    """Explore a run live: paste a trace, move a feature's slider, and find similar steps."""

    example = "runs/mine"
    everyday = "folder port by device"

    showing: ServeConfig = field(default_factory=ServeConfig)


def main(command: Serve, settings: Settings) -> None:
    with suppress(KeyboardInterrupt):
        ssae.serve(**settings)
