"""`ssae probe`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import ssae
from ssae.checking.probes.probe_config import ProbeConfig
from ssae.cli.command import OUT_FOLDER, AnalysisCommand, MoreData, Settings
from ssae.cli.printing import show_json, show_table, show_text
from ssae.llm.llm_config import LLMConfig

if TYPE_CHECKING:
    from ssae.checking.probes.probing import ProbeTable


class ProbeCommand(AnalysisCommand):
    """Probe the codes beside their baselines, and train the probe that `check` and `vote` use."""

    example = "runs/mine --targets correctness"
    everyday = "data model out test targets labels json"

    out: Annotated[Path | None, OUT_FOLDER] = None
    """The output folder. By default beside the model, where `check` and `vote` look."""
    test: MoreData = None
    """Score on these traces, and train on none of their questions. Without it, on each fold in turn."""
    also_train: MoreData = None
    """Train on these traces too, without scoring them."""
    probing: ProbeConfig = ProbeConfig()
    judging: LLMConfig = LLMConfig()


def _in_plain_words(name: str, codes_only: bool = False) -> str:
    """An input of the checker, which stored results and --json know by a shorter name."""
    signals = "arithmetic" if codes_only else "log-probabilities, arithmetic"
    return name.replace("signals", signals).replace("concerns", "oddities in the text")


def _show_table(table: "ProbeTable") -> None:
    rows = [
        {"input": row.input, "probe": row.probe}
        | {
            name: f"{figure:.3f}" if name == table.headline else figure.value
            for name, figure in row.metrics.items()
        }
        for row in table.rows
    ]
    show_table(
        rows, f"{table.target}, from {table.labels}: {table.steps} steps of {table.questions} questions"
    )
    if better := table.better_than_code():
        show_text(f"  Better than the code: {', '.join(f'{row.input} ({row.probe})' for row in better)}.")


def main(command: ProbeCommand, settings: Settings) -> None:
    probing = ssae.probe(**settings)
    if command.json:
        return show_json(asdict(probing))
    show_text(f"Scored on {probing.scored_on}, with 95% intervals over questions.")
    if probing.cut_off:
        show_text(f"Traces that were cut off, and have no final answer: {probing.cut_off:,}.")
    for table in probing.tables:
        _show_table(table)
    rows = [
        {"input": _in_plain_words(checker.input, command.probing.codes_only)}
        | {"auroc": f"{checker.auroc:.3f}", "brier": checker.brier}
        | {"calibration error": checker.calibration_error}
        | ({"first error F1": f"{checker.first_errors.f1:.1f}"} if checker.first_errors else {})
        for checker in probing.checkers
    ]
    show_table(rows, f"The checker (last row) and its baselines, from {probing.checker_labels}")
    if probing.verdicts:
        rows = [
            {
                "input": _in_plain_words(row.input),
                "right solutions": f"{row.false_alarms:.1f}",
                "wrong solutions": f"{row.caught:.1f}",
            }
            for row in probing.verdicts
        ]
        show_table(rows, "The percentage that the checker (last row) and its baselines call wrong")
    if probing.agreement:
        show_table([asdict(probing.agreement)], "The judge against the data's labels")
