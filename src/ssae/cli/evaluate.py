"""`ssae evaluate`."""

from dataclasses import asdict, dataclass

import ssae
from ssae.cli.options import ModelCommand
from ssae.cli.parsing import parse
from ssae.cli.printing import show


@dataclass(frozen=True, kw_only=True)
class Evaluate(ModelCommand):
    """Measure reconstruction and sparsity."""


def main(args: list[str]) -> None:
    command = parse(Evaluate, "evaluate", args)
    show(asdict(ssae.evaluate(command.data, command.model, **command.settings(args))), command.json)
