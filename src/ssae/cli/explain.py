"""`ssae explain`."""

import random
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

import tyro

import ssae
from ssae.cli.options import ModelCommand, MoreData
from ssae.cli.parsing import parse
from ssae.cli.printing import show, show_table
from ssae.explaining.config import ExplainConfig
from ssae.llm.config import LLMConfig

_DRAWN = 10


@dataclass(frozen=True, kw_only=True)
class Explain(ModelCommand):
    """Give each feature patterns, scores, examples, a label and a category."""

    out: Annotated[Path | None, tyro.conf.arg(aliases=["-o"], metavar="DIR")] = None
    """The output folder. By default beside the model, where `steer` and `compare` look for labels."""
    test: MoreData = None
    """Score on these traces, and fit the patterns to all of the data."""
    explaining: ExplainConfig = field(default_factory=ExplainConfig)
    labelling: LLMConfig = field(default_factory=LLMConfig)


def main(args: list[str]) -> None:
    command = parse(Explain, "explain", args)
    explanation = ssae.explain(
        command.data, command.model, command.out, test=command.test, **command.settings(args)
    )
    summary = explanation.summary
    if command.json:
        return show(asdict(explanation), as_json=True)
    live = [own for own in explanation if not own.dead]
    drawn = sorted(random.Random(0).sample(live, min(_DRAWN, len(live))), key=lambda own: own.number)
    rows = [
        {"feature": own.number, "label": own.label, "source": own.label_source, "active": f"{own.rate:.1%}"}
        | {"F1": own.score.f1 if own.score and own.score.firings else None}
        for own in drawn
    ]
    show_table(rows, f"Drawn at random from {len(live)} live features ({summary.dead} are dead)")
    groups = {"all": summary.scores, "lexical": summary.lexical_scores, "other": summary.other_scores}
    show_table(
        [{"group": name} | asdict(own) for name, own in groups.items() if own],
        f"Patterns on {summary.held_out_steps} held-out steps (on: above {summary.threshold:.0%} of maximum)",
    )
    show_table([asdict(summary.paper_protocol)] if summary.paper_protocol else [], "By the paper's protocol")
    show_table([asdict(summary.label_score)] if summary.label_score else [], f"Labels by {summary.labeller}")
    show_table([asdict(own) for own in summary.taxonomy], "Taxonomy")
    show_table(
        [{k: v["f1"] if isinstance(v, dict) else v for k, v in asdict(own).items()} for own in summary.tags],
        "F1 for each tag, on the held-out steps",
    )
