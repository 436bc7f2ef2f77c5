"""`ssae directions`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import ssae
from ssae.cli.command import MODEL, OUT_FOLDER, AnalysisCommand, Settings, WithMarks
from ssae.cli.printing import show_json, show_table, show_text
from ssae.llm.llm_config import LLMConfig
from ssae.steering.directions.directions_config import DirectionsConfig


class DirectionsCommand(AnalysisCommand, WithMarks):
    """Fit a vector for each move, with which `ssae sample --steer` steers a local language model."""

    example = "traces.jsonl --llm HuggingFaceTB/SmolLM2-360M-Instruct --moves verify doubt -o directions"
    everyday = "data out llm moves method steer_at max_tokens marks json"

    out: Annotated[Path, OUT_FOLDER]
    """The output folder. Run the command again to resume, or to add moves."""
    model: Annotated[str | None, MODEL] = None
    """The model that labels steps and judges steered solutions. For files it is think-small."""
    language: LLMConfig = LLMConfig()
    fitting: DirectionsConfig = DirectionsConfig()


def _row(name: str, layer: int, side: str, record: dict[str, Any]) -> dict[str, Any]:
    def change(rate: str) -> str:
        return f"{record['unsteered'][rate]:.0%} to {record['steered'][rate]:.0%}"

    return {
        "steer": f"{name}={1 if side == 'up' else -1}",
        "works": "yes" if record["works"] else "NO",
        "method": record["method"],
        "at": record["at"],
        "layer": layer,
        "norm": f"{record['norm']:.2f}",
        "solutions with it": change("solutions"),
        "steps with it": change("steps"),
        "garbled": change("garbled"),
    }


def main(command: DirectionsCommand, settings: Settings) -> None:
    found = ssae.directions(**settings)
    if command.json:
        moves = {name: {"layer": one.layer, **one.fitting} for name, one in found.moves.items()}
        return show_json({"folder": command.out, "model": asdict(found.model), "moves": moves})
    show_text(f"The directions of {found.model.name} are in {command.out}.")
    rows = [_row(name, one.layer, *side) for name, one in found.moves.items() for side in one.fitting.items()]
    show_table(rows, "On the validation questions, which chose these settings")
    show_text("\nThe norm is a share of a state's. `ssae sweep` measures the effect on new questions.")
