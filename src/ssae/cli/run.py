"""`ssae run`."""

from dataclasses import asdict, dataclass
from typing import Annotated

import ssae
from ssae.cli.options import ModelFlag, TrainingCommand
from ssae.cli.parsing import parse
from ssae.cli.printing import show

_HEADLINE = (
    "nll",
    "nll_shuffled_code",
    "nll_backbone",
    "token_accuracy",
    "exact_match",
    "l0",
    "l1",
    "dead",
    "steps",
)


@dataclass(frozen=True, kw_only=True)
class Run(TrainingCommand):
    """Train, encode, evaluate, and write DIR/report.html. Finished stages are skipped."""

    model: Annotated[str | None, ModelFlag] = None
    """Use this model instead of training one."""


def main(args: list[str]) -> None:
    command = parse(Run, "run", args)
    if summary := ssae.run(command.data, command.out, model=command.model, **command.settings(args)):
        headline = {name: getattr(summary.evaluation, name) for name in _HEADLINE}
        brief = {f"On {summary.evaluated_on}": headline, "Report": summary.report}
        show(asdict(summary) if command.json else brief, command.json)
