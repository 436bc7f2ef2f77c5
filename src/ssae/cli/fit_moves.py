"""`ssae fit-moves`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import ssae
from ssae.cli.command import OUT_FOLDER, AnalysisCommand, MoreData, Settings
from ssae.cli.printing import show_json, show_table, show_text
from ssae.moves.fit_config import FitConfig

if TYPE_CHECKING:
    from ssae.moves.scores import HeadScores, MoveFit


class FitMovesCommand(AnalysisCommand):
    """Fit a head to your own labels of steps, so that the model names their moves and marks."""

    example = "labelled.jsonl -m think-small -o my-model"
    everyday = "data model out move_field marks test hold_out json"

    out: Annotated[Path | None, OUT_FOLDER] = None
    """A folder for a copy of the model with the new head. By default the head goes beside the model."""
    test: MoreData = None
    """Score on these traces, and fit on none of their questions. Without it, on each fold in turn."""
    fitting: FitConfig = FitConfig()


def _show_scores(scores: "HeadScores") -> None:
    methods = scores.methods.items()
    rows = [{"": "accuracy", "steps": scores.steps} | {name: f"{s.accuracy:.3f}" for name, s in methods}]
    for label, steps in scores.labelled.items():
        rows.append({"": f"F1 of {label}", "steps": steps} | {name: s.f1[label] for name, s in methods})
    rows.append({"": "mistakes", "steps": scores.steps} | {name: s.mistakes for name, s in methods})
    show_table(rows, f"On {scores.scored_on}: {scores.questions} questions, with 95% intervals")
    errors = [("the move", scores.calibration_error), *scores.mark_calibration_errors.items()]
    listed = ", ".join(f"{error:.3f} for {name}" for name, error in errors if error is not None)
    show_text(f"\nCalibration error: {listed}.")


def _show_held_out(fit: "MoveFit") -> None:
    rows = [
        {"held out": scores.scored_on, "steps": scores.steps}
        | {name: f"{score.accuracy:.3f}" for name, score in scores.methods.items()}
        for scores in fit.held_out
    ]
    show_table(rows, "Accuracy of heads that have not seen a kind of trace, on that kind")


def main(command: FitMovesCommand, settings: Settings) -> None:
    fit = ssae.fit_moves(**settings)
    if command.json:
        return show_json(asdict(fit))
    start = "the model's current head and " if fit.built_on_current else ""
    place = (
        f"It is in {fit.folder}." if fit.folder else "It is worse than the current head, and was not kept."
    )
    show_text(f"The new head was fitted from {start}{fit.steps:,} labelled steps. {place}")
    _show_scores(fit.scores)
    _show_held_out(fit)
