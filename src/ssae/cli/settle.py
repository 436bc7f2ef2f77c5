"""`ssae settle`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import ssae
from ssae.cli.command import OUT_FOLDER, Settings, ThinkingCommand, WithMarks
from ssae.cli.printing import show_json, show_notes, show_table, show_text
from ssae.llm.llm_config import LLMConfig
from ssae.steering.settling.settle_config import SettleConfig

if TYPE_CHECKING:
    from ssae.steering.settling.settling import FlipEvent, SettledTrace

_TRACES, _ANSWERS, _EVENTS, _BUDGETS = 20, 4, 10, 6


class SettleCommand(ThinkingCommand, WithMarks):
    """Close the thinking after each step, ask the model for its answer, and see when that stops changing."""

    example = "samples.jsonl --llm HuggingFaceTB/SmolLM3-3B -o settled"
    everyday = "data llm llm_url out cuts where limit json"

    out: Annotated[Path | None, OUT_FOLDER] = None
    """A folder for the record, the plot, and a store whose traces carry the findings."""
    settling: SettleConfig = SettleConfig()
    language: LLMConfig = LLMConfig()


def _trace_row(trace: "SettledTrace") -> dict[str, Any]:
    answers = [cut.answer or "none" for cut in trace.cuts if cut.step in (-1, *trace.flips)]
    places = {None: "unknown", -1: "no thinking"}
    return {
        "trace": trace.id,
        "settled_after": places.get(trace.settled_step, f"step {trace.settled_step}"),
        "tokens_by_then": trace.settled_tokens,
        "of": trace.tokens,
        "gold": trace.gold,
        "answers": " > ".join(["..."] * (len(answers) > _ANSWERS) + answers[-_ANSWERS:]),
    }


def _event_row(event: "FlipEvent") -> dict[str, Any]:
    return {
        "kind": event.group,
        "name": event.name,
        "where_it_flips": f"{event.at_flips:.1%}",
        "where_it_holds": f"{event.elsewhere:.1%}",
        "difference": f"{event.difference:+.1%}",
        "q": event.q,
    }


def main(command: SettleCommand, settings: Settings) -> None:
    settling = ssae.settle(**settings)
    if command.json:
        return show_json(asdict(settling))
    more = f" These are the first {_TRACES} of {len(settling.traces):,}." * (len(settling.traces) > _TRACES)
    show_table(list(map(_trace_row, settling.traces[:_TRACES])), f"The forced answers of each trace.{more}")
    *earlier, whole = settling.budgets
    rows = [
        {
            "limit": budget.limit,
            "mean_tokens": f"{budget.tokens:.0f}",
            "right": budget.accuracy and f"{budget.accuracy:.0%}",
            "same_as_at_the_end": f"{budget.agreement:.0%}",
        }
        for budget in [*earlier[:: len(earlier) // _BUDGETS + 1], whole]
    ]
    show_table(rows, "If all thinking stopped at a limit of tokens, with 95% intervals:")
    events = sorted(settling.with_flips, key=lambda event: event.q)[:_EVENTS]
    show_table(
        list(map(_event_row, events)), "Shares of steps up to the last flip. A q up to 0.05 is a finding."
    )
    show_notes(settling.findings)
    if command.out:
        show_text(f"\nThe plot is in {command.out}. For the ribbons: ssae report {command.out / 'codes'}")
