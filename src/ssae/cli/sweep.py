"""`ssae sweep`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import ssae
from ssae.cli.command import OUT_FOLDER, Data, DataCommand, Settings, WithMarks
from ssae.cli.printing import show_json, show_table, show_text
from ssae.llm.llm_config import BudgetConfig, ChoiceConfig, LLMConfig, Place
from ssae.steering.sweeps.sweep_config import SweepConfig, SweepSampling

if TYPE_CHECKING:
    from ssae.resampling import Estimate
    from ssae.steering.sweeps.sweep_results import Arm

_SHOWN = ("steps", "solutions", "steps_by_rules", "accuracy", "cut_off", "garbled", "tokens")


class SweepCommand(DataCommand, WithMarks):
    """Measure what steering does, beside a random vector and a prompt. Here --limit counts questions."""

    example = "questions.jsonl -o sweep --llm Qwen/Qwen3-0.6B --directions directions --moves verify"
    everyday = "data out llm llm_url directions moves strengths arms max_tokens limit json"

    data: Data
    """The questions: files, a folder or a Hub data set."""
    out: Annotated[Path, OUT_FOLDER]
    """The output folder. Run the command again to resume it, or to add arms."""
    directions: str | None = None
    """The folder that `ssae directions` wrote for this model."""
    steer_at: Place | None = None
    """Where the vectors are added, as in `ssae sample`. By default, where each was fitted to be added."""
    sweeping: SweepConfig = SweepConfig()
    language: LLMConfig = LLMConfig()
    sampling: SweepSampling = SweepSampling()
    budget: BudgetConfig = BudgetConfig()
    choice: ChoiceConfig = ChoiceConfig()


def _cell(found: "Estimate | None", scale: int) -> str | None:
    return (
        None
        if found is None
        else f"{scale * found.value:.{int(scale > 1)}f} ({scale * found.low:.0f}-{scale * found.high:.0f})"
    )


def _row(arm: "Arm") -> dict[str, str | None]:
    cells = {name: _cell(getattr(arm.measures, name), 1 if name == "tokens" else 100) for name in _SHOWN}
    if arm.extra_tokens:
        cells["tokens"] = f"{cells['tokens']} + {arm.extra_tokens:.0f} not chosen"
    return {"arm": arm.name} | cells


def main(command: SweepCommand, settings: Settings) -> None:
    sweep = ssae.sweep(**settings)
    if command.json:
        return show_json(asdict(sweep))
    for move in sweep.moves:
        title = f"{move}, on {sweep.questions:,} questions. Shares are in %, with 95% intervals."
        show_table([_row(arm) for arm in sweep if arm.move == move], title)
    show_text("\n" + "\n".join(sweep.findings))
    show_text(f"\nThe plot and the samples are in {command.out}. Read some before you trust a figure.")
