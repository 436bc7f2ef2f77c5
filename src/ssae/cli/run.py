"""`ssae run`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import ssae
from ssae.cli.command import MODEL, Settings, Switch, TrainingCommand
from ssae.cli.printing import show, show_json

_EVALUATION_SHOWN = "nll nll_shuffled_code nll_backbone token_accuracy exact_match l0 l1 dead steps"
_SCORES_SHOWN = "features f1 always_on_f1"


class RunCommand(TrainingCommand):
    """Train, encode, evaluate, explain, probe, vote, and write DIR/report.html. Skips finished stages."""

    example = "traces.jsonl -o runs/mine --init math-small --minutes 10"
    everyday = "data out model init backbone minutes limit device"

    model: Annotated[str | None, MODEL] = None
    """Use this model instead of training one. It is evaluated, searched and probed only if you ask."""
    evaluate: Switch = False
    """With -m, also measure and show how well the model reconstructs the data."""
    explain_minutes: float | None = None
    """The time budget of the search for the features' patterns: 3, or 0 with -m. With 0, labels come from
    examples alone."""
    probe_steps: int | None = None
    """Probe a sample of about this many steps, and train the checker on it: 2,000, or 0 with -m."""


def _figures(result: object, names: str) -> dict[str, Any] | None:
    return None if result is None else {name: getattr(result, name) for name in names.split()}


def _move_shares(folder: Path) -> dict[str, str]:
    counts = Counter[str]()
    for table in ssae.CodeStore(folder).tables(["move"]):
        counts.update(table["move"].drop_null().to_pylist())
    return {move: f"{count / counts.total():.0%}" for move, count in counts.most_common()}


def main(command: RunCommand, settings: Settings) -> None:
    summary = ssae.run(**settings)
    if summary is None:  # Under a launcher, only the main process has one.
        return
    if command.json:
        return show_json(asdict(summary))
    brief: dict[str, Any] = {}
    if summary.codes.cut_off:
        brief["Cut off"] = f"{summary.codes.cut_off:,} of {summary.codes.traces:,} traces"
    if summary.codes.head:
        brief["Moves, as shares of all steps"] = _move_shares(Path(summary.report).parent)
    if summary.evaluation:
        brief[f"On {summary.evaluated_on}"] = _figures(summary.evaluation, _EVALUATION_SHOWN)
        if command.model is None:  # The scores that come with a model are of its own data.
            brief["Patterns"] = _figures(summary.explanation.scores, _SCORES_SHOWN)
    show(brief | {"Report": summary.report}, as_json=False)
