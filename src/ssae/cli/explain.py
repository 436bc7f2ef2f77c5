"""`ssae explain`."""

import random
from dataclasses import asdict
from pathlib import Path
from textwrap import shorten
from typing import Annotated

import ssae
from ssae.cli.command import OUT_FOLDER, AnalysisCommand, MoreData, Settings
from ssae.cli.printing import show_json, show_table
from ssae.features.explain_config import ExplainConfig
from ssae.llm.llm_config import LLMConfig

_FEATURES_SHOWN = 10


class ExplainCommand(AnalysisCommand):
    """Give each feature patterns, scores, examples, a label and a category."""

    example = "runs/mine --minutes 5"
    everyday = "data model out minutes llm llm_url json"

    out: Annotated[Path | None, OUT_FOLDER] = None
    """The output folder. By default beside the model, where `steer` and `compare` look for labels."""
    test: MoreData = None
    """Score on these traces, and fit the patterns to all of the data."""
    explaining: ExplainConfig = ExplainConfig()
    labelling: LLMConfig = LLMConfig()


def _show_behaviours(explanation: "ssae.Explanation") -> None:
    rows, following = [], 0
    for feature in explanation:
        if behaviour := feature.behaviour:
            following += bool(behaviour.follows)
            move = [f"{move} {share:.0%}" for move, share in behaviour.moves.items()][:1]
            fit = {"fits": behaviour.fit, "held out": behaviour.held_out_fit, "any step": behaviour.usual_fit}
            rows.append(
                {"feature": feature.number, "name": feature.label}
                | (fit if feature.label_source == "rule-derived" else dict.fromkeys(fit))
                | {"commonest move": "".join(move), "by question": behaviour.question_dependence}
            )
    title = "Behaviours, and the share of each one's strongest steps that its name fits"
    show_table(rows, f"{title} ({following} of {len(rows)} follow topic or layout)")


def _show_concepts(explanation: "ssae.Explanation") -> None:
    """A random draw, since the best concepts would flatter the model."""
    live, rows = explanation.concepts, []
    drawn = random.Random(0).sample(live, min(_FEATURES_SHOWN, len(live)))
    for feature in sorted(drawn, key=lambda feature: feature.number):
        assert feature.concept is not None
        typical = feature.examples[len(feature.examples) // 2] if feature.examples else None
        rows.append(
            {
                "feature": feature.number,
                "name": feature.label,
                "strong from": feature.level,
                "in steps": f"{feature.concept.strong_rate:.2%}",
                "follows": ", ".join(feature.concept.follows),
                "a typical step": typical and shorten(typical.before + typical.trigger + typical.after, 60),
            }
        )
    named = sum(bool(feature.label) for feature in live)
    show_table(rows, f"Concepts, drawn at random from {len(live)} ({named} have a name)")


def _show_features(explanation: "ssae.Explanation") -> None:
    """A random draw, since the best features would flatter the model."""
    live = [feature for feature in explanation if not feature.dead and not feature.is_of_whole_steps]
    drawn = random.Random(0).sample(live, min(_FEATURES_SHOWN, len(live)))
    rows = [
        {
            "feature": feature.number,
            "label": feature.label,
            "source": feature.label_source,
            "active": f"{feature.rate:.1%}",
            "F1": feature.score.f1 if feature.score and feature.score.firings else None,
        }
        for feature in sorted(drawn, key=lambda feature: feature.number)
    ]
    show_table(rows, f"Drawn at random from {len(live)} live features ({explanation.summary.dead} are dead)")


def main(command: ExplainCommand, settings: Settings) -> None:
    explanation = ssae.explain(**settings)
    if command.json:
        return show_json(asdict(explanation))
    _show_behaviours(explanation)
    _show_concepts(explanation)
    _show_features(explanation)
    summary = explanation.summary
    groups = {"all": summary.scores, "lexical": summary.lexical_scores, "other": summary.other_scores}
    show_table(
        [{"group": name} | asdict(scores) for name, scores in groups.items() if scores],
        f"Patterns on {summary.held_out_steps} held-out steps (on: above {summary.threshold:.0%} of maximum)",
    )
    if summary.paper_protocol:
        show_table([asdict(summary.paper_protocol)], "By the paper's protocol")
    if summary.label_score:
        show_table([asdict(summary.label_score)], f"Labels by {summary.labeller}")
    show_table([asdict(category) for category in summary.taxonomy], "Taxonomy")
    tags = [
        {name: value["f1"] if isinstance(value, dict) else value for name, value in asdict(tag).items()}
        for tag in summary.tags
    ]
    show_table(tags, "F1 for each tag, on the held-out steps")
    if summary.naming:
        show_table([asdict(summary.naming)], "Accuracy of naming a held-out step's tag")
