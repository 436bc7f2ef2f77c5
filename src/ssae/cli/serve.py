"""`ssae serve`."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field

import ssae
from ssae.cli.options import RunCommand
from ssae.cli.parsing import parse
from ssae.explorer.config import ServeConfig


@dataclass(frozen=True, kw_only=True)
class Serve(RunCommand):
    """Explore a run live: paste a trace, move a feature's slider, and find similar steps."""

    showing: ServeConfig = field(default_factory=ServeConfig)


def main(args: list[str]) -> None:
    command = parse(Serve, "serve", args)
    with suppress(KeyboardInterrupt):
        ssae.serve(command.folder, **command.settings(), **asdict(command.showing))
