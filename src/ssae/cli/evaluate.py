"""`ssae evaluate`."""

from dataclasses import asdict

import ssae
from ssae.cli.command import AnalysisCommand, Settings
from ssae.cli.printing import show


class EvaluateCommand(AnalysisCommand):
    """Measure reconstruction and sparsity."""

    example = "traces.jsonl -m math-small --limit 100"
    everyday = "data model limit device json"


def main(command: EvaluateCommand, settings: Settings) -> None:
    show(asdict(ssae.evaluate(**settings)), command.json)
