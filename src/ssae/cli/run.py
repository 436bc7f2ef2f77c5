"""`ssae run`."""

from dataclasses import asdict, dataclass
from typing import Annotated

import ssae
from ssae.cli.options import ModelFlag, TrainingCommand
from ssae.cli.parsing import parse
from ssae.cli.printing import show
from ssae.explaining.config import RUN_MINUTES
from ssae.probing.config import RUN_STEPS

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
    """Train, encode, evaluate, explain, probe, vote, and write DIR/report.html. Skips finished stages."""

    model: Annotated[str | None, ModelFlag] = None
    """Use this model instead of training one."""
    explain_minutes: float = RUN_MINUTES
    """The time budget of the search for the features' patterns; with 0, labels come from examples alone."""
    probe_steps: int = RUN_STEPS
    """Probe a sample of about this many steps, and train the checker on it; 0 for neither."""


def main(args: list[str]) -> None:
    command = parse(Run, "run", args)
    settings = command.settings(args) | {
        name: getattr(command, name) for name in ("model", "explain_minutes", "probe_steps")
    }
    if summary := ssae.run(command.data, command.out, **settings):
        headline = {name: getattr(summary.evaluation, name) for name in _HEADLINE}
        scores = summary.explanation.scores
        patterns = scores and {
            "features": scores.features,
            "f1": scores.f1,
            "always_on_f1": scores.always_on_f1,
        }
        brief = {f"On {summary.evaluated_on}": headline, "Patterns": patterns, "Report": summary.report}
        show(asdict(summary) if command.json else brief, command.json)
