"""`ssae train`."""

import ssae
from ssae.cli.command import Settings, TrainingCommand
from ssae.cli.printing import show


class TrainCommand(TrainingCommand):
    """Train a model, or resume its training."""

    example = "traces.jsonl -o models/mine --minutes 10"
    everyday = "data out init backbone architecture epochs minutes config device"


def main(command: TrainCommand, settings: Settings) -> None:
    model = ssae.train(**settings)
    show(model.provenance["summary"] | {"model": str(command.out)}, command.json)
