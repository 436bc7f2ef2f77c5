"""`ssae train`."""

from dataclasses import dataclass

import ssae
from ssae.cli.command import Settings, TrainingCommand
from ssae.cli.printing import show


@dataclass(frozen=True, kw_only=True)
class Train(TrainingCommand):
    """Train a model, or resume its training."""


def main(command: Train, settings: Settings) -> None:
    model = ssae.train(**settings)
    show(model.provenance["summary"] | {"model": str(command.out)}, command.json)
