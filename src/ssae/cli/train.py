"""`ssae train`."""

from dataclasses import dataclass

import ssae
from ssae.cli.options import TrainingCommand
from ssae.cli.parsing import parse
from ssae.cli.printing import show


@dataclass(frozen=True, kw_only=True)
class Train(TrainingCommand):
    """Train a model, or resume its training."""


def main(args: list[str]) -> None:
    command = parse(Train, "train", args)
    model = ssae.train(command.data, command.out, **command.settings(args))
    show(model.provenance["summary"] | {"model": str(command.out)}, command.json)
